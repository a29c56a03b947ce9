/* Logs in to a server, asks for its settings and GTIDs, and refuses one that cannot be mirrored. */
#include "proxy/upstream/server/peer.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/protocol/packet.h"

#include <errmsg.h>

/* The settings query has the server list all its variables, so it is not repeated sooner. */
#define SETTINGS_LAST_MS 500

#define EMPTY_RELAY "that relay holds nothing yet; see its own SHOW REPLICA STATUS"

/* The variables that this file reads. It also asks for noted_names and semi_sync_names. */
static const char *const setting_names[] = {
    "version",
    "server_id",
    "server_uuid",
    "gtid_domain_id",
    "binrelay_timeline",
    "read_only",
    "log_bin",
    "binlog_storage_engine",
    "gtid_mode",
    "log_slave_updates",
    "log_replica_updates",
    "group_replication_group_name",
    "group_replication_view_change_uuid",
    "wsrep_on",
    "wsrep_provider",
    "wsrep_gtid_mode",
    "wsrep_gtid_domain_id",
};

const char *const noted_names[NOTED_COUNT] = {
    [NOTED_FORMAT] = "binlog_format",
    [NOTED_ROW_IMAGE] = "binlog_row_image",
    [NOTED_ROW_METADATA] = "binlog_row_metadata",
    [NOTED_STRICT_MODE] = "gtid_strict_mode",
    [NOTED_ENCRYPTION] = "binlog_encryption",
    [NOTED_CHARSET] = "character_set_server",
    [NOTED_COLLATION] = "collation_server",
    [NOTED_NAME_CASE] = "lower_case_table_names",
};

struct peer {
    struct sql_client *client;
    struct address address;
    uint64_t timeout_ms;
    done_fn *done;
    void *arg;
    struct facts facts, fresh;
};

const struct peer_timeline *facts_timeline(const struct facts *facts, uint32_t number)
{
    return number >= 1 && number <= facts->timeline_count ? &facts->timelines[number - 1] : NULL;
}

bool origin_is_same_server(const struct origin *a, const struct origin *b)
{
    return a->flavour == b->flavour && a->is_relay == b->is_relay && a->server_id == b->server_id &&
           memcmp(a->uuid, b->uuid, UUID_SIZE) == 0;
}

static void clear_facts(struct facts *facts)
{
    for (size_t i = 0; i < facts->timeline_count; i++) {
        struct peer_timeline *timeline = &facts->timelines[i];
        gtid_set_free(timeline->start);
        gtid_set_free(timeline->end);
        gtid_set_free(timeline->base);
        gtid_set_free(timeline->kept);
        gtid_set_free(timeline->hole);
    }
    free(facts->timelines);
    gtid_set_free(facts->executed);
    gtid_set_free(facts->slave_pos);
    gtid_set_free(facts->purged);
    free(facts->owned);
    *facts = (struct facts){0};
}

static void succeed(struct peer *peer)
{
    clear_facts(&peer->facts);
    peer->facts = peer->fresh;
    peer->fresh = (struct facts){0};
    peer->done(peer->arg, NULL);
}

/* SQL's NULL gives the empty set. */
static bool read_set(const struct facts *facts, const char *text, struct gtid_set **set,
                     struct error *err)
{
    *set = gtid_set_parse_state(facts->origin.flavour, text ? text : "", err);
    return *set || fail_wrap(err, "cannot read the GTIDs that it reports");
}

static bool read_timeline(struct facts *facts, const struct sql_result *result, size_t row,
                          struct error *err)
{
    struct peer_timeline *timeline = &facts->timelines[row];
    const char *first_file = sql_named_value(result, row, "First_File");
    const char *kept = sql_named_value(result, row, "Kept_Gtid");
    const char *hole = sql_named_value(result, row, "Hole_Gtid");
    timeline->has_files = first_file && *first_file;
    return read_set(facts, sql_named_value(result, row, "Start_Gtid"), &timeline->start, err) &&
           read_set(facts, sql_named_value(result, row, "End_Gtid"), &timeline->end, err) &&
           read_set(facts, sql_named_value(result, row, "Base_Gtid"), &timeline->base, err) &&
           (!kept || read_set(facts, kept, &timeline->kept, err)) &&
           (!hole || read_set(facts, hole, &timeline->hole, err));
}

