/* The statements with which people and failover tools stop, start and re-point the relay. */
#include "common/protocol/packet.h"
#include "proxy/admin/arguments.h"
#include "proxy/admin/tables.h"
#include "proxy/upstream/upstream.h"

#include <ctype.h>

/* The relay applies nothing, so only what is said of the I/O thread has an effect. */
static bool accept_threads(struct statement *statement)
{
    bool names_io = false, names_sql = false;
    do {
        if (accept_words(statement, "IO_THREAD"))
            names_io = true;
        else if (accept_words(statement, "SQL_THREAD"))
            names_sql = true;
        else
            break;
    } while (accept_symbol(statement, ","));
    return names_io || !names_sql;
}

static bool check_has_link(const struct statement *statement, struct error *err)
{
    return !statement_config(statement)->archive.read_only ||
           fail(err, "this relay follows no primary, since archive.read_only is set");
}

static bool stop_replica(struct statement *statement, struct error *err)
{
    if (!skip_connection_name(statement, err))
        return false;
    bool means_link = accept_threads(statement);
    if (!expect_channel_and_end(statement, err) || !check_has_link(statement, err))
        return false;
    if (means_link)
        upstream_stop(statement_host(statement)->upstream, statement_done,
                      statement_defer(statement));
    return true;
}

static bool start_replica(struct statement *statement, struct error *err)
{
    if (!skip_connection_name(statement, err))
        return false;
    bool means_link = accept_threads(statement);
    bool force = accept_words(statement, "FORCE");
    if (!expect_channel_and_end(statement, err) || !check_has_link(statement, err))
        return false;
    if (means_link)
        upstream_resume(statement_host(statement)->upstream, force, statement_done,
                        statement_defer(statement));
    return true;
}

/* CHANGE MASTER */

static bool read_host(struct statement *statement, struct primary_change *change, struct error *err)
{
    if (!expect_string(statement, "a host", &change->host, err))
        return false;
    size_t length = strlen(change->host);
    bool is_valid = length >= 1 && length <= HOST_MAX;
    /* orchestrator detaches a replica by putting "//" before its host, which then leads nowhere. */
    for (size_t i = strncmp(change->host, "//", 2) == 0 ? 2 : 0; i < length; i++)
        is_valid &= isalnum((unsigned char)change->host[i]) || strchr(".-_:%", change->host[i]);
    return is_valid ||
           fail_code(err, ERROR_WRONG_ARGUMENTS, "MASTER_HOST must be a host name or an address");
}

static bool read_port(struct statement *statement, struct primary_change *change, struct error *err)
{
    uint64_t port;
    if (!expect_uint(statement, "a port", &port, err))
        return false;
    change->port = (uint16_t)port;
    return (port >= 1 && port <= UINT16_MAX) ||
           fail_code(err, ERROR_WRONG_ARGUMENTS, "MASTER_PORT must be from 1 to 65535");
}

static bool read_user(struct statement *statement, struct primary_change *change, struct error *err)
{
    return expect_string(statement, "a user", &change->user, err);
}

static bool read_password(struct statement *statement, struct primary_change *change,
                          struct error *err)
{
    return expect_string(statement, "a password", &change->password, err);
}

static bool read_switch(struct statement *statement, bool *is_on, struct error *err)
{
    uint64_t value = 0;
    bool is_read = expect_uint(statement, "0 or 1", &value, err);
    *is_on = value != 0;
    return is_read;
}

static bool read_ssl(struct statement *statement, struct primary_change *change, struct error *err)
{
    change->sets_tls = true;
    return read_switch(statement, &change->requires_tls, err);
}

static bool refuse_position(struct statement *statement UNUSED,
                            struct primary_change *change UNUSED, struct error *err)
{
    return fail_code(
        err, ERROR_NOT_SUPPORTED,
        "the relay finds its place on a new primary by GTID; give no file or position");
}

static bool read_use_gtid(struct statement *statement, struct primary_change *change,
                          struct error *err)
{
    if (accept_words(statement, "NO"))
        return refuse_position(statement, change, err);
    return expect_words(statement, "CURRENT_POS|SLAVE_POS|REPLICA_POS", err);
}

static bool read_auto_position(struct statement *statement, struct primary_change *change,
                               struct error *err)
{
    bool is_on;
    return read_switch(statement, &is_on, err) &&
           (is_on || refuse_position(statement, change, err));
}

