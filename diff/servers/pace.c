/* Makes a diff wait: for its throttles, for replicas to catch up, and for the relay's log. */
#include "diff/servers/pace.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/servers/chunk.h"

#include <event2/event.h>
#include <stdio.h>

#define LOAD_CHECK_MS 1000
#define LOG_PAUSES_EVERY_MS 300000
#define WAIT_SLICE_MS 1000
#define IDLE_WAIT_MIN_MS 10000
#define RELAY_WAIT_MS 10000
#define LONG_DELAY_MS 10000 /* a replica that is delayed by less counts as one that lags */
#define SPILL_CHECK_MS 1
#define XA_COMMIT_MS 500 /* one that is listed for longer is only prepared */
#define XA_LIST_BYTES_MAX MIB

struct pace {
    struct link *link;
    step_fn *done;
    void *arg;
    struct event *timer;
    step_fn *after_sleep;

    uint64_t next_allowed_us; /* when rows_per_second allows the next read */
    uint64_t load_checked_ms, quiet_until_ms;
    uint64_t pause_began_ms, paused_ms;
    struct server *asked;

    struct window_request request;
    struct window_scan *scan;
    window_fn *on_window;
    void *window_arg;

    /* Each is marked with the number of lists in a row that have named it. */
    struct chunk prepared;
    uint32_t lists;
    size_t still_prepared;
    uint64_t first_listed_ms;

    struct gtid_set *awaited;
    uint64_t seen_lagging_ms;
    uint64_t delayed_ms; /* spent in all on waits for a replica with a long delay */
    bool has_named_filter;
    struct log_position awaited_at, target_reached;
};

static void sleep_then(struct pace *pace, uint64_t ms, step_fn *next)
{
    pace->after_sleep = next;
    timer_start(pace->timer, ms);
}

static void finish(void *arg)
{
    struct pace *pace = arg;
    /* Findings must not be made faster than they are saved, or they would pile up in memory. */
    if (jobs_are_pending(&pace->link->job->spills))
        sleep_then(pace, SPILL_CHECK_MS, finish);
    else
        pace->done(pace->arg);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct pace *pace = arg;
    pace->after_sleep(pace);
}

static void begin(struct pace *pace, step_fn *done, void *arg)
{
    pace->done = done;
    pace->arg = arg;
}

void pace_sleep(struct pace *pace, uint64_t ms, step_fn *done, void *arg)
{
    begin(pace, done, arg);
    sleep_then(pace, ms, finish);
}

static void note_pause(struct pace *pace, const char *why)
{
    struct diff_job *job = pace->link->job;
    if (!job->waits_for[0])
        pace->pause_began_ms = steady_ms();
    snprintf(job->waits_for, sizeof job->waits_for, "%s %s", pace->asked->name, why);
    if (steady_ms() < pace->quiet_until_ms)
        return;
    pace->quiet_until_ms = steady_ms() + LOG_PAUSES_EVERY_MS;
    diff_log(job, "pausing while %s", job->waits_for);
}

static void end_pause(struct pace *pace)
{
    if (pace->link->job->waits_for[0])
        pace->paused_ms += steady_ms() - pace->pause_began_ms;
    pace->link->job->waits_for[0] = '\0';
}

uint64_t pace_paused_ms(const struct pace *pace)
{
    return pace->paused_ms;
}

static void ask_replica_status(struct pace *pace, answer_fn *done)
{
    server_fetch(pace->asked, xstrdup(pace->link->dialect->replica_status), done, pace);
}

/* SOURCE_DELAY, in seconds. */
static uint64_t delay_of(const struct sql_result *status, size_t row)
{
    uint64_t seconds;
    return sql_parse_uint(sql_named_value(status, row, "SQL_Delay"), &seconds) ? seconds : 0;
}

