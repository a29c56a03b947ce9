/* Who is connected: the process list, the registered replicas, their streams, and KILL. */
#include "proxy/admin/server/schema.h"
#include "proxy/admin/tables.h"

#include "common/client/sql_text.h"
#include "common/clock.h"
#include "common/mem.h"
#include "proxy/admin/dialect.h"
#include "proxy/forward/forward.h"
#include "proxy/health/health.h"
#include "proxy/stream/stream.h"
#include "proxy/wire/listener.h"
#include "proxy/wire/session.h"

#define SESSIONS_AT_ONCE 128

/* `stream` is NULL unless the session is a dump. */
typedef void session_row_fn(struct statement *statement, const struct session *session,
                            const struct stream *stream);

struct session_cursor {
    session_row_fn *add_row;
    uint64_t next_id;
};

static bool list_more_sessions(struct statement *statement, void *arg)
{
    struct session_cursor *cursor = arg;
    const struct admin_host *host = statement_host(statement);
    const struct session *session = NULL;
    for (size_t added = 0; (session = listener_next(host->listener, session));) {
        if (session->id < cursor->next_id)
            continue;
        cursor->add_row(statement, session, stream_of(session));
        cursor->next_id = (uint64_t)session->id + 1;
        if (++added == SESSIONS_AT_ONCE || statement_should_yield(statement))
            return true;
    }
    return false;
}

static void list_sessions(struct statement *statement, session_row_fn *add_row)
{
    struct session_cursor cursor = {.add_row = add_row};
    result_continue(statement, list_more_sessions, free, xmemdup(&cursor, sizeof cursor));
}

static void add_peer(struct statement *statement, const struct session *session)
{
    result_text(statement, session->by_admin_socket ? session->peer.host
                                                    : address_format(&session->peer).text);
}

static void add_process(struct statement *statement, const struct session *session,
                        const struct stream *stream)
{
    char *running = session->sql ? sql_describe_running(session->sql) : NULL;
    result_uint(statement, session->id);
    result_text(statement,
                session->state == SESSION_LOGIN ? "unauthenticated user" : session->user);
    add_peer(statement, session);
    result_text(statement, *session->database ? session->database : NULL);
    result_text(statement, packet_command_name(session->command));
    result_uint(statement, (steady_ms() - session->command_since_ms) / 1000);
    if (session->forward && !stream)
        result_take(statement, forward_describe(session->forward));
    else
        result_text(statement, stream ? stream_status(stream).state : running ? "executing" : "");
    result_take(statement, running);
    if (statement_dialect(statement)->shows_progress)
        result_real(statement, 0, 3);
}

void list_processes(struct statement *statement, bool in_capitals)
{
    static const char *const capitals[] = {"ID",   "USER",  "HOST", "DB",      "COMMAND",
                                           "TIME", "STATE", "INFO", "PROGRESS"};
    struct heading columns[ARRAY_LEN(capitals)] = {
        {"Id", VALUE_UINT},    {"User", VALUE_TEXT},    {"Host", VALUE_TEXT},
        {"db", VALUE_TEXT},    {"Command", VALUE_TEXT}, {"Time", VALUE_INT},
        {"State", VALUE_TEXT}, {"Info", VALUE_TEXT},    {"Progress", VALUE_REAL},
    };
    for (size_t i = 0; in_capitals && i < ARRAY_LEN(columns); i++)
        columns[i].name = capitals[i];
    result_begin(statement, columns,
                 ARRAY_LEN(columns) - !statement_dialect(statement)->shows_progress);
    list_sessions(statement, add_process);
}

static bool show_processlist(struct statement *statement, struct error *err)
{
    if (!expect_filter(statement, err))
        return false;
    list_processes(statement, false);
    return true;
}

static void add_replica(struct statement *statement, const struct session *session,
                        UNUSED const struct stream *stream)
{
    const struct registration *registration = &session->registration;
    if (!registration->is_made)
        return;
    result_uint(statement, registration->server_id);
    result_text(statement, registration->address.host);
    result_uint(statement, registration->address.port);
    result_uint(statement, statement_config(statement)->server_id);
    if (!statement_dialect(statement)->shows_replica_uuid)
        return;
    const char *uuid = sql_user_variable(session->sql, "replica_uuid");
    uuid = uuid ? uuid : sql_user_variable(session->sql, "slave_uuid");
    result_text(statement, uuid ? uuid : "");
}

