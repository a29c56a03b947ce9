/* Runs the timer that ages, explains, expires and saves gaps, and logs what becomes of them. */
#include "proxy/gaps/gaps.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "config/config.h"
#include "proxy/gaps/gap_inquiry.h"
#include "proxy/gaps/gap_text.h"

#include <event2/event.h>
#include <inttypes.h>

/* The timer runs all the time, so ingest never has to arm it and a reload never has to tell it. */
#define TICK_MS 250
#define YOUTH_MS 1000 /* a gap that fills sooner is neither logged nor saved */
#define SAVE_EVERY_MS 1000
#define CHECKPOINT_EVERY_MS 10000 /* bounds how much log is read again after a kill */
#define ANSWER_WAIT_MS 3000       /* how long an unreachable primary delays an expiry */

#define LOG_WINDOW_MS 60000
#define LOG_LINES 30 /* of each level in a window */
#define GAPS_NAMED 5 /* in one line */

struct gaps {
    struct gaps_host host;
    struct gap_feed *feed;
    struct event *timer;
    uint64_t saved_at_ms;

    uint32_t timeline; /* the one that the next three belong to */
    struct gap_inquiry inquiry;
    uint64_t
        galera_checked_to; /* the gaps up to this number have been through explain_galera_gaps */
    struct gtid_set *switch_goal; /* what the new primary had, until the relay has it too */
    uint64_t answered_at_ms, judged_view_ms; /* the latest view, and the last one that was used */

    uint64_t log_window_at_ms;
    unsigned logged[LOG_LEVEL_ERROR + 1];
    uint64_t unlogged;
};

/* The log */

static bool may_log(struct gaps *gaps, enum log_level level)
{
    if (gaps->logged[level] < LOG_LINES) {
        gaps->logged[level]++;
        return true;
    }
    gaps->unlogged++;
    return false;
}

static void turn_log_window(struct gaps *gaps)
{
    if (steady_ms() - gaps->log_window_at_ms < LOG_WINDOW_MS)
        return;
    if (gaps->unlogged)
        log_warning("%" PRIu64 " more lines about gaps were left out in the last minute; see SHOW "
                    "ALL GAPS and SHOW GAP FINDINGS",
                    gaps->unlogged);
    gaps->log_window_at_ms = steady_ms();
    gaps->unlogged = 0;
    memset(gaps->logged, 0, sizeof gaps->logged);
}

/* The listener is called while the feed opens, before gaps->feed is set. */
static enum flavour flavour_of(const struct gaps *gaps)
{
    return store_current(gaps->host.store)->origin.flavour;
}

static void log_gap(void *arg, const struct gap *gap)
{
    enum log_level level = LOG_LEVEL_INFO;
    if (gap->note == GAP_NOTE_LOST)
        level = LOG_LEVEL_ERROR;
    else if ((gap->state == GAP_EXPIRED && !gap_is_explained(gap)) || gap->note == GAP_NOTE_LATE)
        level = LOG_LEVEL_WARNING;
    if (!may_log(arg, level))
        return;
    struct gap_text note = gap_note_text(gap);
    log_write(level, "%s is %s%s%s", gap_describe(flavour_of(arg), gap).text, gap_state_name(gap),
              *note.text ? ": " : "", note.text);
}

static bool is_power_of_ten(uint64_t count)
{
    while (count >= 10 && count % 10 == 0)
        count /= 10;
    return count == 1;
}

static void log_finding(void *arg, const struct sequence *sequence, enum finding_kind kind)
{
    uint64_t count = sequence->findings[kind].count;
    enum log_level level = kind == FINDING_GROUP_BLOCK ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING;
    if (is_power_of_ten(count) && may_log(arg, level))
        log_write(level, "GTID %s: %s (finding '%s', %" PRIu64 " so far)",
                  finding_gtid(flavour_of(arg), sequence, kind).text, finding_text(kind),
                  finding_name(kind), count);
}

void gaps_note_start(struct gaps *gaps, const struct gtid_set *position, const char *who)
{
    const struct gap_tracker *tracker = gaps->feed->tracker;
    if (gap_open_count(tracker) + tracker->counts[GAP_EXPIRED] == 0)
        return;
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(position, &cursor, &range);) {
        const struct sequence *sequence = gap_find_sequence(tracker, &range.gtid);
        const struct gap *gap = sequence ? gap_at_or_after(sequence, range.first) : NULL;
        if (!gap || gap->first > range.gtid.number)
            continue;
        range.gtid.number = MAX(gap->first, range.first);
        log_warning("replica %s starts inside %s: it claims %s, which the relay has never received",
                    who, gap_describe(tracker->flavour, gap).text,
                    gtid_format(tracker->flavour, &range.gtid).text);
        return;
    }
}

