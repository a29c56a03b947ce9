/* A promotion's connection to one server: it looks at the server, and runs statements there. */
#include "proxy/failover/managed.h"

#include "common/mem.h"
#include "proxy/upstream/server/history.h"
#include "proxy/upstream/server/replica_status.h"
#include "proxy/upstream/upstream.h"

#include <inttypes.h>

#define PROMOTION_LOCK "'binrelay promote'"
/* While SET read_only waits for a running statement, every new write waits behind it. */
#define LOCK_WAIT_SECONDS 5
#define WAIT_SLICE_SECONDS "0.25"

struct queued_statement {
    STAILQ_ENTRY(queued_statement) link;
    char *text, *shown;
};

static void drop_first_statement(struct managed_server *server)
{
    struct queued_statement *first = STAILQ_FIRST(&server->queue);
    STAILQ_REMOVE_HEAD(&server->queue, link);
    free(first->text);
    free(first->shown);
    free(first);
}

static void drop_queue(struct managed_server *server)
{
    while (!STAILQ_EMPTY(&server->queue))
        drop_first_statement(server);
}

static void fail_on(struct managed_server *server, const struct error *failure)
{
    server->failure = *failure;
    error_wrap(&server->failure, "%s", address_format(&server->address).text);
    drop_queue(server);
    if (server->is_connecting || sql_is_connection_failure(failure))
        server->is_connected = false;
    if (server->is_connecting)
        round_pause(server->round, 0, server->then);
    else
        round_fail(server->round, &server->failure);
    server->is_connecting = false;
}

static void fetch(struct managed_server *server, const char *statement, sql_result_fn *done)
{
    uint64_t timeout_ms = server->round->timeout_ms + LOCK_WAIT_SECONDS * 1000ULL;
    sql_fetch(peer_client(server->peer), statement, timeout_ms, done, server);
}

/* Looking */

static const char *column(const struct sql_result *status, const char *old_name,
                          const char *new_name)
{
    return replica_status_column(status, 0, old_name, new_name);
}

static bool is_filtered(const struct sql_result *status)
{
    for (unsigned i = 0; i < status->column_count; i++) {
        const char *name = status->names[i], *value = sql_value(status, 0, i);
        if (strncasecmp(name, "Replicate_", strlen("Replicate_")) == 0 && value && *value)
            return true;
    }
    return false;
}

static void read_replication(struct managed_server *server, const struct sql_result *status)
{
    struct replication *replication = &server->replication;
    const char *receiver = replica_status_receiver(status, 0);
    const char *applier = replica_status_applier(status, 0);
    struct error ignored;
    gtid_set_free(replication->received);
    *replication = (struct replication){
        .exists = status->row_count,
        .is_plain = status->row_count <= 1 && !*column(status, "Connection_name", "Channel_Name"),
        .is_delayed = strtoul(column(status, "SQL_Delay", "SQL_Delay"), NULL, 10),
        .is_filtered = is_filtered(status),
        .source.port = (uint16_t)strtoul(column(status, "Master_Port", "Source_Port"), NULL, 10),
        .source_id =
            (uint32_t)strtoul(column(status, "Master_Server_Id", "Source_Server_Id"), NULL, 10),
        .is_receiving = *receiver && strcasecmp(receiver, "No") != 0,
        .is_connected = strcasecmp(receiver, "Yes") == 0,
        .is_applying = strcasecmp(applier, "Yes") == 0,
        .received = gtid_set_parse(server->facts->origin.flavour,
                                   column(status, "Gtid_IO_Pos", "Retrieved_Gtid_Set"), &ignored),
    };
    text_copy(replication->source.host, sizeof replication->source.host,
              column(status, "Master_Host", "Source_Host"));
    text_copy(replication->receiver_error, sizeof replication->receiver_error,
              column(status, "Last_IO_Error", "Last_IO_Error"));
    text_copy(replication->applier_error, sizeof replication->applier_error,
              column(status, "Last_SQL_Error", "Last_SQL_Error"));
}

static void on_status(void *arg, const struct sql_result *status, const struct error *failure)
{
    struct managed_server *server = arg;
    if (failure) {
        fail_on(server, failure);
        return;
    }
    read_replication(server, status);
    server->is_connected = true;
    server->is_connecting = false;
    server->then(server->round);
}

