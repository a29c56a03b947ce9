#include "proxy/upstream/upstream.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/packet.h"
#include "index/store.h"
#include "proxy/relay.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/candidates.h"
#include "proxy/upstream/link.h"
#include "proxy/upstream/watch.h"

#include <event2/event.h>
#include <inttypes.h>

/* Longer than the store takes to sync by itself, so that a fault which remains has shown again. */
#define SETTLE_MS 2000
#define BUSY_STORE_POLL_MS 5
#define CANDIDATES_POLL_MS 500
#define ERROR_REPLICA_RUNNING 1198

struct upstream {
    struct relay *relay;
    struct choice choice;
    char *settings; /* those that take a new connection to change */
    bool is_forced;

    struct link *link;   /* NULL while it is stopped, diverged or waiting to retry */
    struct watch *watch; /* only while it mirrors */
    struct event *retry, *settle;
    uint64_t retry_ms;

    struct canvass *canvass;
    struct event *poll;
    uint64_t troubled_since_ms; /* or 0 */

    bool has_fault;
    bool is_fault_in_mirror; /* so that a new proof does not show it to be over */
    enum link_end fault;
    struct error cause, waiting; /* the second is why no candidate is followed */
    int64_t failed_at;
    char *last_error;

    bool has_mirrored, has_reached_mirror;
    bool primary_has_semi_sync, has_warned_of_semi_sync;
    struct noted_values noted;
    struct mirror_stats stats;
    uint64_t reconnects;
};

static const struct primary_config *config_of(const struct upstream *upstream)
{
    return &upstream->relay->config->primary;
}

static struct address_text primary_name(const struct upstream *upstream)
{
    struct sql_login login =
        choice_login(&upstream->choice, config_of(upstream), &(struct tls_options){0});
    return address_format(&login.address);
}

static const struct mirror *mirror_of(const struct upstream *upstream)
{
    return upstream->link ? link_mirror(upstream->link) : NULL;
}

static const struct facts *watched_facts(const struct upstream *upstream)
{
    return upstream->watch ? watch_facts(upstream->watch) : NULL;
}

/* Faults */

static void compose_last_error(struct upstream *upstream)
{
    const char *cause = upstream->cause.message, *waiting = upstream->waiting.message;
    free(upstream->last_error);
    upstream->last_error = xasprintf("%s%s%s", cause, *cause && *waiting ? "; " : "", waiting);
}

static void clear_fault(struct upstream *upstream)
{
    upstream->has_fault = upstream->is_fault_in_mirror = false;
    upstream->cause = (struct error){0};
    upstream->retry_ms = 0;
    compose_last_error(upstream);
}

static void record_fault(struct upstream *upstream, enum link_end fault, struct error cause)
{
    if (fault == LINK_DISK_FAULT)
        error_set(&cause, cause.code,
                  "disk fault, so nothing is taken or acknowledged: %s. Free space in data_dir or "
                  "repair its disk; the relay goes on by itself then",
                  cause.message);
    else
        error_wrap(&cause, "primary %s", primary_name(upstream).text);
    if (strcmp(cause.message, upstream->cause.message) != 0)
        log_error("%s", cause.message);

    upstream->has_fault = true;
    upstream->is_fault_in_mirror = fault == LINK_DISK_FAULT || (upstream->has_reached_mirror &&
                                                                !sql_is_connection_failure(&cause));
    upstream->fault = fault;
    upstream->cause = cause;
    upstream->failed_at = wall_ms() / 1000;
    compose_last_error(upstream);
}

static void announce_mirroring(const struct upstream *upstream)
{
    const struct mirror *mirror = mirror_of(upstream);
    const struct binlog_file *file = store_newest_file(upstream->relay->store);
    log_info("mirroring %s (%s) from %s:%" PRIu64 "%s%s", primary_name(upstream).text,
             peer_facts(mirror_peer(mirror))->origin.version, file->name, file->size,
             sql_client_peer(peer_client(mirror_peer(mirror)))->tls_version[0] ? ", over TLS" : "",
             mirror_is_acknowledging(mirror) ? ", as a semi-sync witness" : "");
}

