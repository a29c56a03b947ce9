/*
 * The work that may take longer than a round, in slices. It gets half of each interval, and what a
 * slice overruns is taken off the next rounds. The kinds of chore and the tables take turns, so
 * that a large table keeps no small one waiting.
 */
#include "diff/watch/watch.h"

#include "common/clock.h"

static void on_owed_slice(void *arg)
{
    struct watch *watch = arg;
    struct table_watch *table = &watch->tables[watch->backlog.next_owed++];
    if (!table->pass.last_key.len) {
        table->taken_since = 0;
        table->lists_all = table->pass_lists_all;
    }
    backlog_go_on(watch);
}

/* A table that differs too much is compared whole in any case, once most of it has been mended. */
static bool needs_pass(const struct watch *watch, struct table_watch *table)
{
    if (table_oldest_debt(table) && !table_is_failing(table) && findings_are_full(watch, table)) {
        table->owed_since = table->taken_since = 0;
        table_note_unlisted(table);
        pass_place_free(&table->pass);
    }
    return table_oldest_debt(table) &&
           (!table_is_failing(table) || steady_ms() >= table->retry_at_ms);
}

static bool start_owed_slice(struct watch *watch, uint64_t until_ms)
{
    size_t *next = &watch->backlog.next_owed;
    for (size_t left = watch->table_count; left > 0; left--, ++*next) {
        *next %= watch->table_count;
        struct table_watch *table = &watch->tables[*next];
        if (!needs_pass(watch, table))
            continue;
        if (!table->taken_since) {
            table->taken_since = table->owed_since;
            table->owed_since = 0;
            table->pass_lists_all = true;
        }
        check_slice(watch, table, &table->pass, 0, until_ms, on_owed_slice);
        return true;
    }
    return false;
}

static bool start_review(struct watch *watch, uint64_t until_ms UNUSED)
{
    const struct diff_job *job = findings_job(watch);
    size_t *next = &watch->backlog.next_reviewed;
    for (size_t left = job && !diff_job_is_unfinished(job) ? job->table_count : 0; left > 0;
         left--) {
        const struct diff_table *shown = &job->tables[(*next)++ % job->table_count];
        struct table_watch *table = tables_find(watch, shown);
        if (!table || !diff_table_has_findings(shown) || table->reviewed_in == watch->round ||
            table_is_failing(table))
            continue;
        table->reviewed_in = watch->round;
        if (shown->is_cut_short && !table->lists_all && !table->taken_since &&
            !findings_are_full(watch, table))
            table_owe(watch, table);
        check_findings(watch, table, backlog_go_on);
        return true;
    }
    return false;
}

/* A clock that stands still while a throttle or a replica keeps the watch waiting. */
static uint64_t working_ms(const struct watch *watch)
{
    return steady_ms() - pace_paused_ms(watch->pace);
}

static void start_next_chore(struct watch *watch)
{
    static bool (*const starts[CHORE_COUNT])(struct watch *, uint64_t until_ms) = {
        [CHORE_OWED] = start_owed_slice,
        [CHORE_REVIEW] = start_review,
        [CHORE_SWEEP] = sweep_start_slice,
    };
    struct backlog *backlog = &watch->backlog;
    backlog->began_ms = working_ms(watch);
    for (size_t tries = 0; tries < CHORE_COUNT && backlog->credit_ms > 0; tries++) {
        enum chore chore = backlog->turn++ % CHORE_COUNT;
        if (!backlog->is_done[chore] &&
            starts[chore](watch, steady_ms() + (uint64_t)backlog->credit_ms))
            return;
        backlog->is_done[chore] = true;
    }
    backlog->done(watch);
}

void backlog_go_on(void *arg)
{
    struct watch *watch = arg;
    watch->backlog.credit_ms -= (int64_t)(working_ms(watch) - watch->backlog.began_ms);
    start_next_chore(watch);
}

void backlog_run(struct watch *watch, step_fn *done)
{
    struct backlog *backlog = &watch->backlog;
    int64_t share_ms = (int64_t)watch_config(watch)->every_ms / 2;
    backlog->credit_ms = MIN(backlog->credit_ms + share_ms, share_ms);
    memset(backlog->is_done, 0, sizeof backlog->is_done);
    backlog->done = done;
    start_next_chore(watch);
}
