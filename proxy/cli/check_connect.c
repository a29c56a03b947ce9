/*
 * --check --connect: logs in to the primary as the relay would, and names what it lacks. Its dump
 * is a probe, so a relay that is running with the same file is not disturbed. It also tries the
 * archive.
 */
#include "common/lane.h"
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/cli/cli.h"
#include "proxy/upstream/dump/file_probe.h"
#include "proxy/upstream/server/next_event.h"
#include "proxy/upstream/server/replica_status.h"
#include "proxy/upstream/topology/circle.h"
#include "store/archive/inspect.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>

#define LISTED_FILES_MAX 100000

struct check {
    const struct config *config;
    struct event_base *loop;
    struct lane *lane;
    struct choice choice; /* what the data folder says of the primary */
    struct address primary;
    struct sql_login login;

    struct peer *peer;
    struct file_probe *probe;
    char listed_file[BINLOG_NAME_MAX + 1];
    bool is_listed_anonymous;
    bool is_answered, has_failed;
    struct error err;
};

static void on_done(void *arg, const struct error *failure)
{
    struct check *check = arg;
    check->is_answered = true;
    check->has_failed = failure;
    if (failure)
        check->err = *failure;
}

static void on_result(void *arg, const struct sql_result *result UNUSED,
                      const struct error *failure)
{
    on_done(arg, failure);
}

static void on_probed(void *arg, const struct probed_file *probed, const struct error *failure)
{
    if (probed && probed->head && probed->head->header.was_encrypted)
        puts("  note: it encrypts its binlogs, but the relay stores them in plaintext");
    on_done(arg, failure);
}

static bool await(struct check *check)
{
    for (check->is_answered = false; !check->is_answered;)
        event_base_loop(check->loop, EVLOOP_ONCE);
    return !check->has_failed;
}

static void note_galera_settings(const struct cluster_settings *cluster)
{
    if (cluster->is_galera && !cluster->logs_other_nodes)
        puts("  note: its binlog lacks what the other Galera nodes write; restart it with "
             "log_slave_updates");
    if (cluster->is_galera && !cluster->has_cluster_gtids)
        puts("  note: other Galera nodes number their transactions differently, so never switch "
             "the relay to one; set wsrep_gtid_mode on all of them");
}

static bool check_settings(struct check *check, const struct facts *facts)
{
    const struct sql_peer *session = sql_client_peer(peer_client(check->peer));
    printf("%s: %s %s, server_id %u, %s\n", address_format(&check->login.address).text,
           facts->origin.is_relay ? "a relay of" : flavour_name(facts->origin.flavour),
           facts->origin.version, facts->origin.server_id,
           session->tls_version[0] ? session->tls_version : "no TLS");
    if (session->compress != check->login.compress)
        printf("  note: it does not offer %s, so the link's compression is %s\n",
               compression_names[check->login.compress], compression_names[session->compress]);
    if (facts->settings.semi_sync.is_on && !check->config->primary.semi_sync)
        puts("  note: it has semi-sync on; set primary.semi_sync for the relay to acknowledge");
    if (!facts->settings.semi_sync.is_on && check->config->primary.semi_sync)
        puts("  note: it has semi-sync off, so its commits do not wait for the relay");
    note_galera_settings(&facts->settings.cluster);
    return facts->origin.server_id != check->config->server_id ||
           fail(&check->err, "it has the relay's own server_id; give the relay another");
}

static bool check_status_grant(struct check *check, const struct facts *facts)
{
    const struct replica_status_dialect *dialect = replica_status_dialect_of(facts);
    sql_fetch(peer_client(check->peer), dialect->statement, check->login.timeout_ms, on_result,
              check);
    if (await(check))
        return true;
    if (check->err.code == ERROR_PRIVILEGE_NEEDED)
        error_set(&check->err, 0, "to judge it as a candidate, GRANT %s ON *.* to the account",
                  dialect->grant);
    return false;
}

static bool starts_from_oldest(const struct check *check)
{
    return strcmp(check->config->primary.start_from, START_FROM_OLDEST) == 0;
}

/* A file's third event opens its first transaction. A failure ends the search, and nothing else. */
static void on_first_events(void *arg, const struct sql_result *events, const struct error *failure)
{
    struct check *check = arg;
    const char *file = events ? sql_named_value(events, 0, "Log_name") : NULL;
    text_copy(check->listed_file, sizeof check->listed_file, file ? file : "");
    check->is_listed_anonymous = events && next_event_read(events, 2).kind == NEXT_EVENT_HOLE;
    on_done(arg, failure && sql_is_connection_failure(failure) ? failure : NULL);
}

static bool list_first_events(struct check *check, const char *file)
{
    struct buf query = {0};
    buf_put_text(&query, "SHOW BINLOG EVENTS");
    if (file) {
        buf_put_text(&query, " IN ");
        sql_put_string(&query, file);
    }
    buf_put_text(&query, " LIMIT 3");
    sql_fetch(peer_client(check->peer), buf_text(&query), check->login.timeout_ms, on_first_events,
              check);
    buf_free(&query);
    return await(check);
}

