/* The rows that a diff with changed_since compares. They are found anew for each attempt. */
#pragma once

#include "diff/servers/pace.h"
#include "diff/sql/query.h"

struct changes_since;

MUST_CHECK struct changes_since *since_new(struct link *link, struct pace *pace);
/* While it reads, only together with the link and the pace. NULL is fine. */
void since_free(struct changes_since *since);

/* `done` is called from a later turn. The two below are for the time after that. */
void since_read(struct changes_since *since, step_fn *done, void *arg);
/* Takes the tables that have not changed out of a job that has just been planned. */
void since_select_tables(struct changes_since *since, struct diff_job *job);
/* NULL if the table is to be compared whole. */
const struct logged_keys *since_keys(struct changes_since *since, const struct diff_table *table);
