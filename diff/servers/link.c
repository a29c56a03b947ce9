/* Logs a diff in to its servers, runs its statements, and sorts their failures. */
#include "diff/servers/link.h"

#include "common/clock.h"
#include "common/mem.h"

#include <errmsg.h>
#include <inttypes.h>
#include <mysqld_error.h>
#include <stdarg.h>
#include <stdio.h>

#define LOGIN_TIMEOUT_MS 10000
#define SERVER_BUFFER_SIZE (128 * KIB)
#define ER_MYSQL_IDLE_TIMEOUT 4031

/*
 * Values come as they are stored, in UTC, whatever the server's defaults. Long string keys must
 * sort as they compare. A wait for a lock is short, since it may keep DDL waiting in turn.
 */
#define SETTINGS                                                                                \
    "SET NAMES utf8mb4, character_set_results = binary, time_zone = '+00:00', autocommit = 1, " \
    "sql_mode = 'ALLOW_INVALID_DATES', sql_select_limit = 18446744073709551615, "               \
    "sql_big_selects = 1, max_sort_length = 32768, sort_buffer_size = 4194304, "                \
    "lock_wait_timeout = 10, wait_timeout = 86400"
/*
 * The writer stays out of the binlog, so that the replica gains no GTID of its own, and sets off no
 * cascade. Its row locks keep replication waiting, so the server ends its session soon after a cut.
 */
#define WRITER_IDLE_MS 30000
#define WRITER_SETTINGS                                                                      \
    ", sql_log_bin = 0, foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, "   \
    "sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', innodb_lock_wait_timeout = 2, " \
    "wait_timeout = 30"
#define READ_ONLY_ADVICE                                                                         \
    "If super_read_only is on there, run SET GLOBAL super_read_only = OFF, which leaves "        \
    "read_only on, and turn it on again after the repair. To write under read_only, "            \
    "diff.repair.user needs CONNECTION_ADMIN (MySQL) or READ_ONLY ADMIN (MariaDB). RESUME DIFF " \
    "goes on"
#define ISOLATION "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ "

void link_fail(struct link *link, enum fault fault, const char *format, ...)
{
    struct error err = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err.message, sizeof err.message, format, arguments);
    va_end(arguments);
    link->on_fault(link->arg, fault, &err);
}

static enum fault classify(const struct error *failure)
{
    switch (failure->code) {
    case ER_ACCESS_DENIED_ERROR:
    case ER_DBACCESS_DENIED_ERROR:
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_COLUMNACCESS_DENIED_ERROR:
    case ER_SPECIFIC_ACCESS_DENIED_ERROR:
    case ER_HOST_NOT_PRIVILEGED:
        return FAULT_LASTING;
    case ER_SERVER_SHUTDOWN:
    case ER_QUERY_INTERRUPTED:
    case ER_CONNECTION_KILLED:
    case ER_CON_COUNT_ERROR:
    case ER_TOO_MANY_USER_CONNECTIONS:
    case ER_USER_LIMIT_REACHED:
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
    case ER_MYSQL_IDLE_TIMEOUT:
        return FAULT_PASSING;
    case CR_NET_PACKET_TOO_LARGE:
        return FAULT_TABLE;
    default:
        return sql_is_connection_failure(failure) ? FAULT_PASSING : FAULT_TABLE;
    }
}

static bool is_writer(const struct server *server)
{
    return server == &server->link->writer;
}

void server_fail(struct server *server, const struct error *failure)
{
    if (is_writer(server) && failure->code == ER_OPTION_PREVENTS_STATEMENT)
        link_fail(server->link, FAULT_LASTING, "the target %s is read-only. " READ_ONLY_ADVICE,
                  address_format(&server->address).text);
    else
        link_fail(server->link, classify(failure), "%s: %s", server->name, failure->message);
}

static void on_row(void *arg, const struct sql_row *row)
{
    struct server *server = arg;
    server->call.on_row(server->call.arg, row);
}

static void on_streamed(void *arg, const struct error *failure)
{
    struct server *server = arg;
    if (failure)
        server_fail(server, failure);
    else
        server->call.streamed(server->call.arg);
}

