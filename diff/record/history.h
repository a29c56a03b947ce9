/* What the jobs that are kept say of each target, and which of them it takes to say so. No I/O. */
#pragma once

#include "diff/record/record.h"

/* These two leave out the jobs that compare only changed rows. */
/* The job that completed last on that target, or that also found it clean; or NULL. */
const struct diff_job *history_last_completed(const struct diff_jobs *jobs,
                                              const struct address *target, bool only_clean);
/* The job that completed last on that target, or else its newest that failed or was stopped. */
const struct diff_job *history_last_outcome(const struct diff_jobs *jobs,
                                            const struct address *target);
/* The newest job, in any state, with a mismatch in a table that none has found equal since. */
const struct diff_job *history_open_mismatch(const struct diff_jobs *jobs,
                                             const struct address *target);
/* The job in which the watch shows what it finds on that target; NULL if it has no findings. */
struct diff_job *history_watched(const struct diff_jobs *jobs, const struct address *target);
/* When the target's first diff was created, even if that is no longer kept; 0 if it has none. */
int64_t history_first_created_at(const struct diff_jobs *jobs, const struct address *target);
/* Whether an answer above rests on that job. To drop several, ask from the oldest on. */
bool history_needs(const struct diff_jobs *jobs, const struct diff_job *job);
