/* Runs one dump: its turns, its socket, its deadlines, its hold and its end. */
#include "proxy/stream/private.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "proxy/wire/reply.h"
#include "proxy/wire/session.h"

#include <event2/event.h>
#include <inttypes.h>

/* A turn goes on while it has made little, so that a dump's opening goes out in one write. */
#define TURN_BYTES (4 * KIB)
#define TURN_STEPS 12

/* Writing, deadlines and the end */

/* Frees the stream. */
static void close_stream(struct stream *stream, const char *reason)
{
    if (stream->state != STREAM_ENDING)
        log_info("replica %s (server id %" PRIu32 ") has gone: %s",
                 session_name(stream->session).text, stream->request.server_id, reason);
    session_close(stream->session, reason);
}

static enum channel_status write_to_session(void *arg, const void *bytes, size_t size,
                                            size_t *moved, struct error *err)
{
    struct stream *stream = arg;
    struct streams_stats *stats = &stream->streams->stats;
    throttle_take(&stream->share);
    size_t allowed = stream->share.allowance;
    enum channel_status status =
        session_write_within(stream->session, bytes, size, &stream->share.allowance, moved, err);
    size_t written = allowed - stream->share.allowance;
    if (written)
        stream->written_at_ms = steady_ms();
    stream->link_bytes += written;
    stats->link_bytes += written;
    if (status == CHANNEL_OK || status == CHANNEL_AGAIN)
        stats->bytes_sent += *moved;
    return status;
}

/* After a write, what is unsent waits either for the socket or for the user's max_rate. */
static void await_room(struct stream *stream)
{
    bool is_blocked = output_is_blocked(&stream->output);
    if (is_blocked && stream->share.allowance) {
        event_add(stream->writable, NULL);
        return;
    }
    event_del(stream->writable);
    if (is_blocked)
        throttle_wait(&stream->share);
    else
        throttle_give_back(&stream->share);
}

/* A client takes any byte for a sign of life, so max_rate never silences it past a heartbeat. */
static uint64_t throttle_deadline(const struct stream *stream)
{
    uint64_t period_ms = stream->request.heartbeat_ms;
    return stream->share.is_waiting && period_ms ? stream->written_at_ms + period_ms : UINT64_MAX;
}

static uint64_t write_deadline(const struct stream *stream)
{
    if (stream->share.is_waiting)
        return UINT64_MAX;
    const struct config *config = *stream->streams->host.config;
    return output_write_deadline(&stream->output, config->limits.write_timeout_ms);
}

static uint64_t wait_deadline(const struct stream *stream)
{
    bool is_timed = stream->wait == WAIT_PRIMARY || stream->wait == WAIT_RETRY;
    return is_timed ? stream->wake_at_ms : UINT64_MAX;
}

static uint64_t hold_deadline(const struct stream *stream)
{
    return stream->hold.may_send ? stream->hold_until_ms : UINT64_MAX;
}

/* Every write moves the deadlines later. The timer is not moved with them: it fires early. */
static void arm_timer(struct stream *stream)
{
    uint64_t due_ms = MIN(write_deadline(stream), output_heartbeat_deadline(&stream->output));
    due_ms = MIN(due_ms, MIN(wait_deadline(stream), hold_deadline(stream)));
    due_ms = MIN(due_ms, throttle_deadline(stream));
    if (due_ms >= stream->timer_due_ms)
        return;
    uint64_t now_ms = steady_ms();
    stream->timer_due_ms = due_ms;
    timer_start(stream->timer, due_ms > now_ms ? due_ms - now_ms : 1);
}

/* After a write: closes a stream that has sent its last packet, and queues any other. */
static void wait_or_close(struct stream *stream, enum stream_wait wait)
{
    if (stream->state == STREAM_ENDING && !output_is_blocked(&stream->output)) {
        close_stream(stream, "the dump has ended");
        return;
    }
    stream_set_wait(stream, wait);
    arm_timer(stream);
}

/* Sends what has been framed. It may free the stream. */
static void flush(struct stream *stream, enum stream_wait wait)
{
    struct error err;
    if (!output_flush(&stream->output, steady_ms(), &err)) {
        close_stream(stream, err.message);
        return;
    }
    await_room(stream);
    wait_or_close(stream, wait);
}

