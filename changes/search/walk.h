/*
 * Takes a running relay's history through a change reader. The loop picks the next range by the
 * sparse index, and a worker reads it, passing over what the table summary rules out.
 */
#pragma once

#include "changes/reader.h"
#include "index/sparse/sparse.h"
#include "index/tables/table_index.h"

struct history_host {
    struct lane *lane; /* not the one for replicas' reads, so that none waits for a walk */
    struct store *store;
    struct sparse *index;
    struct table_index *tables;
    struct scratch_disk disk;
};

enum visit_result {
    VISIT_GO_ON,
    VISIT_PAUSE,       /* the walk goes on after this item */
    VISIT_PAUSE_AGAIN, /* it goes on with this item */
    VISIT_FAILED,
};

struct history_plan {
    struct change_filter filter;
    const struct summary_keys *keys;
    struct log_position from, to; /* it takes the transactions that start in between */
    /* On the worker, for each item and each end of a transaction. */
    enum visit_result (*visit)(void *arg, struct change_reader *reader, struct error *err);
    /* On the loop, or NULL: the walk has come to the end of this file, or has passed over it. */
    void (*file_done)(void *arg, const struct binlog_file *file);
    /* On the loop, after a pause and every few milliseconds of reading. */
    void (*on_pause)(void *arg, bool is_at_end, const struct error *failure);
    void *arg;
};

struct history_walk;

MUST_CHECK struct history_walk *history_walk_new(const struct history_host *host,
                                                 struct history_plan plan);
/* Leads to on_pause, later. */
void history_walk_continue(struct history_walk *walk);
/* After its end: lets it go on up to a later place. */
void history_walk_extend(struct history_walk *walk, struct log_position to);
/* At any time. A worker may still be visiting, so `release` frees `arg`, as by free_later. */
void history_walk_free(struct history_walk *walk, release_fn *release);
