/* The watches of a relay: one for each target that diff.watch names, for as long as it does. */
#pragma once

#include "diff/engine.h"
#include "diff/watch/status.h"

struct watches;

/* Borrows both. The work begins on a later turn of the loop. */
MUST_CHECK struct watches *watches_start(const struct diff_host *host, struct diff_engine *engine);
/* Before the engine. */
void watches_free(struct watches *watches);

void watches_each(const struct watches *watches, watch_status_fn *visit, void *arg);
