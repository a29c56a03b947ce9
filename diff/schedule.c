/* Creates the diffs that the configuration's schedule makes due. */
#include "diff/schedule.h"

#include "common/log.h"

#define DAY_MS (INT64_C(24) * 3600 * 1000)

struct due_entry {
    struct diff_engine *engine;
    const struct schedule *schedule;
};

bool schedule_is_due(const struct schedule *schedule, int64_t since_ms, int64_t now_ms)
{
    int64_t period = schedule->every_ms ? (int64_t)schedule->every_ms : DAY_MS;
    int64_t offset = schedule->every_ms ? 0 : (int64_t)schedule->at_ms;
    return (now_ms - offset) / period > (since_ms - offset) / period;
}

/* Two entries that differ only in their options are different runs. */
static bool is_under_way(const struct diff_engine *engine, const struct diff_request *request)
{
    const struct diff_job *job = TAILQ_FIRST(diff_engine_jobs(engine));
    for (; job; job = TAILQ_NEXT(job, link)) {
        if (job->is_scheduled && diff_job_is_unfinished(job) &&
            address_equal(&job->target, &request->target) &&
            diff_options_equal(&job->options, &request->options))
            return true;
    }
    return false;
}

static bool is_excluded(const struct schedule *schedule, const struct address *target)
{
    for (size_t i = 0; i < schedule->exclude_targets.count; i++) {
        if (address_equal(&schedule->exclude_targets.items[i], target))
            return true;
    }
    return false;
}

static void run_on(void *arg, const struct address *target)
{
    const struct due_entry *run = arg;
    struct error err;
    struct diff_request request = {*target, diff_options_default(), .is_scheduled = true};
    bool ok =
        diff_options_fill(&request.options, &run->schedule->tables, &run->schedule->with, &err);
    /* A replica that the entry compares the others with cannot be compared with itself. */
    if (!ok || is_excluded(run->schedule, target) ||
        address_equal(target, &request.options.source) || is_under_way(run->engine, &request))
        diff_options_free(&request.options);
    else
        ok = diff_create(run->engine, &request, NULL, NULL, &err) != NULL;
    if (!ok)
        log_warning("cannot start the scheduled diff on %s: %s", address_format(target).text,
                    err.message);
}

void schedule_run(const struct diff_host *host, struct diff_engine *engine, int64_t since_ms,
                  int64_t now_ms)
{
    const struct schedules *schedules = &host->config(host->arg)->schedule;
    for (size_t i = 0; i < schedules->count; i++) {
        struct due_entry run = {engine, &schedules->items[i]};
        if (!schedule_is_due(run.schedule, since_ms, now_ms))
            continue;
        const struct addresses *targets = &run.schedule->targets;
        if (!targets->count || targets_say_all(targets)) {
            host->each_replica(host->arg, run_on, &run);
            continue;
        }
        for (size_t j = 0; j < targets->count; j++)
            run_on(&run, &targets->items[j]);
    }
}
