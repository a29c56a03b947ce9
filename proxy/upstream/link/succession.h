/* Whether a server's history may follow the stored one as a new timeline, and at what loss. */
#pragma once

#include "proxy/upstream/dump/file_probe.h"
#include "store/store.h"

enum succession_kind {
    SUCCESSION_FIRST,    /* nothing is stored */
    SUCCESSION_SWITCH,   /* judged by GTIDs */
    SUCCESSION_SEQUEL,   /* the next timeline of the relay that is followed, which has judged it */
    SUCCESSION_DIVERGED, /* forced, on a server that may have reused GTIDs */
};

struct succession {
    enum succession_kind kind;
    bool is_forced;
    uint32_t relay_timeline;
};

/* Fails, naming the GTIDs and the remedy, if the server lacks some of `ours`. */
MUST_CHECK bool succession_check_holds_all(const struct gtid_set *ours, const struct facts *facts,
                                           struct error *err);

/* Begins the timeline at the probed file, or else refuses, changes nothing and calls nothing. */
MUST_CHECK bool succession_begin(struct store *store, struct succession succession,
                                 const struct facts *facts, const struct probed_file *probed,
                                 struct jobs *jobs, done_fn *done, void *arg, struct error *err);
