/* The statements with which a promotion changes a server, in the words of its flavour and version.
 */
#include "proxy/failover/managed.h"

#include "common/mem.h"
#include "proxy/upstream/server/history.h"

#include <inttypes.h>

static bool is_mariadb(const struct managed_server *server)
{
    return server->facts->origin.flavour == FLAVOUR_MARIADB;
}

static bool has_new_words(const struct managed_server *server)
{
    return !is_mariadb(server) && server->facts->settings.has_replica_words;
}

static void queue_text(struct managed_server *server, const char *text)
{
    managed_queue(server, xstrdup(text), NULL);
}

static void queue_for_replica(struct managed_server *server, const char *verb, const char *rest)
{
    bool says_replica = is_mariadb(server) || has_new_words(server);
    managed_queue(server, xasprintf("%s %s%s", verb, says_replica ? "REPLICA" : "SLAVE", rest),
                  NULL);
}

/* MySQL's read_only lets administrators write, so super_read_only is set even where that is on. */
void queue_read_only(struct managed_server *server)
{
    if (!is_mariadb(server))
        queue_text(server, "SET GLOBAL super_read_only = ON");
    else if (!server->facts->settings.is_read_only)
        queue_text(server, "SET GLOBAL read_only = ON");
}

void queue_writable(struct managed_server *server)
{
    queue_text(server, "SET GLOBAL read_only = OFF");
}

static void queue_semi_sync_setting(struct managed_server *server, enum semi_sync_variable variable,
                                    const char *value)
{
    const char *name = semi_sync_names[server->facts->settings.semi_sync_wording][variable];
    managed_queue(server, xasprintf("SET GLOBAL %s = %s", name, value), NULL);
}

static void queue_semi_sync_number(struct managed_server *server, enum semi_sync_variable variable,
                                   uint64_t number)
{
    char *value = xasprintf("%" PRIu64, number);
    queue_semi_sync_setting(server, variable, value);
    free(value);
}

void queue_semi_sync(struct managed_server *server, const struct semi_sync_settings *wanted)
{
    const struct semi_sync_settings *has = &server->facts->settings.semi_sync;
    if (wanted->is_known && wanted->timeout_ms != has->timeout_ms)
        queue_semi_sync_number(server, SEMI_SYNC_TIMEOUT, wanted->timeout_ms);
    if (wanted->is_known && wanted->waits_after_sync != has->waits_after_sync)
        queue_semi_sync_setting(server, SEMI_SYNC_WAIT_POINT,
                                wanted->waits_after_sync ? "AFTER_SYNC" : "AFTER_COMMIT");
    if (wanted->is_known && wanted->waits_without_witness != has->waits_without_witness)
        queue_semi_sync_setting(server, SEMI_SYNC_WAIT_WITHOUT_WITNESS,
                                wanted->waits_without_witness ? "ON" : "OFF");
    if (wanted->witness_count && has->witness_count && wanted->witness_count != has->witness_count)
        queue_semi_sync_number(server, SEMI_SYNC_WITNESS_COUNT, wanted->witness_count);
    if (!has->is_on)
        queue_semi_sync_setting(server, SEMI_SYNC_ENABLED, "ON");
}

void queue_semi_sync_off(struct managed_server *server)
{
    if (server->facts->settings.semi_sync.is_on)
        queue_semi_sync_setting(server, SEMI_SYNC_ENABLED, "OFF");
}

void queue_stop_replica(struct managed_server *server)
{
    if (server->replication.is_receiving || server->replication.is_applying)
        queue_for_replica(server, "STOP", "");
}

/* A MariaDB whose threads were both stopped drops its relay log when either starts. */
void queue_stop_receiver(struct managed_server *server)
{
    const struct replication *replication = &server->replication;
    if (!replication->is_applying && (replication->is_receiving || !is_mariadb(server)))
        queue_for_replica(server, "START", " SQL_THREAD");
    if (replication->is_receiving)
        queue_for_replica(server, "STOP", " IO_THREAD");
}