static bool skip_number(struct statement *statement, struct primary_change *change UNUSED,
                        struct error *err)
{
    double number;
    return accept_real(statement, "a number", &number) || fail_syntax(statement, err);
}

static bool refuse_delay(struct statement *statement, struct primary_change *change UNUSED,
                         struct error *err)
{
    bool is_on;
    return read_switch(statement, &is_on, err) &&
           (!is_on || fail_code(err, ERROR_NOT_SUPPORTED,
                                "the relay cannot delay; set the delay on a replica"));
}

/* To accept these and do nothing would leave a link less protected than its owner believes. */
static bool refuse_tls_detail(struct statement *statement, struct primary_change *change UNUSED,
                              struct error *err)
{
    const char *text = "";
    uint64_t number = 0;
    if (!accept_string(statement, "a text", &text) &&
        !expect_uint(statement, "a number", &number, err))
        return false;
    return (!*text && !number) ||
           fail_code(err, ERROR_NOT_SUPPORTED,
                     "certificates and their checks are set in the config file, under primary.tls");
}

static const struct {
    const char *names;
    bool (*read)(struct statement *statement, struct primary_change *change, struct error *err);
} change_options[] = {
    {"MASTER_HOST", read_host},
    {"MASTER_PORT", read_port},
    {"MASTER_USER", read_user},
    {"MASTER_PASSWORD", read_password},
    {"MASTER_SSL", read_ssl},
    {"MASTER_USE_GTID", read_use_gtid},
    {"MASTER_AUTO_POSITION", read_auto_position},
    {"MASTER_CONNECT_RETRY|MASTER_RETRY_COUNT|MASTER_HEARTBEAT_PERIOD", skip_number},
    {"GET_MASTER_PUBLIC_KEY", skip_number},
    {"MASTER_DELAY", refuse_delay},
    {"MASTER_LOG_FILE|MASTER_LOG_POS", refuse_position},
    {"MASTER_SSL_CA|MASTER_SSL_CERT|MASTER_SSL_KEY|MASTER_SSL_VERIFY_SERVER_CERT",
     refuse_tls_detail},
};

static bool read_option(struct statement *statement, struct primary_change *change,
                        struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(change_options); i++) {
        if (accept_words(statement, change_options[i].names))
            return expect_symbol(statement, "=", err) &&
                   change_options[i].read(statement, change, err);
    }
    return fail_syntax(statement, err);
}

static bool change_master(struct statement *statement, struct error *err)
{
    struct primary_change change = {0};
    if (!skip_connection_name(statement, err) || !expect_words(statement, "TO", err))
        return false;
    do {
        if (!read_option(statement, &change, err))
            return false;
    } while (accept_symbol(statement, ","));
    return expect_channel_and_end(statement, err) && check_has_link(statement, err) &&
           upstream_change_primary(statement_host(statement)->upstream, &change, statement_done,
                                   statement_defer(statement), err);
}

static bool refuse_reset(struct statement *statement UNUSED, struct error *err)
{
    return fail_code(err, ERROR_NOT_SUPPORTED,
                     "RESET is refused: the relay holds no tables and cannot be promoted, and its "
                     "binlogs may be the only copy of a commit. Ban it from promotion in the "
                     "failover tool; to follow another server, use CHANGE MASTER");
}

const struct command failover_commands[] = {
    {"STOP [ALL] REPLICA|REPLICAS", NULL, ACCESS_ADMIN, true,
     "Stops mirroring and acknowledging, also across a restart. Replicas are still served.",
     stop_replica},
    {"START [ALL] REPLICA|REPLICAS", "[FORCE]", ACCESS_ADMIN, true,
     "Goes on mirroring. FORCE follows a primary that lacks or has purged transactions.",
     start_replica},
    {"CHANGE MASTER", "TO option = value, ...", ACCESS_ADMIN, true,
     "Chooses another primary, by MASTER_HOST, MASTER_PORT, MASTER_USER and MASTER_PASSWORD.",
     change_master},
    {"RESET MASTER|REPLICA|BINARY", NULL, ACCESS_ADMIN, false,
     "Is always refused, since the relay cannot be promoted.", refuse_reset},
    {0},
};