static void on_fetched(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct server *server = arg;
    if (failure && (!server->call.tried || sql_is_connection_failure(failure)))
        server_fail(server, failure);
    else if (server->call.tried)
        server->call.tried(server->call.arg, result, failure);
    else
        server->call.answered(server->call.arg, result);
}

static void send_call(struct server *server)
{
    struct server_call *call = &server->call;
    uint64_t timeout_ms = server->link->timeout_ms;
    if (call->streamed)
        sql_query(server->client, call->statement, timeout_ms, call->on_row ? on_row : NULL,
                  on_streamed, server);
    else
        sql_fetch(server->client, call->statement, timeout_ms, on_fetched, server);
    free(call->statement);
    call->statement = NULL;
}

/* Logging in: the login itself, two statements of settings, the server's identity, its buffer. */

static bool login_failed(struct server *server, const struct error *failure)
{
    if (failure)
        link_fail(server->link, classify(failure) == FAULT_PASSING ? FAULT_PASSING : FAULT_LASTING,
                  "cannot log in to %s: %s", server->name, failure->message);
    return failure != NULL;
}

static void on_buffer_grown(void *arg, const struct error *failure)
{
    struct server *server = arg;
    if (!login_failed(server, failure))
        send_call(server);
}

/*
 * A server writes rows whenever the connection's buffer of 16 KiB is full. No session can set that
 * size, but it grows to hold a long statement, and stays so. The spaces reach no log.
 */
static void grow_buffer(struct server *server, uint64_t largest_packet)
{
    char *statement = xasprintf("DO 0%*s", (int)MIN(SERVER_BUFFER_SIZE, largest_packet / 2), "");
    sql_query(server->client, statement, LOGIN_TIMEOUT_MS, NULL, on_buffer_grown, server);
    free(statement);
}

static void on_identity(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct server *server = arg;
    if (login_failed(server, failure))
        return;
    uint64_t server_id, has_gtids, largest_packet;
    const char *uuid = sql_value(result, 0, 1);
    if (!sql_parse_uint(sql_value(result, 0, 0), &server_id) || !uuid ||
        !sql_parse_uint(sql_value(result, 0, 2), &has_gtids) || !has_gtids) {
        link_fail(server->link, FAULT_LASTING, "%s needs gtid_mode = ON for a diff", server->name);
        return;
    }
    /* Behind another relay, only the files tell which server wrote them. */
    const struct binlog_file *newest = store_newest_file(server->link->host->store);
    const struct origin *origin = &newest->timeline->origin;
    server->server_id = (uint32_t)server_id;
    server->is_primary =
        server_id == (origin->is_relay ? newest->header.server_id : origin->server_id);
    text_copy(server->uuid, sizeof server->uuid, uuid);
    const struct server *target = &server->link->target;
    if (is_writer(server) && (server->is_primary || server->server_id != target->server_id ||
                              strcmp(server->uuid, target->uuid) != 0)) {
        link_fail(server->link, FAULT_LASTING,
                  "the address of %s now leads to another server, so nothing is written there",
                  target->name);
        return;
    }
    grow_buffer(server,
                sql_parse_uint(sql_value(result, 0, 3), &largest_packet) ? largest_packet : 0);
}

static void on_isolation(void *arg, const struct error *failure)
{
    struct server *server = arg;
    if (!login_failed(server, failure))
        sql_fetch(server->client, server->link->dialect->identity, LOGIN_TIMEOUT_MS, on_identity,
                  server);
}

static void on_settings(void *arg, const struct error *failure)
{
    struct server *server = arg;
    if (!login_failed(server, failure))
        sql_query(server->client, is_writer(server) ? ISOLATION "WRITE" : ISOLATION "ONLY",
                  LOGIN_TIMEOUT_MS, NULL, on_isolation, server);
}

static void on_login(void *arg, const struct error *failure)
{
    struct server *server = arg;
    struct link *link = server->link;
    if (login_failed(server, failure))
        return;
    const char *version = sql_client_peer(server->client)->version;
    if (sql_client_peer(server->client)->flavour != link->flavour) {
        link_fail(link, FAULT_LASTING, "%s has version %s, but the primary is a %s server",
                  server->name, version, flavour_name(link->flavour));
        return;
    }
    char *settings = xasprintf("%s, %s%s", SETTINGS, link->dialect->settings,
                               is_writer(server) ? WRITER_SETTINGS : "");
    sql_query(server->client, settings, LOGIN_TIMEOUT_MS, NULL, on_settings, server);
    free(settings);
}

