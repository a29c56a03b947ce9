/*
 * A try begins at the mark: the end of what the relay has stored. No stream is past it, and both
 * sides are made to reach it before they are read. What follows depends on what can be held.
 *
 * Held, the source is a MariaDB primary. Its snapshot has an exact position. The target's stream is
 * let through up to there, and the target opens its own snapshot. But the position may name an XA
 * commit that the snapshot does not show yet. So those before the mark are waited for, and a window
 * that holds one is stepped through as on MySQL.
 *
 * Held, the source is a MySQL primary. Its snapshot lies somewhere between the mark and the end of
 * its binlog just afterwards (gtid_executed is no upper bound: it trails what is visible). The
 * target is read at the mark, and again after each transaction in that window that may change the
 * table. A row that agrees at none of these steps differs.
 *
 * Held, the source is a replica. Both streams stop at the mark.
 *
 * Not held: a side does not stream from this relay, or the table has no snapshots. Both are read,
 * and the reads count only if nothing from the mark to the primary's end can have changed the
 * table.
 *
 * A try that proves nothing is void. After several, the suspects are unverified.
 */
#include "diff/round.h"

#include "common/clock.h"
#include "common/mem.h"

#define TRIES_MAX 9
#define LONG_HOLD_TRIES 3 /* what a try counts for if it kept a replica waiting in vain */
#define FIRST_BACKOFF_MS 2
#define BACKLOG_MAX_MS 30000
#define UNHELD_WAIT_MS 5000
#define SNAPSHOT "START TRANSACTION WITH CONSISTENT SNAPSHOT"

struct round {
    struct link *link;
    struct pace *pace;
    const struct diff_table *table;
    const struct shape *shape;
    struct suspects *suspects;
    uint64_t read_ms;
    step_fn *done;
    void *arg;

    unsigned tries;
    bool has_logged;
    struct error why_void;
    /* A replica with a backlog loses nothing by a hold, so the time that it needs is allowed for.
     */
    bool has_backlog;
    uint64_t backlog_ms, catch_up_began_ms;

    /* The try. */
    uint64_t began_ms;
    struct log_position mark;
    bool is_held, source_is_read;
    struct diff_hold *holds[SIDE_COUNT];
    bool has_snapshot[SIDE_COUNT];
    struct window window;
    size_t let_through, last_step; /* counts of the window's transactions */
    struct gtid_set *gate;         /* the GTIDs at the mark, and those let through since */
};

static void next_batch(void *arg);
static void begin_try(void *arg);
static void open_source_snapshot(void *arg);
static void await_target(struct round *round);

static struct server *server_of(struct round *round, enum side side)
{
    return side == SIDE_SOURCE ? &round->link->source : &round->link->target;
}

/* Returns whether the hold lasted until now. */
static bool release(struct round *round, enum side side)
{
    const struct diff_host *host = round->link->host;
    struct diff_hold *hold = round->holds[side];
    round->holds[side] = NULL;
    bool lasted = hold && host->is_intact(hold);
    if (hold)
        host->release(hold);
    return lasted;
}

static void forget_try(struct round *round)
{
    release(round, SIDE_SOURCE);
    release(round, SIDE_TARGET);
    gtid_set_free(round->gate);
    free(round->window.txns);
    round->gate = NULL;
    round->window = (struct window){0};
}

static uint64_t longest_hold_ms(const struct round *round)
{
    return round->link->job->options.max_hold_ms + round->backlog_ms;
}

static uint64_t time_left_ms(const struct round *round)
{
    uint64_t allowed = round->is_held ? longest_hold_ms(round) : UNHELD_WAIT_MS + round->backlog_ms;
    uint64_t spent = steady_ms() - round->began_ms;
    return spent < allowed ? allowed - spent : 1;
}

/* The end of a try. */

