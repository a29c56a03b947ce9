/* Takes a job through its tables, to compare or to repair them, and retries after faults. */
#include "diff/job.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/changed/since.h"
#include "diff/compare/plan.h"
#include "diff/compare/walk.h"
#include "diff/repair/mender.h"
#include "diff/repair/script.h"

#include <event2/event.h>
#include <inttypes.h>

#define BACKOFF_MIN_MS 100
#define BACKOFF_MAX_MS 10000
#define FIRST_CONTACT_MS 3000 /* a server that was never reached may well be mistyped */
#define SOUND_ATTEMPT_MS (3 * STATEMENT_TIMEOUT_MS)
#define TABLE_FAULTS_MAX 5

struct diff_runner {
    const struct diff_host *host;
    struct diff_job *job;
    runner_end_fn *ended;
    void *arg;
    struct event *retry, *time_limit;

    uint64_t failing_since_ms; /* 0 if the last attempt got anywhere */
    uint64_t backoff_ms, attempt_began_ms;
    unsigned table_faults;
    size_t next_table;
    struct log_position compared_from; /* of that table, if this runner has begun it */

    /* One attempt: all of it ends together. */
    struct link *link;
    struct pace *pace;
    struct changes_since *since; /* only with changed_since */
    struct diff_plan *plan;
    struct table_walk *walk; /* at most one of these three is at work */
    struct script_maker *script;
    struct mender *mender;
};

static struct diff_table *current_table(const struct diff_runner *runner)
{
    const struct diff_job *job = runner->job;
    return runner->next_table < job->table_count ? &job->tables[runner->next_table] : NULL;
}

static void end_table_work(struct diff_runner *runner)
{
    walk_free(runner->walk);
    script_free(runner->script);
    mender_free(runner->mender);
    runner->walk = NULL;
    runner->script = NULL;
    runner->mender = NULL;
}

static void end_attempt(struct diff_runner *runner)
{
    end_table_work(runner);
    plan_free(runner->plan);
    since_free(runner->since);
    pace_free(runner->pace);
    link_free(runner->link);
    runner->plan = NULL;
    runner->since = NULL;
    runner->pace = NULL;
    runner->link = NULL;
}

static void save(struct diff_runner *runner)
{
    struct state_batch *batch = state_batch_new();
    diff_put_job(batch, runner->job);
    if (current_table(runner))
        diff_put_table(batch, runner->job, current_table(runner));
    state_commit(runner->host->state, batch, NULL, NULL);
}

/* Faults. */

static void give_up(struct diff_runner *runner, const char *why)
{
    diff_job_set_error(runner->job, why);
    diff_warn(runner->job, "failed: %s", why);
    runner->ended(runner->arg, runner->job, DIFF_ERROR);
}

static void retry(struct diff_runner *runner, const char *why)
{
    struct diff_job *job = runner->job;
    if (!diff_job_error(job) || strcmp(diff_job_error(job), why) != 0) {
        diff_job_set_error(job, why);
        diff_log(job, "will try again: %s", why);
        save(runner);
    }
    runner->backoff_ms = MIN(MAX(2 * runner->backoff_ms, BACKOFF_MIN_MS), BACKOFF_MAX_MS);
    timer_start(runner->retry, runner->backoff_ms);
}

static void on_table_fault(struct diff_runner *runner, struct diff_table *table, const char *why)
{
    if (++runner->table_faults < TABLE_FAULTS_MAX) {
        diff_log(runner->job, "will try %s.%s again: %s", table->database, table->name, why);
        timer_start(runner->retry, (uint64_t)BACKOFF_MIN_MS << runner->table_faults >> 1);
        return;
    }
    runner->table_faults = 0;
    const char *work = "compare";
    if (diff_job_is_repairing(runner->job)) {
        work = "repair";
        mender_give_up(table, OBSTACLE_FAULT);
    } else if (diff_table_is_finished(table)) {
        work = "make the repair script for";
        script_give_up(table, OBSTACLE_FAULT);
    } else {
        table->state = DIFF_ERROR;
        diff_set_error(&table->error, why);
    }
    diff_warn(runner->job, "cannot %s %s.%s: %s", work, table->database, table->name, why);
    save(runner);
    timer_start(runner->retry, 0);
}

