/* Keeps the list of diffs: starts those that may run, and deletes the oldest that have ended. */
#include "diff/engine.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/job.h"
#include "diff/record/history.h"
#include "diff/schedule.h"

#include <event2/event.h>
#include <inttypes.h>

#define UNFINISHED_MAX 1000
#define TICK_MS 250

struct diff_engine {
    const struct diff_host *host;
    struct diff_jobs jobs; /* oldest first */
    uint64_t next_id;
    uint64_t repaired_by_deleted_jobs;
    /* Runs the schedule, and notices limits that a reload has raised. */
    struct event *tick;
    int64_t ticked_at_ms;
};

static void save(struct diff_engine *engine, const struct diff_job *job, done_fn *done, void *arg)
{
    struct state_batch *batch = state_batch_new();
    diff_put_job(batch, job);
    diff_put_next_id(batch, engine->next_id);
    state_commit(engine->host->state, batch, done, arg);
}

static void halt(struct diff_job *job)
{
    if (job->runner)
        runner_free(job->runner);
    job->runner = NULL;
}

static void discard(struct diff_engine *engine, struct diff_job *job, struct state_batch *batch)
{
    halt(job);
    engine->repaired_by_deleted_jobs += job->repaired_since_start;
    diff_erase_job(batch, job);
    TAILQ_REMOVE(&engine->jobs, job, link);
    diff_job_free(job);
}

static void trim_history(struct diff_engine *engine, const struct diff_job *just_ended)
{
    size_t finished = 0, most = engine->host->config(engine->host->arg)->history;
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link))
        finished += !diff_job_is_unfinished(job);

    struct state_batch *batch = state_batch_new();
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs), *newer; job && finished > most;
         job = newer) {
        newer = TAILQ_NEXT(job, link);
        if (diff_job_is_unfinished(job))
            continue;
        finished--;
        if (job != just_ended && !history_needs(&engine->jobs, job))
            discard(engine, job, batch);
    }
    state_commit(engine->host->state, batch, NULL, NULL);
}

static void start_waiting_jobs(struct diff_engine *engine);

static void end_job(struct diff_engine *engine, struct diff_job *job, enum diff_state state,
                    done_fn *done, void *arg)
{
    halt(job);
    if (!diff_job_is_repairing(job))
        job->ended_at = wall_ms() / 1000;
    diff_job_set_state(job, state);
    save(engine, job, done, arg);
    trim_history(engine, job);
    start_waiting_jobs(engine);
}

static void on_job_end(void *arg, struct diff_job *job, enum diff_state state)
{
    end_job(arg, job, state, NULL, NULL);
}

static bool target_is_busy(const struct diff_engine *engine, const struct address *target)
{
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link)) {
        if (job->runner && address_equal(&job->target, target))
            return true;
    }
    return false;
}

static void start_job(struct diff_engine *engine, struct diff_job *job)
{
    diff_log(job, diff_job_is_repairing(job) ? "repairing"
                  : job->started_at          ? "resumed"
                                             : "started");
    diff_job_set_state(job, DIFF_STARTED);
    job->started_at = job->started_at ? job->started_at : wall_ms() / 1000;
    job->runner = runner_start(engine->host, job, on_job_end, engine);
    save(engine, job, NULL, NULL);
}

static void start_waiting_jobs(struct diff_engine *engine)
{
    size_t running = 0, most = engine->host->config(engine->host->arg)->max_running;
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link))
        running += job->runner != NULL;
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link)) {
        if (running < most && diff_job_state(job) == DIFF_PENDING &&
            !target_is_busy(engine, &job->target)) {
            start_job(engine, job);
            running++;
        }
    }
}

static struct diff_job *new_job(struct diff_engine *engine, struct diff_request *request)
{
    struct diff_job *job = xcalloc(1, sizeof *job);
    job->id = engine->next_id++;
    job->target = request->target;
    job->options = request->options;
    job->is_scheduled = request->is_scheduled;
    job->created_at = wall_ms() / 1000;
    int64_t first_created_at = history_first_created_at(&engine->jobs, &job->target);
    job->first_created_at = first_created_at ? first_created_at : job->created_at;
    return job;
}

struct diff_job *diff_reserve(struct diff_engine *engine, struct diff_request *request)
{
    struct diff_job *job = new_job(engine, request);
    job->is_from_watch = true;
    job->state = DIFF_COMPLETED;
    job->started_at = job->ended_at = job->created_at;
    save(engine, job, NULL, NULL);
    return job;
}

void diff_adopt(struct diff_engine *engine, struct diff_job *job)
{
    struct diff_job *newer = TAILQ_FIRST(&engine->jobs);
    while (newer && newer->id < job->id)
        newer = TAILQ_NEXT(newer, link);
    if (newer)
        TAILQ_INSERT_BEFORE(newer, job, link);
    else
        TAILQ_INSERT_TAIL(&engine->jobs, job, link);
    trim_history(engine, job);
}

struct diff_job *diff_create(struct diff_engine *engine, struct diff_request *request,
                             done_fn *done, void *arg, struct error *err)
{
    size_t unfinished = 0;
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link))
        unfinished += diff_job_is_unfinished(job);
    if (unfinished >= UNFINISHED_MAX) {
        diff_options_free(&request->options);
        error_set(err, 0, "%d diffs are waiting already; stop or delete some", UNFINISHED_MAX);
        return NULL;
    }
    struct diff_job *job = new_job(engine, request);
    TAILQ_INSERT_TAIL(&engine->jobs, job, link);
    diff_log(job, job->is_scheduled ? "created by the schedule" : "created");
    save(engine, job, done, arg);
    start_waiting_jobs(engine);
    return job;
}

