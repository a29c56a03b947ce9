/*
 * Lookups in the stored log. Each jumps as far as the sparse index allows and scans the rest in
 * slices on the read lane, so the answer is that of a plain scan and the loop never waits.
 */
#pragma once

#include "index/sparse/sparse.h"

struct lookup;

/* Borrowed for the call of located_fn. Unless is_found, the rest is zero. */
struct located {
    bool is_found;
    enum flavour flavour;
    const char *file;
    struct log_position position;
    struct gtid gtid;             /* but for locate_state: the transaction found */
    uint32_t time;                /* and its time */
    const struct gtid_set *state; /* locate_state: the GTID state there */
};

/*
 * Called on the loop, later, exactly once unless the lookup is cancelled. `failure` is NULL unless
 * the stored log cannot give the answer. The lookup is gone afterwards.
 */
typedef void located_fn(void *arg, const struct located *answer, const struct error *failure);

/*
 * As BINLOG_GTID_POS: the file's opening set and every GTID event that starts before `offset`. An
 * empty name means the timeline's oldest file, and an offset below 4 means 4. Not found (NULL in
 * SQL) are an unknown file, and an offset inside an event or past the end. `timeline` may be NULL.
 */
struct lookup *locate_state(struct sparse *index, const struct timeline *timeline, const char *name,
                            uint64_t offset, located_fn *done, void *arg);
/*
 * These two give the start of the first such transaction in log order, leaving out what a forced
 * switch has lost. locate_time finds the first one whose time is `time` or later, and fails
 * if that may lie before the stored log.
 */
struct lookup *locate_gtid(struct sparse *index, const struct gtid *gtid, located_fn *done,
                           void *arg);
struct lookup *locate_time(struct sparse *index, int64_t time, located_fn *done, void *arg);

/*
 * The first such transaction that ends after `from` and that a server with `applied`, which is
 * copied, has not passed.
 */
struct lookup *locate_unapplied(struct sparse *index, const struct gtid_set *applied,
                                struct log_position from, located_fn *done, void *arg);

/* Not from inside `done`. NULL is fine. Every lookup ends or is cancelled before sparse_close. */
void locate_cancel(struct lookup *lookup);
