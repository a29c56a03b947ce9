/*
 * The sparse index: for stretches of each file, which GTIDs they hold. A reader asks how far it
 * may jump, and scans the rest. It is only a cache: whatever is missing or wrong here costs a
 * longer scan, never another answer.
 */
#pragma once

#include "store/store.h"

struct sparse;

/* Observes the store from here on. A damaged index is thrown away, and is no reason to fail. */
MUST_CHECK struct sparse *sparse_open(struct event_base *loop, const char *folder,
                                      struct store *store, const struct lanes *lanes,
                                      uint64_t span_size);
void sparse_close(struct sparse *index);

/* Whole transactions that follow each other in one file. */
struct span {
    uint64_t start, end;
    const struct gtid_set *gtids;
    uint32_t latest_time;
    bool has_others; /* it also holds an event or a transaction without a GTID */
};

/* Whether the reader has no use for anything in the span. It must not call the index. */
typedef bool span_test_fn(void *arg, const struct span *span);

/* The first file from `file` on that is not known to pass the test as a whole. */
struct binlog_file *sparse_skip_files(const struct sparse *index, struct binlog_file *file,
                                      span_test_fn *can_pass, void *arg);

struct jump {
    uint64_t to;             /* a transaction boundary; `from` if nothing can be passed */
    struct gtid_set *passed; /* what lies between, for the caller to free; NULL if to == from */
    uint64_t ask_again_at;   /* no jump starts between `to` and this offset */
    /* The landing place could not be checked without waiting. Have binlog_fetch get at least
     * EVENT_HEADER_SIZE bytes from cold_at, and ask again. */
    bool is_cold;
    uint64_t cold_at;
};

/*
 * Passes over the spans from `from` on, for as long as they pass the test. The first span starts at
 * file->header.end. This runs on the loop, in bounded time.
 */
struct jump sparse_find_jump(struct sparse *index, struct binlog_handle *handle, uint64_t from,
                             span_test_fn *can_pass, void *arg);

struct sparse_status {
    /* "ready", "building" while part of the log is not covered, or "failing" while it cannot be
     * written or the log cannot be read; `trouble` then says why, and is "" otherwise. */
    const char *state, *trouble;
    uint64_t span_size;
    uint64_t records, index_bytes;
    uint64_t log_bytes, uncovered_bytes;
    /* Since the start of the process: jumps asked for, and those that ended early, with more than
     * a span left to scan, because the index was missing or wrong there. */
    uint64_t lookups, fallback_scans;
};
/* The texts are valid until the loop's next turn. */
struct sparse_status sparse_status(const struct sparse *index);

/* Forgets every record at once, and builds them again in the background. */
void sparse_rebuild(struct sparse *index);
/* Rebuilds, if the span is another one. */
void sparse_set_span(struct sparse *index, uint64_t span_size);
