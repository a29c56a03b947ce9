/*
 * Moves a forward's bytes both ways, one command at a time. Requests that a client sends ahead wait
 * in a small buffer. An answer goes from one socket to the other through a block that all forwards
 * share, and the primary is not read while the client has some of it left to take.
 *
 * The events persist, so a short query costs two reads and two writes, as in a plain TCP proxy.
 */
#include "proxy/forward/private.h"

#include "common/clock.h"
#include "common/mem.h"
#include "proxy/wire/listener.h"
#include "store/store.h"

#include <event2/event.h>
#include <string.h>

#define COMMANDS_PER_TURN 16
/* The position comes first in an answer, but its row may also hold a long GTID set. */
#define POSITION_ANSWER_MAX FORWARD_BLOCK
/* The flags that describe the session, and not its last statement. */
#define LASTING_STATUS                                                             \
    (PACKET_STATUS_IN_TRANSACTION | PACKET_STATUS_AUTOCOMMIT |                     \
     PACKET_STATUS_NO_BACKSLASH_ESCAPES | PACKET_STATUS_IN_READ_ONLY_TRANSACTION | \
     PACKET_STATUS_ANSI_QUOTES)

/* Any step may close the session. The forward stays readable until the callback returns. */
static bool is_passing(const struct forward *forward)
{
    return forward->session->forward && forward->state == FORWARD_PASSING;
}

static void set_command(struct session *session, enum packet_command command)
{
    session->command = command;
    session->command_since_ms = steady_ms();
}

