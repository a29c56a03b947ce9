/* Sends a dump's request, reads its events in blocks, watches it for silence and sends the acks. */
#include "proxy/upstream/dump/dump.h"

#include "common/clock.h"
#include "common/job.h"
#include "common/mem.h"
#include "common/protocol/packet.h"

#include <errmsg.h>
#include <event2/event.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

/* One read of this size is a turn's budget. It stays in the processor's cache until stored. */
#define BLOCK_SIZE (256 * KIB)
#define OUTPUT_MAX (64 * KIB)
/* Allowed on top of two heartbeats, for a primary that is merely busy. */
#define SILENCE_MARGIN_MS 1000
#define KEEPALIVE_SECONDS 10

/*
 * A primary that is catching the relay up sends small pieces without a pause, and waking for each
 * costs more than its bytes do. Above this rate, far over that of live commits, they may gather.
 */
#define FLOOD_BYTES (512 * KIB)
#define FLOOD_WINDOW_MS 16
#define GATHER_MS 1

#define ACK_MARK 0xef

_Static_assert(BLOCK_SIZE >= 2 * SPLITTER_INPUT_MIN, "a block must hold an event's first part");

enum dump_state { DUMP_SETTING_UP, DUMP_REGISTERING, DUMP_STREAMING, DUMP_PAUSED, DUMP_OVER };

struct dump {
    struct event_base *loop;
    struct sql_client *client;
    struct dump_handler handler;
    enum dump_state state;

    struct channel channel;
    struct compression *compression; /* the client's, or NULL */
    bool has_plain_acks;
    uint64_t *link_bytes;
    struct event *readable, *writable, *again, *deadline;
    uint64_t heard_at_ms, excused_until_ms;
    uint64_t patience_ms, streaming_patience_ms;

    uint64_t window_began_ms;
    size_t window_bytes;
    bool was_flooded, is_gathering;

    struct dump_request request;
    struct buf output;
    struct splitter splitter;
    struct splitter_input input;
    uint8_t block[];
};

/* MySQL before 5.7.21 reads acks as if the link were not compressed: its bug 26027024. */
static bool expects_plain_acks(const struct origin *origin)
{
    return origin->flavour == FLAVOUR_MYSQL && strverscmp(origin->version, "5.7.21") < 0;
}

void dump_halt(struct dump *dump)
{
    struct event *events[] = {dump->readable, dump->writable, dump->again, dump->deadline};
    for (size_t i = 0; i < ARRAY_LEN(events); i++) {
        if (events[i])
            event_free(events[i]);
    }
    dump->readable = dump->writable = dump->again = dump->deadline = NULL;
    dump->state = DUMP_OVER;
}

static void end(struct dump *dump, struct error *failure)
{
    dump_halt(dump);
    if (failure &&
        (failure->code == ERROR_PRIVILEGE_NEEDED || failure->code == ERROR_ACCESS_DENIED))
        error_set(failure, failure->code,
                  "the account may not read the binlog: %s; GRANT REPLICATION SLAVE ON *.* to it",
                  failure->message);
    dump->handler.ended(dump->handler.arg, failure);
}

static void end_as_lost(struct dump *dump, const struct error *cause)
{
    struct error err;
    error_set(&err, CR_SERVER_LOST, "lost the connection: %s", cause->message);
    end(dump, &err);
}

/* A write that fails needs no report, since the next read fails too. */
static void flush(struct dump *dump)
{
    struct error ignored;
    size_t moved;
    enum channel_status status =
        channel_write(&dump->channel, dump->output.data, dump->output.len, &moved, &ignored);
    buf_consume(&dump->output, moved);
    if (dump->output.len && (status == CHANNEL_OK || status == CHANNEL_AGAIN))
        event_add(dump->writable, NULL);
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct dump *dump = arg;
    if (dump->output.len)
        flush(dump);
}

/* Each gets a frame of its own, since a primary takes only one ack out of a frame. */
static void send_packet(struct dump *dump, size_t begin, const struct compression *compression)
{
    packet_end(&dump->output, begin, &(uint8_t){0});
    compression_wrap_request(compression, &dump->output, begin);
    flush(dump);
}

static void send_command(struct dump *dump, const struct buf *payload)
{
    size_t begin = packet_begin(&dump->output);
    buf_put(&dump->output, payload->data, payload->len);
    send_packet(dump, begin, dump->compression);
}

