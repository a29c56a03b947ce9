/*
 * Joins the listener, the statement language and the streams, which do not know one another. A
 * session that logs in becomes a caller, whose answers go out through proxy/wire/reply.h.
 */
#include "proxy/clients.h"

#include "common/mem.h"
#include "proxy/admin/tables.h"
#include "proxy/diff_host.h"
#include "proxy/forward/forward.h"
#include "proxy/relay.h"
#include "proxy/reload.h"
#include "proxy/restart/restart.h"
#include "proxy/sql/sql.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"
#include "proxy/web/web.h"
#include "proxy/wire/codec/binary.h"
#include "proxy/wire/listener.h"
#include "proxy/wire/reply.h"
#include "proxy/wire/session.h"

struct clients {
    struct relay *relay;
    struct admin_host admin;
    struct language language;
    struct web *web;
};

/* A session as the sink of its statements */

static void send_ok(void *session)
{
    reply_ok(session);
}

static void send_error(void *arg, const struct error *failure)
{
    struct session *session = arg;
    struct error explained = *failure;
    forward_explain(session->forward, &explained);
    reply_failure(session, &explained);
}

/* The names are borrowed. */
static struct reply_column *columns_of(const struct heading *headings, size_t count)
{
    static const enum reply_type types[] = {
        [VALUE_TEXT] = REPLY_TEXT,   [VALUE_INT] = REPLY_INT,       [VALUE_UINT] = REPLY_UINT,
        [VALUE_REAL] = REPLY_DOUBLE, [VALUE_TIME] = REPLY_DATETIME, [VALUE_JSON] = REPLY_JSON,
    };
    struct reply_column *columns = xcalloc(count + 1, sizeof *columns);
    for (size_t i = 0; i < count; i++)
        columns[i] = (struct reply_column){headings[i].name, types[headings[i].type]};
    return columns;
}

static void send_columns(void *session, const struct heading *headings, size_t count)
{
    struct reply_column *columns = columns_of(headings, count);
    reply_columns(session, columns, count);
    free(columns);
}

static void send_cell(void *session, const char *text)
{
    reply_text(session, text);
}

static void send_end(void *session)
{
    reply_end(session);
}

static bool is_congested(void *session)
{
    return reply_is_congested(session);
}

static void resume_when_drained(void *session)
{
    reply_when_drained(session);
}

static const struct result_sink session_sink = {
    send_ok, send_error, send_columns, send_cell, send_end, is_congested, resume_when_drained,
};

/* The listener's handlers */

static enum flavour get_flavour(void *arg)
{
    const struct clients *clients = arg;
    return admin_flavour(&clients->admin);
}

static const char *get_version(void *arg)
{
    struct clients *clients = arg;
    return admin_version(&clients->admin);
}

static void on_begin(void *arg, struct session *session)
{
    const struct clients *clients = arg;
    struct session_name name = session_name(session);
    struct caller caller = {
        .role = session->role,
        .sink = &session_sink,
        .arg = session,
        .name = name.text,
        .user = session->user,
        .host = session->peer.host,
        .database = session->database,
        .session = session,
    };
    session->sql = sql_session_new(&clients->language, &caller);
}

static void on_end(struct session *session)
{
    sql_session_free(session->sql);
    session->sql = NULL;
}

static void on_new_role(struct session *session)
{
    sql_set_role(session->sql, session->role);
}

static void on_query(struct session *session, const char *text, size_t size)
{
    sql_execute(session->sql, text, size);
}

static bool describe(struct session *session, const char *text, size_t size,
                     struct reply_shape *shape, struct error *err)
{
    struct statement_shape found;
    if (!sql_prepare(session->sql, text, size, &found, err)) {
        forward_explain(session->forward, err);
        return false;
    }
    *shape = (struct reply_shape){
        found.parameter_count, columns_of(found.columns, found.column_count), found.column_count};
    free(found.columns);
    return true;
}