static void on_settled(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    clear_fault(arg);
    announce_mirroring(arg);
}

/* The link */

static void stop_watching(struct upstream *upstream)
{
    event_del(upstream->settle);
    watch_close(upstream->watch);
    upstream->watch = NULL;
}

static void on_interrupted(void *arg)
{
    struct upstream *upstream = arg;
    upstream->is_forced = link_is_forced(upstream->link);
    stop_watching(upstream);
}

static void disconnect(struct upstream *upstream)
{
    stop_watching(upstream);
    link_close(upstream->link);
    upstream->link = NULL;
    event_del(upstream->retry);
}

static void on_link_ended(void *arg, enum link_end why, const struct error *cause)
{
    struct upstream *upstream = arg;
    const struct primary_config *config = config_of(upstream);
    disconnect(upstream);
    record_fault(upstream, why, *cause);
    upstream->retry_ms =
        MIN(MAX(2 * upstream->retry_ms, config->retry_min_ms), config->retry_max_ms);
    /* Once a diverged primary has purged the evidence, a retry might take it for the old one. */
    if (why != LINK_DIVERGED)
        timer_start(upstream->retry, upstream->retry_ms);
}

static void note_facts(struct upstream *upstream, const struct facts *facts)
{
    upstream->noted = facts->settings.noted;
    upstream->primary_has_semi_sync = facts->settings.has_semi_sync_on;
    bool is_missed = facts->settings.has_semi_sync_on && !config_of(upstream)->semi_sync;
    if (is_missed && !upstream->has_warned_of_semi_sync)
        log_warning("the primary has semi-sync on, but the relay does not acknowledge commits, and "
                    "replicas behind it cannot. Moving them here would end semi-sync; set "
                    "primary.semi_sync: true");
    upstream->has_warned_of_semi_sync = is_missed;
}

static void on_primary_seen(void *arg)
{
    struct upstream *upstream = arg;
    const struct facts *facts = watched_facts(upstream);
    if (facts) {
        note_facts(upstream, facts);
        if (gtid_position_covers(store_executed(upstream->relay->store), facts->executed))
            upstream->stats.lag_seconds = 0;
        /* Only a new dump can ask for what a plugin that was installed since then offers. */
        if (config_of(upstream)->semi_sync && facts->settings.knows_semi_sync &&
            !peer_facts(mirror_peer(mirror_of(upstream)))->settings.knows_semi_sync)
            timer_start(upstream->retry, 0);
    }
    streams_primary_seen(upstream->relay->streams);
}

static void warn_of_encryption(const struct upstream *upstream)
{
    /* MariaDB's files say so themselves. MySQL sends no trace of it. */
    if (store_newest_file(upstream->relay->store)->header.was_encrypted ||
        strcmp(upstream->noted.of[NOTED_ENCRYPTION], "ON") == 0)
        log_warning("the primary encrypts its binlogs, but the relay stores them in plaintext; put "
                    "data_dir on an encrypted disk");
}

static void begin_to_follow(struct upstream *upstream)
{
    const struct facts *facts = peer_facts(mirror_peer(mirror_of(upstream)));
    struct origin origin = link_origin(upstream->link);
    upstream->watch =
        watch_start(upstream->relay, &upstream->choice, &origin, facts, on_primary_seen, upstream);
    upstream->is_forced = false;
    upstream->has_reached_mirror = true;
    upstream->reconnects += upstream->has_mirrored;
    note_facts(upstream, facts);
    if (!upstream->has_mirrored)
        warn_of_encryption(upstream);
    upstream->has_mirrored = true;
    if (upstream->is_fault_in_mirror)
        timer_start(upstream->settle, SETTLE_MS);
    else
        on_settled(-1, 0, upstream);
}

