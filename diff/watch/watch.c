/* Connects, reads the log round by round, moves the verified point, and retries after faults. */
#include "diff/watch/watch.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>

#define KEY_BYTES_MAX (4 * MIB)
#define BACKOFF_MIN_MS 100
#define BACKOFF_MAX_MS 10000
#define REPAIR_POLL_MS 100
/* A new connection notices what no log tells: grants, passwords, and DDL with sql_log_bin = 0. */
#define CONNECTION_MS 3600000

const struct watch_config *watch_config(const struct watch *watch)
{
    return &watch->host->config(watch->host->arg)->watch;
}

static void disconnect(struct watch *watch)
{
    check_abandon(watch);
    plan_free(watch->plan);
    collector_free(watch->collector);
    pace_free(watch->pace);
    link_free(watch->link);
    watch->plan = NULL;
    watch->collector = NULL;
    watch->pace = NULL;
    watch->link = NULL;
    watch->has_listed = false;
    watch->logged_why = NULL;
}

static void save(struct watch *watch)
{
    if (watch->is_unsaved)
        progress_save(watch->host->state, &watch->job->target, &watch->progress);
    watch->is_unsaved = false;
}

/* What the round had done is done again, but what it had found to be owed stays so. */
static void on_fault(void *arg, enum fault fault, const struct error *err)
{
    struct watch *watch = arg;
    struct diff_job *job = watch->job;
    struct table_watch *table = fault == FAULT_PASSING ? NULL : watch->check.table;
    disconnect(watch);
    if (table) {
        table_note_fault(watch, table, err->message);
    } else if (!job->error || strcmp(job->error, err->message) != 0) {
        diff_set_error(&job->error, err->message);
        diff_log_at(fault == FAULT_PASSING ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, job,
                    "will try again: %s", err->message);
    }
    uint64_t longest_ms =
        table ? BACKOFF_MIN_MS : MIN(BACKOFF_MAX_MS, watch_config(watch)->every_ms);
    watch->backoff_ms = MIN(MAX(2 * watch->backoff_ms, BACKOFF_MIN_MS), longest_ms);
    timer_start(watch->timer, watch->backoff_ms);
    watch_log_lag(watch);
}

/* The verified point. */

/* Every change that was read in a round before this one has been checked. */
static uint64_t first_open_round(const struct watch *watch)
{
    const struct diff_job *shown = findings_job(watch);
    if (shown && diff_summarise(shown).counts.rows[VERDICT_UNVERIFIED])
        return 0;
    uint64_t first = UINT64_MAX;
    for (size_t i = 0; i < watch->table_count; i++) {
        uint64_t debt = table_oldest_debt(&watch->tables[i]);
        first = debt ? MIN(first, debt) : first;
    }
    return first;
}

static void verify(struct watch *watch, const struct watch_point *point)
{
    struct watch_progress *progress = &watch->progress;
    const struct log_border *old = &progress->verified.border;
    watch->is_unsaved |= !progress->has_verified ||
                         log_position_compare(old->end, point->border.end) != 0 ||
                         log_position_compare(old->resume, point->border.resume) != 0;
    watch_point_copy(&progress->verified, point);
    progress->has_verified = true;
}

static void advance_verified(struct watch *watch)
{
    uint64_t open = first_open_round(watch);
    if (watch->next_verified.round >= open)
        return;
    if (watch->read.round < open)
        verify(watch, &watch->read);
    else if (watch->next_verified.round)
        verify(watch, &watch->next_verified);
    watch_point_copy(&watch->next_verified, &watch->read);
}

/* The end of a round. */

static void end_round(void *arg)
{
    struct watch *watch = arg;
    uint64_t every_ms = watch_config(watch)->every_ms;
    advance_verified(watch);
    save(watch);
    watch_log_lag(watch);
    watch->backoff_ms = 0;
    timer_start(watch->timer, every_ms - MIN(every_ms, steady_ms() - watch->round_began_ms));
}

