/* Follows the primary's sources, one server at a time, to see whether they lead back to the relay.
 */
#include "proxy/upstream/topology/circle.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/upstream/server/replica_status.h"

#define SERVERS_MAX 32

struct source_server {
    struct address address;
    uint32_t server_id; /* 0 until it is known */
    size_t replica;     /* the index of the server that named it */
};

struct circle_search {
    const struct upstream_context *context;
    const struct choice *choice; /* NULL if only the primary is asked */
    circle_done_fn *done;
    void *arg;

    struct peer *peer; /* to servers[asked]; borrowed unless there is a choice */
    bool was_login_denied, do_commits_wait;
    size_t asked, count;
    struct source_server servers[SERVERS_MAX]; /* the primary first */
};

static void ask_next_server(struct circle_search *search);

/* servers[last] replicates from this relay. */
static void report_circle(struct circle_search *search, size_t last)
{
    size_t path[SERVERS_MAX], length = 0;
    for (size_t at = last; at; at = search->servers[at].replica)
        path[length++] = at;
    struct buf through = {0};
    while (length--)
        buf_printf(&through, "%s, which replicates from ",
                   address_format(&search->servers[path[length]].address).text);
    struct error err;
    error_set(&err, ERROR_BINLOG_FATAL,
              "refused, since this is a circle of replication: it replicates from %.600sthis "
              "relay. Point the relay at the real primary with CHANGE MASTER. If this server is "
              "being promoted, let it catch up and run STOP REPLICA there. If the circle is "
              "meant, set primary.allow_circle",
              buf_text(&through));
    buf_free(&through);
    search->done(search->arg, CIRCLE_FOUND, &err);
}

static bool is_registered_here(const struct circle_search *search, size_t index)
{
    const struct upstream_observer *observer = &search->context->observer;
    uint32_t id = search->servers[index].server_id;
    /* A client can register under any id, and that alone must not stop a primary's commits. */
    return id && !search->do_commits_wait && observer->has_replica &&
           observer->has_replica(observer->arg, id);
}

static bool is_this_relay(const struct circle_search *search, const struct source_server *server)
{
    const struct config *config = search->context->config;
    return server->server_id ? server->server_id == config->server_id
                             : address_equal(&server->address, &config->report_address);
}

static uint32_t number_of(const char *text)
{
    uint64_t number;
    return sql_parse_uint(text, &number) && number <= UINT32_MAX ? (uint32_t)number : 0;
}

/* False for a channel that someone has stopped. One that an error has stopped still counts. */
static bool read_source(const struct sql_result *status, size_t row, bool is_relay,
                        struct source_server *source)
{
    const char *receiver = replica_status_receiver(status, row);
    const char *applier = replica_status_applier(status, row);
    bool has_failed = number_of(sql_named_value(status, row, "Last_IO_Errno")) != 0;
    text_copy(source->address.host, sizeof source->address.host,
              replica_status_column(status, row, "Master_Host", "Source_Host"));
    source->address.port =
        (uint16_t)number_of(replica_status_column(status, row, "Master_Port", "Source_Port"));
    /* Until a relay follows its new primary, it shows the server id of its last one. */
    if (!is_relay || strcasecmp(receiver, "Yes") == 0)
        source->server_id =
            number_of(replica_status_column(status, row, "Master_Server_Id", "Source_Server_Id"));
    return source->address.port &&
           (strcasecmp(receiver, "No") != 0 || (has_failed && strcasecmp(applier, "Yes") == 0));
}

static void add_source(struct circle_search *search, const struct source_server *source)
{
    for (size_t i = 0; i < search->count; i++) {
        const struct source_server *known = &search->servers[i];
        if (address_equal(&known->address, &source->address) ||
            (source->server_id && known->server_id == source->server_id))
            return;
    }
    if (search->count < SERVERS_MAX)
        search->servers[search->count++] = *source;
}

static void go_on_without_status(struct circle_search *search)
{
    if (is_registered_here(search, search->asked))
        report_circle(search, search->asked);
    else
        ask_next_server(search);
}

