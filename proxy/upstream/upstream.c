/* Keeps a link going: it starts one, retries when it ends, and obeys the operator. */
#include "proxy/upstream/upstream_private.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/upstream/link/catch_up.h"
#include "store/store.h"

#include <event2/event.h>
#include <inttypes.h>

/* Longer than the store takes to sync by itself, so that a fault which remains has shown again. */
#define SETTLE_MS 2000
#define BUSY_STORE_POLL_MS 5
/* A server that is not admitted yet is tried again after this, should no word come before. */
#define UNDECIDED_RETRY_MS 1000
/* orchestrator gives START REPLICA one second. */
#define START_WAIT_MS 500

struct address_text upstream_primary_name(const struct upstream *upstream)
{
    struct sql_login login = upstream_login(upstream, &(struct tls_options){0});
    return address_format(&login.address);
}

static void clear_fault(struct upstream *upstream)
{
    fault_clear(&upstream->fault);
    upstream->retry_ms = 0;
}

static void answer_start(struct upstream *upstream)
{
    if (!upstream->start.done)
        return;
    event_del(upstream->start.deadline);
    choice_save(&upstream->choice, upstream->context.state, upstream->start.done,
                upstream->start.arg);
    upstream->start.done = NULL;
}

static void on_start_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    answer_start(arg);
}

/* While it mirrors */

static void announce_mirroring(const struct upstream *upstream)
{
    const struct mirror *mirror = mirror_of(upstream);
    const struct binlog_file *file = store_newest_file(upstream->context.store);
    enum compression_method method = compression_of(mirror), wanted = config_of(upstream)->compress;
    if (method != wanted)
        log_warning("%s does not offer %s, so the link's compression is %s",
                    upstream_primary_name(upstream).text, compression_names[wanted],
                    compression_names[method]);
    log_info("mirroring %s (%s) from %s:%" PRIu64 "%s%s", upstream_primary_name(upstream).text,
             peer_facts(mirror_peer(mirror))->origin.version, file->name, file->size,
             uses_tls(mirror) ? ", over TLS" : "",
             mirror_is_acknowledging(mirror) ? ", as a semi-sync witness" : "");
}

static void on_settled(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    clear_fault(arg);
    announce_mirroring(arg);
}

static void note_facts(struct upstream *upstream, const struct facts *facts)
{
    upstream->noted = facts->settings.noted;
    upstream->primary_has_semi_sync = facts->settings.semi_sync.is_on;
    bool is_missed = facts->settings.semi_sync.is_on && !wants_semi_sync(upstream);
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
        if (gtid_position_covers(store_executed(upstream->context.store), facts->executed))
            upstream->stats.lag_seconds = 0;
        /* Only a new dump can ask for what a plugin that was installed since then offers. */
        if (wants_semi_sync(upstream) && facts->settings.semi_sync.is_known &&
            !peer_facts(mirror_peer(mirror_of(upstream)))->settings.semi_sync.is_known)
            timer_start(upstream->retry, 0);
    }
    upstream->context.observer.primary_seen(upstream->context.observer.arg);
}

static void warn_of_encryption(const struct upstream *upstream)
{
    /* MariaDB's files say so themselves. MySQL sends no trace of it. */
    if (store_newest_file(upstream->context.store)->header.was_encrypted ||
        strcmp(upstream->noted.of[NOTED_ENCRYPTION], "ON") == 0)
        log_warning("the primary encrypts its binlogs, but the relay stores them in plaintext; put "
                    "data_dir on an encrypted disk");
}

static void on_link_ended(void *arg, enum link_end why, const struct error *cause);

static void on_circle_found(void *arg, const struct error *cause)
{
    on_link_ended(arg, LINK_CIRCLE, cause);
}

static void begin_to_follow(struct upstream *upstream)
{
    const struct facts *facts = peer_facts(mirror_peer(mirror_of(upstream)));
    struct origin origin = link_origin(upstream->link);
    struct watch_handler handler = {on_primary_seen, on_circle_found, upstream};
    upstream->watch =
        watch_start(&upstream->context, &upstream->choice, &origin, mirror_of(upstream), handler);
    answer_start(upstream);
    upstream_close_old_dump(upstream);
    upstream->is_forced = false;
    upstream->has_link_mirrored = true;
    upstream->was_in_circle = false;
    upstream->reconnects += upstream->has_ever_mirrored;
    note_facts(upstream, facts);
    if (!upstream->has_ever_mirrored)
        warn_of_encryption(upstream);
    upstream->has_ever_mirrored = true;
    if (upstream->fault.is_in_mirror)
        timer_start(upstream->settle, SETTLE_MS);
    else
        on_settled(-1, 0, upstream);
}

static void on_news(void *arg, enum mirror_news news)
{
    struct upstream *upstream = arg;
    if (news == MIRROR_FOLLOWS)
        begin_to_follow(upstream);
    else
        watch_note_rotation(upstream->watch);
}

