/* Cancels the jobs of an object, and frees the object once nothing uses it any more. */
#include "common/job_private.h"

#include "common/mem.h"

#include <assert.h>
#include <event2/event.h>

struct deferred_free {
    struct event_base *loop;
    release_fn *release;
    void *object;
};

static void run_release(struct event *event UNUSED, void *arg)
{
    struct deferred_free *deferred = arg;
    deferred->release(deferred->object);
    free(deferred);
}

/* Unlike an ordinary callback, a finalizer also runs when the loop is freed before its turn. */
static void schedule_release(struct deferred_free *deferred)
{
    struct event *event = must_exist(event_new(deferred->loop, -1, 0, NULL, deferred));
    event_free_finalize(0, event, run_release);
}

void job_leave_set(struct job *job)
{
    struct jobs *set = job->set;
    if (!set)
        return;
    LIST_REMOVE(job, in_set);
    job->set = NULL;
    if (set->deferred_free && LIST_EMPTY(&set->members))
        schedule_release(set->deferred_free);
}

void jobs_add(struct jobs *jobs, struct job *job)
{
    if (!job)
        return;
    assert(!job->set && !jobs->deferred_free);
    job->set = jobs;
    LIST_INSERT_HEAD(&jobs->members, job, in_set);
}

bool jobs_are_pending(const struct jobs *jobs)
{
    for (const struct job *job = LIST_FIRST(&jobs->members); job; job = LIST_NEXT(job, in_set)) {
        if (!job->is_cancelled)
            return true;
    }
    return false;
}

void jobs_cancel(struct jobs *jobs)
{
    for (struct job *job = LIST_FIRST(&jobs->members), *next; job; job = next) {
        next = LIST_NEXT(job, in_set);
        job->is_cancelled = true;
        if (!job->has_worker)
            job_leave_set(job);
    }
}

void free_later(struct event_base *loop, struct jobs *jobs, release_fn *release, void *object)
{
    struct deferred_free *deferred = xmalloc(sizeof *deferred);
    *deferred = (struct deferred_free){loop, release, object};
    if (jobs)
        jobs_cancel(jobs);
    if (jobs && !LIST_EMPTY(&jobs->members))
        jobs->deferred_free = deferred;
    else
        schedule_release(deferred);
}

struct job *job_new(done_fn *done, void *arg)
{
    struct job *job = xcalloc(1, sizeof *job);
    job->done = done;
    job->arg = arg;
    return job;
}

bool job_is_cancelled(const struct job *job)
{
    return job->is_cancelled;
}

bool job_finish(struct job *job, const struct error *failure)
{
    done_fn *done = job->is_cancelled ? NULL : job->done;
    void *arg = job->arg;
    job_leave_set(job);
    free(job);
    if (done)
        done(arg, failure);
    return done != NULL;
}