static bool read_timelines(struct facts *facts, const struct sql_result *result, struct error *err)
{
    if (!result->row_count)
        return fail(err, EMPTY_RELAY);
    facts->timelines = xcalloc(result->row_count, sizeof *facts->timelines);
    facts->timeline_count = result->row_count;
    facts->origin.relay_timeline = (uint32_t)result->row_count;
    for (size_t row = 0; row < result->row_count; row++) {
        if (!read_timeline(facts, result, row, err))
            return false;
    }
    return true;
}

static void on_timelines(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct peer *peer = arg;
    struct error err;
    if (failure || !read_timelines(&peer->fresh, result, &err))
        peer->done(peer->arg, failure ? failure : &err);
    else
        succeed(peer);
}

/* @@gtid_binlog_state lists a domain's servers in no order. The position tells which wrote last. */
static bool read_mariadb_gtids(struct facts *facts, const struct sql_result *result,
                               struct error *err)
{
    struct gtid_set *newest;
    if (!read_set(facts, sql_value(result, 0, 1), &facts->slave_pos, err) ||
        !read_set(facts, sql_value(result, 0, 2), &facts->executed, err) ||
        !read_set(facts, sql_value(result, 0, 3), &newest, err))
        return false;
    gtid_set_merge(facts->executed, newest);
    gtid_set_free(newest);
    return true;
}

static bool read_mysql_gtids(struct facts *facts, const struct sql_result *result,
                             struct error *err)
{
    const char *owned = sql_value(result, 0, 3);
    facts->owned = xstrdup(owned ? owned : "");
    return read_set(facts, sql_value(result, 0, 1), &facts->purged, err) &&
           read_set(facts, sql_value(result, 0, 2), &facts->executed, err);
}

/*
 * gtid_slave_pos and gtid_purged are read before the binlog's state. In the other order, what the
 * server applies or purges in between would look like history that no binlog has.
 */
static const struct {
    const char *query;
    bool (*read)(struct facts *facts, const struct sql_result *result, struct error *err);
} gtid_dialects[FLAVOUR_COUNT] = {
    [FLAVOUR_MARIADB] = {"SELECT UNIX_TIMESTAMP(), @@GLOBAL.gtid_slave_pos, "
                         "@@GLOBAL.gtid_binlog_state, @@GLOBAL.gtid_binlog_pos",
                         read_mariadb_gtids},
    [FLAVOUR_MYSQL] = {"SELECT UNIX_TIMESTAMP(), @@GLOBAL.gtid_purged, @@GLOBAL.gtid_executed, "
                       "@@GLOBAL.gtid_owned",
                       read_mysql_gtids},
};

static bool read_gtids(struct facts *facts, const struct sql_result *result, struct error *err)
{
    uint64_t now;
    if (sql_parse_uint(sql_value(result, 0, 0), &now) && now <= UINT32_MAX)
        facts->clock_ahead = (int64_t)now - wall_ms() / 1000;
    return gtid_dialects[facts->origin.flavour].read(facts, result, err);
}

static void on_gtids(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct peer *peer = arg;
    struct error err;
    if (failure || !read_gtids(&peer->fresh, result, &err))
        peer->done(peer->arg, failure ? failure : &err);
    else if (peer->fresh.origin.is_relay)
        sql_fetch(peer->client, "SHOW TIMELINES", peer->timeout_ms, on_timelines, peer);
    else
        succeed(peer);
}

/* NULL if the server has no such variable. */
static const char *setting(const struct sql_result *result, const char *name)
{
    for (size_t row = 0; row < result->row_count; row++) {
        const char *found = sql_value(result, row, 0), *value = sql_value(result, row, 1);
        if (found && strcasecmp(found, name) == 0)
            return value ? value : "";
    }
    return NULL;
}

static bool is_on(const char *value)
{
    return value && *value && strcasecmp(value, "OFF") != 0 && strcmp(value, "0") != 0;
}

/* "" if the server has no such variable. */
static void copy_setting(char *to, size_t size, const struct sql_result *result, const char *name)
{
    const char *value = setting(result, name);
    text_copy(to, size, value ? value : "");
}

static uint32_t number_setting(const struct sql_result *result, const char *name)
{
    uint64_t number;
    return sql_parse_uint(setting(result, name), &number) ? (uint32_t)number : 0;
}