static void on_facts(void *arg, const struct error *failure)
{
    struct managed_server *server = arg;
    struct error err;
    if (failure && failure->code == ERROR_ACCESS_DENIED) {
        error_set(&err, failure->code,
                  "it denies the login of failover.user; check that account and its password, and "
                  "that it admits this host");
        fail_on(server, &err);
    } else if (failure) {
        fail_on(server, failure);
    } else {
        fetch(server, replica_status_dialect_of(server->facts)->statement, on_status);
    }
}

void managed_connect(struct managed_server *server, uint64_t timeout_ms, round_fn *then)
{
    const struct failover_host *host = &server->round->failover->host;
    const struct config *config = *host->config;
    struct tls_options tls;
    struct sql_login login = upstream_login(host->upstream, &tls);
    login.address = server->address;
    login.user = config->failover.user ? config->failover.user : ""; /* after a reload */
    login.password = config->failover.password ? config->failover.password : "";
    login.timeout_ms = timeout_ms;
    peer_close(server->peer);
    server->then = then;
    server->is_connecting = true;
    server->peer = peer_open(host->loop, host->login_lane, &login, on_facts, server);
    server->facts = peer_facts(server->peer);
    peer_set_timeout(server->peer, config->primary.connect_timeout_ms);
}

void managed_look(struct managed_server *server, round_fn *then)
{
    server->then = then;
    peer_ask_afresh(server->peer);
}

static void look_unless_failed(void *arg, const struct sql_result *result UNUSED,
                               const struct error *failure)
{
    struct managed_server *server = arg;
    if (failure)
        fail_on(server, failure);
    else
        managed_look(server, server->then);
}

struct gtid_set *managed_lacking(const struct managed_server *server, const struct gtid_set *gtids)
{
    struct gtid_set *history = history_of(server->facts),
                    *lacking = history_lacking(gtids, history);
    gtid_set_free(history);
    return lacking;
}

bool managed_has_all(const struct managed_server *server, const struct gtid_set *gtids)
{
    struct gtid_set *history = history_of(server->facts);
    bool has_all = history_has_all(history, gtids);
    gtid_set_free(history);
    return has_all;
}

struct gtid_set *managed_own_part(const struct managed_server *server, const struct gtid_set *set)
{
    const struct origin *origin = &server->facts->origin;
    struct gtid_set *own = gtid_set_new(origin->flavour);
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(set, &cursor, &range);) {
        if (origin->flavour == FLAVOUR_MARIADB && range.gtid.server_id == origin->server_id)
            gtid_set_add(own, &range.gtid);
        if (origin->flavour == FLAVOUR_MYSQL && !memcmp(range.gtid.uuid, origin->uuid, UUID_SIZE))
            gtid_set_add_range(own, &range.gtid, range.first);
    }
    return own;
}

void managed_wait_for(struct managed_server *server, const struct gtid_set *gtids, round_fn *then)
{
    bool is_mariadb = server->facts->origin.flavour == FLAVOUR_MARIADB;
    struct gtid_set *lacking = managed_lacking(server, gtids);
    char *position = gtid_set_format(lacking);
    char *statement =
        xasprintf("SELECT %s('%s', " WAIT_SLICE_SECONDS ")",
                  is_mariadb ? "MASTER_GTID_WAIT" : "WAIT_FOR_EXECUTED_GTID_SET", position);
    server->then = then;
    fetch(server, statement, look_unless_failed);
    free(statement);
    free(position);
    gtid_set_free(lacking);
}

/*
 * Taking over. Every promotion holds one named lock on each server that it changes. A statement of
 * a killed leader may still wait there, so the next leader ends the session that has the lock.
 */

static void on_locked(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct managed_server *server = arg;
    const char *got = result ? sql_value(result, 0, 0) : NULL;
    struct error err;
    if (failure || (got && strcmp(got, "1") == 0)) {
        look_unless_failed(server, result, failure);
    } else {
        error_set(&err, 0, "the session of another promotion holds the lock " PROMOTION_LOCK);
        fail_on(server, &err);
    }
}

