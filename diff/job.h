/* Runs one job: connects, compares or repairs its tables in turn, and retries after faults. */
#pragma once

#include "diff/record/record.h"
#include "diff/servers/host.h"

/* The job has come to this state, and its log says why. The callee frees the runner. */
typedef void runner_end_fn(void *arg, struct diff_job *job, enum diff_state state);

/* The work begins on a later turn of the loop. */
MUST_CHECK struct diff_runner *runner_start(const struct diff_host *host, struct diff_job *job,
                                            runner_end_fn *ended, void *arg);
/* Ends its connections and holds at once, and saves how far it has come. */
void runner_free(struct diff_runner *runner);