/* The name of the first replication filter that is set, or NULL. */
static const char *find_filter(const struct sql_result *status, size_t row)
{
    static const char *const columns[] = {
        "Replicate_Do_Domain_Ids", "Replicate_Ignore_Domain_Ids", "Replicate_Ignore_Server_Ids",
        "Replicate_Do_DB",         "Replicate_Ignore_DB",         "Replicate_Do_Table",
        "Replicate_Ignore_Table",  "Replicate_Wild_Do_Table",     "Replicate_Wild_Ignore_Table",
        "Replicate_Rewrite_DB"};
    for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
        const char *value = sql_named_value(status, row, columns[i]);
        if (value && *value)
            return columns[i];
    }
    return NULL;
}

static void warn_of_filter(struct pace *pace, const struct sql_result *status, size_t row)
{
    const char *filter = pace->has_named_filter ? NULL : find_filter(status, row);
    if (!filter)
        return;
    pace->has_named_filter = true;
    diff_warn(pace->link->job,
              "%s filters its replication with %s = %.200s; name the tables that it does not "
              "follow in the option exclude",
              pace->asked->name, filter, sql_named_value(status, row, filter));
}

/* Throttling: the target's lag, the source's if it is a replica, and then the source's load. */

static void check_load(void *arg);

static void on_threads(void *arg, const struct sql_result *result)
{
    struct pace *pace = arg;
    uint64_t running, limit = pace->link->job->options.max_threads_running;
    if (limit && sql_parse_uint(sql_value(result, 0, 1), &running) && running > limit) {
        note_pause(pace, "runs more threads than max_threads_running");
        sleep_then(pace, LOAD_CHECK_MS, check_load);
        return;
    }
    end_pause(pace);
    pace->load_checked_ms = steady_ms();
    finish(pace);
}

static void on_lag(void *arg, const struct sql_result *status)
{
    struct pace *pace = arg;
    struct link *link = pace->link;
    uint64_t seconds, limit_ms = link->job->options.max_lag_ms;
    for (size_t i = 0; i < status->row_count; i++) {
        warn_of_filter(pace, status, i);
        /* A delay is meant to be there, and no pause would shorten it. */
        if (limit_ms &&
            sql_parse_uint(sql_named_value(status, i, link->dialect->lag_column), &seconds) &&
            seconds > limit_ms / 1000 + delay_of(status, i)) {
            note_pause(pace, "lags by more than max_lag");
            sleep_then(pace, LOAD_CHECK_MS, check_load);
            return;
        }
    }
    bool ask_source = pace->asked == &link->target && !link->source.is_primary;
    pace->asked = &link->source;
    if (ask_source)
        ask_replica_status(pace, on_lag);
    else
        server_fetch(&link->source, xstrdup("SHOW GLOBAL STATUS LIKE 'Threads_running'"),
                     on_threads, pace);
}

static void check_load(void *arg)
{
    struct pace *pace = arg;
    if (!link_check_primary(pace->link))
        return;
    pace->asked = &pace->link->target;
    if (pace->load_checked_ms && steady_ms() - pace->load_checked_ms < LOAD_CHECK_MS)
        finish(pace);
    else
        ask_replica_status(pace, on_lag);
}

void pace_owe(struct pace *pace, uint64_t rows)
{
    uint64_t rate = pace->link->job->options.rows_per_second;
    if (rate)
        pace->next_allowed_us += rows * 1000000 / rate;
}

void pace_throttle(struct pace *pace, uint64_t rows, step_fn *done, void *arg)
{
    begin(pace, done, arg);
    uint64_t now = steady_us();
    pace_owe(pace, rows);
    /* Time that was lost elsewhere is not made up for in a burst. */
    pace->next_allowed_us = MAX(pace->next_allowed_us, now);
    if (pace->next_allowed_us > now)
        sleep_then(pace, (pace->next_allowed_us - now + 999) / 1000, check_load);
    else
        check_load(pace);
}

/* Waiting for replicas. A lag is waited out for as long as it takes, but a long delay is not. */

static void wait_once(void *arg);

static void wait_more(struct pace *pace, const char *why)
{
    note_pause(pace, why);
    sleep_then(pace, 0, wait_once);
}

