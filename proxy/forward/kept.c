/*
 * Prepares a command that the relay answers itself, by asking on the session's own connection to
 * the primary.
 *
 * A dump needs the variables that the client has set there. A listing of files, and a dump that
 * stops at the log's end, need the relay to have all that the primary had when they were asked for.
 * Any other dump that is ahead of the relay simply waits in its stream.
 */
#include "proxy/forward/private.h"

#include "common/clock.h"
#include "common/mem.h"
#include "proxy/sql/sql.h"
#include "proxy/stream/request.h"
#include "store/store.h"

#include <event2/event.h>

/* After this the relay answers from what it has, as it does for any other user. */
#define CATCH_UP_MS 10000
#define CATCH_UP_POLL_MS 5
#define MYSQL_WITH_BINARY_LOG_STATUS 80200

static void ask_primary(struct forward *forward, const char *statement, sql_result_fn *done)
{
    uint64_t timeout_ms = (*forward->forwards->host.config)->primary.connect_timeout_ms;
    sql_client_return_channel(forward->primary.client);
    sql_fetch(forward->primary.client, statement, timeout_ms, done, forward);
}

/* Takes the connection back after a question. False if the session has been closed. */
static bool regain_primary(struct forward *forward, const struct error *failure)
{
    struct error err;
    if (failure && sql_is_connection_failure(failure))
        err = *failure;
    else if (sql_client_take_channel(forward->primary.client, &forward->primary.channel, &err))
        return true;
    forward_lose_primary(forward, &err);
    return false;
}

/* Catching up */

static void on_poll(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct forward *forward = arg;
    const struct binlog_file *newest = store_newest_file(forward->forwards->host.store);
    bool has_reached = newest && log_position_compare(binlog_file_position(newest, newest->size),
                                                      forward->goal) >= 0;
    if (!has_reached && steady_ms() < forward->catch_up_deadline_ms) {
        timer_start(forward->catch_up, CATCH_UP_POLL_MS);
        return;
    }
    if (!has_reached)
        log_warning("the relay is behind the primary, and answers %s from what it has after %d ms",
                    session_name(forward->session).text, CATCH_UP_MS);
    pump_hand_back(forward);
}

/* An account that may not see the position cannot have been told one, and needs no wait. */
static void on_log_end(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct forward *forward = arg;
    if (!regain_primary(forward, failure))
        return;
    const char *file = result ? sql_value(result, 0, 0) : NULL;
    struct log_position *goal = &forward->goal;
    goal->timeline = forward->primary.timeline;
    if (!file || !binlog_name_parse(file, &goal->file) ||
        !sql_parse_uint(sql_value(result, 0, 1), &goal->offset))
        *goal = (struct log_position){0};
    if (!forward->catch_up)
        forward->catch_up = must_exist(evtimer_new(forward->forwards->host.loop, on_poll, forward));
    forward->catch_up_deadline_ms = steady_ms() + CATCH_UP_MS;
    on_poll(-1, 0, forward);
}

void kept_catch_up(struct forward *forward)
{
    bool has_new_words = forward->dialect.flavour == FLAVOUR_MYSQL &&
                         forward->dialect.version >= MYSQL_WITH_BINARY_LOG_STATUS;
    ask_primary(forward, has_new_words ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS",
                on_log_end);
}

/* A dump */

static bool copy_variables(struct forward *forward, const struct sql_result *result,
                           struct error *err)
{
    const char *const *names = request_variable_names[forward->dialect.flavour];
    for (unsigned i = 0; names[i]; i++) {
        if (!sql_set_variable(forward->session->sql, names[i], sql_value(result, 0, i), err))
            return false;
    }
    return true;
}

/* Without its variables a dump by GTID would start at some file, so it must not start at all. */
static void on_variables(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct forward *forward = arg;
    if (!regain_primary(forward, failure))
        return;
    struct error err = failure ? *failure : (struct error){0};
    if (failure || !copy_variables(forward, result, &err)) {
        error_wrap(&err, "cannot fetch the variables of its dump from the primary");
        forward_close(forward, err.message);
    } else if (forward->needs_catch_up) {
        kept_catch_up(forward);
    } else {
        pump_hand_back(forward);
    }
}

/* The casts and the limit keep the session's character sets and its sql_select_limit out of it. */
static void ask_for_variables(struct forward *forward)
{
    const char *const *names = request_variable_names[forward->dialect.flavour];
    struct buf sql = {0};
    for (size_t i = 0; names[i]; i++)
        buf_printf(&sql, "%s CAST(CONVERT(@%s USING utf8mb4) AS BINARY)", i ? "," : "SELECT",
                   names[i]);
    buf_put_text(&sql, " LIMIT 1");
    ask_primary(forward, buf_text(&sql), on_variables);
    buf_free(&sql);
}

void kept_prepare_dump(struct forward *forward, struct reader packet)
{
    struct request_head head = request_peek(packet);
    const struct log_position *told = snapshots_find(&forward->forwards->snapshots, head.offset);
    if (told && forward->session->told_end.offset != head.offset)
        forward->session->told_end = *told;
    forward->needs_catch_up = head.stops_at_end;
    ask_for_variables(forward);
}