static bool read_identity(struct origin *origin, const struct sql_result *result, struct error *err)
{
    const char *version = setting(result, "version"), *uuid = setting(result, "server_uuid");
    origin->is_relay = setting(result, "binrelay_timeline");
    if (origin->is_relay && !number_setting(result, "binrelay_timeline"))
        return fail(err, EMPTY_RELAY);
    if (!version)
        return fail(err, "it does not tell its version; it must be MariaDB, MySQL or binrelay");
    text_copy(origin->version, sizeof origin->version, version);
    /* The version text can be the user's own, but only MariaDB has GTID domains. */
    origin->flavour = setting(result, "gtid_domain_id") ? FLAVOUR_MARIADB : FLAVOUR_MYSQL;
    origin->server_id = number_setting(result, "server_id");
    origin->domain_id = number_setting(result, "gtid_domain_id");
    if (origin->flavour == FLAVOUR_MYSQL && !(uuid && uuid_parse(uuid, origin->uuid)))
        return fail(err, "it has no GTIDs (neither gtid_domain_id nor server_uuid); upgrade it to "
                         "MySQL 5.7 or a current MariaDB");
    return true;
}

static bool check_binlog_settings(enum flavour flavour, const struct sql_result *result,
                                  struct error *err)
{
    if (!is_on(setting(result, "log_bin")))
        return fail(err, "it writes no binlog (log_bin is OFF); restart it with --log-bin");
    const char *engine = setting(result, "binlog_storage_engine");
    if (engine && *engine)
        return fail(err,
                    "it keeps its binlog inside a storage engine (binlog_storage_engine is %s), "
                    "with no files and offsets to mirror; restart it without that setting, or "
                    "point the relay at a replica of it that writes ordinary binlogs",
                    engine);
    const char *mode = setting(result, "gtid_mode");
    if (flavour == FLAVOUR_MYSQL && !(mode && strcasecmp(mode, "ON") == 0))
        return fail(err,
                    "it writes no GTIDs (gtid_mode is %s); set enforce_gtid_consistency=ON and "
                    "gtid_mode=ON there",
                    mode ? mode : "unknown");
    return true;
}

static void read_cluster(struct cluster_settings *cluster, const struct sql_result *result)
{
    copy_setting(cluster->group_name, sizeof cluster->group_name, result,
                 "group_replication_group_name");
    copy_setting(cluster->view_change_uuid, sizeof cluster->view_change_uuid, result,
                 "group_replication_view_change_uuid");
    const char *provider = setting(result, "wsrep_provider");
    cluster->is_galera =
        is_on(setting(result, "wsrep_on")) && provider && strcasecmp(provider, "none") != 0;
    cluster->logs_other_nodes = is_on(setting(result, "log_slave_updates"));
    cluster->has_cluster_gtids = is_on(setting(result, "wsrep_gtid_mode"));
    cluster->galera_domain = number_setting(result, "wsrep_gtid_domain_id");
}

static void read_semi_sync(struct facts *facts, const struct sql_result *result)
{
    bool says_source = setting(result, semi_sync_names[SEMI_SYNC_SOURCE][SEMI_SYNC_ENABLED]);
    facts->settings.semi_sync_wording = says_source ? SEMI_SYNC_SOURCE : SEMI_SYNC_MASTER;
    const char *const *names = semi_sync_names[facts->settings.semi_sync_wording];
    const char *wait_point = setting(result, names[SEMI_SYNC_WAIT_POINT]);
    uint64_t timeout_ms;
    facts->settings.semi_sync = (struct semi_sync_settings){
        .is_known = setting(result, names[SEMI_SYNC_ENABLED]),
        .is_on = is_on(setting(result, names[SEMI_SYNC_ENABLED])),
        .waits_after_sync = wait_point && strcasecmp(wait_point, "AFTER_SYNC") == 0,
        .waits_without_witness = is_on(setting(result, names[SEMI_SYNC_WAIT_WITHOUT_WITNESS])),
        .timeout_ms =
            sql_parse_uint(setting(result, names[SEMI_SYNC_TIMEOUT]), &timeout_ms) ? timeout_ms : 0,
        .witness_count = number_setting(result, names[SEMI_SYNC_WITNESS_COUNT]),
    };
}