static void on_news(void *arg, enum mirror_news news)
{
    struct upstream *upstream = arg;
    if (news == MIRROR_FOLLOWS)
        begin_to_follow(upstream);
    else if (news == MIRROR_NEW_FILE)
        watch_note_rotation(upstream->watch);
    else if (news == MIRROR_IDLE)
        watch_note_heartbeat(upstream->watch);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct upstream *upstream = arg;
    disconnect(upstream);
    if (store_is_busy(upstream->relay->store)) {
        timer_start(upstream->retry, BUSY_STORE_POLL_MS);
        return;
    }
    upstream->has_reached_mirror = false;
    struct link_handler handler = {on_news, on_interrupted, on_link_ended, upstream,
                                   &upstream->stats};
    upstream->link = link_start(upstream->relay, &upstream->choice, upstream->is_forced, handler);
}

static void forget_candidates(struct upstream *upstream)
{
    canvass_close(upstream->canvass);
    upstream->canvass = NULL;
    upstream->troubled_since_ms = 0;
    upstream->waiting = (struct error){0};
    compose_last_error(upstream);
}

/* Every setting that a connection is made with. It holds the password. */
static char *describe_settings(const struct upstream *upstream)
{
    const struct primary_config *config = config_of(upstream);
    struct tls_options tls;
    struct sql_login login = choice_login(&upstream->choice, config, &tls);
    return xasprintf("%s\n%s\n%s\n%d\n%s\n%s\n%s\n%d\n%" PRIu64 "\n%s",
                     address_format(&login.address).text, login.user, login.password, tls.mode,
                     tls.ca ? tls.ca : "", tls.cert ? tls.cert : "", tls.key ? tls.key : "",
                     config->semi_sync, config->heartbeat_ms,
                     address_format(&upstream->relay->config->report_address).text);
}

/* Ends whatever is under way, and does what the choice says. */
static void start_anew(struct upstream *upstream, bool force)
{
    disconnect(upstream);
    forget_candidates(upstream);
    upstream->is_forced = force;
    free(upstream->settings);
    upstream->settings = describe_settings(upstream);
    if (upstream->choice.is_stopped)
        return;
    clear_fault(upstream);
    timer_start(upstream->retry, 0);
}

/* Candidates */

static bool is_primary_in_trouble(const struct upstream *upstream)
{
    if (upstream->choice.is_stopped || !config_of(upstream)->candidates.count)
        return false;
    const struct mirror *mirror = mirror_of(upstream);
    if (!mirror)
        return !(upstream->has_fault && upstream->fault == LINK_DISK_FAULT);
    const struct facts *facts = watched_facts(upstream);
    return facts && facts->settings.is_read_only && !facts->origin.is_relay;
}

/* What the relay holds, and what a primary that is merely read-only has yet to send. */
static struct gtid_set *needed_of_candidates(const struct upstream *upstream)
{
    const struct gtid_set *ours = store_executed(upstream->relay->store);
    struct gtid_set *needed = ours ? gtid_set_copy(ours) : NULL;
    const struct facts *facts = watched_facts(upstream);
    if (needed && facts)
        gtid_set_unite(needed, facts->executed);
    return needed;
}

static void on_canvassed(void *arg)
{
    struct upstream *upstream = arg;
    struct gtid_set *needed = needed_of_candidates(upstream);
    struct address winner;
    struct error why;
    bool has_winner = canvass_winner(upstream->canvass, needed, &winner, &why);
    gtid_set_free(needed);
    canvass_close(upstream->canvass);
    upstream->canvass = NULL;
    if (!is_primary_in_trouble(upstream))
        return;

    if (has_winner) {
        log_warning("the primary %s is gone or read-only; following %s, which has been promoted",
                    primary_name(upstream).text, address_format(&winner).text);
        struct primary_change change = {.host = winner.host, .port = winner.port};
        choice_change(&upstream->choice, config_of(upstream), &change);
        choice_save(&upstream->choice, upstream->relay->state, NULL, NULL);
        start_anew(upstream, false);
    } else if (strcmp(why.message, upstream->waiting.message) != 0) {
        log_warning("%s", why.message);
        upstream->waiting = why;
        upstream->failed_at = wall_ms() / 1000;
        compose_last_error(upstream);
    }
}