static void try_again(void *arg)
{
    struct round *round = arg;
    if (round->has_backlog)
        round->backlog_ms = MIN(2 * (steady_ms() - round->catch_up_began_ms), BACKLOG_MAX_MS);
    round->has_backlog = false;
    if (round->tries < TRIES_MAX) {
        begin_try(round);
        return;
    }
    if (!round->has_logged)
        diff_log(round->link->job, "%s.%s has unverified rows: %s", round->table->database,
                 round->table->name, round->why_void.message);
    round->has_logged = true;
    suspects_give_up(round->suspects);
    next_batch(round);
}

/* An outage ends in a fault here, so it is waited out and leaves nothing unverified. */
static void catch_up(void *arg)
{
    struct round *round = arg;
    round->catch_up_began_ms = steady_ms();
    pace_catch_up(round->pace, try_again, round);
}

static void await_calm(void *arg)
{
    struct round *round = arg;
    pace_throttle(round->pace, 0, catch_up, round);
}

static void end_try(void *arg)
{
    struct round *round = arg;
    forget_try(round);
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        if (round->has_snapshot[side]) {
            round->has_snapshot[side] = false;
            server_run(server_of(round, side), "COMMIT", end_try, round);
            return;
        }
    }
    if (round->tries == 0) /* the allowance follows a shrinking backlog down */
        round->backlog_ms = MIN(round->backlog_ms, 2 * (steady_ms() - round->began_ms));
    if (suspects_open(round->suspects) == 0)
        pace_sleep(round->pace, 0, next_batch, round);
    else
        pace_sleep(round->pace, (uint64_t)FIRST_BACKOFF_MS << MIN(round->tries, TRIES_MAX - 1),
                   await_calm, round);
}

static void void_try(struct round *round, const char *why)
{
    error_set(&round->why_void, 0, "%s", why);
    round->tries += round->is_held && time_left_ms(round) == 1 ? LONG_HOLD_TRIES : 1;
    end_try(round);
}

static void void_for_lag(struct round *round, const char *why)
{
    round->has_backlog = true;
    error_set(&round->why_void, 0, "%s", why);
    round->tries++;
    end_try(round);
}

static void convict(struct round *round)
{
    suspects_convict(round->suspects);
    end_try(round);
}

static void read_window(struct round *round, struct log_position to, window_fn *done)
{
    struct window_request request = {round->mark, to, round->table, round->shape->has_parents,
                                     time_left_ms(round)};
    pace_read_window(round->pace, request, done, round);
}

/* Reading. */

static void on_unheld_window(void *arg, struct window window, const struct error *failure)
{
    struct round *round = arg;
    round->window = window;
    bool is_touched = false;
    for (size_t i = 0; i < window.count; i++)
        is_touched = is_touched || window.txns[i].touches;

    if (failure)
        void_try(round, failure->message);
    else if (!is_touched)
        convict(round);
    else if (round->shape->has_snapshots)
        void_try(round, "the table keeps changing, and a side does not stream from this relay");
    else
        void_try(round, "the table keeps changing, and its engine has no snapshots");
}

/* Lets the stream go on until `count` of the window's transactions have passed. */
static void let_through(struct round *round, size_t count)
{
    if (count == round->let_through)
        return;
    while (round->let_through < count)
        gtid_set_add(round->gate, &round->window.txns[round->let_through++].gtid);
    round->link->host->move_gate(round->holds[SIDE_TARGET], round->window.txns[count - 1].end);
}

static void on_target_read(void *arg)
{
    struct round *round = arg;
    if (!suspects_end_read(round->suspects)) {
        void_try(round, "the rows are too large");
    } else if (suspects_open(round->suspects) == 0) {
        end_try(round);
    } else if (!round->is_held) {
        read_window(round, (struct log_position){0}, on_unheld_window);
    } else if (round->let_through == round->last_step) {
        convict(round);
    } else {
        size_t next = round->let_through;
        while (!round->window.txns[next].touches)
            next++;
        let_through(round, next + 1);
        await_target(round);
    }
}

static void on_target_row(void *arg, const struct sql_row *row)
{
    suspects_take_target(((struct round *)arg)->suspects, row);
}

static void on_source_row(void *arg, const struct sql_row *row)
{
    suspects_take_source(((struct round *)arg)->suspects, row);
}

