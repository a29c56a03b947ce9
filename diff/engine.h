/*
 * All diffs of a relay: which of them run, which wait, and which are kept.
 *
 * An operation takes effect at once. If it succeeds, its `done` (which may be NULL) is called from
 * a later turn, when it will also survive a restart.
 */
#pragma once

#include "diff/record/record.h"
#include "diff/servers/host.h"

struct diff_engine;

/* Loads the saved jobs, and goes on with those that were running. Borrows the host. */
MUST_CHECK struct diff_engine *diff_engine_new(const struct diff_host *host);
/* Saves how far each job has come. Before the state and the streams are closed. */
void diff_engine_free(struct diff_engine *engine);

/* Keep no pointer to a job across turns of the loop. */
const struct diff_jobs *diff_engine_jobs(const struct diff_engine *engine);
struct diff_job *diff_engine_find(const struct diff_engine *engine, uint64_t id);

struct diff_request {
    struct address target;
    struct diff_options options; /* taken, also on failure */
    bool is_scheduled;
};
MUST_CHECK struct diff_job *diff_create(struct diff_engine *engine, struct diff_request *request,
                                        done_fn *done, void *arg, struct error *err);
/*
 * For the watch: a completed job without tables, under whose id details can be saved. Nobody sees
 * it until the caller has given it a table and has it adopted. Or the caller erases and frees it.
 */
MUST_CHECK struct diff_job *diff_reserve(struct diff_engine *engine, struct diff_request *request);
void diff_adopt(struct diff_engine *engine, struct diff_job *job);

MUST_CHECK bool diff_stop(struct diff_engine *engine, struct diff_job *job, done_fn *done,
                          void *arg, struct error *err);
MUST_CHECK bool diff_resume(struct diff_engine *engine, struct diff_job *job, done_fn *done,
                            void *arg, struct error *err);
MUST_CHECK bool diff_can_repair(const struct diff_engine *engine, const struct diff_job *job,
                                struct error *err);
/* Has the job mend its target, from its first finding on. Ask diff_can_repair before. */
void diff_repair(struct diff_engine *engine, struct diff_job *job, done_fn *done, void *arg);
/* How many rows repairs have written since the relay started. */
uint64_t diff_engine_repaired_rows(const struct diff_engine *engine);
/* Stops it first. NULL deletes all. */
void diff_delete(struct diff_engine *engine, struct diff_job *job, done_fn *done, void *arg);
