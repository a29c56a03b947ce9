/* Requests a binlog dump, reads it in blocks, watches it for silence and sends the acks. */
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
#define SKIPPING_HEARTBEAT_MS 1

/*
 * A primary that is catching the relay up sends small pieces without a pause, and waking for each
 * costs more than its bytes do. Above this rate, far over that of live commits, they may gather.
 */
#define FLOOD_BYTES (512 * KIB)
#define FLOOD_WINDOW_MS 16
#define GATHER_MS 1

#define DUMP_NON_BLOCKING 0x01
#define DUMP_MARIADB_ANNOTATE 0x02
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

    struct buf registration, command, output;
    struct splitter splitter;
    struct splitter_input input;
    uint8_t block[];
};

/* The requests */

static void put_heartbeat_period(struct buf *setup, uint64_t period_ms)
{
    uint64_t period_ns = period_ms * 1000 * 1000;
    buf_printf(setup, ", @master_heartbeat_period = %" PRIu64, period_ns);
    buf_printf(setup, ", @source_heartbeat_period = %" PRIu64, period_ns);
}

static void put_file_dump(struct buf *out, const struct dump_params *request, uint16_t flags)
{
    buf_put_u8(out, COMMAND_BINLOG_DUMP);
    buf_put_u32(out, request->position ? BINLOG_MAGIC_SIZE : request->offset);
    buf_put_u16(out, flags | (request->identity ? 0 : DUMP_NON_BLOCKING));
    buf_put_u32(out, request->identity ? request->identity->dump_server_id : 0);
    buf_put_text(out, request->position ? "" : request->file);
}

/*
 * For a GTID position a server knows the file at once. But it keeps the name in its output buffer
 * while it reads that file up to the position, which takes 5 s for a gigabyte. So MariaDB is told
 * to stop before the first transaction, and MySQL to send heartbeats while it skips.
 */

/* An empty UNTIL also turns off MariaDB's check of this. */
static bool has_logged(const struct facts *facts, const struct gtid_set *position)
{
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(position, &cursor, &range);) {
        if (range.is_newest && !gtid_set_has(facts->executed, &range.gtid))
            return false;
    }
    return true;
}

static void ask_mariadb(const struct dump_params *request, const struct facts *facts,
                        struct buf *setup, struct buf *command)
{
    buf_put_text(setup, ", @mariadb_slave_capability = 4");
    if (request->position) {
        char *position = gtid_set_format(request->position);
        buf_printf(setup, ", @slave_connect_state = '%s'", position);
        free(position);
        if (!facts->origin.is_relay && has_logged(facts, request->position))
            buf_put_text(setup, ", @slave_until_gtid = ''");
    }
    put_file_dump(command, request, DUMP_MARIADB_ANNOTATE);
}

static void ask_mysql(const struct dump_params *request, const struct facts *facts,
                      struct buf *setup, struct buf *command)
{
    if (request->identity) {
        struct uuid_text uuid = uuid_format(request->identity->uuid);
        buf_printf(setup, ", @slave_uuid = '%s', @replica_uuid = '%s'", uuid.text, uuid.text);
    }
    if (!request->position) {
        put_file_dump(command, request, 0);
        return;
    }
    if (!facts->origin.is_relay)
        put_heartbeat_period(setup, SKIPPING_HEARTBEAT_MS);
    buf_put_u8(command, COMMAND_BINLOG_DUMP_GTID);
    buf_put_u16(command, DUMP_NON_BLOCKING);
    buf_put_u32(command, 0); /* server id */
    buf_put_u32(command, 0); /* no file name */
    buf_put_u64(command, BINLOG_MAGIC_SIZE);
    size_t size_at = command->len;
    buf_put_u32(command, 0);
    gtid_set_put_wire(request->position, command);
    save_u32(command->data + size_at, (uint32_t)(command->len - size_at - sizeof(uint32_t)));
}

static void (*const ask[FLAVOUR_COUNT])(const struct dump_params *, const struct facts *,
                                        struct buf *setup, struct buf *command) = {
    [FLAVOUR_MARIADB] = ask_mariadb,
    [FLAVOUR_MYSQL] = ask_mysql,
};

static void introduce(const struct dump_identity *identity, struct buf *setup, struct buf *out)
{
    put_heartbeat_period(setup, identity->heartbeat_ms);
    if (identity->asks_for_semi_sync)
        buf_put_text(setup, ", @rpl_semi_sync_slave = 1, @rpl_semi_sync_replica = 1");

    buf_put_u8(out, COMMAND_REGISTER_SLAVE);
    buf_put_u32(out, identity->server_id);
    buf_put_u8(out, (uint8_t)strlen(identity->report_address->host));
    buf_put_text(out, identity->report_address->host);
    buf_put_zeros(out, 2); /* no user, no password */
    buf_put_u16(out, identity->report_address->port);
    buf_put_zeros(out, 8); /* rank, primary's id */
}

/* MySQL before 5.7.21 reads acks as if the link were not compressed: its bug 26027024. */
static bool expects_plain_acks(const struct origin *origin)
{
    return origin->flavour == FLAVOUR_MYSQL && strverscmp(origin->version, "5.7.21") < 0;
}

/* The connection */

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
    send_command(dump, &dump->command);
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

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void tune_socket(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* The kernel then notices a dead link while its silence is excused. */
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_SECONDS);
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
    dump->state = dump->registration.len ? DUMP_REGISTERING : DUMP_STREAMING;
    send_command(dump, dump->registration.len ? &dump->registration : &dump->command);
    listen_from_now(dump);
}

struct dump *dump_start(struct event_base *loop, struct peer *peer,
                        const struct dump_params *request, struct dump_handler handler)
{
    struct dump *dump = xmalloc(sizeof *dump + BLOCK_SIZE);
    *dump = (struct dump){
        .loop = loop,
        .client = peer_client(peer),
        .handler = handler,
        .compression = sql_client_compression(peer_client(peer)),
        .has_plain_acks = expects_plain_acks(&peer_facts(peer)->origin),
        .link_bytes = request->link_bytes,
        .patience_ms = request->timeout_ms,
        .streaming_patience_ms = request->timeout_ms,
        .splitter = splitter_new(),
        .input = {dump->block, dump->block},
    };
    struct buf setup = {0};
    buf_put_text(&setup,
                 "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32'");
    if (request->relay_timeline)
        buf_printf(&setup, ", @binrelay_timeline = %" PRIu32, request->relay_timeline);
    if (request->identity) {
        introduce(request->identity, &setup, &dump->registration);
        dump->streaming_patience_ms = 2 * request->identity->heartbeat_ms + SILENCE_MARGIN_MS;
    }
    const struct facts *facts = peer_facts(peer);
    ask[facts->origin.flavour](request, facts, &setup, &dump->command);
    sql_query(dump->client, buf_text(&setup), request->timeout_ms, NULL, on_set_up, dump);
    buf_free(&setup);
    return dump;
}

static void release_dump(void *arg)
{
    struct dump *dump = arg;
    buf_free(&dump->registration);
    buf_free(&dump->command);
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