void queue_detach(struct managed_server *server)
{
    if (server->replication.exists) {
        queue_for_replica(server, "STOP", "");
        queue_for_replica(server, "RESET", " ALL");
    }
}

void queue_rotation(struct managed_server *server)
{
    queue_text(server, "FLUSH LOCAL BINARY LOGS");
}

/* Pointing a server at this relay */

static bool can_replicate_as(const struct user *user)
{
    return user && user->role >= ROLE_REPLICA && user->password.text && !user->forward.user;
}

bool replica_account(const struct config *config, struct sql_login *login, struct error *err)
{
    *login = (struct sql_login){.address = config->report_address,
                                .user = config->failover.replica.user,
                                .password = config->failover.replica.password};
    if (login->user)
        return true;
    const struct user *user = config_find_user(config, config->primary.user);
    for (size_t i = 0; !can_replicate_as(user) && i < config->users.count; i++)
        user = config->users.items[i].role == ROLE_REPLICA ? &config->users.items[i] : NULL;
    if (!can_replicate_as(user))
        return fail(err, "a server has to be pointed at the relay, but none of its users has the "
                         "role replica and a password; set failover.replica.user and its password");
    login->user = user->name;
    login->password = user->password.text;
    return true;
}

/* CHANGE MASTER takes no hexadecimal form, so sql_put_string cannot serve. */
static void put_quoted(struct buf *sql, const char *text)
{
    buf_put_u8(sql, '\'');
    for (; *text; text++) {
        if (*text == '\'' || *text == '\\')
            buf_put_u8(sql, '\\');
        buf_put_u8(sql, (uint8_t)*text);
    }
    buf_put_u8(sql, '\'');
}

static char *change_source(const struct managed_server *server, const struct sql_login *login,
                           const char *password)
{
    const char *word = has_new_words(server) ? "SOURCE" : "MASTER";
    struct buf sql = {0};
    buf_printf(&sql,
               "CHANGE %s TO %s_HOST = ", has_new_words(server) ? "REPLICATION SOURCE" : "MASTER",
               word);
    put_quoted(&sql, login->address.host);
    buf_printf(&sql, ", %s_PORT = %u, %s_USER = ", word, login->address.port, word);
    put_quoted(&sql, login->user);
    buf_printf(&sql, ", %s_PASSWORD = ", word);
    put_quoted(&sql, password);
    buf_printf(&sql, ", %s_CONNECT_RETRY = 1", word);
    if (is_mariadb(server))
        buf_put_text(&sql, ", MASTER_USE_GTID = slave_pos");
    else
        buf_printf(&sql, ", %s_AUTO_POSITION = 1, %s_RETRY_COUNT = 86400", word, word);
    if (failover_config(server->round->failover)->tls.required)
        buf_printf(&sql, ", %s_SSL = 1", word);
    else if (has_new_words(server))
        buf_put_text(&sql, ", GET_SOURCE_PUBLIC_KEY = 1");
    return buf_take_text(&sql);
}

/* A MariaDB resumes after what it has applied, which leaves out what it wrote as the primary. */
static void queue_own_position(struct managed_server *server)
{
    const struct facts *facts = server->facts;
    if (!is_mariadb(server) || gtid_position_covers(facts->slave_pos, facts->executed))
        return;
    struct gtid_set *history = history_of(facts);
    char *position = gtid_set_format(history);
    managed_queue(server, xasprintf("SET GLOBAL gtid_slave_pos = '%s'", position), NULL);
    free(position);
    gtid_set_free(history);
}

bool queue_start_replica(struct managed_server *server, bool repoints, struct error *err)
{
    struct sql_login login;
    if (repoints && !replica_account(failover_config(server->round->failover), &login, err))
        return false;
    queue_semi_sync_off(server); /* or each transaction that it applies waits for a witness */
    if (!server->has_errant_txns)
        queue_own_position(server);
    if (repoints)
        managed_queue(server, change_source(server, &login, login.password),
                      change_source(server, &login, "***"));
    queue_for_replica(server, "START", "");
    return true;
}
