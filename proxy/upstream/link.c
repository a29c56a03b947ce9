/*
 * The steps, of which each dump takes a connection of its own:
 *
 *   nothing stored:      find the first file > look at it > begin timeline 1 > resume
 *   the same server:     resume: prove the last transaction, and mirror
 *     proof fails:       is our file there? yes: diverged. no: does its oldest file continue ours?
 *     it cannot read on: does its next file continue ours? then a crash has torn this one
 *   another server:      has it all that we hold? > find the file > look > begin a timeline >
 * resume
 *
 * So a timeline is only begun after a look at its first file has shown what that would lose, and
 * bytes are only ever appended after a proof on the same connection.
 */
#include "proxy/upstream/link.h"

#include "common/mem.h"
#include "common/packet.h"
#include "proxy/relay.h"
#include "proxy/upstream/history.h"
#include "proxy/upstream/succession.h"

#include <errmsg.h>
#include <inttypes.h>
#include <stdio.h>

typedef void step_fn(struct link *link);

struct link {
    struct relay *relay;
    struct store *store;
    const struct choice *choice;
    struct link_handler handler;

    struct peer *peer;
    step_fn *next_step; /* once the peer has answered */
    bool has_origin;
    struct origin origin; /* what every connection of this link must lead to */

    struct scout *scout;
    char wanted_file[BINLOG_NAME_MAX + 1];
    struct gtid_set *wanted_position;
    scout_done_fn *on_sighting;
    struct succession succession;

    struct mirror *mirror;
    bool is_following;
    bool must_match; /* this server wrote the newest file, or handed it on */
    bool is_proven, is_doubted;
    uint32_t timeline_of_last_eof;
    struct error finding; /* why the mirror ended, while that is looked into */

    bool is_awaited_by_store, is_closed;
};

static void resume(struct link *link);

static void end(struct link *link, enum link_end why, const struct error *cause)
{
    struct error copy = *cause;
    link->handler.ended(link->handler.arg, why, &copy);
}

static bool is_not_there(const struct error *failure)
{
    return failure && failure->code == ERROR_BINLOG_FATAL;
}

/* Connections */

static void disconnect(struct link *link)
{
    mirror_close(link->mirror);
    scout_close(link->scout);
    peer_close(link->peer);
    link->mirror = NULL;
    link->scout = NULL;
    link->peer = NULL;
    link->is_following = false;
}

static void on_connected(void *arg, const struct error *failure)
{
    struct link *link = arg;
    if (failure) {
        end(link, LINK_FAILED, failure);
        return;
    }
    const struct origin *origin = &peer_facts(link->peer)->origin;
    struct error err;
    if (link->has_origin && (!origin_is_same_server(origin, &link->origin) ||
                             origin->relay_timeline < link->origin.relay_timeline)) {
        error_set(
            &err, CR_SERVER_LOST,
            "another server answered the next connection; the address must lead to one server");
        end(link, LINK_FAILED, &err);
    } else if (origin->server_id == link->relay->config->server_id) {
        error_set(&err, 0, "it has the relay's own server_id, %" PRIu32 "; give the relay another",
                  origin->server_id);
        end(link, LINK_FAILED, &err);
    } else {
        link->has_origin = true;
        link->origin = *origin;
        link->next_step(link);
    }
}

/* Takes the step with a peer that has made no dump yet. */
static void with_peer(struct link *link, step_fn *step)
{
    if (link->peer && !link->scout) {
        step(link);
        return;
    }
    disconnect(link);
    struct tls_options tls;
    struct sql_login login = choice_login(link->choice, &link->relay->config->primary, &tls);
    link->next_step = step;
    link->peer = peer_open(link->relay->loop, link->relay->lanes.login, &login, on_connected, link);
}

static void send_scout(struct link *link)
{
    struct dump_request request = {
        .file = link->wanted_file,
        .offset = BINLOG_MAGIC_SIZE,
        .position = link->wanted_position,
        .relay_timeline = link->succession.relay_timeline,
        .timeout_ms = link->relay->config->primary.connect_timeout_ms,
    };
    link->scout = scout_start(link->relay->loop, link->peer, &request, link->on_sighting, link);
    gtid_set_free(link->wanted_position);
    link->wanted_position = NULL;
}

/* "" is the oldest file. */
static void look_at(struct link *link, const char *file, scout_done_fn *on_sighting)
{
    text_copy(link->wanted_file, sizeof link->wanted_file, file);
    link->on_sighting = on_sighting;
    with_peer(link, send_scout);
}