static void log_in(struct server *server)
{
    const struct diff_host *host = server->link->host;
    const struct diff_config *config = host->config(host->arg);
    struct tls_options tls = config->tls;
    struct sql_login login = {.address = server->address,
                              .user = config->user,
                              .password = config->password,
                              .tls = &tls,
                              .timeout_ms = LOGIN_TIMEOUT_MS};
    struct diff_primary primary = host->primary(host->arg);
    if (is_writer(server)) {
        login.user = config->repair.user;
        login.password = config->repair.password;
    } else if (primary.user) {
        login.user = primary.user;
        login.password = primary.password;
    }
    if (primary.requires_tls && (primary.user || address_equal(&server->address, &primary.address)))
        tls.mode = MAX(tls.mode, TLS_MODE_REQUIRED);
    server->client = sql_client_open(host->loop, host->lanes->login, &login, on_login, server);
}

static void start_call(struct server *server, struct server_call call)
{
    const struct diff_host *host = server->link->host;
    server->call = call;
    server->asked_ms = steady_ms();
    if (is_writer(server) && !host->config(host->arg)->repair.user)
        link_fail(server->link, FAULT_LASTING, "diff.repair.user is no longer set");
    else if (server->client)
        send_call(server);
    else
        log_in(server);
}

void server_fetch(struct server *server, char *statement, answer_fn *done, void *arg)
{
    start_call(server, (struct server_call){.statement = statement, .answered = done, .arg = arg});
}

void server_try(struct server *server, char *statement, sql_result_fn *done, void *arg)
{
    start_call(server, (struct server_call){.statement = statement, .tried = done, .arg = arg});
}

void server_stream(struct server *server, char *statement, sql_row_fn *each, step_fn *done,
                   void *arg)
{
    start_call(server, (struct server_call){
                           .statement = statement, .on_row = each, .streamed = done, .arg = arg});
}

void server_run(struct server *server, const char *statement, step_fn *done, void *arg)
{
    server_stream(server, xstrdup(statement), NULL, done, arg);
}

void link_pause(struct link *link, bool is_paused)
{
    for (enum side side = 0; side < SIDE_COUNT; side++)
        (is_paused ? sql_client_pause : sql_client_resume)(link_server(link, side)->client);
}

void server_wait_for(struct server *server, const struct gtid_set *gtids, uint64_t timeout_ms,
                     answer_fn *done, void *arg)
{
    char *text = gtid_set_format(gtids);
    server_fetch(server,
                 xasprintf("SELECT %s('%s', %" PRIu64 ".%03" PRIu64 ")",
                           server->link->dialect->wait_function, text, timeout_ms / 1000,
                           timeout_ms % 1000),
                 done, arg);
    free(text);
}

bool wait_succeeded(const struct sql_result *answer)
{
    uint64_t status;
    return sql_parse_uint(sql_value(answer, 0, 0), &status) && status == 0;
}

bool status_is_running(const struct link *link, const struct sql_result *status, size_t row)
{
    const struct diff_dialect *dialect = link->dialect;
    const char *io = sql_named_value(status, row, dialect->io_running_column);
    const char *sql = sql_named_value(status, row, dialect->sql_running_column);
    return io && sql && strcmp(io, "Yes") == 0 && strcmp(sql, "Yes") == 0;
}

void server_ask_binlog_end(struct server *server, answer_fn *done, void *arg)
{
    struct link *link = server->link;
    const char *version = store_newest_file(link->host->store)->header.version;
    server_fetch(server, xstrdup(dialect_binlog_status(link->flavour, version)), done, arg);
}

bool link_read_position(struct link *link, const char *file, const char *offset,
                        struct log_position *position)
{
    position->timeline = link->timeline;
    if (file && binlog_name_parse(file, &position->file) &&
        sql_parse_uint(offset, &position->offset))
        return true;
    link_fail(link, FAULT_PASSING, "the primary shows no binlog position");
    return false;
}