static void take_lock(void *arg, const struct sql_result *result UNUSED,
                      const struct error *failure)
{
    struct managed_server *server = arg;
    if (failure && failure->code != ERROR_NO_SUCH_THREAD) {
        fail_on(server, failure);
        return;
    }
    char *statement = xasprintf("SELECT GET_LOCK(" PROMOTION_LOCK ", %d)", LOCK_WAIT_SECONDS);
    fetch(server, statement, on_locked);
    free(statement);
}

static void on_lock_holder(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct managed_server *server = arg;
    uint64_t holder;
    if (failure || !sql_parse_uint(sql_value(result, 0, 0), &holder)) {
        take_lock(server, result, failure);
        return;
    }
    char *statement = xasprintf("KILL %" PRIu64, holder);
    fetch(server, statement, take_lock);
    free(statement);
}

static void on_session_set(void *arg, const struct sql_result *result UNUSED,
                           const struct error *failure)
{
    if (failure)
        fail_on(arg, failure);
    else
        fetch(arg, "SELECT NULLIF(IS_USED_LOCK(" PROMOTION_LOCK "), CONNECTION_ID())",
              on_lock_holder);
}

void managed_take_over(struct managed_server *server, round_fn *then)
{
    if (server->round->is_dry_run) {
        round_pause(server->round, 0, then);
        return;
    }
    /* An empty sql_mode makes a backslash an escape, as queue_start_replica expects. */
    char *statement = xasprintf("SET SESSION lock_wait_timeout = %d, sql_mode = '', autocommit = 1",
                                LOCK_WAIT_SECONDS);
    server->then = then;
    fetch(server, statement, on_session_set);
    free(statement);
}

/* Changing */

void managed_queue(struct managed_server *server, char *text, char *shown)
{
    struct queued_statement *statement = xmalloc(sizeof *statement);
    *statement = (struct queued_statement){.text = text, .shown = shown ? shown : xstrdup(text)};
    STAILQ_INSERT_TAIL(&server->queue, statement, link);
}

static void report_first_statement(struct managed_server *server, const char *result)
{
    server->round->report(server->round, &server->address, STAILQ_FIRST(&server->queue)->shown,
                          result);
}

static void run_queue(struct managed_server *server);

static void on_statement_run(void *arg, const struct sql_result *result UNUSED,
                             const struct error *failure)
{
    struct managed_server *server = arg;
    report_first_statement(server, failure ? "failed" : "done");
    if (!failure) {
        drop_first_statement(server);
        run_queue(server);
        return;
    }
    const struct queued_statement *statement = STAILQ_FIRST(&server->queue);
    struct error err = *failure;
    /* These two errors quote the statement, and with it the password. */
    if (strcmp(statement->text, statement->shown) != 0 &&
        (err.code == ERROR_SYNTAX || err.code == ERROR_STRING_TOO_LONG))
        error_set(&err, err.code, "error %d; the password may be too long", err.code);
    error_wrap(&err, "%s", statement->shown);
    fail_on(server, &err);
}

static void run_queue(struct managed_server *server)
{
    while (server->round->is_dry_run && !STAILQ_EMPTY(&server->queue)) {
        report_first_statement(server, "planned");
        drop_first_statement(server);
    }
    if (!STAILQ_EMPTY(&server->queue))
        fetch(server, STAILQ_FIRST(&server->queue)->text, on_statement_run);
    else if (server->looks_after_queue)
        managed_look(server, server->then);
    else
        round_pause(server->round, 0, server->then);
}

void managed_run(struct managed_server *server, round_fn *then)
{
    server->then = then;
    server->looks_after_queue = false;
    run_queue(server);
}

void managed_run_and_look(struct managed_server *server, round_fn *then)
{
    server->then = then;
    server->looks_after_queue = true;
    run_queue(server);
}

void managed_init(struct managed_server *server, struct round *round, const struct address *address)
{
    *server = (struct managed_server){.round = round, .address = *address};
    STAILQ_INIT(&server->queue);
}

void managed_close(struct managed_server *server)
{
    drop_queue(server);
    peer_close(server->peer);
    gtid_set_free(server->replication.received);
    *server = (struct managed_server){0};
}