static bool is_out_of_patience(struct diff_runner *runner)
{
    uint64_t now = steady_ms(), patience_ms = runner->job->options.retry_for_ms;
    if (!runner->failing_since_ms || now - runner->attempt_began_ms > SOUND_ATTEMPT_MS)
        runner->failing_since_ms = now;
    if (!runner->job->has_connected && runner->job->table_count == 0)
        patience_ms = MIN(patience_ms, FIRST_CONTACT_MS);
    return now - runner->failing_since_ms >= patience_ms;
}

static void on_fault(void *arg, enum fault fault, const struct error *err)
{
    struct diff_runner *runner = arg;
    struct diff_table *table =
        runner->walk || runner->script || runner->mender ? current_table(runner) : NULL;
    end_attempt(runner);
    if (fault == FAULT_TABLE && table)
        on_table_fault(runner, table, err->message);
    else if (fault != FAULT_PASSING || is_out_of_patience(runner))
        give_up(runner, err->message);
    else
        retry(runner, err->message);
}

/* The normal path. */

static void on_advance(void *arg)
{
    struct diff_runner *runner = arg;
    runner->failing_since_ms = runner->backoff_ms = 0;
    if (!diff_job_error(runner->job))
        return;
    diff_job_set_error(runner->job, NULL);
    diff_log(runner->job, "going on");
}

static void complete(struct diff_runner *runner)
{
    struct diff_job *job = runner->job;
    struct diff_summary summary = diff_summarise(job);
    char *failure = summary.failed_tables ? xasprintf("%zu of its tables could not be compared",
                                                      summary.failed_tables)
                                          : NULL;
    diff_set_error(&job->error, failure);
    free(failure);
    diff_log_at(summary.has_mismatch ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, job,
                "completed: %" PRIu64 " rows compared, %" PRIu64 " differ, %" PRIu64 " unverified",
                diff_rows_compared(&summary.counts), diff_rows_differing(&summary.counts),
                summary.counts.rows[VERDICT_UNVERIFIED]);
    runner->ended(runner->arg, job, DIFF_COMPLETED);
}

static void complete_repair(struct diff_runner *runner)
{
    struct diff_job *job = runner->job;
    struct diff_summary summary = diff_summarise(job);
    char *failure =
        summary.misshapen_tables
            ? xasprintf("a repair changes no definition, and %zu of the tables differ in theirs",
                        summary.misshapen_tables)
            : NULL;
    diff_job_set_error(job, failure);
    free(failure);
    diff_log_at(summary.unrepaired_rows || summary.misshapen_tables ? LOG_LEVEL_WARNING
                                                                    : LOG_LEVEL_INFO,
                job, "repair completed: %" PRIu64 " rows repaired, %" PRIu64 " left",
                summary.repaired_rows, summary.unrepaired_rows);
    runner->ended(runner->arg, job, DIFF_COMPLETED);
}

static bool has_work(const struct diff_job *job, const struct diff_table *table)
{
    return diff_job_is_repairing(job) ? mender_is_due(table)
                                      : !diff_table_is_finished(table) || script_is_due(table);
}

static void next_table(void *arg);

static void start_table_work(struct diff_runner *runner, struct diff_table *table)
{
    struct link *link = runner->link;
    if (diff_job_is_repairing(runner->job)) {
        runner->mender = mender_start(link, runner->pace, table, on_advance, next_table, runner);
    } else if (diff_table_is_finished(table)) {
        runner->script =
            script_start(link, runner->pace, table, runner->compared_from, next_table, runner);
    } else {
        if (diff_rows_differing(&table->counts) == 0)
            runner->compared_from = store_written(runner->host->store);
        struct walk_plan plan = {on_advance, next_table, runner,
                                 .changed =
                                     runner->since ? since_keys(runner->since, table) : NULL};
        runner->walk = walk_start(link, runner->pace, table, &plan);
    }
}