static void on_poll(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct upstream *upstream = arg;
    timer_start(upstream->poll, CANDIDATES_POLL_MS);
    if (!is_primary_in_trouble(upstream)) {
        forget_candidates(upstream);
        return;
    }
    if (!upstream->troubled_since_ms)
        upstream->troubled_since_ms = steady_ms();
    if (!upstream->canvass &&
        steady_ms() - upstream->troubled_since_ms >= config_of(upstream)->failover_grace_ms)
        upstream->canvass =
            canvass_start(upstream->relay, &upstream->choice, on_canvassed, upstream);
}

/* Operations */

void upstream_stop(struct upstream *upstream, done_fn *done, void *arg)
{
    upstream->choice.is_stopped = true;
    start_anew(upstream, false);
    store_sync(upstream->relay->store);
    choice_save(&upstream->choice, upstream->relay->state, done, arg);
}

void upstream_resume(struct upstream *upstream, bool force, done_fn *done, void *arg)
{
    upstream->choice.is_stopped = false;
    if (!mirror_of(upstream))
        start_anew(upstream, force);
    choice_save(&upstream->choice, upstream->relay->state, done, arg);
}

bool upstream_change_primary(struct upstream *upstream, const struct primary_change *change,
                             done_fn *done, void *arg, struct error *err)
{
    if (!upstream->choice.is_stopped)
        return fail_code(err, ERROR_REPLICA_RUNNING,
                         "the relay is following its primary; run STOP REPLICA first");
    choice_change(&upstream->choice, config_of(upstream), change);
    clear_fault(upstream);
    upstream->primary_has_semi_sync = false;
    choice_save(&upstream->choice, upstream->relay->state, done, arg);
    return true;
}

static void rank_against_config(struct upstream *upstream)
{
    if (!choice_yield_to_config(&upstream->choice, config_of(upstream)))
        return;
    log_info("primary.address has been changed to %s, and replaces what CHANGE MASTER chose",
             primary_name(upstream).text);
    choice_save(&upstream->choice, upstream->relay->state, NULL, NULL);
}

void upstream_reconfigure(struct upstream *upstream)
{
    char *settings = describe_settings(upstream);
    if (strcmp(settings, upstream->settings) != 0)
        start_anew(upstream, false);
    free(settings);
}

struct upstream *upstream_start(struct relay *relay, struct error *err)
{
    struct upstream *upstream = xmalloc(sizeof *upstream);
    *upstream = (struct upstream){
        .relay = relay,
        .retry = must_exist(evtimer_new(relay->loop, on_retry, upstream)),
        .settle = must_exist(evtimer_new(relay->loop, on_settled, upstream)),
        .poll = must_exist(evtimer_new(relay->loop, on_poll, upstream)),
    };
    if (!choice_load(&upstream->choice, relay->state, err)) {
        upstream_free(upstream);
        return NULL;
    }
    rank_against_config(upstream);
    const struct choice *choice = &upstream->choice;
    if (choice->address.port && !address_equal(&choice->address, &choice->configured))
        log_info("the primary is %s, as chosen after primary.address was last changed",
                 primary_name(upstream).text);
    if (choice->is_stopped)
        log_warning("mirroring was stopped by STOP REPLICA, and stays so until START REPLICA");
    start_anew(upstream, false);
    timer_start(upstream->poll, CANDIDATES_POLL_MS);
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    disconnect(upstream);
    canvass_close(upstream->canvass);
    event_free(upstream->retry);
    event_free(upstream->settle);
    event_free(upstream->poll);
    choice_free(&upstream->choice);
    free(upstream->settings);
    free(upstream->last_error);
    free(upstream);
}

/* Status */

static bool has_fault(const struct upstream *upstream, enum link_end fault)
{
    return upstream->has_fault && upstream->fault == fault;
}

