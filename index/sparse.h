/*
 * The sparse index: for stretches of each file, which GTIDs they hold. A reader asks how far it
 * may jump, and scans the rest. It is only a cache: whatever is missing or wrong here costs a
 * longer scan, never another answer.
 */
#pragma once

#include "index/store.h"

struct sparse;

/* Observes the store from here on. A damaged index is thrown away, and is no reason to fail. */
MUST_CHECK struct sparse *sparse_open(struct event_base *loop, const char *folder,
                                      struct store *store, const struct lanes *lanes,
                                      uint64_t span_size, struct error *err);
void sparse_close(struct sparse *index);

/* Whole transactions that follow each other in one file. */
struct span {
    uint64_t start, end;
    const struct gtid_set *gtids;
    uint32_t latest_time;
    bool has_others; /* it also holds an event or a transaction without a GTID */
};

/* Whether the reader has no use for anything in the span. It must not change anything. */
typedef bool span_test_fn(void *arg, const struct span *span);

struct jump {
    uint64_t to;             /* a transaction boundary; `from` if nothing can be passed */
    struct gtid_set *passed; /* what lies between, for the caller to free; NULL if to == from */
    uint64_t ask_again_at;   /* no jump starts between `to` and this offset */
    /* The landing place is not in the page cache, so the jump could not be checked. Read the
     * bytes from cold_at on a worker, and ask again. */
    bool is_cold;
    uint64_t cold_at;
};

/*
 * Passes over the spans from `from` on, for as long as they pass the test. The first span starts at
 * file->header.end. The caller holds the file. This runs on the loop, in bounded time.
 */
struct jump sparse_jump(struct sparse *index, struct binlog_file *file, uint64_t from,
                        span_test_fn *can_pass, void *arg);