/* Frames the last packet: an error, or with NULL the end of the data. */
static enum stream_wait end(struct stream *stream, const struct error *failure)
{
    if (failure) {
        stream->streams->stats.refused += failure->code == ERROR_BINLOG_FATAL;
        log_warning("ended the dump of %s (server id %" PRIu32 "): %s",
                    session_name(stream->session).text, stream->request.server_id,
                    failure->message);
    }
    frame_end(&stream->output.framer, failure);
    stream->state = STREAM_ENDING;
    return WAIT_NONE;
}

/* Ends the stream from outside its own turn. It may free the stream. */
static void interrupt(struct stream *stream, const struct error *failure)
{
    if (stream->state != STREAM_ENDING)
        flush(stream, end(stream, failure));
}

/* Holds */

bool stream_hold(struct stream *stream, struct stream_hold hold, uint64_t at_most_ms)
{
    if (stream->hold.may_send || stream->state == STREAM_ENDING)
        return false;
    stream->hold = hold;
    stream->hold_until_ms = steady_ms() + at_most_ms;
    copier_set_hold(&stream->cursor.copier, hold.may_send, hold.arg);
    arm_timer(stream);
    return true;
}

void stream_reconsider(struct stream *stream)
{
    if (stream->wait == WAIT_HOLD)
        stream_set_wait(stream, WAIT_NONE);
}

void stream_release(struct stream *stream)
{
    stream->hold = (struct stream_hold){0};
    copier_set_hold(&stream->cursor.copier, NULL, NULL);
    stream_reconsider(stream);
}

static void break_hold(struct stream *stream, const char *why)
{
    struct stream_hold hold = stream->hold;
    if (!hold.may_send)
        return;
    stream_release(stream);
    hold.broken(hold.arg, why);
}

/* A turn */

static enum stream_wait admit(struct stream *stream)
{
    struct error err;
    struct start_point start;
    switch (admission_decide(&stream->admission, steady_ms(), &start, &err)) {
    case ADMISSION_REFUSED:
        return end(stream, &err);
    case ADMISSION_AWAITS_LOG:
        return WAIT_LOG;
    case ADMISSION_AWAITS_PRIMARY:
        stream->wake_at_ms = stream->admission.deadline_ms;
        return WAIT_PRIMARY;
    case ADMISSION_GRANTED:
        break;
    }
    if (stream->admission.position == POSITION_AHEAD)
        log_info("replica %s is ahead of the relay, at %s, and waits for it",
                 session_name(stream->session).text, gtid_set_brief(stream->filter->position).text);
    cursor_start(&stream->cursor, start);
    stream->state = STREAM_SENDING;
    return WAIT_NONE;
}

static enum stream_wait leave_timeline(struct stream *stream)
{
    const struct stream_request *request = &stream->request;
    const struct copier *copier = &stream->cursor.copier;
    break_hold(stream, "the stream has moved on to another primary");
    if (request->timeline || (request->stops_at_end && (request->file[0] || !stream->filter)))
        return end(stream, NULL);
    if (stream->filter) {
        admission_restart(&stream->admission, copier->file->timeline->number);
        stream->state = STREAM_ADMITTING;
        return WAIT_NONE;
    }
    struct error err;
    error_set(&err, ERROR_BINLOG_FATAL,
              "timeline %" PRIu32 " ends at %s:%" PRIu64 ", and positions of the next primary "
              "differ; replicate by GTID, from BINLOG_GTID_POS of that place on MariaDB",
              copier->file->timeline->number, copier->file->name, copier->offset);
    return end(stream, &err);
}

static enum stream_wait advance(struct stream *stream)
{
    struct error err;
    enum cursor_status status = cursor_advance(&stream->cursor, &err);
    if (unlikely(stream->lookup_began_us) &&
        (stream->cursor.copier.has_sent_txn || status == CURSOR_AT_END)) {
        histogram_add(&stream->streams->stats.lookup_time, steady_us() - stream->lookup_began_us);
        stream->lookup_began_us = 0;
    }
    switch (status) {
    case CURSOR_AT_END:
        return stream->request.stops_at_end ? end(stream, NULL) : WAIT_LOG;
    case CURSOR_TIMELINE_END:
        return leave_timeline(stream);
    case CURSOR_FETCHING:
        return WAIT_DISK;
    case CURSOR_UNAVAILABLE:
        stream->wake_at_ms = steady_ms() + CURSOR_RETRY_MS;
        return WAIT_RETRY;
    case CURSOR_HELD:
        return WAIT_HOLD;
    case CURSOR_FINISHED:
        return end(stream, NULL);
    case CURSOR_FAILED:
        return end(stream, &err);
    case CURSOR_MOVED:
        break;
    }
    return WAIT_NONE;
}

