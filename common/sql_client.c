#include "common/sql_client.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/sql_login.h"
#include "common/sql_result.h"

#include <assert.h>
#include <errmsg.h>
#include <event2/event.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/socket.h>

#define TURN_BYTES (256 * KIB)
#define ROW_COST 64 /* in bytes, so that tiny rows use up a turn too */

enum phase {
    PHASE_LOGIN,
    PHASE_IDLE,
    PHASE_ANSWER, /* sending a statement, and waiting for its columns, OK or error */
    PHASE_ROWS,
    PHASE_LOST,
    PHASE_TAKEN,
};

struct sql_client {
    struct event_base *loop;
    enum phase phase;
    struct sql_attempt *attempt;
    MYSQL *connection;
    struct sql_peer peer;
    struct event *readable, *writable, *next_turn, *deadline;
    bool is_calling_back, is_closed;

    /* The library's call that is under way, and where it leaves its outcome. */
    int waits_for; /* MYSQL_WAIT_ flags; 0 if no call is suspended */
    int refused;
    MYSQL_RES *rows;
    MYSQL_ROW row;

    char *statement;
    uint64_t timeout_ms;
    sql_row_fn *on_row;
    sql_done_fn *done;
    sql_result_fn *fetched; /* in place of those two */
    void *arg;
    struct sql_collector collector;
};

bool sql_is_connection_failure(const struct error *failure)
{
    return (failure->code >= CR_MIN_ERROR && failure->code <= CR_MAX_ERROR) ||
           (failure->code >= CER_MIN_ERROR && failure->code <= CER_MAX_ERROR);
}

static void stop_waiting(struct sql_client *client)
{
    event_del(client->readable);
    event_del(client->writable);
    event_del(client->next_turn);
    event_del(client->deadline);
}

/* OpenSSL keeps errors by thread, and the library takes any old one there for its own failure. */
static void prepare_call(const struct sql_client *client)
{
    if (client->peer.tls_cipher[0])
        ERR_clear_error();
}

static void continue_call(struct sql_client *client)
{
    prepare_call(client);
    int ready = client->waits_for & ~MYSQL_WAIT_TIMEOUT;
    client->waits_for = client->phase == PHASE_ANSWER
                            ? mysql_real_query_cont(&client->refused, client->connection, ready)
                            : mysql_fetch_row_cont(&client->row, client->rows, ready);
}

static void forget_query(struct sql_client *client)
{
    stop_waiting(client);
    if (client->rows) {
        client->rows->handle = NULL; /* or the library would read the rest of them */
        mysql_free_result(client->rows);
        client->rows = NULL;
    }
    free(client->statement);
    client->statement = NULL;
}

/* Without a word to the server. A suspended call runs into the error, and frees what it holds. */
static void cut_off(struct sql_client *client)
{
    if (client->connection->net.pvio)
        shutdown(mysql_get_socket(client->connection), SHUT_RDWR);
    while (client->waits_for)
        continue_call(client);
    client->phase = PHASE_LOST;
}

static void free_client(struct sql_client *client)
{
    if (client->attempt)
        sql_attempt_abandon(client->attempt);
    if (client->connection) {
        stop_waiting(client);
        /* An idle server is told, so that it logs no aborted connection. That fits any socket. */
        if (client->phase != PHASE_IDLE)
            cut_off(client);
        forget_query(client);
        event_free(client->readable);
        event_free(client->writable);
        event_free(client->next_turn);
        event_free(client->deadline);
        mysql_close(client->connection);
        ERR_clear_error();
    }
    sql_collector_free(&client->collector);
    free(client);
}

void sql_client_close(struct sql_client *client)
{
    if (client && client->is_calling_back)
        client->is_closed = true;
    else if (client)
        free_client(client);
}

/* The client may be gone after this. */
static void finish_query(struct sql_client *client, const struct error *failure)
{
    stop_waiting(client);
    if (failure && sql_is_connection_failure(failure))
        cut_off(client);
    else
        client->phase = PHASE_IDLE;
    forget_query(client);
    if (!client->fetched) {
        client->done(client->arg, failure);
        return;
    }
    struct sql_collector collector = client->collector;
    client->collector = (struct sql_collector){0};
    client->fetched(client->arg, failure ? NULL : &collector.result, failure);
    sql_collector_free(&collector);
}

static void finish_with_status(struct sql_client *client)
{
    struct error err;
    bool is_fine = mysql_errno(client->connection) == 0 || sql_fail_from(client->connection, &err);
    finish_query(client, is_fine ? NULL : &err);
}

static void await_socket(struct sql_client *client)
{
    event_add(client->waits_for & MYSQL_WAIT_WRITE ? client->writable : client->readable, NULL);
}