static bool read_settings(struct facts *facts, const struct sql_result *result, struct error *err)
{
    if (!read_identity(&facts->origin, result, err) ||
        !check_binlog_settings(facts->origin.flavour, result, err))
        return false;
    read_cluster(&facts->settings.cluster, result);
    if (!facts->origin.is_relay)
        read_semi_sync(facts, result);
    facts->settings.logs_applied_txns = is_on(setting(result, "log_slave_updates")) ||
                                        is_on(setting(result, "log_replica_updates"));
    facts->settings.has_replica_words =
        facts->origin.is_relay || setting(result, "log_replica_updates");
    facts->settings.is_read_only = is_on(setting(result, "read_only"));
    for (size_t i = 0; i < NOTED_COUNT; i++)
        copy_setting(facts->settings.noted.of[i], sizeof facts->settings.noted.of[i], result,
                     noted_names[i]);
    return true;
}

static void ask_for_gtids(struct peer *peer)
{
    sql_fetch(peer->client, gtid_dialects[peer->fresh.origin.flavour].query, peer->timeout_ms,
              on_gtids, peer);
}

static void on_settings(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct peer *peer = arg;
    struct error err;
    if (failure || !read_settings(&peer->fresh, result, &err))
        peer->done(peer->arg, failure ? failure : &err);
    else
        ask_for_gtids(peer);
}

/* Unlike a SELECT, this does not fail on the variables that a server lacks. */
static void ask_for_settings(struct peer *peer)
{
    struct buf query = {0};
    buf_put_text(&query, "SHOW GLOBAL VARIABLES WHERE Variable_name IN (");
    for (size_t i = 0; i < ARRAY_LEN(setting_names); i++)
        buf_printf(&query, "%s'%s'", i ? ", " : "", setting_names[i]);
    for (size_t i = 0; i < NOTED_COUNT; i++)
        buf_printf(&query, ", '%s'", noted_names[i]);
    for (size_t i = 0; i < SEMI_SYNC_VARIABLE_COUNT; i++)
        buf_printf(&query, ", '%s', '%s'", semi_sync_names[SEMI_SYNC_MASTER][i],
                   semi_sync_names[SEMI_SYNC_SOURCE][i]);
    buf_put_text(&query, ")");
    sql_fetch(peer->client, buf_text(&query), peer->timeout_ms, on_settings, peer);
    buf_free(&query);
}

void peer_ask_again(struct peer *peer)
{
    struct facts *fresh = &peer->fresh;
    clear_facts(fresh);
    fresh->asked_at_ms = steady_ms();
    if (peer->facts.executed &&
        fresh->asked_at_ms - peer->facts.settings.asked_at_ms < SETTINGS_LAST_MS) {
        fresh->origin = peer->facts.origin;
        fresh->settings = peer->facts.settings;
        ask_for_gtids(peer);
        return;
    }
    fresh->origin.address = peer->address;
    fresh->settings.asked_at_ms = fresh->asked_at_ms;
    ask_for_settings(peer);
}

void peer_ask_afresh(struct peer *peer)
{
    peer->facts.settings.asked_at_ms = steady_ms() - SETTINGS_LAST_MS;
    peer_ask_again(peer);
}

void peer_set_timeout(struct peer *peer, uint64_t timeout_ms)
{
    peer->timeout_ms = timeout_ms;
}

static const char *login_remedy(const struct error *failure)
{
    if (failure->code == ERROR_ACCESS_DENIED)
        return "; check primary.user and its password, and that the account admits this host";
    if (sql_is_unreachable(failure))
        return "; check primary.address, and that the server is running and reachable";
    return failure->code == CR_SSL_CONNECTION_ERROR ? "; see primary.tls" : "";
}

static void on_login(void *arg, const struct error *failure)
{
    struct peer *peer = arg;
    if (!failure) {
        peer_ask_again(peer);
        return;
    }
    struct error err;
    error_set(&err, failure->code, "cannot connect: %s%s", failure->message, login_remedy(failure));
    peer->done(peer->arg, &err);
}

struct peer *peer_open(struct event_base *loop, struct lane *lane, const struct sql_login *login,
                       done_fn *done, void *arg)
{
    struct peer *peer = xmalloc(sizeof *peer);
    *peer = (struct peer){
        .address = login->address, .timeout_ms = login->timeout_ms, .done = done, .arg = arg};
    peer->client = sql_client_open(loop, lane, login, on_login, peer);
    return peer;
}

void peer_close(struct peer *peer)
{
    if (!peer)
        return;
    sql_client_close(peer->client);
    clear_facts(&peer->facts);
    clear_facts(&peer->fresh);
    free(peer);
}

const struct facts *peer_facts(const struct peer *peer)
{
    return &peer->facts;
}

struct sql_client *peer_client(const struct peer *peer)
{
    return peer->client;
}