static void name_server(struct link *link, struct server *server, const char *role,
                        const struct address *address)
{
    server->link = link;
    server->address = *address;
    snprintf(server->name, sizeof server->name, "the %s %s", role, address_format(address).text);
}

struct link *link_new(const struct diff_host *host, struct diff_job *job, fault_fn *on_fault,
                      void *arg)
{
    const struct timeline *timeline = store_current(host->store);
    struct link *link = xmalloc(sizeof *link);
    *link = (struct link){
        .host = host,
        .job = job,
        .flavour = timeline->origin.flavour,
        .dialect = dialect_of(timeline->origin.flavour),
        .timeout_ms = STATEMENT_TIMEOUT_MS,
        .timeline = timeline->number,
        .followed = host->primary(host->arg).address,
        .on_fault = on_fault,
        .arg = arg,
    };
    const struct address *configured = &host->config(host->arg)->source;
    const struct address *primary = configured->port ? configured : &link->followed;
    name_server(link, &link->primary, "primary", primary);
    name_server(link, &link->source, "source",
                job->options.source.port ? &job->options.source : primary);
    name_server(link, &link->target, "target", &job->target);
    link->writer = link->target;
    snprintf(link->writer.name, sizeof link->writer.name, "the target %s, as diff.repair.user",
             address_format(&job->target).text);
    return link;
}

static void server_close(struct server *server)
{
    sql_client_close(server->client);
    free(server->call.statement);
    server->client = NULL;
    server->call = (struct server_call){0};
}

void server_close_if_idle(struct server *server)
{
    if (steady_ms() - server->asked_ms > WRITER_IDLE_MS / 2)
        server_close(server);
}

void link_free(struct link *link)
{
    if (!link)
        return;
    server_close(&link->source);
    server_close(&link->target);
    server_close(&link->primary);
    server_close(&link->writer);
    jobs_cancel(&link->saves);
    free(link);
}

static void on_saved(void *arg, const struct error *failure)
{
    struct link *link = arg;
    if (failure)
        link_fail(link, FAULT_PASSING, "cannot save the diff: %s", failure->message);
    else
        link->saved(link->saved_arg);
}

void link_save(struct link *link, struct state_batch *batch, step_fn *done, void *arg)
{
    link->saved = done;
    link->saved_arg = arg;
    jobs_add(&link->saves, state_commit(link->host->state, batch, on_saved, link));
}

bool link_check_primary(struct link *link)
{
    const struct diff_host *host = link->host;
    struct address followed = host->primary(host->arg).address;
    if (store_current(host->store)->number == link->timeline &&
        address_equal(&followed, &link->followed))
        return true;
    link_fail(link, FAULT_PASSING, "the relay has turned to another primary");
    return false;
}

bool link_is_upstream_relay(const struct link *link, const struct server *server)
{
    return store_current(link->host->store)->origin.is_relay &&
           address_equal(&server->address, &link->followed);
}

static void check_roles(void *arg)
{
    struct link *link = arg;
    const struct server *source = &link->source, *target = &link->target;
    if (source->server_id == target->server_id && strcmp(source->uuid, target->uuid) == 0)
        link_fail(link, FAULT_LASTING, "%s and %s are one server, or share the server id %u",
                  source->name, target->name, source->server_id);
    else if (target->is_primary)
        link_fail(link, FAULT_LASTING, "%s is the primary; make it the source", target->name);
    else if (!source->is_primary && address_equal(&source->address, &link->followed))
        link_fail(link, FAULT_PASSING, "the relay does not mirror %s yet", source->name);
    else
        link->opened(link->arg);
}

static void open_target(void *arg)
{
    struct link *link = arg;
    server_run(&link->target, "DO 0", check_roles, link);
}

void link_open(struct link *link, step_fn *done)
{
    link->opened = done;
    if (link_is_upstream_relay(link, &link->source))
        link_fail(link, FAULT_LASTING,
                  "%s is another relay, which has no tables; set diff.source to the real primary",
                  link->source.name);
    else
        server_run(&link->source, "DO 0", open_target, link);
}
