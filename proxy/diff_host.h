/* Gives the diff engine what it needs of the relay: the primary, and the replicas' streams. */
#pragma once

#include "diff/engine.h"
#include "diff/watch/watches.h"

struct relay;

struct diffs {
    struct relay *relay;
    struct diff_host host;
    struct diff_engine *engine;
    struct watches *watches;
    struct lane *log_lane; /* NULL until the log is first read for its changed rows */
    struct histogram hold_time;
    uint64_t broken_holds;
};

/* After the streams and the upstream link exist. */
MUST_CHECK struct diffs *diffs_start(struct relay *relay);
/* Before those are freed. NULL is fine. */
void diffs_free(struct diffs *diffs);