void upstream_refresh_view(struct upstream *upstream)
{
    if (upstream->watch)
        watch_refresh(upstream->watch);
}

/* Links */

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
    struct error explained = *cause;
    choice_explain(&upstream->choice, &explained);
    disconnect(upstream);
    answer_start(upstream);
    upstream->was_in_circle |= why == LINK_CIRCLE;
    fault_record(&upstream->fault, why, explained, upstream_primary_name(upstream).text,
                 upstream->has_link_mirrored);
    upstream->retry_ms =
        MIN(MAX(2 * upstream->retry_ms, config->retry_min_ms), config->retry_max_ms);
    /* Once a diverged primary has purged the evidence, a retry might take it for the old one. */
    if (why != LINK_DIVERGED)
        timer_start(upstream->retry, upstream->retry_ms);
}

static bool admits(void *arg, const struct facts *facts, bool is_known)
{
    struct upstream *upstream = arg;
    const struct upstream_observer *observer = &upstream->context.observer;
    struct error err;
    if (observer->admits(observer->arg, facts, is_known, upstream->is_forced, &err))
        return true;
    if (err.message[0])
        on_link_ended(upstream, LINK_REFUSED, &err);
    else
        upstream_pause(upstream, UNDECIDED_RETRY_MS);
    return false;
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct upstream *upstream = arg;
    disconnect(upstream);
    if (upstream->catch_up || store_is_busy(upstream->context.store)) {
        timer_start(upstream->retry, BUSY_STORE_POLL_MS);
        return;
    }
    upstream->has_link_mirrored = false;
    struct link_handler handler = {admits,        on_news,  on_interrupted,
                                   on_link_ended, upstream, &upstream->stats};
    struct link_options options = {upstream->is_forced, upstream->was_in_circle};
    upstream->link = link_start(&upstream->context, &upstream->choice, options, handler);
}

/* Every setting that a connection is made with. It holds the password. */
static char *describe_settings(const struct upstream *upstream)
{
    const struct primary_config *config = config_of(upstream);
    struct tls_options tls;
    struct sql_login login = upstream_login(upstream, &tls);
    return xasprintf("%s\n%s\n%s\n%d\n%s\n%s\n%s\n%d\n%d\n%" PRIu64 "\n%s",
                     address_format(&login.address).text, login.user, login.password, tls.mode,
                     tls.ca ? tls.ca : "", tls.cert ? tls.cert : "", tls.key ? tls.key : "",
                     wants_semi_sync(upstream), config->compress, config->heartbeat_ms,
                     address_format(&upstream->context.config->report_address).text);
}

/* Ends whatever is under way, and does what the choice says. */
static void start_anew(struct upstream *upstream, bool force)
{
    disconnect(upstream);
    answer_start(upstream);
    candidate_poll_reset(upstream->candidate_poll);
    upstream->is_forced = force;
    upstream->was_in_circle = false;
    free(upstream->settings);
    upstream->settings = describe_settings(upstream);
    /* The archive feeds the store of such a relay, and nothing else may. */
    upstream->choice.is_stopped |= upstream->context.config->archive.read_only;
    if (upstream->choice.is_stopped)
        return;
    clear_fault(upstream);
    timer_start(upstream->retry, 0);
}

void upstream_rotate_candidates(struct upstream *upstream)
{
    rotation_close(upstream->rotation);
    upstream->rotation = rotation_of_candidates(&upstream->context, &upstream->choice);
}

static void end_catch_up(void *arg)
{
    struct upstream *upstream = arg;
    catch_up_close(upstream->catch_up);
    upstream->catch_up = NULL;
}

/* Operations */

void upstream_stop(struct upstream *upstream, done_fn *done, void *arg)
{
    upstream->choice.is_stopped = true;
    end_catch_up(upstream);
    start_anew(upstream, false);
    store_sync(upstream->context.store);
    upstream_rotate_candidates(upstream);
    choice_save(&upstream->choice, upstream->context.state, done, arg);
}

static bool is_switching(const struct upstream *upstream)
{
    const struct timeline *current = store_current(upstream->context.store);
    struct sql_login login = upstream_login(upstream, &(struct tls_options){0});
    return current && !mirror_of(upstream) &&
           !address_equal(&current->origin.address, &login.address);
}

void upstream_resume(struct upstream *upstream, bool force, done_fn *done, void *arg)
{
    upstream->choice.is_stopped = false;
    if (!mirror_of(upstream))
        start_anew(upstream, force);
    if (done && wants_semi_sync(upstream) && is_switching(upstream)) {
        upstream->start.done = done;
        upstream->start.arg = arg;
        timer_start(upstream->start.deadline, START_WAIT_MS);
    } else {
        choice_save(&upstream->choice, upstream->context.state, done, arg);
    }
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
    choice_save(&upstream->choice, upstream->context.state, done, arg);
    return true;
}

static bool retries(const struct upstream *upstream)
{
    return !upstream->choice.is_stopped && !fault_is(&upstream->fault, LINK_DIVERGED);
}

