/* Works out from the kept diffs whether each target differs, and when it was last clean. */
#include "diff/record/history.h"

#include <string.h>

const struct diff_job *history_last_completed(const struct diff_jobs *jobs,
                                              const struct address *target, bool only_clean)
{
    const struct diff_job *last = NULL;
    for (struct diff_job *job = TAILQ_FIRST(jobs); job; job = TAILQ_NEXT(job, link)) {
        if (job->state != DIFF_COMPLETED || diff_job_is_partial(job) ||
            !address_equal(&job->target, target) || (last && last->ended_at > job->ended_at))
            continue;
        struct diff_summary summary = only_clean ? diff_summarise(job) : (struct diff_summary){0};
        if (!only_clean || (summary.is_verified && !summary.has_mismatch))
            last = job;
    }
    return last;
}

const struct diff_job *history_last_outcome(const struct diff_jobs *jobs,
                                            const struct address *target)
{
    const struct diff_job *completed = history_last_completed(jobs, target, false);
    if (completed)
        return completed;
    const struct diff_job *job = TAILQ_LAST(jobs, diff_jobs);
    while (job && (diff_job_is_unfinished(job) || diff_job_is_partial(job) ||
                   !address_equal(&job->target, target)))
        job = TAILQ_PREV(job, diff_jobs, link);
    return job;
}

/* A table that a job's patterns select and that it did not find has been dropped. */
static bool finds_equal(const struct diff_job *job, const struct diff_table *differing)
{
    const struct diff_table *table = diff_job_find_table(job, differing);
    if (!table)
        return !omissions_have_unseen(&job->omissions) &&
               diff_includes_table(&job->options, differing->database, differing->name);
    return diff_table_is_verified(table) && !diff_table_differs(table);
}

/* A later diff since the same point compares all those rows again. A duration is no such point. */
static bool covers_rows_of(const struct diff_job *job, const struct diff_job *finder)
{
    const char *since = job->options.changed_since, *finders = finder->options.changed_since;
    uint64_t ms;
    struct error ignored;
    return !diff_job_is_partial(job) || (since && finders && strcmp(since, finders) == 0 &&
                                         !duration_parse(since, &ms, &ignored));
}

/* A job that is resumed may find a mismatch after newer ones have ended. Those do not count. */
static const struct diff_job *last_to_find_equal(const struct diff_job *finder,
                                                 const struct diff_table *differing)
{
    const struct diff_job *last = NULL;
    for (const struct diff_job *job = finder; (job = TAILQ_NEXT(job, link));) {
        if (job->state == DIFF_COMPLETED && job->table_count && covers_rows_of(job, finder) &&
            address_equal(&job->target, &finder->target) &&
            job->ended_at >= differing->updated_at && finds_equal(job, differing))
            last = job;
    }
    return last;
}

/*
 * Whether `ender` is the last job that found one of this job's differing tables equal. For NULL:
 * whether there is such a table that no job has found equal since.
 */
static bool has_mismatch_ended_by(const struct diff_job *job, const struct diff_job *ender)
{
    for (size_t i = 0; i < job->table_count; i++) {
        if (diff_table_differs(&job->tables[i]) &&
            last_to_find_equal(job, &job->tables[i]) == ender)
            return true;
    }
    return false;
}

const struct diff_job *history_open_mismatch(const struct diff_jobs *jobs,
                                             const struct address *target)
{
    const struct diff_job *job = TAILQ_LAST(jobs, diff_jobs);
    while (job && !(address_equal(&job->target, target) && has_mismatch_ended_by(job, NULL)))
        job = TAILQ_PREV(job, diff_jobs, link);
    return job;
}

struct diff_job *history_watched(const struct diff_jobs *jobs, const struct address *target)
{
    struct diff_job *job = TAILQ_LAST(jobs, diff_jobs);
    while (job && !(job->is_from_watch && address_equal(&job->target, target)))
        job = TAILQ_PREV(job, diff_jobs, link);
    for (size_t i = 0; job && i < job->table_count; i++) {
        if (diff_table_has_findings(&job->tables[i]))
            return job;
    }
    return NULL;
}

int64_t history_first_created_at(const struct diff_jobs *jobs, const struct address *target)
{
    const struct diff_job *job = TAILQ_FIRST(jobs);
    while (job && !address_equal(&job->target, target))
        job = TAILQ_NEXT(job, link);
    return job ? job->first_created_at : 0;
}

bool history_needs(const struct diff_jobs *jobs, const struct diff_job *job)
{
    /* Without the job that ended it, the mismatch of an older one would be open again. */
    for (struct diff_job *older = TAILQ_FIRST(jobs); older != job;
         older = TAILQ_NEXT(older, link)) {
        if (address_equal(&older->target, &job->target) && has_mismatch_ended_by(older, job))
            return true;
    }
    return job == history_last_outcome(jobs, &job->target) ||
           job == history_watched(jobs, &job->target) ||
           job == history_last_completed(jobs, &job->target, true) ||
           job == history_open_mismatch(jobs, &job->target);
}