/* Each batch of suspects would cost the whole delay again, so these waits are summed. */
static void wait_for_delay(struct pace *pace, uint64_t delay_ms)
{
    uint64_t patience_ms = pace->link->job->options.retry_for_ms;
    char why[100];
    snprintf(why, sizeof why, "is delayed by %s (SOURCE_DELAY)", duration_format(delay_ms).text);
    pace->delayed_ms += WAIT_SLICE_MS;
    if (pace->delayed_ms <= patience_ms)
        wait_more(pace, why);
    else
        link_fail(pace->link, FAULT_LASTING,
                  "%s %s, and has not caught up within retry_for, %s; take the delay off for the "
                  "diff, or name the replica in the schedule's exclude_targets",
                  pace->asked->name, why, duration_format(patience_ms).text);
}

static void wait_for_lag(struct pace *pace, const struct sql_result *status, size_t row)
{
    const char *filter = find_filter(status, row);
    const char *lag = sql_named_value(status, row, pace->link->dialect->lag_column);
    char why[200] = "catches up";
    if (!lag || strcmp(lag, "0") != 0)
        pace->seen_lagging_ms = steady_ms();
    else if (filter)
        snprintf(why, sizeof why, "filters its replication with %s = %.60s, and may never catch up",
                 filter, sql_named_value(status, row, filter));

    uint64_t patience_ms = MAX(pace->link->job->options.retry_for_ms, IDLE_WAIT_MIN_MS);
    if (steady_ms() - pace->seen_lagging_ms <= patience_ms)
        wait_more(pace, why);
    else if (filter)
        link_fail(pace->link, FAULT_LASTING,
                  "%s %s; it has not reached %s; name it in the schedule's exclude_targets",
                  pace->asked->name, why, gtid_set_brief(pace->awaited).text);
    else
        link_fail(pace->link, FAULT_LASTING,
                  "%s shows no lag, yet does not reach %s; check that it follows this primary, and "
                  "that its GTID position is whole",
                  pace->asked->name, gtid_set_brief(pace->awaited).text);
}

static void on_status_while_waiting(void *arg, const struct sql_result *status)
{
    struct pace *pace = arg;
    for (size_t i = 0; i < status->row_count; i++) {
        if (!status_is_running(pace->link, status, i))
            continue;
        if (delay_of(status, i) * 1000 >= LONG_DELAY_MS)
            wait_for_delay(pace, delay_of(status, i) * 1000);
        else
            wait_for_lag(pace, status, i);
        return;
    }
    link_fail(pace->link, status->row_count ? FAULT_PASSING : FAULT_LASTING,
              "%s has not reached %s, and %s", pace->asked->name,
              gtid_set_brief(pace->awaited).text,
              status->row_count ? "its replication is not running" : "is no replica");
}

static void on_waited(void *arg, const struct sql_result *answer)
{
    struct pace *pace = arg;
    if (!wait_succeeded(answer)) {
        ask_replica_status(pace, on_status_while_waiting);
    } else if (pace->asked == &pace->link->source) {
        pace->asked = &pace->link->target;
        wait_once(pace);
    } else {
        pace->target_reached = pace->awaited_at;
        end_pause(pace);
        finish(pace);
    }
}

static void wait_once(void *arg)
{
    struct pace *pace = arg;
    if (link_check_primary(pace->link))
        server_wait_for(pace->asked, pace->awaited, WAIT_SLICE_MS, on_waited, pace);
}

/* From the source it goes on to the target. */
static void await_replicas(struct pace *pace, struct server *first)
{
    const struct store *store = pace->link->host->store;
    pace->asked = first;
    pace->seen_lagging_ms = steady_ms();
    pace->awaited_at = store_written(store);
    if (first == &pace->link->target &&
        log_position_compare(pace->awaited_at, pace->target_reached) == 0) {
        finish(pace);
        return;
    }
    gtid_set_free(pace->awaited);
    pace->awaited = gtid_set_copy(store_executed(store));
    wait_once(pace);
}

void pace_await_target(struct pace *pace, step_fn *done, void *arg)
{
    begin(pace, done, arg);
    await_replicas(pace, &pace->link->target);
}

/* Waiting for XA commits. One stays listed as prepared until it is visible. */

static void list_prepared(void *arg);

