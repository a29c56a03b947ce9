/*
 * The index of an archived file, which is stored with it: the file as a row of stretches, and the
 * GTIDs of each. It lets a reader start in the middle without a download of what lies before. No
 * I/O.
 */
#pragma once

#include "binlog/txn.h"

/* Whole transactions that follow each other. */
struct stretch {
    uint64_t start, end;
    uint32_t latest_time;
    uint32_t last_size, last_stamp; /* of its last event */
    bool has_others;                /* it holds an event or a transaction without a GTID */
    struct reader gtids;            /* for gtid_set_decode */
};

/* Steps from *stretch to the next. Before the first call, `end` is the end of the file's header. */
MUST_CHECK bool outline_next(struct reader *outline, struct stretch *stretch);

struct outliner {
    struct buf outline;
    /* Of the stretches that are closed. */
    struct gtid_set *gtids;
    uint32_t latest_time;

    struct stretch open;
    struct gtid_set *open_gtids;
    uint64_t full_size;
    unsigned early_ends;
};

struct outliner outliner_start(const struct binlog_header *header);
/* Takes each of the file's transactions in turn. */
void outliner_add(struct outliner *outliner, const struct txn *txn);
void outliner_finish(struct outliner *outliner);
void outliner_free(struct outliner *outliner);