static void look_at_next_file(struct link *link, scout_done_fn *on_sighting)
{
    const struct binlog_file *newest = store_newest_file(link->store);
    const char *digits = strrchr(newest->name, '.') + 1;
    char *name = xasprintf("%.*s%0*" PRIu32, (int)(digits - newest->name), newest->name,
                           (int)strlen(digits), newest->number + 1);
    look_at(link, name, on_sighting);
    free(name);
}

/* Beginning a file or a timeline */

static void on_begun(void *arg, const struct error *failure)
{
    struct link *link = arg;
    link->is_awaited_by_store = false;
    if (link->is_closed) {
        free(link);
    } else if (failure) {
        end(link, failure->sys_errno ? LINK_DISK_FAULT : LINK_FAILED, failure);
    } else {
        link->is_proven = link->must_match = true; /* the look has served as the probe */
        with_peer(link, resume);
    }
}

static bool continues_newest_file(const struct link *link, const struct file_head *head)
{
    const struct binlog_file *newest = store_newest_file(link->store);
    return head->number > newest->number && !file_head_is_renamed(head, newest) &&
           gtid_set_equal(head->header.opening, newest->timeline->state);
}

static void begin_file(struct link *link, const struct file_head *head)
{
    link->is_awaited_by_store = true;
    store_begin_file(link->store, file_head_start(head), on_begun, link);
}

static void begin_timeline(void *arg, const struct sighting *sighting, const struct error *failure)
{
    struct link *link = arg;
    struct error err;
    if (failure) {
        end(link, LINK_FAILED, failure);
    } else if (!succession_begin(link->store, link->succession, peer_facts(link->peer), sighting,
                                 on_begun, link, &err)) {
        end(link, LINK_REFUSED, &err);
    } else {
        link->is_awaited_by_store = true;
        link->succession.is_forced = false;
        link->handler.interrupted(link->handler.arg);
    }
}

/* A relay's newest timeline that starts within `position`, or else its oldest. 0 for a server. */
static uint32_t timeline_for(const struct facts *facts, const struct gtid_set *position)
{
    uint32_t found = 0;
    for (uint32_t number = 1; number <= facts->timeline_count; number++) {
        const struct peer_timeline *timeline = facts_timeline(facts, number);
        bool starts_within = position && gtid_position_covers(position, timeline->start) &&
                             gtid_position_covers(position, timeline->base);
        if (timeline->has_files && (!found || starts_within))
            found = number;
    }
    return found;
}

static void on_located(void *arg, const struct sighting *sighting, const struct error *failure)
{
    struct link *link = arg;
    if (sighting) {
        look_at(link, sighting->name, begin_timeline);
    } else if (!is_not_there(failure)) {
        end(link, LINK_FAILED, failure);
    } else if (link->succession.kind != SUCCESSION_FIRST) {
        look_at(link, "", begin_timeline); /* which shows exactly what is missing */
    } else {
        struct error err;
        error_set(&err, failure->code,
                  "it cannot serve primary.start_from; choose a position that it has and has not "
                  "purged, or oldest. It says: %s",
                  failure->message);
        end(link, LINK_FAILED, &err);
    }
}

/* Takes the position; NULL means the oldest file. */
static void find_first_file(struct link *link, enum succession_kind kind, struct gtid_set *position)
{
    link->succession.kind = kind;
    link->succession.relay_timeline = timeline_for(peer_facts(link->peer), position);
    link->wanted_position = position;
    look_at(link, "", position ? on_located : begin_timeline);
}

static void start_afresh(struct link *link)
{
    const char *from = link->relay->config->primary.start_from;
    const struct facts *facts = peer_facts(link->peer);
    struct gtid_set *position = NULL;
    struct error err;
    if (strcmp(from, START_FROM_LATEST) == 0) {
        position = facts->origin.is_relay ? history_of(facts) : gtid_set_copy(facts->executed);
    } else if (strcmp(from, START_FROM_OLDEST) != 0) {
        position = gtid_set_parse(facts->origin.flavour, from, &err);
        if (!position) {
            error_wrap(&err, "it is %s, and primary.start_from is no GTID position of that kind",
                       flavour_name(facts->origin.flavour));
            end(link, LINK_FAILED, &err);
            return;
        }
    }
    find_first_file(link, SUCCESSION_FIRST, position);
}

static void switch_over(struct link *link)
{
    const struct gtid_set *ours = store_executed(link->store);
    const struct facts *facts = peer_facts(link->peer);
    struct error err;
    if (!link->succession.is_forced && !succession_check_holds_all(ours, facts, &err)) {
        end(link, LINK_REFUSED, &err);
        return;
    }
    struct gtid_set *theirs = history_of(facts), *shared = history_shared(ours, theirs);
    gtid_set_free(theirs);
    find_first_file(link, SUCCESSION_SWITCH, shared);
}

/* Looking into a proof that has failed */