static void read_target(void *arg)
{
    struct round *round = arg;
    server_stream(&round->link->target, suspects_query(round->suspects, SIDE_TARGET), on_target_row,
                  on_target_read, round);
}

/* A transaction that has read a table would keep DDL on it waiting. */
static void on_source_read(void *arg)
{
    struct round *round = arg;
    round->source_is_read = true;
    round->has_snapshot[SIDE_SOURCE] = false;
    server_run(&round->link->source, "COMMIT", read_target, round);
}

static void read_sides(struct round *round)
{
    if (round->source_is_read)
        read_target(round);
    else
        server_stream(&round->link->source, suspects_query(round->suspects, SIDE_SOURCE),
                      on_source_row, on_source_read, round);
}

/* Bringing the target to each step. */

/* A held replica may still be elsewhere: if it is ahead of the relay, or has a second source. */
static bool stands_at_gate(struct round *round, const struct sql_result *result)
{
    struct link *link = round->link;
    const char *text = sql_value(result, 0, 0);
    struct error ignored;
    struct gtid_set *applied = text ? gtid_set_parse(link->flavour, text, &ignored) : NULL;
    bool stands = applied &&
                  link->dialect->stands_at(applied, round->gate, store_executed(link->host->store));
    gtid_set_free(applied);
    return stands;
}

static void on_target_position(void *arg, const struct sql_result *result)
{
    struct round *round = arg;
    if (round->let_through == round->last_step && !release(round, SIDE_TARGET))
        void_try(round, "the hold on the target's stream ran into max_hold, or the stream ended");
    else if (!stands_at_gate(round, result))
        void_try(round, "the target does not stand where its stream was held");
    else
        read_sides(round);
}

static void ask_target_position(void *arg)
{
    struct round *round = arg;
    server_fetch(&round->link->target, xstrdup(round->link->dialect->applied), on_target_position,
                 round);
}

static void on_target_arrived(void *arg, const struct sql_result *answer)
{
    struct round *round = arg;
    if (!wait_succeeded(answer)) {
        void_for_lag(round, "the target did not apply what it was sent in time");
    } else if (round->is_held && round->let_through == round->last_step) {
        /* With a snapshot, the stream need not wait for the last read. */
        round->has_snapshot[SIDE_TARGET] = true;
        server_run(&round->link->target, SNAPSHOT, ask_target_position, round);
    } else if (round->is_held && !round->source_is_read) {
        ask_target_position(round);
    } else {
        read_sides(round);
    }
}

static void await_target(struct round *round)
{
    server_wait_for(&round->link->target, round->gate, time_left_ms(round), on_target_arrived,
                    round);
}

static bool is_exact(const struct round *round)
{
    for (size_t i = 0; i < round->window.count; i++) {
        if (round->window.txns[i].ends_xa || round->window.txns[i].is_ddl)
            return false;
    }
    return round->link->dialect->snapshot_position != NULL;
}

static void on_held_window(void *arg, struct window window, const struct error *failure)
{
    struct round *round = arg;
    round->window = window;
    if (failure) {
        void_try(round, failure->message);
        return;
    }
    uint64_t steps = 0;
    if (is_exact(round)) {
        round->last_step = window.count;
        let_through(round, window.count);
    }
    for (size_t i = round->let_through; i < window.count; i++) {
        steps += window.txns[i].touches;
        round->last_step = window.txns[i].touches ? i + 1 : round->last_step;
    }
    if (steps && (steps + 1) * round->read_ms > time_left_ms(round))
        void_try(round, "the table keeps changing, and takes too long to read for a hold");
    else
        await_target(round);
}

/* Opening the source's snapshot. */

static void on_snapshot_position(void *arg, const struct sql_result *result)
{
    struct round *round = arg;
    struct log_position position;
    if (!link_read_position(round->link, sql_value(result, 0, 1), sql_value(result, 1, 1),
                            &position))
        return;
    /* A transaction is sent before it becomes visible, so the relay may be ahead for a moment. */
    bool is_early = log_position_compare(position, round->mark) < 0;
    if (is_early && time_left_ms(round) > 1)
        pace_sleep(round->pace, 0, open_source_snapshot, round);
    else if (is_early)
        void_try(round, "the source does not show what it has logged");
    else if (round->is_held)
        read_window(round, position, on_held_window);
    else
        await_target(round);
}