static bool show_replicas(struct statement *statement, struct error *err)
{
    bool is_old = statement_said(statement, "HOSTS");
    const struct heading columns[] = {
        {is_old ? "Server_id" : "Server_Id", VALUE_UINT},
        {"Host", VALUE_TEXT},
        {"Port", VALUE_UINT},
        {is_old ? "Master_id" : "Source_Id", VALUE_UINT},
        {is_old ? "Slave_UUID" : "Replica_UUID", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns,
                 ARRAY_LEN(columns) - !statement_dialect(statement)->shows_replica_uuid);
    list_sessions(statement, add_replica);
    return true;
}

static void add_stream_gtids(struct statement *statement, const struct stream *stream)
{
    const struct gtid_set *gtids = stream_gtids(stream);
    struct gtid last;
    if (gtids)
        result_take(statement, gtid_set_format(gtids));
    else if (stream_last_gtid(stream, &last))
        result_text(statement, gtid_format(admin_flavour(statement_host(statement)), &last).text);
    else
        result_text(statement, "");
}

static const char *kind_of_client(const struct session *session)
{
    if (session_is_replica(session))
        return "replica";
    const struct registration *registration = &session->registration;
    return registration->is_made && registration->address.port ? "relay" : "tool";
}

static void add_stream(struct statement *statement, const struct session *session,
                       const struct stream *stream)
{
    if (!stream)
        return;
    struct stream_status status = stream_status(stream);
    result_uint(statement, session->id);
    result_uint(statement, status.server_id);
    if (session->registration.is_made)
        result_text(statement, address_format(&session->registration.address).text);
    else
        add_peer(statement, session);
    result_text(statement, status.state);
    result_text(statement, status.file);
    result_uint(statement, status.position.offset);
    add_stream_gtids(statement, stream);
    result_uint(statement, status.bytes_behind);
    result_uint(statement, status.seconds_behind);
    result_uint(statement, status.position.timeline);
    result_text(statement, status.by_gtid ? "gtid" : "position");
    result_text(statement, session->user);
    result_uint(statement, status.bytes_sent);
    result_text(statement, session_tls_version(session));
    result_text(statement, compression_names[session->compress]);
    result_uint(statement, status.link_bytes);
    result_text(statement, kind_of_client(session));
}

static bool show_streams(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Id", VALUE_UINT},         {"Server_Id", VALUE_UINT},    {"Address", VALUE_TEXT},
        {"State", VALUE_TEXT},      {"File", VALUE_TEXT},         {"Position", VALUE_UINT},
        {"Gtid", VALUE_TEXT},       {"Bytes_Behind", VALUE_UINT}, {"Seconds_Behind", VALUE_UINT},
        {"Timeline", VALUE_UINT},   {"Started_By", VALUE_TEXT},   {"User", VALUE_TEXT},
        {"Bytes_Sent", VALUE_UINT}, {"Tls", VALUE_TEXT},          {"Compression", VALUE_TEXT},
        {"Link_Bytes", VALUE_UINT}, {"Kind", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    list_sessions(statement, add_stream);
    return true;
}

static bool run_kill(struct statement *statement, struct error *err)
{
    const char *text;
    if (!expect_value(statement, "a connection's id", &text, err) || !expect_end(statement, err))
        return false;
    uint64_t id;
    if (!sql_parse_uint(text, &id))
        return fail_code(err, ERROR_NO_SUCH_THREAD, "Unknown thread id: %.32s", text);
    const struct caller *caller = statement_caller(statement);
    struct session *victim = listener_find_victim(statement_host(statement)->listener, id,
                                                  caller->role, caller->user, err);
    if (!victim)
        return false;
    if (!statement_said(statement, "QUERY"))
        session_close(victim, "it was killed");
    else if (victim != caller->session)
        session_interrupt(victim);
    return true;
}

const struct command session_commands[] = {
    {"SHOW STREAMS", NULL, ACCESS_READ, false, "Each binlog dump, its place and its lag.",
     show_streams},
    {"SHOW REPLICAS", NULL, ACCESS_READ, false, "The replicas that have registered.",
     show_replicas},
    {"SHOW SLAVE HOSTS", NULL, ACCESS_READ, false, "The same, with the old column names.",
     show_replicas},
    {"SHOW [FULL] PROCESSLIST", NULL, ACCESS_READ, false, "Every connection.", show_processlist},
    {"KILL [HARD|SOFT] [CONNECTION|QUERY]", "id", ACCESS_READ, true,
     "Ends a connection, or its statement. Another user's needs the admin role.", run_kill},
    {0},
};