static void watch(struct event *event, bool is_wanted)
{
    if (is_wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

static void stop_watching(struct forward *forward)
{
    event_del(forward->client_readable);
    event_del(forward->client_writable);
    event_del(forward->primary_readable);
    event_del(forward->primary_writable);
    event_del(forward->next_turn);
}

/* Commands that do not simply go to the primary */

void pump_hand_back(struct forward *forward)
{
    struct buf *requests = &forward->requests;
    size_t size = MIN(PACKET_HEADER_SIZE + load_u24(requests->data), requests->len);
    stop_watching(forward);
    forward->state = FORWARD_RESTING;
    /* Drivers skip a COMMIT, or escape strings, by these flags. */
    forward->session->status = forward->conversation.status & LASTING_STATUS;
    session_take_request(forward->session, requests->data, size);
    buf_consume(requests, size);
}

static void replace_first_request(struct forward *forward, const struct route *route, uint32_t id)
{
    struct buf old = forward->requests;
    size_t size = load_u24(old.data), end = PACKET_HEADER_SIZE + size;
    forward->requests = (struct buf){0};
    route_put_kill(&forward->requests, old.data + PACKET_HEADER_SIZE, size, route, id);
    buf_put(&forward->requests, old.data + end, old.len - end);
    buf_free(&old);
}

/*
 * A client knows two ids of a connection: the relay's from the greeting, and the primary's from
 * CONNECTION_ID(). The first is turned into the second, unless the victim is the relay's to kill.
 */
static enum route_kind route_kill(struct forward *forward, const struct route *route)
{
    const struct session *victim = route->id >= FORWARDING_FIRST_ID
                                       ? listener_find(*forward->forwards->host.listener, route->id)
                                       : NULL;
    if (!victim)
        return ROUTE_PRIMARY;
    const struct forward *other = victim->forward;
    if (!other || other->state == FORWARD_CONNECTING ||
        other->primary.timeline != forward->primary.timeline || !other->primary.client ||
        strcmp(victim->user, forward->session->user) != 0)
        return ROUTE_RELAY;
    replace_first_request(forward, route,
                          (uint32_t)sql_client_peer(other->primary.client)->connection_id);
    return ROUTE_PRIMARY;
}

/* The primary may have purged a file that the relay has finished. Of any other it knows more. */
static enum route_kind route_file(const struct forward *forward, const char *name)
{
    const struct timeline *current = store_current(forward->forwards->host.store);
    const struct binlog_file *file = timeline_find_name(current, name);
    return file && file != timeline_last_file(current) ? ROUTE_RELAY : ROUTE_PRIMARY;
}

static enum route_kind route_first_request(struct forward *forward)
{
    const uint8_t *header = forward->requests.data;
    /* The session refuses a request that is numbered wrongly. */
    if (header[PACKET_HEADER_SIZE - 1] != 0)
        return ROUTE_RELAY;
    struct route route = route_of(header + PACKET_HEADER_SIZE, load_u24(header), forward->dialect);
    if (route.kind == ROUTE_KILL)
        return route_kill(forward, &route);
    return route.kind == ROUTE_FILE ? route_file(forward, route.file) : route.kind;
}

/* Requests */

static bool can_begin_command(const struct forward *forward)
{
    const struct buf *requests = &forward->requests;
    return conversation_has_reached(&forward->conversation, CONVERSATION_IDLE) &&
           !forward->cleared && !forward->unsent.len && requests->len >= PACKET_HEADER_SIZE &&
           requests->len - PACKET_HEADER_SIZE >= MIN(load_u24(requests->data), ROUTE_PEEK);
}

static void begin_command(struct forward *forward)
{
    if (!forward_review(forward))
        return;
    enum route_kind kind = route_first_request(forward);
    const uint8_t *header = forward->requests.data;
    struct reader payload =
        reader_over(header + PACKET_HEADER_SIZE, MIN(load_u24(header), ROUTE_PEEK));
    if (kind == ROUTE_RELAY) {
        pump_hand_back(forward);
        return;
    }
    set_command(forward->session, *payload.at);
    if (kind == ROUTE_PRIMARY || kind == ROUTE_POSITION) {
        forward->forwards->stats.commands++;
        forward->names_position = kind == ROUTE_POSITION;
        conversation_begin(&forward->conversation, payload.at, payload.left);
        return;
    }
    stop_watching(forward);
    forward->state = FORWARD_PREPARING;
    if (kind == ROUTE_DUMP)
        kept_prepare_dump(forward, payload);
    else
        kept_catch_up(forward);
}

static void clear_requests(struct forward *forward)
{
    struct buf *requests = &forward->requests;
    if (!conversation_awaits_client(&forward->conversation) || forward->cleared == requests->len)
        return;
    forward->cleared +=
        conversation_take_request(&forward->conversation, requests->data + forward->cleared,
                                  requests->len - forward->cleared);
    if (!conversation_awaits_client(&forward->conversation))
        session_begin_answer(forward->session);
}

static void send_requests(struct forward *forward)
{
    struct channel *channel = &forward->primary.channel;
    struct error ignored;
    size_t moved;
    enum channel_status status =
        channel_write(channel, forward->requests.data, forward->cleared, &moved, &ignored);
    forward->forwards->stats.bytes_to_primary += moved;
    /* A primary that has hung up may have said why, which the next read finds. */
    if (status == CHANNEL_CLOSED || status == CHANNEL_FAILED) {
        shutdown(channel->fd, SHUT_WR);
        moved = forward->cleared;
    }
    forward->cleared -= moved;
    buf_consume(&forward->requests, moved);
    if (!forward->requests.len && forward->requests.capacity > 4 * ROUTE_PEEK)
        buf_free(&forward->requests);
}

static bool has_room_for_requests(const struct forward *forward)
{
    return forward->requests.len < FORWARD_REQUESTS_MAX;
}

static void receive_requests(struct forward *forward)
{
    struct session *session = forward->session;
    uint8_t *block = forward->forwards->block;
    struct error err;
    size_t moved;
    enum channel_status status =
        session_read(session, block, FORWARD_REQUESTS_MAX - forward->requests.len, &moved, &err);
    forward->has_more_requests =
        status == CHANNEL_OK && (session->compression || channel_has_pending(&session->channel));
    if (status == CHANNEL_OK) {
        buf_put(&forward->requests, block, moved);
        if (!forward->unsent.len)
            forward->moved_at_ms = steady_ms();
    } else if (status != CHANNEL_AGAIN) {
        session_close(session, err.message);
    }
}

/* Answers */

/* Returns how many of the bytes the client has taken. */
static size_t send_answer(struct forward *forward, const uint8_t *bytes, size_t size)
{
    struct error err;
    size_t moved;
    enum channel_status status = session_write(forward->session, bytes, size, &moved, &err);
    if (status == CHANNEL_CLOSED || status == CHANNEL_FAILED)
        session_close(forward->session, err.message);
    if (moved || !forward->unsent.len)
        forward->moved_at_ms = steady_ms();
    return moved;
}

static void note_position(struct forward *forward, const uint8_t *bytes, size_t size)
{
    struct buf *answer = &forward->answer;
    buf_put(answer, bytes, MIN(size, POSITION_ANSWER_MAX - answer->len));
    if (!conversation_has_reached(&forward->conversation, CONVERSATION_IDLE))
        return;
    struct log_position position = {.timeline = forward->primary.timeline};
    if (snapshot_parse(reader_over(answer->data, answer->len), &position)) {
        forward->session->told_end = position;
        snapshots_note(&forward->forwards->snapshots, position);
    }
    buf_free(answer);
}

static void pass_answer(struct forward *forward)
{
    uint8_t *block = forward->forwards->block;
    struct error err;
    size_t size;
    enum channel_status status =
        channel_read(&forward->primary.channel, block, FORWARD_BLOCK, &size, &err);
    if (status != CHANNEL_OK) {
        if (status != CHANNEL_AGAIN)
            forward_lose_primary(forward, &err);
        return;
    }
    forward->forwards->stats.bytes_from_primary += size;
    conversation_take_answer(&forward->conversation, block, size);
    if (forward->names_position)
        note_position(forward, block, size);
    size_t sent = send_answer(forward, block, size);
    if (sent < size)
        buf_put(&forward->unsent, block + sent, size - sent);
}

/* Turns */

static bool has_pending_answer(const struct forward *forward)
{
    return !forward->unsent.len && channel_has_pending(&forward->primary.channel);
}

static bool has_pending_requests(const struct forward *forward)
{
    return forward->has_more_requests && has_room_for_requests(forward);
}

static void wait_for_sockets(struct forward *forward)
{
    watch(forward->client_readable, has_room_for_requests(forward));
    watch(forward->client_writable, forward->unsent.len);
    watch(forward->primary_readable, !forward->unsent.len);
    watch(forward->primary_writable, forward->cleared);
    if (can_begin_command(forward) || has_pending_answer(forward) || has_pending_requests(forward))
        timer_start(forward->next_turn, 0);
}

/* Sends the primary what may go now, and then waits. */
static void advance(struct forward *forward)
{
    for (int i = 0; i < COMMANDS_PER_TURN && is_passing(forward); i++) {
        if (can_begin_command(forward))
            begin_command(forward);
        if (!is_passing(forward))
            return;
        clear_requests(forward);
        if (forward->cleared)
            send_requests(forward);
        if (!can_begin_command(forward))
            break;
    }
    if (!is_passing(forward))
        return;
    const struct conversation *conversation = &forward->conversation;
    if (!forward->unsent.len && conversation_has_reached(conversation, CONVERSATION_OVER)) {
        forward_close(forward, "the primary has ended its session");
        return;
    }
    if (!forward->unsent.len && conversation->phase == CONVERSATION_IDLE &&
        forward->session->command != COMMAND_SLEEP)
        set_command(forward->session, COMMAND_SLEEP);
    wait_for_sockets(forward);
}

static void on_client_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *forward)
{
    receive_requests(forward);
    advance(forward);
}

static void on_client_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct forward *forward = arg;
    buf_consume(&forward->unsent, send_answer(forward, forward->unsent.data, forward->unsent.len));
    if (!forward->unsent.len)
        buf_free(&forward->unsent);
    advance(forward);
}

