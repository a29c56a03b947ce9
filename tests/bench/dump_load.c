/*
 * Many dump clients in one thread, cheap enough that a benchmark measures the server.
 *
 *     dump_load PORT USER PASSWORD plain|tls TRANSACTIONS
 *
 * Each line of standard input, up to an empty one, is a client: its dump request in hex, perhaps
 * a comma and its registration in hex, a space, and a statement to run first. When all have logged
 * in this prints "ready", and the next input line sends the requests. A client is done at the end
 * of its dump, or after TRANSACTIONS commits unless that is 0. Closing standard input ends all. The
 * result is one JSON object; its times are nanoseconds of CLOCK_MONOTONIC.
 */
#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <mysql.h>
#include <openssl/crypto.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* Connector/C has no getter for its TLS session; with this, its own header shows the field. */
#define HAVE_TLS
typedef unsigned char uchar;
#include <ma_pvio.h>

enum {
    MAX_CLIENTS = 4096,
    PACKET_HEADER = 4,
    LARGEST_PACKET = 0xffffff,
    EVENT_TYPE_AT = PACKET_HEADER + 1 + 4, /* after the status byte and the event's time */
    XID_EVENT = 16,
    STATUS_EOF = 0xfe,
    STATUS_ERROR = 0xff,
    ERROR_TEXT_AT = PACKET_HEADER + 9,
    SILENCE_LIMIT_MS = 600 * 1000,
};

struct client {
    MYSQL *connection;
    int fd;
    SSL *tls; /* or NULL */
    unsigned char *request;
    long request_size;

    /* The first bytes of the packet being read, and how much of it follows them. */
    uint8_t head[EVENT_TYPE_AT + 1];
    size_t head_size, skip;
    bool continues_event;

    bool is_done;
    int64_t requested_at, first_commit_at, done_at, bytes, commits;
    json_t *commit_times; /* or NULL */
};

struct run {
    unsigned port;
    const char *user, *password;
    bool use_tls;
    int64_t wanted_commits;
    struct client clients[MAX_CLIENTS];
    size_t count;
};

static _Noreturn void fail(const char *action, const char *cause)
{
    fprintf(stderr, "dump_load: %s: %s\n", action, cause);
    exit(1);
}

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void register_as_replica(const struct client *client, const char *hex)
{
    long size;
    unsigned char *packet = OPENSSL_hexstr2buf(hex, &size), answer[256];
    if (!packet || client->tls || write(client->fd, packet, (size_t)size) != size)
        fail("register", "it takes a packet in hex, and no TLS");
    struct pollfd socket = {client->fd, POLLIN, 0};
    if (poll(&socket, 1, SILENCE_LIMIT_MS) != 1 ||
        read(client->fd, answer, sizeof answer) <= PACKET_HEADER || answer[PACKET_HEADER] != 0)
        fail("register", "the answer is no OK");
    OPENSSL_free(packet);
}

static void log_in(const struct run *run, struct client *client, char *line)
{
    char *statement = strchr(line, ' ');
    if (!statement)
        fail("read a client", "no statement");
    *statement++ = '\0';
    char *registration = strchr(line, ',');
    if (registration)
        *registration++ = '\0';
    client->request = OPENSSL_hexstr2buf(line, &client->request_size);
    if (!client->request)
        fail("read a client", "the request is not hex");

    MYSQL *connection = client->connection = mysql_init(NULL);
    my_bool use_tls = (my_bool)run->use_tls;
    mysql_options(connection, MYSQL_OPT_SSL_ENFORCE, &use_tls);
    if (!mysql_real_connect(connection, "127.0.0.1", run->user, run->password, NULL, run->port,
                            NULL, 0) ||
        mysql_query(connection, statement) != 0)
        fail("log in", mysql_error(connection));

    client->fd = mysql_get_socket(connection);
    if (run->use_tls && !connection->net.pvio->ctls)
        fail("log in", "the server offers no TLS");
    client->tls = run->use_tls ? connection->net.pvio->ctls->ssl : NULL;
    if (registration)
        register_as_replica(client, registration);
}

static void send_request(struct client *client)
{
    size_t size = (size_t)client->request_size;
    client->requested_at = now();
    ssize_t sent = client->tls ? SSL_write(client->tls, client->request, (int)size)
                               : write(client->fd, client->request, size);
    if (sent != (ssize_t)size)
        fail("send the request", strerror(errno));
    fcntl(client->fd, F_SETFL, O_NONBLOCK);
}

static size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t payload_size(const struct client *client)
{
    return client->head[0] | client->head[1] << 8 | (size_t)client->head[2] << 16;
}