static void listen_from_now(struct dump *dump)
{
    dump->heard_at_ms = steady_ms();
    timer_start(dump->deadline, dump->patience_ms);
    event_add(dump->readable, NULL);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct dump *dump = arg;
    uint64_t now_ms = steady_ms();
    uint64_t due_ms = MAX(dump->heard_at_ms + dump->patience_ms, dump->excused_until_ms);
    if (now_ms < due_ms) {
        timer_start(dump->deadline, due_ms - now_ms);
        return;
    }
    struct error cause;
    error_set(&cause, 0, "it was silent for %" PRIu64 " ms, without even a heartbeat",
              dump->patience_ms);
    end_as_lost(dump, &cause);
}

static void take_registration_answer(struct dump *dump)
{
    size_t held = (size_t)(dump->input.end - dump->input.at);
    if (held <= PACKET_HEADER_SIZE)
        return;
    size_t size = MIN(load_u24(dump->input.at), SPLITTER_INPUT_MIN);
    const uint8_t *payload = dump->input.at + PACKET_HEADER_SIZE;
    if (held < PACKET_HEADER_SIZE + size)
        return;
    if (payload[0] != PACKET_OK) {
        struct error err;
        packet_parse_error(payload, size, &err);
        end(dump, &err);
        return;
    }
    dump->input.at = dump->input.end;
    dump->state = DUMP_STREAMING;
    send_command(dump, &dump->request.command);
}

static void deliver(struct dump *dump)
{
    while (dump->state == DUMP_STREAMING) {
        struct piece piece;
        struct error err;
        enum split_status status = splitter_next(&dump->splitter, &dump->input, &piece, &err);
        if (status == SPLIT_NEED_MORE)
            return;
        if (status != SPLIT_PIECE) {
            end(dump, status == SPLIT_END ? NULL : &err);
            return;
        }
        if (unlikely(dump->patience_ms != dump->streaming_patience_ms)) {
            dump->patience_ms = dump->streaming_patience_ms;
            listen_from_now(dump);
        }
        dump->handler.piece(dump->handler.arg, &piece);
    }
}

static bool should_gather(struct dump *dump, size_t just_read)
{
    uint64_t age_ms = dump->heard_at_ms - dump->window_began_ms;
    if (age_ms >= FLOOD_WINDOW_MS) {
        dump->was_flooded = dump->window_bytes / age_ms >= FLOOD_BYTES / FLOOD_WINDOW_MS;
        dump->window_began_ms = dump->heard_at_ms;
        dump->window_bytes = 0;
    }
    dump->window_bytes += just_read;
    return dump->was_flooded && just_read < BLOCK_SIZE / 2 && !dump->splitter.is_semi_sync;
}

/* On a slow link a frame may take long to yield anything, and its bytes are a sign of life. */
static enum channel_status receive(struct dump *dump, size_t at, size_t *moved, struct error *err)
{
    struct compression *compression = dump->compression;
    uint64_t before = compression ? compression->bytes_received : 0;
    enum channel_status status = compression_read(compression, &dump->channel, dump->block + at,
                                                  BLOCK_SIZE - at, moved, err);
    uint64_t received = compression ? compression->bytes_received - before : *moved;
    if (received || *moved)
        dump->heard_at_ms = steady_ms();
    if (dump->link_bytes)
        *dump->link_bytes += received;
    return status;
}

static void read_block(struct dump *dump)
{
    size_t held = (size_t)(dump->input.end - dump->input.at), moved;
    memmove(dump->block, dump->input.at, held);
    struct error err;
    enum channel_status status = receive(dump, held, &moved, &err);
    dump->input = (struct splitter_input){dump->block, dump->block + held + moved};
    if (status != CHANNEL_OK && status != CHANNEL_AGAIN)
        end_as_lost(dump, &err);
    dump->is_gathering = status == CHANNEL_OK && should_gather(dump, moved);
}

static void await_more(struct dump *dump)
{
    bool has_pending = compression_has_pending(dump->compression, &dump->channel);
    if (dump->is_gathering)
        event_del(dump->readable);
    else if (!event_pending(dump->readable, EV_READ, NULL))
        event_add(dump->readable, NULL);
    if (has_pending || dump->is_gathering)
        timer_start(dump->again, has_pending ? 0 : GATHER_MS);
}