/* A switch of primary */

/* Appends the first few inherited gaps of these states, and counts them all. */
static size_t name_inherited(const struct gap_tracker *tracker, enum gap_state from,
                             enum gap_state to, struct buf *names)
{
    size_t count = 0;
    const struct gap *gap;
    for (size_t state = from; state <= to; state++) {
        TAILQ_FOREACH (gap, &tracker->queues[state], link) {
            if (gap->is_inherited && ++count <= GAPS_NAMED)
                buf_printf(names, "%s%s", count == 1 ? ": " : ", ",
                           gap_describe(tracker->flavour, gap).text);
        }
    }
    buf_put_text(names, count > GAPS_NAMED ? ", ..." : "");
    return count;
}

static void report_switch(struct gaps *gaps)
{
    struct gap_tracker *tracker = gaps->feed->tracker;
    struct buf filled_names = {0}, left_names = {0};
    size_t filled = name_inherited(tracker, GAP_FILLED, GAP_BRIEF, &filled_names);
    size_t left = name_inherited(tracker, GAP_YOUNG, GAP_EXPIRED, &left_names);
    struct address_text primary = address_format(&store_current(gaps->host.store)->origin.address);
    if (filled)
        log_info("the new primary %s fills %zu of the gaps%s", primary.text, filled,
                 buf_text(&filled_names));
    if (left)
        log_warning("the new primary %s leaves %zu of the gaps%s", primary.text, left,
                    buf_text(&left_names));
    buf_free(&filled_names);
    buf_free(&left_names);
    gap_mark_inherited(tracker, false);
}

static void forget_primary(struct gaps *gaps)
{
    gap_inquiry_reset(&gaps->inquiry);
    gtid_set_free(gaps->switch_goal);
    gaps->switch_goal = NULL;
}

static void take_primary_view(struct gaps *gaps, const struct primary_view *view)
{
    struct gap_feed *feed = gaps->feed;
    uint8_t uuid[UUID_SIZE];
    if (uuid_parse(view->cluster->group_name, uuid))
        gap_feed_join_group(feed, uuid);
    if (uuid_parse(view->cluster->view_change_uuid, uuid))
        gap_feed_expect_uuid(feed, uuid);

    if (gaps->timeline != feed->progress.position.timeline) {
        gaps->timeline = feed->progress.position.timeline;
        gaps->galera_checked_to = 0;
        forget_primary(gaps);
        if (gaps->timeline > 1)
            gaps->switch_goal = gtid_set_copy(view->executed);
    }
    if (feed->progress.surveyed_timeline != gaps->timeline)
        gap_feed_survey(feed, view->executed);

    /* The new timeline's own state, since on MariaDB the old one's numbers hide what it fills. */
    if (gaps->switch_goal) {
        const struct timeline *current = store_current(gaps->host.store);
        struct gtid_set *to_come = gtid_set_missing(current->state, gaps->switch_goal);
        if (gtid_set_is_empty(to_come) ||
            (view->purged && gtid_set_covers(view->purged, to_come))) {
            report_switch(gaps);
            forget_primary(gaps);
        }
        gtid_set_free(to_come);
    }
}

/* Clusters */

/*
 * A Galera node that logs what the other nodes write has every transaction that the cluster commits
 * while it runs. So a number that it skips belonged to none. Across a restart that is not certain:
 * a state transfer brings the node transactions that it does not log.
 */
static void explain_galera_gaps(struct gaps *gaps, const struct cluster_settings *cluster,
                                int64_t now_ms)
{
    struct gap_tracker *tracker = gaps->feed->tracker;
    if (!cluster->is_galera || !cluster->has_cluster_gtids || !cluster->logs_other_nodes)
        return;
    const struct sequence *sequence =
        gap_find_sequence(tracker, &(struct gtid){.domain = cluster->galera_domain});
    struct gap *gap;
    while (sequence && (gap = gap_at_or_after(sequence, gaps->galera_checked_to + 1)) &&
           gap->state != GAP_YOUNG) {
        gaps->galera_checked_to = gap->last;
        if (gap->is_within_one_run && !gap_is_explained(gap))
            gap_explain(tracker, gap, now_ms);
    }
}

/* Only settings that were read after a uuid came can show that it is a replication group's. */
static void judge_new_uuids(struct gaps *gaps, const struct primary_view *view)
{
    uint64_t since_ms = gaps->feed->new_uuids_since_ms;
    if (view->is_known ? view->settings_asked_at_ms > since_ms
                       : steady_ms() - since_ms >= ANSWER_WAIT_MS)
        gap_feed_judge_new_uuids(gaps->feed);
}