static void next_table(void *arg)
{
    struct diff_runner *runner = arg;
    end_table_work(runner);
    struct diff_table *table;
    while ((table = current_table(runner)) && !has_work(runner->job, table)) {
        runner->compared_from = (struct log_position){0};
        runner->next_table++;
        runner->table_faults = 0;
    }
    if (table)
        start_table_work(runner, table);
    else if (diff_job_is_repairing(runner->job))
        complete_repair(runner);
    else
        complete(runner);
}

static void on_planned(void *arg)
{
    struct diff_runner *runner = arg;
    struct diff_job *job = runner->job;
    if (runner->since)
        since_select_tables(runner->since, job);
    diff_log(job, "comparing %zu table%s with %s", job->table_count,
             job->table_count == 1 ? "" : "s", runner->link->source.name);
    struct state_batch *batch = state_batch_new();
    for (size_t i = 0; i < job->table_count; i++)
        diff_put_table(batch, job, &job->tables[i]);
    diff_put_job(batch, job);
    state_commit(runner->host->state, batch, NULL, NULL);
    next_table(runner);
}

static void list_tables(void *arg)
{
    struct diff_runner *runner = arg;
    if (runner->job->table_count || diff_job_is_repairing(runner->job))
        next_table(runner);
    else
        runner->plan = plan_start(runner->link, on_planned, runner);
}

static void read_changes(void *arg)
{
    struct diff_runner *runner = arg;
    runner->since = since_new(runner->link, runner->pace);
    since_read(runner->since, list_tables, runner);
}

static void on_open(void *arg)
{
    struct diff_runner *runner = arg;
    struct diff_job *job = runner->job;
    job->has_connected = true;
    pace_catch_up(runner->pace,
                  job->options.changed_since && !diff_job_is_repairing(job) ? read_changes
                                                                            : list_tables,
                  runner);
}

static void begin_attempt(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct diff_runner *runner = arg;
    runner->attempt_began_ms = steady_ms();
    if (!store_current(runner->host->store)) {
        on_fault(runner, FAULT_PASSING,
                 &(struct error){.message = "the relay has not reached its primary yet"});
        return;
    }
    runner->link = link_new(runner->host, runner->job, on_fault, runner);
    runner->pace = pace_new(runner->link);
    link_open(runner->link, on_open);
}

static void on_time_limit(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct diff_runner *runner = arg;
    diff_log(runner->job, "stopped after max_duration, %s; RESUME DIFF goes on from here",
             duration_format(runner->job->options.max_duration_ms).text);
    runner->ended(runner->arg, runner->job, DIFF_STOPPED);
}

struct diff_runner *runner_start(const struct diff_host *host, struct diff_job *job,
                                 runner_end_fn *ended, void *arg)
{
    struct diff_runner *runner = xmalloc(sizeof *runner);
    *runner = (struct diff_runner){
        .host = host,
        .job = job,
        .ended = ended,
        .arg = arg,
        .retry = must_exist(evtimer_new(host->loop, begin_attempt, runner)),
        .time_limit = must_exist(evtimer_new(host->loop, on_time_limit, runner)),
    };
    struct diff_summary summary = diff_summarise(job);
    job->rows_before_run = diff_rows_compared(&summary.counts);
    job->spill_to = host->state;
    job->run_began_ms = steady_ms();
    timer_start(runner->retry, 0);
    if (job->options.max_duration_ms)
        timer_start(runner->time_limit, job->options.max_duration_ms);
    return runner;
}

void runner_free(struct diff_runner *runner)
{
    end_attempt(runner);
    struct diff_table *table = current_table(runner);
    if (table && table->state == DIFF_STARTED) {
        table->state = DIFF_STOPPED;
        save(runner);
    }
    event_free(runner->retry);
    event_free(runner->time_limit);
    free(runner);
}