static void on_execute(struct session *session, const char *text, size_t size,
                       const struct parameter *parameters, size_t count)
{
    static const enum value_type types[] = {[PARAMETER_TEXT] = VALUE_TEXT,
                                            [PARAMETER_INT] = VALUE_INT,
                                            [PARAMETER_UINT] = VALUE_UINT,
                                            [PARAMETER_REAL] = VALUE_REAL};
    struct value *values = xcalloc(count + 1, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (struct value){types[parameters[i].kind], parameters[i].text};
    sql_execute_prepared(session->sql, text, size, values, count);
    free(values);
}

static void on_resume(struct session *session)
{
    sql_resume(session->sql);
}

static void on_cancel(struct session *session)
{
    sql_abandon(session->sql);
}

static size_t get_memory(const struct session *session)
{
    return sql_memory(session->sql);
}

static void on_streaming(struct session *session)
{
    sql_drop_long_variables(session->sql);
    forward_end(session);
}

static void on_forward(void *arg, struct session *session, const struct login_wishes *wishes)
{
    const struct clients *clients = arg;
    forward_start(clients->relay->forwards, session, wishes);
}

static const char *get_variable(const void *sql, const char *name)
{
    return *name == '@' ? sql_session_variable(sql, name + 1) : sql_user_variable(sql, name);
}

static void on_dump(void *arg, struct session *session, const uint8_t *packet, size_t size)
{
    const struct clients *clients = arg;
    stream_start(clients->relay->streams, session, reader_over(packet, size),
                 (struct session_variables){get_variable, session->sql});
}

static const struct listener_handlers handlers = {
    .flavour = get_flavour,
    .version = get_version,
    .begin = on_begin,
    .end = on_end,
    .new_role = on_new_role,
    .query = on_query,
    .describe = describe,
    .execute = on_execute,
    .resume = on_resume,
    .cancel = on_cancel,
    .memory = get_memory,
    .dump = on_dump,
    .streaming = on_streaming,
    .forward = on_forward,
    .borrows = forward_borrows,
    .forward_closed = forward_end,
};

/* What statements ask of the relay as a whole */

static bool reload(void *relay, struct buf *report, struct error *err)
{
    return relay_reload(relay, report, err);
}

static void request_restart(void *arg, done_fn *done, void *done_arg)
{
    const struct relay *relay = arg;
    restart_request(relay->restart, done, done_arg);
}

static void shut_down(void *relay)
{
    relay_request_stop(relay);
}

static void set_semi_sync(void *arg, bool is_on)
{
    struct relay *relay = arg;
    upstream_set_semi_sync(relay->upstream, is_on);
}

static bool get_catalogue_login(void *arg, struct sql_login *login, struct tls_options *tls)
{
    const struct relay *relay = arg;
    *login = upstream_reader_login(relay->upstream, tls);
    return !relay->config->archive.read_only;
}

static struct admin_host admin_host_of(struct relay *relay)
{
    return (struct admin_host){
        .loop = relay->loop,
        .read_lane = relay->lanes.read,
        .config = (const struct config *const *)&relay->config,
        .uuid = relay->uuid,
        .started_at_ms = relay->started_at_ms,
        .state = relay->state,
        .store = relay->store,
        .index = relay->index,
        .gaps = relay->gaps,
        .upstream = relay->upstream,
        .failover = relay->failover,
        .streams = relay->streams,
        .retention = relay->retention,
        .login_lane = relay->lanes.login,
        .data_dir = relay->data_dir,
        .table_index = relay->table_index,
        .get_catalogue_login = get_catalogue_login,
        .importer = relay->importer,
        .archive = relay->archive,
        .refetcher = relay->refetcher,
        .diffs = relay->diffs->engine,
        .health = relay->health,
        .measured = &relay->measured,
        .activity = relay->activity,
        .arg = relay,
        .reload = reload,
        .restart = request_restart,
        .shut_down = shut_down,
        .set_semi_sync = set_semi_sync,
    };
}

struct clients *clients_start(struct relay *relay, struct error *err)
{
    struct lane *compute_lane = lane_new(relay->loop, "compute", 1, err);
    if (!compute_lane)
        return NULL;
    struct clients *clients = xmalloc(sizeof *clients);
    *clients = (struct clients){
        .relay = relay, .admin = admin_host_of(relay), .language = admin_language(&clients->admin)};
    clients->admin.compute_lane = compute_lane;
    relay->forwards = forwards_new((struct forward_host){
        relay->loop, clients->admin.config, relay->store, relay->upstream, &relay->listener});
    struct listener_host host = {
        .loop = relay->loop,
        .config = clients->admin.config,
        .started_at_ms = relay->started_at_ms,
        .handlers = &handlers,
        .arg = clients,
    };
    /* The listener comes last, so that "listening on" means ready. */
    clients->web = web_start(
        (struct web_host){relay->loop, host.config, &clients->language, &relay->listener}, err);
    if (clients->web)
        relay->listener = clients->admin.listener = listener_start(&host, err);
    if (relay->listener)
        return clients;
    clients_free(clients);
    return NULL;
}

void clients_free(struct clients *clients)
{
    if (!clients)
        return;
    web_free(clients->web);
    listener_free(clients->relay->listener);
    clients->relay->listener = NULL;
    forwards_free(clients->relay->forwards);
    lane_free(clients->admin.compute_lane);
    lane_free(clients->admin.search_lane);
    free(clients);
}