static void end_log(struct watch *watch, const struct log_border *border)
{
    if (border)
        watch_point_copy(&watch->read, &(struct watch_point){.border = *border});
    watch->read.time_ms = watch->read_began_at_ms;
    watch->read.round = watch->round;
    if (watch->job->error)
        diff_log(watch->job, "going on");
    diff_set_error(&watch->job->error, NULL);
    findings_reconcile(watch);
    advance_verified(watch);
    backlog_run(watch, end_round);
}

/* The changed rows. */

/* Returns the keys to check now, if there are any. */
static const struct logged_keys *take_changes_of(struct watch *watch, struct table_watch *table)
{
    struct changed_set *set = collector_changes(watch->collector);
    const struct diff_table *named = &table->named;
    struct changed_table *changed = changed_set_find(set, named->database, named->name);
    if (changed && changed_table_outweighs(changed, named->estimate))
        changed_set_widen(set, changed);
    const struct logged_keys *keys = changed_set_keys(set, named->database, named->name);
    if (changed_set_is_whole(set, named->database, named->name) ||
        (keys && table_is_failing(table)))
        table_owe(watch, table);
    else if (keys && findings_are_full(watch, table))
        table_note_unlisted(table);
    else
        return keys;
    return NULL;
}

static void check_next_table(void *arg)
{
    struct watch *watch = arg;
    while (watch->next_table < watch->table_count) {
        struct table_watch *table = &watch->tables[watch->next_table++];
        const struct logged_keys *keys = take_changes_of(watch, table);
        if (keys) {
            check_changed_rows(watch, table, keys, check_next_table);
            return;
        }
    }
    const char *why = collector_changes(watch->collector)->why_all_whole;
    if (!watch->is_log_read) {
        collector_continue(watch->collector);
        return;
    }
    if (why && why != watch->logged_why) {
        watch->logged_why = why;
        diff_log(watch->job, "comparing all tables whole, since %s", why);
    }
    end_log(watch, collector_border(watch->collector));
}

static void on_listed(void *arg)
{
    struct watch *watch = arg;
    plan_free(watch->plan);
    watch->plan = NULL;
    watch->has_listed = true;
    tables_take_plan(watch);
    check_next_table(watch);
}

/* Such as one that was made with sql_log_bin = 0. Each counts once, since it may stay unseen. */
static bool has_unlisted_table(const struct watch *watch, struct changed_set *set)
{
    bool has_any = false;
    for (size_t i = 0; i < set->count; i++) {
        struct changed_table *changed = set->tables[i];
        struct diff_table named = {.database = changed->described->database,
                                   .name = changed->described->name};
        has_any |= changed->is_wanted && !changed->is_noticed && !tables_find(watch, &named);
        changed->is_noticed = true;
    }
    return has_any;
}

static void on_collected(void *arg, bool is_complete, const struct error *failure)
{
    struct watch *watch = arg;
    struct changed_set *set = collector_changes(watch->collector);
    if (failure) {
        diff_warn(watch->job, "cannot read the log: %s", failure->message);
        changed_set_widen_all(set, "a part of the log could not be read");
    }
    watch->is_log_read = is_complete;
    watch->next_table = 0;
    watch->has_listed &= !has_unlisted_table(watch, set) && !set->has_ddl && !set->why_all_whole;
    set->has_ddl = false;
    if (watch->has_listed)
        check_next_table(watch);
    else
        watch->plan = plan_start(watch->link, on_listed, watch);
}

/* The beginning of a round. */

/* Rows that a lost transaction has changed may have been equal then, and differ now. */
static void go_back_before_loss(const struct store *store, struct log_border *start)
{
    for (uint32_t number = start->end.timeline; number < store_timeline_count(store); number++) {
        const struct gtid_set *kept = store_timeline(store, number)->kept;
        struct log_position place = {1, 0, 0}; /* no such file, so everything will be owed */
        struct error ignored;
        if (!kept || history_is_passed(kept, start->gtids))
            continue;
        if (!log_find_after(store, kept, &place, &ignored) ||
            log_position_compare(place, start->resume) < 0)
            start->resume = start->end = place;
        return;
    }
}