static void take_turn(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct dump *dump = arg;
    deliver(dump); /* what a pause has left */
    if (dump->state == DUMP_REGISTERING || dump->state == DUMP_STREAMING)
        read_block(dump);
    if (dump->state == DUMP_REGISTERING)
        take_registration_answer(dump);
    deliver(dump);
    if (dump->state == DUMP_STREAMING)
        await_more(dump);
}

static void tune_socket(int fd)
{
    /* The login has turned keepalives on. They find a dead link while its silence is excused. */
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    /* Closing then discards an ack that is still in the kernel, and frees the primary's thread. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

static void on_set_up(void *arg, const struct error *failure)
{
    struct dump *dump = arg;
    if (dump->state == DUMP_OVER)
        return;
    struct error err;
    if (failure)
        err = *failure;
    if (failure || !sql_client_take_channel(dump->client, &dump->channel, &err)) {
        end(dump, &err);
        return;
    }
    int fd = dump->channel.fd;
    tune_socket(fd);
    dump->readable = must_exist(event_new(dump->loop, fd, EV_READ | EV_PERSIST, take_turn, dump));
    dump->writable = must_exist(event_new(dump->loop, fd, EV_WRITE, on_writable, dump));
    dump->again = must_exist(evtimer_new(dump->loop, take_turn, dump));
    dump->deadline = must_exist(evtimer_new(dump->loop, on_deadline, dump));
    const struct buf *registration = &dump->request.registration;
    dump->state = registration->len ? DUMP_REGISTERING : DUMP_STREAMING;
    send_command(dump, registration->len ? registration : &dump->request.command);
    listen_from_now(dump);
}

struct dump *dump_start(struct event_base *loop, struct peer *peer,
                        const struct dump_params *params, struct dump_handler handler)
{
    struct dump *dump = xmalloc(sizeof *dump + BLOCK_SIZE);
    *dump = (struct dump){
        .loop = loop,
        .client = peer_client(peer),
        .handler = handler,
        .compression = sql_client_compression(peer_client(peer)),
        .has_plain_acks = expects_plain_acks(&peer_facts(peer)->origin),
        .link_bytes = params->link_bytes,
        .patience_ms = params->timeout_ms,
        .streaming_patience_ms = params->timeout_ms,
        .request = dump_request_build(params, peer_facts(peer)),
        .splitter = splitter_new(),
        .input = {dump->block, dump->block},
    };
    if (params->identity)
        dump->streaming_patience_ms = 2 * params->identity->heartbeat_ms + SILENCE_MARGIN_MS;
    sql_query(dump->client, buf_text(&dump->request.setup), params->timeout_ms, NULL, on_set_up,
              dump);
    return dump;
}

static void release_dump(void *arg)
{
    struct dump *dump = arg;
    dump_request_free(&dump->request);
    buf_free(&dump->output);
    free(dump);
}

void dump_close(struct dump *dump)
{
    if (!dump)
        return;
    dump_halt(dump);
    free_later(dump->loop, NULL, release_dump, dump);
}

void dump_pause(struct dump *dump)
{
    dump->state = DUMP_PAUSED;
    event_del(dump->readable);
    event_del(dump->again);
    event_del(dump->deadline);
}

void dump_resume(struct dump *dump)
{
    dump->state = DUMP_STREAMING;
    listen_from_now(dump);
    timer_start(dump->again, 0);
}

void dump_deliver_one_by_one(struct dump *dump, bool one_by_one)
{
    dump->splitter.one_by_one = one_by_one;
}

uint64_t dump_silence_ms(const struct dump *dump)
{
    return steady_ms() - dump->heard_at_ms;
}

void dump_excuse_silence(struct dump *dump, uint64_t for_ms)
{
    dump->excused_until_ms = steady_ms() + for_ms;
}

bool dump_is_semi_sync(const struct dump *dump)
{
    return dump->splitter.is_semi_sync;
}

void dump_acknowledge(struct dump *dump, const char *file, uint64_t offset)
{
    /* A primary that reads no acks misses nothing by it: each covers those before. */
    if (dump->state == DUMP_OVER || dump->output.len > OUTPUT_MAX)
        return;
    size_t begin = packet_begin(&dump->output);
    buf_put_u8(&dump->output, ACK_MARK);
    buf_put_u64(&dump->output, offset);
    buf_put_text(&dump->output, file);
    send_packet(dump, begin, dump->has_plain_acks ? NULL : dump->compression);
}