static void start_over_from_oldest(struct link *link)
{
    find_first_file(link, SUCCESSION_DIVERGED, NULL);
}

/* After a crash, the next file opens with exactly what the server has kept. */
static void on_file_after_loss(void *arg, const struct sighting *sighting,
                               const struct error *failure)
{
    struct link *link = arg;
    link->succession.kind = SUCCESSION_DIVERGED;
    if (is_not_there(failure) ||
        (sighting && !gtid_set_covers(store_executed(link->store), sighting->head->header.opening)))
        with_peer(link, start_over_from_oldest);
    else
        begin_timeline(link, sighting, failure);
}

static void diverge(struct link *link, bool has_lost_tail)
{
    if (!link->succession.is_forced) {
        struct error err;
        error_set(&err, ERROR_BINLOG_FATAL,
                  "diverged: %s. It has lost the end of its binlog, or was restored or reset, and "
                  "may have reused GTIDs; nothing of it was appended. Switch to a server that has "
                  "all of '%s', or accept the loss with START REPLICA FORCE and then check the "
                  "replicas with a diff",
                  link->finding.message, gtid_set_brief(store_executed(link->store)).text);
        /* A relay that has lost its tail fetches it again, so it is worth another try. */
        end(link, link->origin.is_relay ? LINK_REFUSED : LINK_DIVERGED, &err);
    } else if (has_lost_tail) {
        look_at_next_file(link, on_file_after_loss);
    } else {
        with_peer(link, start_over_from_oldest);
    }
}

static void on_oldest_file(void *arg, const struct sighting *sighting, const struct error *failure)
{
    struct link *link = arg;
    if (failure) {
        end(link, LINK_FAILED, failure);
        return;
    }
    const struct binlog_file *newest = store_newest_file(link->store);
    const struct file_head *oldest = sighting->head;
    bool is_later = oldest->number > newest->number || file_head_is_renamed(oldest, newest);
    if (continues_newest_file(link, oldest)) {
        log_info("the primary has purged %s, but no transaction is missing before its %s",
                 newest->name, oldest->name);
        begin_file(link, oldest);
    } else if (is_later && gtid_set_covers(oldest->header.opening, newest->timeline->state)) {
        link->succession.kind = SUCCESSION_SWITCH;
        begin_timeline(link, sighting, NULL);
    } else {
        error_set(&link->finding, 0, "it has no %s, and its oldest file, %s, opens with '%s'",
                  newest->name, oldest->name, gtid_set_brief(oldest->header.opening).text);
        diverge(link, false);
    }
}

static void on_own_file(void *arg, const struct sighting *sighting, const struct error *failure)
{
    struct link *link = arg;
    if (is_not_there(failure)) {
        look_at(link, "", on_oldest_file);
    } else if (failure) {
        end(link, LINK_FAILED, failure);
    } else {
        const struct binlog_header *ours = &store_newest_file(link->store)->header;
        const struct binlog_header *theirs = &sighting->head->header;
        diverge(link, ours->time == theirs->time && ours->server_id == theirs->server_id &&
                          gtid_set_equal(ours->opening, theirs->opening));
    }
}

static void on_unproven(struct link *link)
{
    if (!link->must_match) {
        with_peer(link, switch_over);
    } else if (link->is_proven) {
        end(link, LINK_FAILED, &link->finding);
    } else if (!link->is_doubted) {
        link->is_doubted = true; /* a fault on the way must not pass for another history */
        with_peer(link, resume);
    } else {
        look_at(link, store_newest_file(link->store)->name, on_own_file);
    }
}

/* Resuming */

static void on_file_after_error(void *arg, const struct sighting *sighting,
                                const struct error *failure UNUSED)
{
    struct link *link = arg;
    const struct binlog_file *newest = store_newest_file(link->store);
    if (sighting && continues_newest_file(link, sighting->head)) {
        log_warning("the primary's %s is torn after offset %" PRIu64 ", as by a crash; no whole "
                    "transaction is missing before %s",
                    newest->name, newest->size, sighting->name);
        begin_file(link, sighting->head);
        return;
    }
    error_wrap(&link->finding, "it cannot send %s beyond offset %" PRIu64, newest->name,
               newest->size);
    end(link, LINK_FAILED, &link->finding);
}

/* An EOF may also be a shutdown, so it counts only if the timeline was seen to be over before. */
static bool has_timeline_ended(const struct link *link)
{
    const struct facts *facts = peer_facts(mirror_peer(link->mirror));
    uint32_t number = link->succession.relay_timeline;
    return facts_timeline(facts, number + 1) && facts_timeline(facts, number) &&
           gtid_position_covers(store_current(link->store)->state,
                                facts_timeline(facts, number)->end);
}

