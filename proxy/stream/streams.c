/* All dumps together: whose turn it is, when those at the log's end are woken, and their status. */
#include "proxy/stream/private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>
#include <strings.h>

/* Streams take turns for this long, and then the loop looks at its other work. */
#define RUN_FOR_US 500

/*
 * A write costs the same for one transaction as for fifty. So after waking many followers the relay
 * lets commits gather for several times as long as those writes take. A few are woken at once.
 */
#define PACED_FROM_FOLLOWERS 16
#define QUIET_US_PER_FOLLOWER 64
#define QUIET_US_MAX 100000

void stream_leave_queue(struct stream *stream)
{
    if (!stream->queue)
        return;
    TAILQ_REMOVE(stream->queue, stream, queue_link);
    stream->streams->following_count -= stream->queue == &stream->streams->following;
    stream->queue = NULL;
}

void stream_set_wait(struct stream *stream, enum wait wait)
{
    struct streams *streams = stream->streams;
    bool is_ready = wait == WAIT_NONE && !stream->unsent.len && stream->phase != PHASE_END;
    struct stream_list *queue = NULL;
    if (wait == WAIT_LOG)
        queue = &streams->following;
    else if (is_ready)
        queue = &streams->ready;
    stream->wait = wait;
    if (queue == stream->queue)
        return;

    stream_leave_queue(stream);
    stream->queue = queue;
    if (is_ready || wait == WAIT_LOG)
        TAILQ_INSERT_TAIL(queue, stream, queue_link);
    if (wait == WAIT_LOG)
        streams->following_count++;
    if (is_ready && !streams->is_runner_due) {
        streams->is_runner_due = true;
        event_active(streams->runner, EV_TIMEOUT, 0);
    }
}

static void run_turns(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct streams *streams = arg;
    uint64_t until_us = steady_us() + RUN_FOR_US;
    for (struct stream *stream; (stream = TAILQ_FIRST(&streams->ready));) {
        stream_leave_queue(stream);
        stream_take_turn(stream);
        if (steady_us() >= until_us)
            break;
    }
    streams->is_runner_due = !TAILQ_EMPTY(&streams->ready);
    if (streams->is_runner_due)
        timer_start(streams->runner, 0);
}

static void wake_followers(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct streams *streams = arg;
    if (streams->following_count >= PACED_FROM_FOLLOWERS)
        streams->quiet_until_us =
            steady_us() + MIN(streams->following_count * QUIET_US_PER_FOLLOWER, QUIET_US_MAX);
    for (struct stream *stream; (stream = TAILQ_FIRST(&streams->following));)
        stream_set_wait(stream, WAIT_NONE);
}

static void wake_soon(struct streams *streams)
{
    if (!streams->following_count || evtimer_pending(streams->waker, NULL))
        return;
    uint64_t now_us = steady_us();
    if (now_us >= streams->quiet_until_us)
        wake_followers(-1, 0, streams);
    else
        timer_start(streams->waker, (streams->quiet_until_us - now_us + 999) / 1000);
}

static void on_appended(void *arg, struct binlog_file *file UNUSED, const struct txn *txns UNUSED,
                        size_t count UNUSED)
{
    wake_soon(arg);
}

static void on_file_begun(void *arg, struct binlog_file *file UNUSED)
{
    wake_soon(arg);
}

/* A replica that is past the new end comes back as one that is ahead. */
static void on_cut_back(void *arg, struct binlog_file *file, const struct error *cause)
{
    struct streams *streams = arg;
    struct error err;
    error_set(&err, ERROR_UNKNOWN, "the relay has to fetch its newest events again: %s",
              cause->message);
    for (struct stream *stream = TAILQ_FIRST(&streams->all), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        if (stream->file != file)
            continue;
        if (stream->offset > file->size) {
            stream_abort(stream, &err);
        } else if (stream->fetch) {
            fetch_abandon(stream);
            stream_set_wait(stream, WAIT_NONE);
        }
    }
}

void streams_primary_seen(struct streams *streams)
{
    for (struct stream *stream = TAILQ_FIRST(&streams->all), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        cursor_primary_seen(stream);
    }
}

struct streams *streams_new(struct relay *relay)
{
    struct streams *streams = xcalloc(1, sizeof *streams);
    streams->relay = relay;
    TAILQ_INIT(&streams->all);
    TAILQ_INIT(&streams->ready);
    TAILQ_INIT(&streams->following);
    streams->runner = must_exist(evtimer_new(relay->loop, run_turns, streams));
    streams->waker = must_exist(evtimer_new(relay->loop, wake_followers, streams));
    streams->block = xcalloc(1, BLOCK_SIZE + FRAME_SLACK);
    streams->observer = (struct store_observer){.appended = on_appended,
                                                .file_begun = on_file_begun,
                                                .cut_back = on_cut_back,
                                                .arg = streams};
    store_observe(relay->store, &streams->observer);
    return streams;
}

void streams_free(struct streams *streams)
{
    if (!streams)
        return;
    store_unobserve(streams->relay->store, &streams->observer);
    event_free(streams->waker);
    event_free(streams->runner);
    buf_free(&streams->out);
    free(streams->block);
    free(streams);
}

struct stream *streams_next(const struct streams *streams, const struct stream *previous)
{
    return previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&streams->all);
}

size_t streams_count(const struct streams *streams)
{
    size_t count = 0;
    for (const struct stream *each = NULL; (each = streams_next(streams, each));)
        count++;
    return count;
}

struct stream *streams_find(const struct streams *streams, uint32_t server_id, const char *uuid)
{
    struct stream *stream;
    TAILQ_FOREACH (stream, &streams->all, link) {
        const struct dump_request *request = &stream->request;
        bool matches =
            uuid && *uuid ? strcasecmp(request->uuid, uuid) == 0 : request->server_id == server_id;
        if (matches && stream->phase != PHASE_END)
            return stream;
    }
    return NULL;
}

const struct streams_stats *streams_stats(const struct streams *streams)
{
    return &streams->stats;
}

static const char *state_name(const struct stream *stream)
{
    if (stream->phase == PHASE_END)
        return "ending";
    if (stream->wait == WAIT_HOLD)
        return "held";
    if (stream->standing == STANDING_AHEAD)
        return "waiting for relay";
    if (stream->phase == PHASE_ADMIT)
        return "starting";
    return stream->wait == WAIT_LOG && !stream->unsent.len ? "following" : "catching up";
}

struct stream_status stream_status(const struct stream *stream)
{
    const struct store *store = stream->streams->relay->store;
    struct stream_status status = {
        .session = stream->session,
        .server_id = stream->request.server_id,
        .uuid = stream->request.uuid,
        .state = state_name(stream),
        .by_gtid = stream->filter != NULL,
        .is_semi_sync = stream->request.is_semi_sync,
        .file = stream->file ? stream->file->name : "",
        .position = stream_next_position(stream),
        .bytes_sent = stream->bytes_sent,
    };
    if (!stream->file)
        return status;
    status.bytes_behind = store_bytes_after(store, status.position) + stream->unsent.len;
    uint32_t newest = store_last_event_time(store);
    uint32_t reached = stream->last_time ? stream->last_time : stream->file->header.time;
    status.seconds_behind = status.bytes_behind && newest > reached ? newest - reached : 0;
    return status;
}

const struct gtid_set *stream_gtids(const struct stream *stream)
{
    return stream->filter ? stream->filter->position : NULL;
}

bool stream_last_gtid(const struct stream *stream, struct gtid *gtid)
{
    *gtid = stream->last_gtid;
    return stream->has_last_gtid;
}