/* Returns what the row costs of a turn. */
static size_t deliver_row(struct sql_client *client)
{
    struct sql_row row = {mysql_num_fields(client->rows), (const char *const *)client->row,
                          mysql_fetch_lengths(client->rows)};
    if (client->fetched) {
        sql_collect_row(&client->collector, &row);
    } else if (client->on_row) {
        client->is_calling_back = true;
        client->on_row(client->arg, &row);
        client->is_calling_back = false;
    }
    size_t cost = ROW_COST;
    for (unsigned i = 0; i < row.count; i++)
        cost += row.lengths[i];
    return cost;
}

static void read_rows(struct sql_client *client)
{
    for (size_t spent = 0; spent < TURN_BYTES;) {
        if (client->waits_for) {
            continue_call(client);
        } else {
            prepare_call(client);
            client->waits_for = mysql_fetch_row_start(&client->row, client->rows);
        }
        if (client->waits_for) {
            await_socket(client);
            return;
        }
        if (!client->row) {
            finish_with_status(client);
            return;
        }
        spent += deliver_row(client);
        if (client->is_closed) {
            free_client(client);
            return;
        }
        if (client->collector.bytes > SQL_RESULT_MAX) {
            finish_query(client, &(struct error){.code = CR_NET_PACKET_TOO_LARGE,
                                                 .message = "the server's answer is too large"});
            return;
        }
    }
    timer_start(client->next_turn, 0);
}

static void read_answer(struct sql_client *client)
{
    if (client->waits_for)
        continue_call(client);
    if (client->waits_for) {
        await_socket(client);
        return;
    }
    client->rows = client->refused ? NULL : mysql_use_result(client->connection);
    if (!client->rows) {
        finish_with_status(client);
        return;
    }
    for (unsigned i = 0; client->fetched && i < mysql_num_fields(client->rows); i++)
        sql_collect_name(&client->collector, mysql_fetch_field_direct(client->rows, i)->name);
    client->phase = PHASE_ROWS;
    read_rows(client);
}

static void on_ready(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct sql_client *client = arg;
    if (client->phase == PHASE_ANSWER)
        read_answer(client);
    else
        read_rows(client);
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
    client->phase = PHASE_ANSWER;
    client->statement = xstrdup(statement);
    client->timeout_ms = timeout_ms;
    client->arg = arg;
    timer_start(client->deadline, timeout_ms);
    prepare_call(client);
    client->waits_for = mysql_real_query_start(&client->refused, client->connection,
                                               client->statement, strlen(statement));
    if (client->waits_for)
        await_socket(client);
    else
        timer_start(client->next_turn, 0);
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
    client->fetched = done;
    start_query(client, statement, timeout_ms, arg);
}

static void describe_peer(MYSQL *connection, struct sql_peer *peer)
{
    text_copy(peer->version, sizeof peer->version, mysql_get_server_info(connection));
    peer->connection_id = mysql_thread_id(connection);
    const char *cipher = mysql_get_ssl_cipher(connection), *version = "";
    if (!cipher)
        return;
    mariadb_get_infov(connection, MARIADB_CONNECTION_TLS_VERSION, &version);
    text_copy(peer->tls_version, sizeof peer->tls_version, version);
    text_copy(peer->tls_cipher, sizeof peer->tls_cipher, cipher);
}

static void on_login(void *arg, MYSQL *connection, const struct error *failure)
{
    struct sql_client *client = arg;
    client->attempt = NULL;
    client->connection = connection;
    client->phase = connection ? PHASE_IDLE : PHASE_LOST;
    if (connection) {
        int fd = mysql_get_socket(connection);
        client->readable = must_exist(event_new(client->loop, fd, EV_READ, on_ready, client));
        client->writable = must_exist(event_new(client->loop, fd, EV_WRITE, on_ready, client));
        client->next_turn = must_exist(evtimer_new(client->loop, on_ready, client));
        client->deadline = must_exist(evtimer_new(client->loop, on_deadline, client));
        describe_peer(connection, &client->peer);
    }
    client->done(client->arg, failure);
}

struct sql_client *sql_client_open(struct event_base *loop, struct lane *lane,
                                   const struct sql_login *login, sql_done_fn *done, void *arg)
{
    struct sql_client *client = xmalloc(sizeof *client);
    *client = (struct sql_client){.loop = loop, .phase = PHASE_LOGIN, .done = done, .arg = arg};
    client->attempt = sql_attempt_start(loop, lane, login, on_login, client);
    return client;
}

const struct sql_peer *sql_client_peer(const struct sql_client *client)
{
    return &client->peer;
}

bool sql_client_take_channel(struct sql_client *client, struct channel *channel, struct error *err)
{
    assert(client->phase == PHASE_IDLE);
    client->phase = PHASE_TAKEN;
    return sql_take_over(client->connection, channel, err);
}
