/* Compares a table in the order of its key, from its last key to its end. */
#pragma once

#include "diff/compare/comparison.h"

/*
 * Without a `flaw` the table is completed, or the plan's slice is over. With one, which completes
 * the phrase "since ...", the key cannot be trusted, nor can what was found so far. Both servers
 * are idle then.
 */
typedef void chunks_end_fn(void *arg, const char *flaw);

struct chunk_walk;

MUST_CHECK struct chunk_walk *chunk_walk_new(struct table_comparison *comparison,
                                             chunks_end_fn *ended, void *arg);
/* `ended` may be called from inside, and may free the walk. */
void chunk_walk_start(struct chunk_walk *walk);
void chunk_walk_free(struct chunk_walk *walk); /* NULL is fine */