/* Names the files that will be holes. It misses one whose first transaction has a GTID. */
static bool note_anonymous_files(struct check *check, const struct facts *facts)
{
    if (facts->origin.flavour != FLAVOUR_MYSQL || facts->origin.is_relay ||
        !starts_from_oldest(check))
        return true;
    char last[BINLOG_NAME_MAX + 1], next[BINLOG_NAME_MAX + 1];
    unsigned count = 0;
    bool ok = list_first_events(check, NULL);
    for (unsigned files = 1; ok && files < LISTED_FILES_MAX; files++) {
        if (check->is_listed_anonymous) {
            text_copy(last, sizeof last, check->listed_file);
            count++;
        }
        if (!binlog_name_after(check->listed_file, next))
            break;
        ok = list_first_events(check, next);
    }
    if (count)
        printf("  note: it does not send its transactions without GTIDs (files with some: %u, the "
               "last is %s). The relay records each as a hole that no replica can cross; to have "
               "none, purge those files or set primary.start_from\n",
               count, last);
    return ok;
}

/* The oldest file matters only to a relay that starts there. */
static bool check_dump(struct check *check, const struct facts *facts)
{
    struct dump_params request = {
        .file = "",
        .offset = BINLOG_MAGIC_SIZE,
        .position = starts_from_oldest(check) || facts->origin.is_relay ? NULL : facts->executed,
        .relay_timeline = facts->origin.relay_timeline,
        .timeout_ms = check->login.timeout_ms,
    };
    check->probe = file_probe_start(check->loop, check->peer, &request, on_probed, check);
    return await(check);
}

static void on_circle_searched(void *arg, enum circle_verdict verdict UNUSED,
                               const struct error *circle)
{
    on_done(arg, circle);
}

static bool check_circle(struct check *check)
{
    if (check->config->primary.allow_circle)
        return true;
    struct lanes lanes = {.login = check->lane};
    struct upstream_context context = {
        .loop = check->loop, .lanes = &lanes, .config = check->config};
    struct circle_search *search =
        circle_search_fully(&context, &check->choice, on_circle_searched, check);
    bool is_fit = await(check);
    circle_search_close(search);
    return is_fit;
}

/* The relay would follow what CHANGE MASTER or a promotion has chosen, so that is what counts. */
static void read_choice(struct check *check)
{
    const struct choice *choice = &check->choice;
    if (!choice_peek(&check->choice, check->config, &check->err))
        printf("note: whether another primary has been chosen is not known: %s\n",
               check->err.message);
    if (choice_has_other_address(choice))
        printf("note: the primary in force is %s, which was chosen in place of primary.address\n",
               address_format(&choice->address).text);
    if (choice->user || choice->password)
        printf("note: the %s in force is the one that CHANGE MASTER chose\n",
               choice->user ? "account" : "password");
    if (choice->is_stopped)
        puts("note: mirroring was stopped by STOP REPLICA, and stays so until START REPLICA");
}

static bool is_candidate(const struct primary_config *primary, const struct address *address)
{
    for (size_t i = 0; i < primary->candidates.count; i++)
        if (address_equal(&primary->candidates.items[i], address))
            return true;
    return false;
}

static bool check_server(struct check *check, const char *role, const struct address *address)
{
    check->login.address = *address;
    check->peer = peer_open(check->loop, check->lane, &check->login, on_done, check);
    const struct facts *facts = peer_facts(check->peer);
    bool is_fit =
        await(check) && check_settings(check, facts) &&
        (!is_candidate(&check->config->primary, address) || check_status_grant(check, facts)) &&
        note_anonymous_files(check, facts) && check_dump(check, facts) &&
        (address != &check->primary || check_circle(check));
    fflush(stdout);
    if (!is_fit && address == &check->primary)
        choice_explain(&check->choice, &check->err);
    if (!is_fit)
        cli_complain("%s %s: %s", role, address_format(address).text, check->err.message);
    file_probe_close(check->probe);
    peer_close(check->peer);
    check->probe = NULL;
    return is_fit;
}

static bool check_servers(const struct config *config)
{
    const struct primary_config *primary = &config->primary;
    struct tls_options tls;
    struct check check = {
        .config = config,
        .loop = must_exist(event_base_new()),
    };
    read_choice(&check);
    check.login = choice_login(&check.choice, primary, &tls);
    check.login.compress = primary->compress;
    check.primary = check.login.address;
    check.lane = lane_new(check.loop, "login", 1, &check.err);
    if (!check.lane)
        cli_complain("%s", check.err.message);

    bool is_fit = check.lane && check_server(&check, "primary", &check.primary);
    for (size_t i = 0; check.lane && i < primary->candidates.count; i++) {
        const struct address *candidate = &primary->candidates.items[i];
        if (!address_equal(candidate, &check.primary))
            is_fit &= check_server(&check, "candidate", candidate);
    }
    if (is_fit)
        puts("The relay can mirror the primary.");
    lane_free(check.lane);
    choice_free(&check.choice);
    event_base_free(check.loop);
    return is_fit;
}

static bool check_archive(const struct archive_config *config)
{
    struct inspection_totals totals;
    struct error err;
    fflush(stdout);
    if (!archive_try(config, &totals, &err)) {
        cli_complain("archive: %s", err.message);
        return false;
    }
    printf("The relay can %s the archive, which has %" PRIu64 " file%s.\n",
           config->read_only ? "read" : "read and write", totals.files, plural(totals.files));
    return true;
}

int cli_check_connect(const struct config *config)
{
    bool is_fit = config->archive.read_only || check_servers(config);
    if (config->archive.url)
        is_fit &= check_archive(&config->archive);
    return is_fit ? EXIT_SUCCESS : EXIT_FAILURE;
}
