/*
 * Keeps a table summary (summary.h) of each file, by which a search passes over what cannot concern
 * it. Like the sparse index it is a cache, and is built in the background from the durable log.
 */
#pragma once

#include "index/tables/summary.h"
#include "store/store.h"

struct table_index;

/* Observes the store from here on. `index_folder` is that of the sparse index. It blocks. */
MUST_CHECK struct table_index *table_index_open(const char *index_folder, struct store *store,
                                                struct lane *lane);
void table_index_close(struct table_index *index); /* NULL is fine */

/*
 * Appends the stretches of a file whose summary is in memory, and gives NULL. Or it gives the path
 * for summary_load, which the caller frees.
 */
MUST_CHECK char *table_index_get(const struct table_index *index, const struct binlog_file *file,
                                 struct buf *stretches);
/* How much of the local log it has yet to read. */
uint64_t table_index_uncovered_bytes(const struct table_index *index);
