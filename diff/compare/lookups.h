/* Compares just the rows whose keys the walk's plan gives. */
#pragma once

#include "diff/compare/comparison.h"

struct lookups;

/* `done` finds the table completed. It is called from a later turn, and may free the lookups. */
MUST_CHECK struct lookups *lookups_start(struct table_comparison *comparison, step_fn *done,
                                         void *arg);
void lookups_free(struct lookups *lookups); /* NULL is fine */