/* Lent packets would not outlast a step that copies a block or leaves the file. */
static bool must_write(const struct framer *framer)
{
    return framer->lent.left || framer->out->len >= TURN_BYTES;
}

void stream_take_turn(struct stream *stream)
{
    enum stream_wait wait = WAIT_NONE;
    for (int steps = 0; steps < TURN_STEPS && wait == WAIT_NONE && stream->state != STREAM_ENDING;
         steps++) {
        wait = stream->state == STREAM_ADMITTING ? admit(stream) : advance(stream);
        /* A stream at the log's end must join the followers now, or it would not be paced. */
        if (must_write(&stream->output.framer) && !cursor_is_at_end(&stream->cursor))
            break;
    }
    flush(stream, wait);
}

/* What happens between turns */

static void on_fetched(void *arg)
{
    struct stream *stream = arg;
    if (stream->wait == WAIT_DISK)
        stream_set_wait(stream, WAIT_NONE);
}

static void on_granted(void *arg)
{
    struct stream *stream = arg;
    output_excuse_wait(&stream->output, steady_ms());
    event_add(stream->writable, NULL);
    arm_timer(stream);
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct stream *stream = arg;
    struct error err;
    if (!output_resume(&stream->output, steady_ms(), &err)) {
        close_stream(stream, err.message);
        return;
    }
    await_room(stream);
    wait_or_close(stream, stream->wait);
}

/* As on a server, what a client says during a dump (a ping, an acknowledgement) means nothing. */
static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct stream *stream = arg;
    struct error err;
    uint8_t ignored[16 * KIB];
    size_t moved;
    enum channel_status status =
        session_read(stream->session, ignored, sizeof ignored, &moved, &err);
    if (status != CHANNEL_OK && status != CHANNEL_AGAIN)
        close_stream(stream, err.message);
}

/* A dump that waits for its file and position to come is told that it is there already. */
static void put_heartbeat(struct stream *stream)
{
    const struct stream_request *request = &stream->request;
    if (stream->cursor.copier.file) {
        cursor_put_heartbeat(&stream->cursor);
    } else if (!stream->filter) {
        if (!stream->output.bytes_sent)
            frame_rotate(&stream->output.framer, request->file, request->offset);
        frame_heartbeat(&stream->output.framer, request->file, request->offset);
    }
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct stream *stream = arg;
    uint64_t now_ms = steady_ms();
    stream->timer_due_ms = UINT64_MAX;
    if (now_ms >= write_deadline(stream)) {
        close_stream(stream, "it has read nothing for limits.write_timeout");
        return;
    }
    if (now_ms >= hold_deadline(stream))
        break_hold(stream, "the hold has reached its deadline");
    if (now_ms >= throttle_deadline(stream))
        throttle_skip_queue(&stream->share);
    if (output_take_heartbeat(&stream->output, now_ms))
        put_heartbeat(stream);
    flush(stream, now_ms >= wait_deadline(stream) ? WAIT_NONE : stream->wait);
}

void stream_primary_seen(struct stream *stream)
{
    struct error err;
    if (stream->state == STREAM_ADMITTING && admission_note_answer(&stream->admission))
        stream_set_wait(stream, WAIT_NONE);
    else if (stream->state == STREAM_SENDING && !admission_recheck(&stream->admission, &err))
        interrupt(stream, &err);
}

/* A replica that is past the new end comes back as one that is ahead. */
void stream_cut_back(struct stream *stream, const struct binlog_file *file,
                     const struct error *cause)
{
    if (stream->cursor.copier.file != file)
        return;
    if (stream->cursor.copier.offset <= file->size) {
        cursor_cancel_fetch(&stream->cursor);
        on_fetched(stream);
        return;
    }
    struct error err;
    error_set(&err, ERROR_UNKNOWN, "the relay has to fetch its newest events again: %s",
              cause->message);
    interrupt(stream, &err);
}

static void on_session_closed(void *arg)
{
    struct stream *stream = arg;
    stream->state = STREAM_ENDING;
    break_hold(stream, "the replica's stream has ended");
    stream->streams->host.stream_ended(stream->streams->host.arg, stream);
    streams_remove(stream->streams, stream);
    throttle_leave(&stream->share);
    event_free(stream->timer);
    event_free(stream->writable);
    event_free(stream->readable);
    output_free(&stream->output);
    cursor_free(&stream->cursor);
    if (stream->filter)
        stream->filter->rules->destroy(stream->filter);
    request_free(&stream->request);
    free(stream);
}