static void on_prepared_row(void *arg, const struct sql_row *row)
{
    struct pace *pace = arg;
    struct chunk_row *known = chunk_find(&pace->prepared, row_of(row));
    if (!known && pace->lists == 0 && pace->prepared.bytes.len < XA_LIST_BYTES_MAX)
        known = chunk_add(&pace->prepared, row_of(row), row->count);
    if (known && known->mark == pace->lists) {
        known->mark++;
        pace->still_prepared++;
    }
}

static void on_prepared_listed(void *arg)
{
    struct pace *pace = arg;
    pace->lists++;
    if (pace->still_prepared && steady_ms() - pace->first_listed_ms < XA_COMMIT_MS)
        sleep_then(pace, 1, list_prepared);
    else
        finish(pace);
}

static void list_prepared(void *arg)
{
    struct pace *pace = arg;
    pace->still_prepared = 0;
    server_stream(&pace->link->source, xstrdup(pace->link->dialect->prepared), on_prepared_row,
                  on_prepared_listed, pace);
}

void pace_await_xa(struct pace *pace, step_fn *done, void *arg)
{
    begin(pace, done, arg);
    chunk_clear(&pace->prepared);
    pace->lists = 0;
    pace->first_listed_ms = steady_ms();
    list_prepared(pace);
}

/* Waiting for the relay. */

static void on_window(void *arg, struct window window, const struct error *failure)
{
    struct pace *pace = arg;
    pace->scan = NULL;
    pace->on_window(pace->window_arg, window, failure);
}

static struct server *primary_of(struct link *link)
{
    return link->source.is_primary ? &link->source : &link->primary;
}

static void refuse_window(struct pace *pace)
{
    struct error err;
    error_set(&err, 0, "the relay does not mirror %s at present", primary_of(pace->link)->name);
    on_window(pace, (struct window){0}, &err);
}

static void scan_window(struct pace *pace)
{
    const struct diff_host *host = pace->link->host;
    if (primary_of(pace->link)->is_primary && host->primary(host->arg).is_mirrored)
        pace->scan = window_scan(host, &pace->request, on_window, pace);
    else
        refuse_window(pace);
}

static void on_binlog_end(void *arg, const struct sql_result *result)
{
    struct pace *pace = arg;
    if (link_read_position(pace->link, sql_value(result, 0, 0), sql_value(result, 0, 1),
                           &pace->request.to))
        scan_window(pace);
}

void pace_read_window(struct pace *pace, struct window_request request, window_fn *done, void *arg)
{
    pace->on_window = done;
    pace->window_arg = arg;
    pace->request = request;
    if (!request.timeout_ms)
        pace->request.timeout_ms = RELAY_WAIT_MS;
    if (request.to.timeline)
        scan_window(pace);
    else if (link_is_upstream_relay(pace->link, primary_of(pace->link)))
        refuse_window(pace);
    else
        server_ask_binlog_end(primary_of(pace->link), on_binlog_end, pace);
}

static void on_stored(void *arg, struct window window UNUSED, const struct error *failure)
{
    struct pace *pace = arg;
    if (failure)
        link_fail(pace->link, FAULT_PASSING, "%s", failure->message);
    else
        await_replicas(pace, &pace->link->target);
}

void pace_catch_up(struct pace *pace, step_fn *done, void *arg)
{
    /* A window that starts beyond every end is empty, but is waited for all the same. */
    const struct window_request nothing = {.from.timeline = UINT32_MAX};
    begin(pace, done, arg);
    if (pace->link->source.is_primary)
        pace_read_window(pace, nothing, on_stored, pace);
    else
        await_replicas(pace, &pace->link->source);
}

struct pace *pace_new(struct link *link)
{
    struct pace *pace = xcalloc(1, sizeof *pace);
    pace->link = link;
    pace->timer = must_exist(evtimer_new(link->host->loop, on_timer, pace));
    pace->next_allowed_us = steady_us();
    return pace;
}

void pace_free(struct pace *pace)
{
    if (!pace)
        return;
    end_pause(pace);
    window_cancel(pace->scan);
    gtid_set_free(pace->awaited);
    chunk_free(&pace->prepared);
    event_free(pace->timer);
    free(pace);
}