static const char *state_name(const struct upstream *upstream)
{
    static const char *const after_fault[] = {
        [LINK_REFUSED] = "refused", [LINK_DIVERGED] = "diverged", [LINK_DISK_FAULT] = "disk fault"};
    if (upstream->choice.is_stopped)
        return "stopped";
    if (upstream->has_fault && upstream->fault != LINK_FAILED)
        return after_fault[upstream->fault];
    if (!upstream->link)
        return upstream->has_fault ? "waiting to retry" : "connecting";
    if (mirror_of(upstream))
        return "mirroring";
    return link_has_reached_server(upstream->link) ? "verifying" : "connecting";
}

struct upstream_status upstream_status(const struct upstream *upstream)
{
    static const char *const tls_modes[] = {"disabled", "preferred", "required", "verify_ca",
                                            "verify_identity"};
    const struct primary_config *config = config_of(upstream);
    struct tls_options tls;
    struct sql_login login = choice_login(&upstream->choice, config, &tls);
    const struct mirror *mirror = has_fault(upstream, LINK_DISK_FAULT) ? NULL : mirror_of(upstream);
    bool has_error = upstream->last_error[0];
    bool is_acknowledging = mirror && mirror_is_acknowledging(mirror);
    return (struct upstream_status){
        .state = state_name(upstream),
        .is_running = !upstream->choice.is_stopped,
        .is_mirroring = mirror,
        .is_diverged = has_fault(upstream, LINK_DIVERGED),
        .is_refused = has_fault(upstream, LINK_DIVERGED) || has_fault(upstream, LINK_REFUSED),
        .has_disk_fault = has_fault(upstream, LINK_DISK_FAULT),
        .address = login.address,
        .user = login.user,
        .tls_mode = tls_modes[tls.mode],
        .may_use_tls = tls.mode != TLS_MODE_DISABLED,
        .uses_tls = mirror && sql_client_peer(peer_client(mirror_peer(mirror)))->tls_version[0],
        .heartbeat_ms = config->heartbeat_ms,
        .retry_ms = MAX(upstream->retry_ms, config->retry_min_ms),
        .last_errno = upstream->cause.code ? upstream->cause.code
                      : has_error          ? ERROR_UNKNOWN
                                           : 0,
        .last_error = upstream->last_error,
        .last_error_at = has_error ? upstream->failed_at : 0,
        .has_lag = mirror,
        .lag_seconds = upstream->stats.lag_seconds,
        .last_heartbeat_at = upstream->stats.heartbeat_at,
        .heartbeats = upstream->stats.heartbeats,
        .reconnects = upstream->reconnects,
        .acks = upstream->stats.acks,
        .bytes_received = upstream->stats.bytes,
        .wants_semi_sync = config->semi_sync,
        .is_acknowledging = is_acknowledging,
        .is_semi_sync_missed = upstream->primary_has_semi_sync && !is_acknowledging,
    };
}

struct primary_view upstream_primary_view(const struct upstream *upstream)
{
    const struct facts *facts = watched_facts(upstream);
    if (!facts || facts->origin.is_relay)
        return (struct primary_view){.owned = "", .group_name = ""};
    return (struct primary_view){
        .is_known = true,
        .executed = facts->executed,
        .slave_pos = facts->slave_pos,
        .purged = facts->purged,
        .owned = facts->owned ? facts->owned : "",
        .group_name = facts->settings.noted.of[NOTED_GROUP],
        .asked_at_ms = facts->asked_at_ms,
    };
}

void upstream_refresh_view(struct upstream *upstream)
{
    if (upstream->watch)
        watch_refresh(upstream->watch);
}

const char *upstream_primary_setting(const struct upstream *upstream, const char *name)
{
    for (size_t i = 0; i < NOTED_COUNT; i++) {
        if (strcasecmp(name, noted_names[i]) == 0 && upstream->noted.of[i][0])
            return upstream->noted.of[i];
    }
    return NULL;
}

const char *upstream_password(const struct upstream *upstream)
{
    return choice_login(&upstream->choice, config_of(upstream), &(struct tls_options){0}).password;
}
