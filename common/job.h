/*
 * How to cancel work that is in flight, and how to free the object that was waiting for it.
 *
 * A call that completes later returns a job: lane_submit, state_commit, store_begin_file and their
 * kin. An object that may go away first keeps its jobs in a `struct jobs`:
 *
 *     jobs_add(&mirror->jobs, store_begin_file(store, file, on_file_created, mirror));
 *     ...
 *     free_later(loop, &mirror->jobs, mirror_release, mirror);
 *
 * The `done` of a cancelled job is never called. A lane job that has not started does not run. A
 * change to the store or the state is still carried out. Everything here is for the loop's thread.
 */
#pragma once

#include "common/error.h"

#include <sys/queue.h>

struct event_base;
struct job;

/* `failure` is NULL on success. */
typedef void done_fn(void *arg, const struct error *failure);
typedef void release_fn(void *object);

/* The jobs that one object waits for. A zeroed set is empty, and a job leaves it before `done`. */
struct jobs {
    LIST_HEAD(, job) members;
    struct deferred_free *deferred_free; /* waits for the set to become empty, or is NULL */
};

/* Takes a job that has just been returned. NULL is fine. */
void jobs_add(struct jobs *jobs, struct job *job);
/* True if some `done` is still to be called. */
bool jobs_are_pending(const struct jobs *jobs);
/*
 * Cancels every job. A worker that has started a lane job still uses that job's argument and the
 * set itself, so an object with lane jobs must be freed with free_later.
 */
void jobs_cancel(struct jobs *jobs);

/*
 * Cancels `jobs`, which may be NULL. Calls `release` once the running callback has returned to the
 * loop and no worker runs one of the jobs, and at the latest in event_base_free.
 *
 * The relay's other parts may be gone by then. So close sockets, stop timers and leave lists before
 * this call, and let `release` free only what the object owns.
 */
void free_later(struct event_base *loop, struct jobs *jobs, release_fn *release, void *object);

/* For a function that completes later: it returns a new job, and finishes that exactly once. */

MUST_CHECK struct job *job_new(done_fn *done, void *arg);
/* Lets work that is under way stop early. The job must still be finished. */
bool job_is_cancelled(const struct job *job);
/* Frees the job and calls `done`. Returns false if that is NULL or the job was cancelled. */
bool job_finish(struct job *job, const struct error *failure);