void upstream_pause(struct upstream *upstream, uint64_t for_ms)
{
    disconnect(upstream);
    store_sync(upstream->context.store);
    if (retries(upstream))
        timer_start(upstream->retry, for_ms);
}

void upstream_retry_now(struct upstream *upstream)
{
    if (!upstream->link && retries(upstream))
        timer_start(upstream->retry, 0);
}

void upstream_refuse(struct upstream *upstream, const struct error *cause)
{
    if (!mirror_of(upstream) && retries(upstream))
        on_link_ended(upstream, LINK_REFUSED, cause);
}

void upstream_follow(struct upstream *upstream, const struct address *address, bool starts)
{
    struct sql_login login = upstream_login(upstream, &(struct tls_options){0});
    bool is_chosen = address_equal(&login.address, address);
    if (is_chosen && (mirror_of(upstream) || !(starts || retries(upstream))))
        return;
    struct primary_change change = {.host = address->host, .port = address->port};
    if (!is_chosen) {
        choice_change(&upstream->choice, config_of(upstream), &change);
        clear_fault(upstream);
    }
    upstream->choice.is_stopped &= !starts;
    choice_save(&upstream->choice, upstream->context.state, NULL, NULL);
    start_anew(upstream, is_chosen && upstream->is_forced);
}

void upstream_catch_up(struct upstream *upstream, const struct address *peer,
                       const struct gtid_set *goal)
{
    if (upstream->catch_up)
        return;
    if (upstream->link)
        upstream_pause(upstream, 0);
    upstream->catch_up = catch_up_start(&upstream->context, peer, goal, end_catch_up, upstream);
}

static void rank_against_config(struct upstream *upstream, struct buf *report)
{
    if (choice_yield_to_config(&upstream->choice, config_of(upstream), report))
        choice_save(&upstream->choice, upstream->context.state, NULL, NULL);
}

static void reconnect_if_changed(struct upstream *upstream)
{
    char *settings = describe_settings(upstream);
    if (strcmp(settings, upstream->settings) != 0)
        start_anew(upstream, false);
    free(settings);
}

void upstream_reload(struct upstream *upstream, const struct config *config, struct buf *report)
{
    end_catch_up(upstream); /* it borrows from the old configuration */
    upstream->context.config = config;
    if (config->archive.read_only)
        return;
    rank_against_config(upstream, report);
    reconnect_if_changed(upstream);
}

void upstream_set_semi_sync(struct upstream *upstream, bool is_on)
{
    upstream->choice.sets_semi_sync = true;
    upstream->choice.semi_sync = is_on;
    reconnect_if_changed(upstream);
}

static void take_saved_choice(struct upstream *upstream)
{
    struct buf report = {0};
    rank_against_config(upstream, &report);
    if (report.len)
        log_info("%.*s", (int)report.len - 1, buf_text(&report)); /* one line at most */
    buf_free(&report);

    const struct choice *choice = &upstream->choice;
    if (choice_has_other_address(choice))
        log_info("the primary is %s, as chosen after primary.address was last changed",
                 upstream_primary_name(upstream).text);
    if (choice->user || choice->password)
        log_info("the %s on the primary is the one that CHANGE MASTER chose, not the file's",
                 choice->user ? "account" : "password");
    if (choice->is_stopped)
        log_warning("mirroring was stopped by STOP REPLICA, and stays so until START REPLICA");
}

struct upstream *upstream_start(struct upstream_context context, struct error *err)
{
    struct upstream *upstream = xmalloc(sizeof *upstream);
    *upstream = (struct upstream){
        .context = context,
        .retry = must_exist(evtimer_new(context.loop, on_retry, upstream)),
        .settle = must_exist(evtimer_new(context.loop, on_settled, upstream)),
        .start.deadline = must_exist(evtimer_new(context.loop, on_start_deadline, upstream)),
    };
    upstream->candidate_poll = candidate_poll_start(upstream);
    if (!choice_load(&upstream->choice, context.state, err)) {
        upstream_free(upstream);
        return NULL;
    }
    if (!context.config->archive.read_only) {
        take_saved_choice(upstream);
        upstream->base_repair = base_repair_start(&upstream->context);
    }
    start_anew(upstream, false);
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream)
        return;
    disconnect(upstream);
    answer_start(upstream);
    upstream_close_old_dump(upstream);
    catch_up_close(upstream->catch_up);
    base_repair_free(upstream->base_repair);
    candidate_poll_free(upstream->candidate_poll);
    rotation_close(upstream->rotation);
    event_free(upstream->retry);
    event_free(upstream->settle);
    event_free(upstream->start.deadline);
    choice_free(&upstream->choice);
    free(upstream->settings);
    free(upstream);
}

struct peer *upstream_open_peer(const struct upstream *upstream, done_fn *done, void *arg)
{
    return choice_connect(&upstream->choice, &upstream->context, done, arg);
}
