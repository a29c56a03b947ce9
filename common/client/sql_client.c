/*
 * Sends statements to a server and reads their answers, on the loop. It does not use Connector/C's
 * non-blocking calls: they switch stacks and copy for every row, which nearly doubled the relay's
 * CPU time in a diff.
 */
#include "common/client/sql_client.h"

#include "common/client/sql_login.h"
#include "common/client/sql_result.h"
#include "common/clock.h"
#include "common/job.h"
#include "common/mem.h"
#include "common/protocol/packet.h"

#include <assert.h>
#include <errmsg.h>
#include <event2/event.h>
#include <inttypes.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE (256 * KIB) /* a turn's budget */
#define KEPT_INPUT_MAX MIB    /* between statements */

enum client_phase { PHASE_LOGIN, PHASE_IDLE, PHASE_QUERY, PHASE_LOST, PHASE_TAKEN, PHASE_CLOSED };

struct sql_client {
    struct event_base *loop;
    enum client_phase phase;
    struct sql_attempt *attempt;     /* during the login */
    struct channel channel;          /* its fd is -1 unless the login has succeeded */
    struct compression *compression; /* or NULL */
    struct sql_peer peer;
    struct event *readable, *writable, *next_turn, *deadline;

    struct buf output, input;
    struct sql_answer answer;
    bool is_paused, is_socket_kept;
    uint64_t timeout_ms;
    sql_row_fn *on_row;
    sql_done_fn *done;
    sql_result_fn *fetched; /* in place of those two */
    void *arg;
    struct sql_collector collector;
};

bool sql_is_connection_failure(const struct error *failure)
{
    return failure->code >= CR_MIN_ERROR && failure->code <= CR_MAX_ERROR;
}

bool sql_is_unreachable(const struct error *failure)
{
    return failure->code == CR_UNKNOWN_HOST || failure->code == CR_CONNECTION_ERROR ||
           failure->code == CR_CONN_HOST_ERROR;
}

/* An idle server is told first, so that it logs no aborted connection. */
static void end_connection(struct sql_client *client)
{
    struct buf quit = {0};
    packet_put(&quit, &(uint8_t){0}, &(uint8_t){COMMAND_QUIT}, 1);
    compression_wrap_request(client->compression, &quit, 0);
    struct error ignored;
    size_t moved;
    if (client->phase != PHASE_IDLE ||
        channel_write(&client->channel, quit.data, quit.len, &moved, &ignored) != CHANNEL_OK)
        shutdown(client->channel.fd, SHUT_RDWR);
    close(client->channel.fd);
    buf_free(&quit);
}

static void disconnect(struct sql_client *client)
{
    event_free(client->readable);
    event_free(client->writable);
    event_free(client->next_turn);
    event_free(client->deadline);
    if (!client->is_socket_kept)
        end_connection(client);
    SSL_free(client->channel.tls);
}

static void release_client(void *arg)
{
    struct sql_client *client = arg;
    buf_free(&client->output);
    buf_free(&client->input);
    compression_free(client->compression);
    sql_collector_free(&client->collector);
    free(client);
}

void sql_client_close(struct sql_client *client)
{
    if (!client)
        return;
    if (client->attempt)
        sql_attempt_cancel(client->attempt);
    if (client->channel.fd >= 0)
        disconnect(client);
    client->phase = PHASE_CLOSED;
    free_later(client->loop, NULL, release_client, client);
}

static void finish_query(struct sql_client *client, const struct error *failure)
{
    event_del(client->readable);
    event_del(client->writable);
    event_del(client->next_turn);
    event_del(client->deadline);
    client->phase = failure && sql_is_connection_failure(failure) ? PHASE_LOST : PHASE_IDLE;
    /* A server that has refused a statement before its end would misread the next. */
    if (client->phase == PHASE_LOST || client->output.len)
        shutdown(client->channel.fd, SHUT_RDWR);
    if (!client->input.len && client->input.capacity > KEPT_INPUT_MAX)
        buf_free(&client->input);
    if (!client->fetched) {
        client->done(client->arg, failure);
        return;
    }
    struct sql_collector collector = client->collector;
    client->collector = (struct sql_collector){0};
    client->fetched(client->arg, failure ? NULL : &collector.result, failure);
    sql_collector_free(&collector);
}

/* A write that fails needs no report, since the next read fails too. */
static void send_statement(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct sql_client *client = arg;
    struct error ignored;
    size_t moved;
    enum channel_status status =
        channel_write(&client->channel, client->output.data, client->output.len, &moved, &ignored);
    buf_consume(&client->output, moved);
    if (!client->output.len)
        buf_free(&client->output);
    else if (status == CHANNEL_OK || status == CHANNEL_AGAIN)
        event_add(client->writable, NULL);
}

static bool collect(struct sql_collector *collector, enum answer_part part,
                    const struct sql_row *row, struct error *err)
{
    if (part == ANSWER_NAME)
        sql_collect_name(collector, row);
    else
        sql_collect_row(collector, row);
    return collector->bytes <= SQL_RESULT_MAX ||
           fail_code(err, CR_NET_PACKET_TOO_LARGE, "the server's answer is too large");
}

/* Passes each complete row of the input to the caller. Returns the part at which it stopped. */
static enum answer_part take_input(struct sql_client *client, struct error *err)
{
    struct reader input = reader_over(client->input.data, client->input.len);
    enum answer_part part;
    do {
        struct sql_row row;
        part = sql_answer_next(&client->answer, &input, &row, err);
        if (part != ANSWER_NAME && part != ANSWER_ROW)
            break;
        if (client->fetched && !collect(&client->collector, part, &row, err))
            part = ANSWER_FAILED;
        else if (client->on_row && part == ANSWER_ROW)
            client->on_row(client->arg, &row);
    } while (part != ANSWER_FAILED && client->phase != PHASE_CLOSED);
    buf_consume(&client->input, client->input.len - input.left);
    return part;
}