static void on_source_position(void *arg, const struct sql_result *result)
{
    struct round *round = arg;
    if (release(round, SIDE_SOURCE) && stands_at_gate(round, result))
        await_target(round);
    else
        void_try(round, "the source does not stand where its stream was held");
}

static void on_source_snapshot(void *arg)
{
    struct round *round = arg;
    struct server *source = &round->link->source;
    const struct dialect *dialect = round->link->dialect;
    if (source->is_primary && dialect->snapshot_position)
        server_fetch(source, xstrdup(dialect->snapshot_position), on_snapshot_position, round);
    else if (!round->is_held)
        await_target(round);
    else if (source->is_primary)
        read_window(round, (struct log_position){0}, on_held_window);
    else
        server_fetch(source, xstrdup(dialect->applied), on_source_position, round);
}

static void open_source_snapshot(void *arg)
{
    struct round *round = arg;
    round->has_snapshot[SIDE_SOURCE] = true;
    server_run(&round->link->source, SNAPSHOT, on_source_snapshot, round);
}

static void on_source_arrived(void *arg, const struct sql_result *answer)
{
    if (wait_succeeded(answer))
        open_source_snapshot(arg);
    else
        void_for_lag(arg, "the source did not reach the relay's position in time");
}

static enum hold_status hold(struct round *round, enum side side)
{
    const struct diff_host *host = round->link->host;
    const struct server *server = server_of(round, side);
    struct hold_request request = {server->server_id, server->uuid, round->mark,
                                   longest_hold_ms(round)};
    return server->is_primary ? HOLD_TAKEN : host->hold(host->arg, &request, &round->holds[side]);
}

static enum hold_status hold_streams(struct round *round)
{
    enum hold_status status =
        round->shape->has_snapshots ? hold(round, SIDE_TARGET) : HOLD_NO_STREAM;
    if (status == HOLD_TAKEN)
        status = hold(round, SIDE_SOURCE);
    if (status != HOLD_TAKEN)
        release(round, SIDE_TARGET);
    return status;
}

static void begin_try(void *arg)
{
    struct round *round = arg;
    struct link *link = round->link;
    if (!link_check_primary(link))
        return;
    suspects_begin_try(round->suspects);
    if (suspects_open(round->suspects) == 0) {
        end_try(round);
        return;
    }
    round->began_ms = steady_ms();
    round->mark = store_written(link->host->store);
    round->gate = gtid_set_copy(store_executed(link->host->store));
    round->source_is_read = false;
    round->let_through = round->last_step = 0;

    enum hold_status status = hold_streams(round);
    round->is_held = status == HOLD_TAKEN;
    if (status == HOLD_BUSY) /* for no longer than another diff's max_hold */
        end_try(round);
    else if (link->source.is_primary && link->dialect->snapshot_position)
        pace_await_xa(round->pace, open_source_snapshot, round);
    else
        server_wait_for(&link->source, round->gate, time_left_ms(round), on_source_arrived, round);
}

static void next_batch(void *arg)
{
    struct round *round = arg;
    round->tries = 0;
    if (suspects_next_batch(round->suspects))
        begin_try(round);
    else
        round->done(round->arg);
}

void round_decide(struct round *round, uint64_t read_ms, step_fn *done, void *arg)
{
    round->read_ms = read_ms;
    round->done = done;
    round->arg = arg;
    next_batch(round);
}

struct round *round_new(struct link *link, struct pace *pace, const struct diff_table *table,
                        const struct shape *shape, struct suspects *suspects)
{
    struct round *round = xmalloc(sizeof *round);
    *round = (struct round){
        .link = link, .pace = pace, .table = table, .shape = shape, .suspects = suspects};
    return round;
}

void round_free(struct round *round)
{
    if (!round)
        return;
    forget_try(round);
    free(round);
}