/* The beginning */

static bool is_same_replica(const struct stream_request *a, const struct stream_request *b)
{
    if (a->uuid[0] || b->uuid[0])
        return strcmp(a->uuid, b->uuid) == 0;
    return a->server_id && a->server_id == b->server_id;
}

/* A replica that reconnects may have left a dead connection behind. */
static void end_earlier_dumps(struct streams *streams, const struct stream_request *request)
{
    struct error err;
    bool is_mariadb = request->flavour == FLAVOUR_MARIADB;
    error_set(&err, is_mariadb ? ERROR_MARIADB_SAME_SERVER_ID : ERROR_BINLOG_FATAL,
              "another replica with the same %s has connected; give each its own",
              request->uuid[0] ? "server_uuid" : "server_id");
    for (struct stream *stream = TAILQ_FIRST(&streams->all), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        if (is_same_replica(&stream->request, request))
            interrupt(stream, &err);
    }
}

static void set_up_parts(struct stream *stream)
{
    struct streams *streams = stream->streams;
    const struct stream_request *request = &stream->request;
    stream->filter = filter_new(request);
    stream->admission =
        (struct admission){.host = &streams->host, .request = request, .filter = stream->filter};
    stream->cursor = (struct stream_cursor){
        .host = &streams->host,
        .block = streams->block,
        .fetched = on_fetched,
        .arg = stream,
        .shared = {.blocks = &streams->shared},
        .copier = {.request = request, .filter = stream->filter, .framer = &stream->output.framer},
    };
    stream->output = (struct stream_output){
        .framer = framer_new(&streams->framed, request, (*streams->host.config)->server_id,
                             stream->session->sequence),
        .write = write_to_session,
        .arg = stream,
        .heartbeat_ms = request->heartbeat_ms,
        .quiet_since_ms = steady_ms(),
    };
    stream->share = (struct throttle_share){.granted = on_granted, .arg = stream};
    throttle_join(&streams->throttles, streams->host.loop, *streams->host.config,
                  stream->session->user, &stream->share);
}

static struct stream *stream_new(struct streams *streams, struct session *session,
                                 const struct stream_request *request)
{
    struct event_base *loop = streams->host.loop;
    int fd = session->channel.fd;
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){
        .streams = streams,
        .session = session,
        .request = *request,
        .written_at_ms = steady_ms(),
        .timer_due_ms = UINT64_MAX,
        .lookup_began_us = request->gtids ? steady_us() : 0,
        .readable = must_exist(event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, stream)),
        .writable = must_exist(event_new(loop, fd, EV_WRITE | EV_PERSIST, on_writable, stream)),
        .timer = must_exist(evtimer_new(loop, on_timer, stream)),
    };
    set_up_parts(stream);
    return stream;
}

static void report_start(const struct stream *stream)
{
    const struct stream_request *request = &stream->request;
    const struct stream_host *host = &stream->streams->host;
    struct session_name name = session_name(stream->session);
    if (!request->gtids) {
        log_info("replica %s (server id %" PRIu32 ") starts at '%s':%" PRIu64, name.text,
                 request->server_id, request->file, request->offset);
        return;
    }
    log_info("replica %s (server id %" PRIu32 ") starts after GTIDs '%s'", name.text,
             request->server_id, gtid_set_brief(request->gtids).text);
    host->replica_started(host->arg, request->gtids, name.text);
}

void stream_start(struct streams *streams, struct session *session, struct reader packet,
                  struct session_variables variables)
{
    const struct timeline *current = store_current(streams->host.store);
    if (!current) {
        reply_error(session, ERROR_UNKNOWN,
                    "the relay has not reached its primary yet, and has no binlog");
        return;
    }
    struct error err;
    struct stream_request request;
    if (!request_parse(&request, current->origin.flavour, packet, variables, &err)) {
        log_warning("refused the dump request of %s: %s", session_name(session).text, err.message);
        reply_failure(session, &err);
        request_free(&request);
        return;
    }

    request.told_end = session->told_end;
    end_earlier_dumps(streams, &request);
    struct stream *stream = stream_new(streams, session, &request);
    session_hand_over(session, on_session_closed, stream);
    event_add(stream->readable, NULL);
    report_start(stream);
    streams_add(streams, stream);
}

struct stream *stream_of(const struct session *session)
{
    return session->state == SESSION_STREAMING ? session->closed_arg : NULL;
}