static void take_status(struct circle_search *search, const struct sql_result *status)
{
    bool is_relay = peer_facts(search->peer)->origin.is_relay;
    for (size_t row = 0; row < status->row_count; row++) {
        struct source_server source = {.replica = search->asked};
        if (!read_source(status, row, is_relay, &source))
            continue;
        if (is_this_relay(search, &source)) {
            report_circle(search, search->asked);
            return;
        }
        add_source(search, &source);
    }
    ask_next_server(search);
}

static void on_status(void *arg, const struct sql_result *status, const struct error *failure)
{
    struct circle_search *search = arg;
    if (status) {
        take_status(search, status);
    } else if (sql_is_connection_failure(failure) && !search->choice) {
        search->done(search->arg, CIRCLE_LOST_PEER, failure);
    } else {
        go_on_without_status(search);
    }
}

static void ask_for_status(struct circle_search *search)
{
    const struct facts *facts = peer_facts(search->peer);
    if (search->asked == 0)
        search->do_commits_wait = facts->settings.semi_sync.is_on && !facts->settings.is_read_only;
    search->servers[search->asked].server_id = facts->origin.server_id;
    sql_fetch(peer_client(search->peer), replica_status_dialect_of(facts)->statement,
              search->context->config->primary.connect_timeout_ms, on_status, search);
}

static void on_connected(void *arg, const struct error *failure)
{
    struct circle_search *search = arg;
    const struct source_server *server = &search->servers[search->asked];
    uint32_t answering_id = peer_facts(search->peer)->origin.server_id;
    if (failure) {
        search->was_login_denied |= failure->code && !sql_is_connection_failure(failure);
        go_on_without_status(search);
    } else if (server->server_id && server->server_id != answering_id) {
        go_on_without_status(search); /* from here, an address such as localhost leads elsewhere */
    } else if (search->asked && answering_id == search->context->config->server_id) {
        report_circle(search, server->replica);
    } else {
        ask_for_status(search);
    }
}

static void connect_to_server(struct circle_search *search)
{
    const struct upstream_context *context = search->context;
    struct tls_options tls;
    struct sql_login login = choice_login(search->choice, &context->config->primary, &tls);
    if (search->asked)
        login.address = search->servers[search->asked].address;
    search->servers[search->asked].address = login.address;
    peer_close(search->peer);
    search->peer = peer_open(context->loop, context->lanes->login, &login, on_connected, search);
}

static void ask_next_server(struct circle_search *search)
{
    if (++search->asked < search->count) {
        if (search->choice)
            connect_to_server(search);
        else
            go_on_without_status(search);
    } else if (!search->choice) {
        search->done(search->arg, search->count > 1 ? CIRCLE_POSSIBLE : CIRCLE_NONE, NULL);
    } else {
        search->done(search->arg, search->was_login_denied ? CIRCLE_LOGIN_DENIED : CIRCLE_NONE,
                     NULL);
    }
}

static struct circle_search *new_search(const struct upstream_context *context,
                                        circle_done_fn *done, void *arg)
{
    struct circle_search *search = xcalloc(1, sizeof *search);
    search->context = context;
    search->done = done;
    search->arg = arg;
    search->count = 1;
    return search;
}

struct circle_search *circle_ask_primary(const struct upstream_context *context,
                                         struct peer *primary, circle_done_fn *done, void *arg)
{
    struct circle_search *search = new_search(context, done, arg);
    search->peer = primary;
    search->servers[0].address = peer_facts(primary)->origin.address;
    ask_for_status(search);
    return search;
}

struct circle_search *circle_search_fully(const struct upstream_context *context,
                                          const struct choice *choice, circle_done_fn *done,
                                          void *arg)
{
    struct circle_search *search = new_search(context, done, arg);
    search->choice = choice;
    connect_to_server(search);
    return search;
}

void circle_search_close(struct circle_search *search)
{
    if (search && search->choice)
        peer_close(search->peer);
    free(search);
}
