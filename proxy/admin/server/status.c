/* The status variables, and SHOW for them and for the system variables. */
#include "proxy/admin/tables.h"

#include "common/clock.h"
#include "common/mem.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"
#include "proxy/wire/listener.h"
#include "proxy/wire/session.h"
#include "store/store.h"

/* Most are one member of what some part reports about itself. */
#define COUNTER(name, expression)                                  \
    static char *name(const struct statement *statement)           \
    {                                                              \
        const struct admin_host *host = statement_host(statement); \
        return value_of_uint(expression).text;                     \
    }

static uint64_t count_running(const struct admin_host *host)
{
    uint64_t count = 0;
    for (const struct session *each = NULL; (each = listener_next(host->listener, each));)
        count += each->command != COMMAND_SLEEP;
    return count;
}

COUNTER(get_failed_logins, listener_stats(host->listener)->failed_logins)
COUNTER(get_refused, listener_stats(host->listener)->refused)
COUNTER(get_accepted, listener_stats(host->listener)->accepted)
COUNTER(get_most_open, listener_stats(host->listener)->most_open)
COUNTER(get_open, listener_stats(host->listener)->open)
COUNTER(get_statements, listener_stats(host->listener)->statements)
COUNTER(get_tls_handshakes, listener_stats(host->listener)->tls_handshakes)
COUNTER(get_bytes_received, listener_stats(host->listener)->bytes_received)
COUNTER(get_bytes_sent,
        listener_stats(host->listener)->bytes_sent + streams_stats(host->streams)->bytes_sent)
COUNTER(get_stored_bytes, store_stats(host->store)->appended_bytes)
COUNTER(get_stored_transactions, store_stats(host->store)->appended_txns)
COUNTER(get_acks, upstream_status(host->upstream).acks)
COUNTER(get_reconnects, upstream_status(host->upstream).reconnects)
COUNTER(get_heartbeats, upstream_status(host->upstream).heartbeats)
COUNTER(get_is_mirroring, upstream_status(host->upstream).is_mirroring)
COUNTER(get_is_acknowledging, upstream_status(host->upstream).is_acknowledging)
COUNTER(get_is_semi_sync_missed, upstream_status(host->upstream).is_semi_sync_missed)
COUNTER(get_streams_started, streams_stats(host->streams)->started)
COUNTER(get_streams_refused, streams_stats(host->streams)->refused)
COUNTER(get_streams, streams_count(host->streams))
COUNTER(get_running, count_running(host))
COUNTER(get_uptime, (uint64_t)MAX(wall_ms() - host->started_at_ms, 0) / 1000)

static char *get_link_state(const struct statement *statement)
{
    return xstrdup(upstream_status(statement_host(statement)->upstream).state);
}

static char *get_tls_cipher(const struct statement *statement)
{
    const struct session *session = statement_caller(statement)->session;
    return xstrdup(session ? session_tls_cipher(session) : "");
}

static char *get_tls_version(const struct statement *statement)
{
    const struct session *session = statement_caller(statement)->session;
    return xstrdup(session ? session_tls_version(session) : "");
}

const struct variable status_variables[] = {
    {"Aborted_connects", VARIABLE_NUMBER, .get = get_failed_logins},
    {"Binlog_bytes_written", VARIABLE_NUMBER, .get = get_stored_bytes},
    {"Binlog_commits", VARIABLE_NUMBER, .get = get_stored_transactions},
    {"Binrelay_primary_reconnects", VARIABLE_NUMBER, .get = get_reconnects},
    {"Binrelay_primary_state", VARIABLE_TEXT, .get = get_link_state},
    {"Binrelay_semi_sync_missed", VARIABLE_FLAG, .get = get_is_semi_sync_missed},
    {"Binrelay_streams_refused", VARIABLE_NUMBER, .get = get_streams_refused},
    {"Bytes_received", VARIABLE_NUMBER, .get = get_bytes_received},
    {"Bytes_sent", VARIABLE_NUMBER, .get = get_bytes_sent},
    {"Connection_errors_max_connections", VARIABLE_NUMBER, .get = get_refused},
    {"Connections", VARIABLE_NUMBER, .get = get_accepted},
    {"Max_used_connections", VARIABLE_NUMBER, .get = get_most_open},
    {"Open_tables", VARIABLE_NUMBER, .fixed = "0"},
    {"Opened_tables", VARIABLE_NUMBER, .fixed = "0"},
    {"Queries", VARIABLE_NUMBER, .get = get_statements},
    {"Questions", VARIABLE_NUMBER, .get = get_statements},
    {"Rpl_semi_sync_master_clients", VARIABLE_NUMBER, .fixed = "0"},
    {"Rpl_semi_sync_master_status", VARIABLE_FLAG, .fixed = "0"},
    {"Rpl_semi_sync_replica_status", VARIABLE_FLAG, ONLY_MYSQL, .get = get_is_acknowledging},
    {"Rpl_semi_sync_slave_send_ack", VARIABLE_NUMBER, .get = get_acks},
    {"Rpl_semi_sync_slave_status", VARIABLE_FLAG, .get = get_is_acknowledging},
    {"Rpl_semi_sync_source_clients", VARIABLE_NUMBER, ONLY_MYSQL, .fixed = "0"},
    {"Rpl_semi_sync_source_status", VARIABLE_FLAG, ONLY_MYSQL, .fixed = "0"},
    {"Slave_connections", VARIABLE_NUMBER, .get = get_streams_started},
    {"Slave_open_temp_tables", VARIABLE_NUMBER, .fixed = "0"},
    {"Slave_received_heartbeats", VARIABLE_NUMBER, .get = get_heartbeats},
    {"Slave_running", VARIABLE_FLAG, .get = get_is_mirroring},
    {"Slaves_connected", VARIABLE_NUMBER, .get = get_streams},
    {"Slow_queries", VARIABLE_NUMBER, .fixed = "0"},
    {"Ssl_accepts", VARIABLE_NUMBER, .get = get_tls_handshakes},
    {"Ssl_cipher", VARIABLE_TEXT, .get = get_tls_cipher},
    {"Ssl_version", VARIABLE_TEXT, .get = get_tls_version},
    {"Threads_connected", VARIABLE_NUMBER, .get = get_open},
    {"Threads_running", VARIABLE_NUMBER, .get = get_running},
    {"Uptime", VARIABLE_NUMBER, .get = get_uptime},
    {0},
};

static bool show(struct statement *statement, const struct variable *table, struct error *err)
{
    static const struct heading columns[] = {{"Variable_name", VALUE_TEXT}, {"Value", VALUE_TEXT}};
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    variables_list(statement, table, statement_said(statement, "GLOBAL"));
    return true;
}

static bool show_variables(struct statement *statement, struct error *err)
{
    return show(statement, system_variables, err);
}

static bool show_status(struct statement *statement, struct error *err)
{
    return show(statement, status_variables, err);
}

const struct command status_commands[] = {
    {"SHOW [GLOBAL|SESSION|LOCAL] VARIABLES", NULL, ACCESS_READ, false, "The system variables.",
     show_variables},
    {"SHOW [GLOBAL|SESSION|LOCAL] STATUS", NULL, ACCESS_READ, false, "Counters and states.",
     show_status},
    {0},
};