static void on_primary_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *forward)
{
    pass_answer(forward);
    advance(forward);
}

static void on_primary_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *forward)
{
    advance(forward);
}

static void on_next_turn(UNUSED evutil_socket_t fd, UNUSED short what, void *forward)
{
    if (has_pending_answer(forward))
        pass_answer(forward);
    if (is_passing(forward) && has_pending_requests(forward))
        receive_requests(forward);
    advance(forward);
}

static struct event *socket_event(struct forward *forward, int fd, short what,
                                  event_callback_fn run)
{
    return must_exist(
        event_new(forward->forwards->host.loop, fd, (short)(what | EV_PERSIST), run, forward));
}

void pump_start(struct forward *forward)
{
    int client = forward->session->channel.fd, primary = forward->primary.channel.fd;
    forward->client_readable = socket_event(forward, client, EV_READ, on_client_readable);
    forward->client_writable = socket_event(forward, client, EV_WRITE, on_client_writable);
    forward->primary_readable = socket_event(forward, primary, EV_READ, on_primary_readable);
    forward->primary_writable = socket_event(forward, primary, EV_WRITE, on_primary_writable);
    forward->next_turn =
        must_exist(evtimer_new(forward->forwards->host.loop, on_next_turn, forward));
}

void pump_resume(struct forward *forward)
{
    forward->state = FORWARD_PASSING;
    forward->conversation.renumbers = forward->session->compression;
    forward->has_more_requests = true;
    forward->moved_at_ms = steady_ms();
    wait_for_sockets(forward);
}

void pump_free(struct forward *forward)
{
    if (!forward->next_turn)
        return;
    event_free(forward->client_readable);
    event_free(forward->client_writable);
    event_free(forward->primary_readable);
    event_free(forward->primary_writable);
    event_free(forward->next_turn);
}