/* Expiry */

static enum gap_note note_nothing(void *arg UNUSED, const struct gap *gap UNUSED)
{
    return GAP_NOTE_NONE;
}

static enum gap_note note_unasked(void *arg UNUSED, const struct gap *gap UNUSED)
{
    return GAP_NOTE_UNASKED;
}

/* Only an answer from after a gap's deadline may settle it. */
static void expire_by_answer(struct gaps *gaps, const struct primary_view *view, int64_t due_by_ms,
                             int64_t now_ms)
{
    struct gap_feed *feed = gaps->feed;
    due_by_ms -= (int64_t)(steady_ms() - view->asked_at_ms);
    const struct gap *oldest = gap_oldest_open(feed->tracker);
    if (view->asked_at_ms == gaps->judged_view_ms ||
        !((oldest && oldest->detected_ms <= due_by_ms) || gap_has_provisional_notes(feed->tracker)))
        return;
    gaps->judged_view_ms = view->asked_at_ms;

    struct ingest_counters ingest = {upstream_status(*gaps->host.upstream).heartbeats,
                                     feed->arrivals, feed->latest};
    gap_inquiry_begin(&gaps->inquiry, view, &ingest);
    gap_judge_again(feed->tracker, gap_inquiry_judge, &gaps->inquiry);
    gap_expire_due(feed->tracker, due_by_ms, gap_inquiry_judge, &gaps->inquiry, now_ms);
    gap_inquiry_end(&gaps->inquiry, &ingest);
}

static void expire(struct gaps *gaps, const struct primary_view *view, int64_t now_ms)
{
    struct gap_tracker *tracker = gaps->feed->tracker;
    int64_t due_by_ms = now_ms - (int64_t)(*gaps->host.config)->gaps.expire_after_ms;
    if (tracker->flavour == FLAVOUR_MARIADB) /* it keeps no set that could be asked */
        gap_expire_due(tracker, due_by_ms, note_nothing, NULL, now_ms);
    else if (view->is_known)
        expire_by_answer(gaps, view, due_by_ms, now_ms);
    else if (steady_ms() - gaps->answered_at_ms >= ANSWER_WAIT_MS)
        gap_expire_due(tracker, due_by_ms, note_unasked, NULL, now_ms);
}

/* The timer */

static void save_if_due(struct gaps *gaps)
{
    uint64_t age_ms = steady_ms() - gaps->saved_at_ms;
    if ((age_ms >= SAVE_EVERY_MS && gap_feed_wants_save(gaps->feed)) ||
        (age_ms >= CHECKPOINT_EVERY_MS && gap_feed_has_moved(gaps->feed))) {
        gap_feed_save(gaps->feed, NULL, NULL);
        gaps->saved_at_ms = steady_ms();
    }
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct gaps *gaps = arg;
    timer_start(gaps->timer, TICK_MS);
    turn_log_window(gaps);
    gaps->feed->tracker->max_open = (*gaps->host.config)->gaps.max_open;
    if (!store_current(gaps->host.store))
        return;

    /* The log that is still to be read may fill a gap. */
    if (gap_feed_is_current(gaps->feed)) {
        struct primary_view view = upstream_primary_view(*gaps->host.upstream);
        if (view.is_known) {
            gaps->answered_at_ms = view.asked_at_ms;
            take_primary_view(gaps, &view);
        }
        int64_t now_ms = wall_ms();
        gap_mature(gaps->feed->tracker, now_ms - YOUTH_MS);
        if (view.is_known)
            explain_galera_gaps(gaps, view.cluster, now_ms);
        judge_new_uuids(gaps, &view);
        expire(gaps, &view, now_ms);
    }
    save_if_due(gaps);
}

struct gaps *gaps_start(struct gaps_host host)
{
    struct gaps *gaps = xcalloc(1, sizeof *gaps);
    gaps->host = host;
    gaps->log_window_at_ms = gaps->answered_at_ms = steady_ms();
    gaps->feed =
        gap_feed_open(host.store, host.state, host.background, (*host.config)->gaps.max_open,
                      (struct gap_listener){log_gap, log_finding, gaps});
    gaps->timer = must_exist(evtimer_new(host.loop, on_tick, gaps));
    timer_start(gaps->timer, TICK_MS);
    return gaps;
}

void gaps_free(struct gaps *gaps)
{
    if (!gaps)
        return;
    event_free(gaps->timer);
    gap_feed_close(gaps->feed);
    forget_primary(gaps);
    free(gaps);
}

struct gap_feed *gaps_feed(const struct gaps *gaps)
{
    return gaps->feed;
}