/* Retention may have taken a file that had been read to its last transaction. */
static void skip_purged_file(const struct store *store, struct log_border *start)
{
    const struct binlog_file *oldest = store_oldest_file(store);
    struct log_position first = binlog_file_position(oldest, 0);
    if (log_position_compare(start->resume, start->end) == 0 &&
        log_position_compare(start->end, first) < 0 &&
        history_is_passed(start->gtids, oldest->header.opening))
        start->resume = start->end = first;
}

static void read_log(void *arg)
{
    struct watch *watch = arg;
    const struct store *store = watch->host->store;
    struct log_border start = watch->read.border;
    watch->round++;
    watch->read_began_at_ms = wall_ms();
    if (watch->has_listed && log_position_compare(start.resume, store_written(store)) == 0) {
        end_log(watch, NULL);
        return;
    }
    skip_purged_file(store, &start);
    go_back_before_loss(store, &start);
    collector_read(watch->collector, &start, NULL);
}

static void connect_sides(struct watch *watch)
{
    disconnect(watch);
    watch->connected_ms = steady_ms();
    watch->link = link_new(watch->host, watch->job, on_fault, watch);
    watch->pace = pace_new(watch->link);
    watch->collector =
        collector_new(watch->link, watch->pace,
                      (struct collector_plan){KEY_BYTES_MAX, true, on_collected, watch});
    link_open(watch->link, read_log);
}

static void begin_round(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct watch *watch = arg;
    const struct diff_job *shown = findings_job(watch);
    watch->round_began_ms = steady_ms();
    if (shown && diff_job_is_unfinished(shown)) /* its repair reads the findings */
        timer_start(watch->timer, REPAIR_POLL_MS);
    else if (watch->link && steady_ms() - watch->connected_ms < CONNECTION_MS)
        read_log(watch);
    else
        connect_sides(watch);
}

static bool load_progress(struct watch *watch)
{
    const struct store *store = watch->host->store;
    const struct log_border *border = &watch->progress.verified.border;
    return progress_load(watch->host->state, &watch->job->target, &watch->progress) &&
           border->end.timeline <= store_timeline_count(store);
}

static void begin_at_end_of_log(struct watch *watch)
{
    const struct store *store = watch->host->store;
    progress_free(&watch->progress);
    watch->progress.verified = (struct watch_point){
        {store_written(store), store_written(store), gtid_set_copy(store_executed(store))},
        .time_ms = wall_ms()};
    watch->is_unsaved = true;
    save(watch);
    diff_log(watch->job, "begins after %s", gtid_set_brief(store_executed(store)).text);
}

struct watch *watch_new(const struct diff_host *host, struct diff_engine *engine,
                        const struct address *target, const struct diff_options *options)
{
    struct watch *watch = xcalloc(1, sizeof *watch);
    watch->host = host;
    watch->engine = engine;
    watch->job = xmalloc(sizeof *watch->job);
    *watch->job = (struct diff_job){.target = *target,
                                    .options = diff_options_copy(options),
                                    .is_scratch = true,
                                    .spill_to = host->state};
    if (!load_progress(watch))
        begin_at_end_of_log(watch);
    watch_point_copy(&watch->read, &watch->progress.verified);
    watch_point_copy(&watch->next_verified, &watch->read);
    watch->timer = must_exist(evtimer_new(host->loop, begin_round, watch));
    timer_start(watch->timer, 0);
    return watch;
}

void watch_free(struct watch *watch)
{
    disconnect(watch);
    save(watch);
    event_free(watch->timer);
    tables_free(watch);
    progress_free(&watch->progress);
    gtid_set_free(watch->next_verified.border.gtids);
    gtid_set_free(watch->read.border.gtids);
    diff_job_free(watch->job);
    free(watch);
}