static void on_eof(struct link *link)
{
    if (has_timeline_ended(link)) {
        link->succession.kind = SUCCESSION_SEQUEL;
        link->succession.relay_timeline++;
        look_at(link, "", begin_timeline);
    } else if (link->timeline_of_last_eof != link->succession.relay_timeline) {
        link->timeline_of_last_eof = link->succession.relay_timeline;
        with_peer(link, resume);
    } else {
        end(link, LINK_FAILED, &link->finding);
    }
}

static void on_mirror_ended(void *arg, enum mirror_end why, const struct error *cause)
{
    struct link *link = arg;
    link->finding = *cause;
    link->is_following = false;
    link->handler.interrupted(link->handler.arg);
    switch (why) {
    case MIRROR_PROVEN:
        link->is_proven = true;
        with_peer(link, resume);
        break;
    case MIRROR_UNPROVEN:
        on_unproven(link);
        break;
    case MIRROR_UNREADABLE:
        look_at_next_file(link, on_file_after_error);
        break;
    case MIRROR_RENAMED:
        with_peer(link, switch_over);
        break;
    case MIRROR_EOF:
        on_eof(link);
        break;
    case MIRROR_DISK_FAULT:
        end(link, LINK_DISK_FAULT, cause);
        break;
    case MIRROR_FAILED:
        end(link, LINK_FAILED, cause);
        break;
    }
}

static void on_news(void *arg, enum mirror_news news)
{
    struct link *link = arg;
    if (news == MIRROR_FOLLOWS) {
        link->is_following = link->must_match = true;
        link->succession.is_forced = false;
    }
    link->handler.news(link->handler.arg, news);
}

static void resume(struct link *link)
{
    bool is_witness =
        link->relay->config->primary.semi_sync && peer_facts(link->peer)->settings.knows_semi_sync;
    enum mirror_mode mode = is_witness ? MIRROR_SEMI_SYNC : MIRROR_ASYNC;
    if (!link->is_proven && (is_witness || link->is_doubted))
        mode = MIRROR_PROBE;
    struct mirror_handler handler = {on_news, on_mirror_ended, link, link->handler.stats};
    link->mirror =
        mirror_start(link->relay, link->peer, link->succession.relay_timeline, mode, handler);
    link->peer = NULL;
}

/* A relay may hold the very files that are stored here, and so may the server behind a relay. */
static void continue_or_switch(struct link *link, const struct timeline *current)
{
    const struct origin *was = &current->origin, *is = &link->origin;
    bool is_same = origin_is_same_server(was, is) && was->relay_timeline <= is->relay_timeline;
    /* A timeline that was adopted from its files has no address, and knows only a server id. */
    bool is_author = (was->is_relay || !was->address.port) && !is->is_relay &&
                     is->server_id == timeline_last_file(current)->header.server_id;
    link->must_match = is_same || is_author;
    link->succession.relay_timeline = is_same ? was->relay_timeline : is->relay_timeline;
    const struct peer_timeline *theirs =
        facts_timeline(peer_facts(link->peer), link->succession.relay_timeline);
    if (theirs ? theirs->has_files : link->must_match)
        resume(link);
    else
        switch_over(link);
}

static void plan(struct link *link)
{
    const struct timeline *current = store_current(link->store);
    if (!current) {
        start_afresh(link);
    } else if (current->origin.flavour == link->origin.flavour) {
        continue_or_switch(link, current);
    } else {
        struct error err;
        error_set(&err, ERROR_BINLOG_FATAL,
                  "refused, since it is %s and the relay holds binlogs of %s; use another data_dir",
                  flavour_name(link->origin.flavour), flavour_name(current->origin.flavour));
        end(link, LINK_REFUSED, &err);
    }
}

struct link *link_start(struct relay *relay, const struct choice *choice, bool force,
                        struct link_handler handler)
{
    struct link *link = xmalloc(sizeof *link);
    *link = (struct link){
        .relay = relay,
        .store = relay->store,
        .choice = choice,
        .handler = handler,
        .succession = {.is_forced = force},
    };
    with_peer(link, plan);
    return link;
}

void link_close(struct link *link)
{
    if (!link)
        return;
    disconnect(link);
    gtid_set_free(link->wanted_position);
    link->is_closed = true;
    if (!link->is_awaited_by_store)
        free(link);
}

const struct mirror *link_mirror(const struct link *link)
{
    return link->is_following ? link->mirror : NULL;
}

bool link_has_reached_server(const struct link *link)
{
    return link->has_origin;
}

bool link_is_forced(const struct link *link)
{
    return link->succession.is_forced;
}

struct origin link_origin(const struct link *link)
{
    struct origin origin = link->origin;
    origin.relay_timeline = link->succession.relay_timeline;
    return origin;
}
