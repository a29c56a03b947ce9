/* Schedules all dumps: whose turn it is, and when those at the log's end are woken. */
#include "proxy/stream/private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>

/* Streams take turns for this long, and then the loop looks at its other work. */
#define RUN_FOR_US 500

/*
 * A write costs the same for one transaction as for fifty. So after waking many followers the relay
 * lets commits gather for several times as long as those writes take. A few are woken at once.
 */
#define PACED_FROM_FOLLOWERS 16
#define QUIET_US_PER_FOLLOWER 64
#define QUIET_US_MAX 100000

static void leave_queue(struct stream *stream)
{
    if (!stream->queue)
        return;
    TAILQ_REMOVE(stream->queue, stream, queue_link);
    stream->streams->following_count -= stream->queue == &stream->streams->following;
    stream->queue = NULL;
}

void stream_set_wait(struct stream *stream, enum stream_wait wait)
{
    struct streams *streams = stream->streams;
    bool is_ready =
        wait == WAIT_NONE && !output_is_blocked(&stream->output) && stream->state != STREAM_ENDING;
    struct stream_list *queue = NULL;
    if (wait == WAIT_LOG)
        queue = &streams->following;
    else if (is_ready)
        queue = &streams->ready;
    stream->wait = wait;
    if (queue == stream->queue)
        return;

    leave_queue(stream);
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

void streams_add(struct streams *streams, struct stream *stream)
{
    TAILQ_INSERT_TAIL(&streams->all, stream, link);
    streams->count++;
    streams->stats.started++;
    stream_set_wait(stream, WAIT_NONE);
}

void streams_remove(struct streams *streams, struct stream *stream)
{
    leave_queue(stream);
    TAILQ_REMOVE(&streams->all, stream, link);
    streams->count--;
}

static void run_turns(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct streams *streams = arg;
    uint64_t until_us = steady_us() + RUN_FOR_US;
    for (struct stream *stream; (stream = TAILQ_FIRST(&streams->ready));) {
        leave_queue(stream);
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

static void on_cut_back(void *arg, struct binlog_file *file, const struct error *cause)
{
    struct streams *streams = arg;
    shared_forget(&streams->shared, file);
    for (struct stream *stream = TAILQ_FIRST(&streams->all), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        stream_cut_back(stream, file, cause);
    }
}

void streams_primary_seen(struct streams *streams)
{
    for (struct stream *stream = TAILQ_FIRST(&streams->all), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        stream_primary_seen(stream);
    }
}

void streams_reload(struct streams *streams)
{
    throttles_reload(&streams->throttles, *streams->host.config);
}

struct streams *streams_new(struct stream_host host)
{
    struct streams *streams = xcalloc(1, sizeof *streams);
    streams->host = host;
    TAILQ_INIT(&streams->all);
    TAILQ_INIT(&streams->ready);
    TAILQ_INIT(&streams->following);
    streams->runner = must_exist(evtimer_new(host.loop, run_turns, streams));
    streams->waker = must_exist(evtimer_new(host.loop, wake_followers, streams));
    streams->block = xcalloc(1, COPY_BLOCK_SIZE + FRAME_SLACK);
    streams->observer = (struct store_observer){.appended = on_appended,
                                                .file_begun = on_file_begun,
                                                .cut_back = on_cut_back,
                                                .arg = streams};
    store_observe(host.store, &streams->observer);
    return streams;
}

void streams_free(struct streams *streams)
{
    if (!streams)
        return;
    store_unobserve(streams->host.store, &streams->observer);
    event_free(streams->waker);
    event_free(streams->runner);
    buf_free(&streams->framed);
    free(streams->block);
    free(streams);
}