/* Acts on a packet whose head is complete. `rest` is what has been read of the remainder. */
static void begin_packet(const struct run *run, struct client *client, const uint8_t *rest,
                         size_t rest_size, int64_t time)
{
    bool starts_event = !client->continues_event;
    client->continues_event = payload_size(client) == LARGEST_PACKET;
    client->skip = PACKET_HEADER + payload_size(client) - client->head_size;
    client->head_size = 0;
    if (!starts_event)
        return;

    if (client->head[PACKET_HEADER] == STATUS_ERROR) {
        size_t lead = min_size(ERROR_TEXT_AT - sizeof client->head, rest_size);
        fail("dump", strndup((const char *)rest + lead, rest_size - lead));
    } else if (client->head[PACKET_HEADER] == STATUS_EOF) {
        client->is_done = true;
    } else if (client->head[EVENT_TYPE_AT] == XID_EVENT) {
        if (client->commits++ == 0)
            client->first_commit_at = time;
        if (client->commit_times)
            json_array_append_new(client->commit_times, json_integer(time));
        client->is_done = client->commits == run->wanted_commits;
    }
}

static size_t wanted_head_size(const struct client *client)
{
    if (client->head_size < PACKET_HEADER)
        return PACKET_HEADER;
    return min_size(sizeof client->head, PACKET_HEADER + payload_size(client));
}

/* Returns how many bytes it took. */
static size_t take_head(struct client *client, const uint8_t *at, size_t size)
{
    if (client->head_size == 0 && size >= sizeof client->head) {
        memcpy(client->head, at, sizeof client->head);
        return client->head_size =
                   min_size(sizeof client->head, PACKET_HEADER + payload_size(client));
    }
    size_t taken = 0;
    while (taken < size && client->head_size < wanted_head_size(client))
        client->head[client->head_size++] = at[taken++];
    return taken;
}

static void consume(const struct run *run, struct client *client, const uint8_t *at, size_t size)
{
    int64_t time = client->done_at = now();
    client->bytes += (int64_t)size;
    for (const uint8_t *end = at + size; at < end && !client->is_done;) {
        size_t skipped = min_size(client->skip, (size_t)(end - at));
        client->skip -= skipped;
        at += skipped;
        at += take_head(client, at, (size_t)(end - at));
        if (client->head_size == wanted_head_size(client))
            begin_packet(run, client, at, (size_t)(end - at), time);
    }
}

/* Reads once. One TLS read takes one record and leaves the others to epoll. */
static void receive(const struct run *run, struct client *client)
{
    static uint8_t buffer[256 * 1024];
    ssize_t size = client->tls ? SSL_read(client->tls, buffer, sizeof buffer)
                               : read(client->fd, buffer, sizeof buffer);
    if (size > 0)
        consume(run, client, buffer, (size_t)size);
    else if (size == 0 || errno != EAGAIN)
        fail("dump", size == 0 ? "the server closed the connection" : strerror(errno));
}

static void watch(int poller, int fd, struct client *client)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) != 0)
        fail("watch a descriptor", strerror(errno));
}

static void drain(struct run *run)
{
    int poller = epoll_create1(0);
    watch(poller, STDIN_FILENO, NULL);
    for (size_t i = 0; i < run->count; i++)
        watch(poller, run->clients[i].fd, &run->clients[i]);
    for (size_t i = 0; i < run->count; i++)
        send_request(&run->clients[i]);

    for (size_t active = run->count; active > 0;) {
        struct epoll_event events[256];
        int count = epoll_wait(poller, events, sizeof events / sizeof *events, SILENCE_LIMIT_MS);
        if (count == 0)
            fail("dump", "the server has gone silent");
        for (int i = 0; i < count; i++) {
            struct client *client = events[i].data.ptr;
            if (!client)
                return;
            receive(run, client);
            if (client->is_done) {
                close(client->fd);
                active--;
            }
        }
    }
}

static void print_result(const struct run *run, int64_t login_time)
{
    json_t *clients = json_array();
    for (const struct client *c = run->clients; c < run->clients + run->count; c++)
        json_array_append_new(clients,
                              json_pack("{sI sI sI sI sI}", "requested_at", c->requested_at,
                                        "first_commit_at", c->first_commit_at, "done_at",
                                        c->done_at, "bytes", c->bytes, "commits", c->commits));
    json_t *result = json_pack("{sI so so*}", "login_time", login_time, "clients", clients,
                               "commit_times", run->clients[0].commit_times);
    json_dumpf(result, stdout, 0);
}

static void allow_all_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    static struct run run;
    if (argc != 6)
        fail("usage", "dump_load PORT USER PASSWORD plain|tls TRANSACTIONS");
    run.port = (unsigned)strtoul(argv[1], NULL, 10);
    run.user = argv[2];
    run.password = argv[3];
    run.use_tls = strcmp(argv[4], "tls") == 0;
    run.wanted_commits = strtoll(argv[5], NULL, 10);
    allow_all_descriptors();

    char *line = NULL;
    size_t capacity = 0;
    int64_t began_at = now();
    while (getline(&line, &capacity, stdin) > 1) {
        if (run.count == MAX_CLIENTS)
            fail("read a client", "too many");
        log_in(&run, &run.clients[run.count++], line);
    }
    int64_t login_time = now() - began_at;
    if (run.wanted_commits > 0)
        run.clients[0].commit_times = json_array();

    puts("ready");
    fflush(stdout);
    if (getline(&line, &capacity, stdin) > 0)
        drain(&run);
    print_result(&run, login_time);
    return 0;
}