static void read_answer(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct sql_client *client = arg;
    struct error err, cause;
    size_t moved;
    enum channel_status status =
        compression_read(client->compression, &client->channel,
                         buf_reserve(&client->input, READ_SIZE), READ_SIZE, &moved, &cause);
    client->input.len += moved;
    enum answer_part part = take_input(client, &err);
    if (client->phase == PHASE_CLOSED)
        return;
    if (part != ANSWER_NEED_MORE) {
        finish_query(client, part == ANSWER_END ? NULL : &err);
    } else if (status != CHANNEL_OK && status != CHANNEL_AGAIN) {
        error_set(&err, CR_SERVER_LOST, "lost the connection: %s", cause.message);
        finish_query(client, &err);
    } else if (!client->is_paused &&
               compression_has_pending(client->compression, &client->channel)) {
        timer_start(client->next_turn, 0);
    }
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct sql_client *client = arg;
    struct error err;
    error_set(&err, CR_SERVER_LOST, "the server did not answer within %" PRIu64 " ms",
              client->timeout_ms);
    finish_query(client, &err);
}

static void start_query(struct sql_client *client, const char *statement, uint64_t timeout_ms,
                        void *arg)
{
    assert(client->phase == PHASE_IDLE);
    client->phase = PHASE_QUERY;
    client->is_paused = false;
    client->timeout_ms = timeout_ms;
    client->arg = arg;

    uint8_t sequence = 0;
    size_t begin = packet_begin(&client->output);
    buf_put_u8(&client->output, COMMAND_QUERY);
    buf_put_text(&client->output, statement);
    packet_end(&client->output, begin, &sequence);
    compression_wrap_request(client->compression, &client->output, begin);
    client->answer = (struct sql_answer){.last_sequence = (uint8_t)(sequence - 1),
                                         .is_compressed = client->compression != NULL};

    timer_start(client->deadline, timeout_ms);
    event_add(client->readable, NULL);
    send_statement(-1, 0, client);
}

void sql_query(struct sql_client *client, const char *statement, uint64_t timeout_ms,
               sql_row_fn *on_row, sql_done_fn *done, void *arg)
{
    client->on_row = on_row;
    client->done = done;
    client->fetched = NULL;
    start_query(client, statement, timeout_ms, arg);
}

void sql_fetch(struct sql_client *client, const char *statement, uint64_t timeout_ms,
               sql_result_fn *done, void *arg)
{
    client->on_row = NULL;
    client->fetched = done;
    start_query(client, statement, timeout_ms, arg);
}

void sql_client_pause(struct sql_client *client)
{
    if (client->phase != PHASE_QUERY)
        return;
    client->is_paused = true;
    event_del(client->readable);
    event_del(client->next_turn);
}

void sql_client_resume(struct sql_client *client)
{
    if (client->phase != PHASE_QUERY || !client->is_paused)
        return;
    client->is_paused = false;
    event_add(client->readable, NULL);
    if (compression_has_pending(client->compression, &client->channel))
        timer_start(client->next_turn, 0);
}

static void adopt_channel(struct sql_client *client, const struct channel *channel)
{
    struct event_base *loop = client->loop;
    int fd = channel->fd;
    client->channel = *channel;
    client->readable = must_exist(event_new(loop, fd, EV_READ | EV_PERSIST, read_answer, client));
    client->writable = must_exist(event_new(loop, fd, EV_WRITE, send_statement, client));
    client->next_turn = must_exist(evtimer_new(loop, read_answer, client));
    client->deadline = must_exist(evtimer_new(loop, on_deadline, client));
}

static void on_login(void *arg, const struct channel *channel, const struct sql_peer *peer,
                     const struct error *failure)
{
    struct sql_client *client = arg;
    client->attempt = NULL;
    client->phase = failure ? PHASE_LOST : PHASE_IDLE;
    if (!failure) {
        adopt_channel(client, channel);
        client->compression = compression_for_client(peer->compress);
        client->peer = *peer;
    }
    client->done(client->arg, failure);
}

struct sql_client *sql_client_open(struct event_base *loop, struct lane *lane,
                                   const struct sql_login *login, sql_done_fn *done, void *arg)
{
    struct sql_client *client = xmalloc(sizeof *client);
    *client = (struct sql_client){
        .loop = loop, .phase = PHASE_LOGIN, .channel = {.fd = -1}, .done = done, .arg = arg};
    client->attempt = sql_attempt_start(loop, lane, login, on_login, client);
    return client;
}

const struct sql_peer *sql_client_peer(const struct sql_client *client)
{
    return &client->peer;
}

struct compression *sql_client_compression(const struct sql_client *client)
{
    return client->compression;
}

int sql_client_keep_socket(struct sql_client *client)
{
    client->is_socket_kept = true;
    return client->channel.fd;
}

bool sql_client_take_channel(struct sql_client *client, struct channel *channel, struct error *err)
{
    assert(client->phase == PHASE_IDLE);
    client->phase = PHASE_TAKEN;
    *channel = client->channel;
    bool is_quiet = client->input.len == 0;
    buf_free(&client->input);
    return is_quiet || fail(err, "the server sent bytes that nobody had asked for");
}

void sql_client_return_channel(struct sql_client *client)
{
    assert(client->phase == PHASE_TAKEN);
    client->phase = PHASE_IDLE;
}