bool diff_stop(struct diff_engine *engine, struct diff_job *job, done_fn *done, void *arg,
               struct error *err)
{
    if (!diff_job_is_unfinished(job))
        return fail(err, "diff %" PRIu64 " is not running: its state is %s", job->id,
                    diff_state_name(diff_job_state(job)));
    diff_log(job, "stopped");
    end_job(engine, job, DIFF_STOPPED, done, arg);
    return true;
}

bool diff_resume(struct diff_engine *engine, struct diff_job *job, done_fn *done, void *arg,
                 struct error *err)
{
    if (diff_job_state(job) != DIFF_STOPPED && diff_job_state(job) != DIFF_ERROR)
        return fail(err, "diff %" PRIu64 " has not stopped or failed: its state is %s", job->id,
                    diff_state_name(diff_job_state(job)));
    if (!diff_job_is_repairing(job))
        job->ended_at = 0;
    diff_job_set_state(job, DIFF_PENDING);
    diff_job_set_error(job, NULL);
    save(engine, job, done, arg);
    start_waiting_jobs(engine);
    return true;
}

bool diff_can_repair(const struct diff_engine *engine, const struct diff_job *job,
                     struct error *err)
{
    if (!engine->host->config(engine->host->arg)->repair.user)
        return fail(err,
                    "the relay has no account to write with; set diff.repair.user and "
                    "diff.repair.password, or apply SHOW DIFF %" PRIu64 " REPAIR",
                    job->id);
    if (diff_job_is_unfinished(job))
        return fail(err, "diff %" PRIu64 " is %s; wait for its end, or stop it", job->id,
                    diff_job_is_repairing(job) ? "being repaired" : "still running");
    if (diff_summarise(job).counts.unguarded_rows)
        return fail(err,
                    "an earlier version of binrelay ran diff %" PRIu64
                    ", and kept no keys of its rows; run a new diff",
                    job->id);
    return true;
}

void diff_repair(struct diff_engine *engine, struct diff_job *job, done_fn *done, void *arg)
{
    struct state_batch *batch = state_batch_new();
    for (size_t i = 0; i < job->table_count; i++) {
        struct diff_table *table = &job->tables[i];
        if (!table->counts.details[DETAIL_KEYS])
            continue;
        table->repair = (struct table_repair){.repaired_rows = table->repair.repaired_rows};
        table->counts.details[DETAIL_PUT_OFF_KEYS] = 0;
        diff_put_table(batch, job, table);
    }
    job->repair.is_asked = true;
    job->repair.state = DIFF_PENDING;
    diff_job_set_error(job, NULL);
    diff_put_job(batch, job);
    state_commit(engine->host->state, batch, done, arg);
    start_waiting_jobs(engine);
}

uint64_t diff_engine_repaired_rows(const struct diff_engine *engine)
{
    uint64_t rows = engine->repaired_by_deleted_jobs;
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link))
        rows += job->repaired_since_start;
    return rows;
}

void diff_delete(struct diff_engine *engine, struct diff_job *job, done_fn *done, void *arg)
{
    struct state_batch *batch = state_batch_new();
    if (job)
        discard(engine, job, batch);
    while (!job && !TAILQ_EMPTY(&engine->jobs))
        discard(engine, TAILQ_FIRST(&engine->jobs), batch);
    state_commit(engine->host->state, batch, done, arg);
    start_waiting_jobs(engine);
}

const struct diff_jobs *diff_engine_jobs(const struct diff_engine *engine)
{
    return &engine->jobs;
}

struct diff_job *diff_engine_find(const struct diff_engine *engine, uint64_t id)
{
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link)) {
        if (job->id == id)
            return job;
    }
    return NULL;
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct diff_engine *engine = arg;
    int64_t now = wall_ms();
    schedule_run(engine->host, engine, engine->ticked_at_ms, now);
    engine->ticked_at_ms = now;
    start_waiting_jobs(engine);
    timer_start(engine->tick, TICK_MS);
}

/* The relay was killed between diff_reserve and diff_adopt. */
static void discard_reserved_jobs(struct diff_engine *engine)
{
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs), *newer; job; job = newer) {
        newer = TAILQ_NEXT(job, link);
        if (!job->is_from_watch || job->table_count)
            continue;
        struct state_batch *batch = state_batch_new();
        discard(engine, job, batch);
        state_commit(engine->host->state, batch, NULL, NULL);
    }
}

struct diff_engine *diff_engine_new(const struct diff_host *host)
{
    struct diff_engine *engine = xcalloc(1, sizeof *engine);
    engine->host = host;
    TAILQ_INIT(&engine->jobs);
    engine->next_id = diff_load_jobs(host->state, &engine->jobs);
    discard_reserved_jobs(engine);
    for (struct diff_job *job = TAILQ_FIRST(&engine->jobs); job; job = TAILQ_NEXT(job, link)) {
        job->has_connected = job->state == DIFF_STARTED; /* its servers may be restarting too */
        if (diff_job_is_unfinished(job))
            diff_job_set_state(job, DIFF_PENDING);
    }
    engine->tick = must_exist(evtimer_new(host->loop, on_tick, engine));
    engine->ticked_at_ms = wall_ms();
    timer_start(engine->tick, TICK_MS);
    return engine;
}

void diff_engine_free(struct diff_engine *engine)
{
    for (struct diff_job *job; (job = TAILQ_FIRST(&engine->jobs));) {
        halt(job);
        TAILQ_REMOVE(&engine->jobs, job, link);
        diff_job_free(job);
    }
    event_free(engine->tick);
    free(engine);
}
