/* Lists the tables that a job compares: those that its patterns select on either side. */
#pragma once

#include "diff/servers/link.h"

struct diff_plan;

/* Gives the job its tables, sorted by name, and what is left out, before it calls `done`. */
MUST_CHECK struct diff_plan *plan_start(struct link *link, step_fn *done, void *arg);
/* Before the end, only together with the link. NULL is fine. */
void plan_free(struct diff_plan *plan);

/* The first pattern that selects none of the tables, or NULL. No patterns stand for "*.*". */
const char *plan_idle_pattern(const struct texts *patterns, const struct diff_table *tables,
                              size_t count);
