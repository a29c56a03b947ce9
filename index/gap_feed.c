#include "index/gap_feed.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "index/log_reader.h"

#include <assert.h>

#define REPLAY_SLICE (2 * MIB)

/* How the tracker learns of what no transaction tells it. */
struct feed_flavour {
    bool replays;
    /* The tracker goes on at the start of this file. `follows` if it saw all that came before. */
    void (*take_opening)(struct gap_feed *feed, const struct binlog_file *file, bool follows);
    /* Forgets what a forced switch has given up of this timeline. */
    void (*forget_lost)(struct gap_tracker *tracker, const struct timeline *timeline);
    /* Runs before a transaction that is not simply the next in its sequence. */
    void (*before_surprise)(struct gap_feed *feed, struct sequence *sequence,
                            const struct gtid *gtid, int64_t now_ms);
};

/* MariaDB */

static uint64_t highest_in_domain(const struct gtid_set *set, uint32_t domain)
{
    uint64_t highest = 0;
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(set, &cursor, &range);)
        if (range.gtid.domain == domain)
            highest = MAX(highest, range.highest);
    return highest;
}

static void mariadb_take_opening(struct gap_feed *feed, const struct binlog_file *file,
                                 bool follows)
{
    struct gap_tracker *tracker = feed->tracker;
    const struct gtid_set *opening = file->header.opening;
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(opening, &cursor, &range);) {
        struct sequence *sequence = gap_sequence(tracker, &range.gtid);
        if (sequence && !follows)
            gap_skip_to(tracker, sequence, range.highest);
        else if (sequence && !sequence->has_begun)
            gap_skip_to(tracker, sequence, highest_in_domain(opening, range.gtid.domain));
    }
    if (file->timeline->number != feed->progress.position.timeline)
        return;
    for (size_t i = 0; i < tracker->sequence_count; i++)
        if (!gtid_set_find_newest(opening, tracker->sequences[i]->source.domain, &range))
            gap_retire(tracker->sequences[i]);
}

static void mariadb_forget_lost(struct gap_tracker *tracker, const struct timeline *timeline)
{
    for (size_t i = 0; i < tracker->sequence_count; i++) {
        struct sequence *sequence = tracker->sequences[i];
        gap_rewind(tracker, sequence, highest_in_domain(timeline->kept, sequence->source.domain));
    }
}

/* A primary that was restored from a copy goes on right after it, and that jump is no gap. */
static void mariadb_pass_restore(struct gap_feed *feed, struct sequence *sequence,
                                 const struct gtid *gtid, int64_t now_ms UNUSED)
{
    const struct gtid_set *base =
        store_timeline(feed->store, feed->progress.position.timeline)->base;
    struct gtid_range restored;
    if (base && gtid_set_find_newest(base, gtid->domain, &restored) &&
        restored.gtid.number + 1 == gtid->number)
        gap_skip_to(feed->tracker, sequence, restored.gtid.number);
}

/* MySQL */

static struct gtid first_of_uuid(const uint8_t uuid[UUID_SIZE])
{
    struct gtid gtid = {.number = 1};
    memcpy(gtid.uuid, uuid, UUID_SIZE);
    return gtid;
}

/* Returns whether it was known already. */
static bool know_uuid(struct gap_feed *feed, const uint8_t uuid[UUID_SIZE])
{
    struct gtid mark = first_of_uuid(uuid);
    if (gtid_set_has(feed->progress.known, &mark))
        return true;
    gtid_set_add(feed->progress.known, &mark);
    feed->tracker->is_dirty = true;
    return false;
}

static void know_uuids(struct gap_feed *feed, const struct gtid_set *set)
{
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; set && gtid_set_next(set, &cursor, &range);)
        know_uuid(feed, range.gtid.uuid);
}

static void mysql_check_uuid(struct gap_feed *feed, struct sequence *sequence,
                             const struct gtid *gtid, int64_t now_ms)
{
    if (sequence->has_begun)
        return;
    struct gtid untagged = first_of_uuid(gtid->uuid);
    const struct sequence *plain = gap_find_sequence(feed->tracker, &untagged);
    if (plain && plain->is_group)
        gap_mark_group(feed->tracker, sequence, now_ms);

    const struct timeline *current = store_current(feed->store);
    assert(current); /* the transaction came from a timeline */
    know_uuid(feed, current->origin.uuid);
    if (feed->progress.surveyed_timeline == current->number && !know_uuid(feed, gtid->uuid))
        gap_add_finding(feed->tracker, sequence, FINDING_UNKNOWN_UUID, gtid, now_ms);
}

static void subtract(struct gtid_set **set, const struct gtid_set *part)
{
    if (!part || gtid_set_is_empty(part))
        return;
    struct gtid_set *rest = gtid_set_missing(part, *set);
    gtid_set_free(*set);
    *set = rest;
}

/*
 * The store also counts as executed what no transaction has brought. A timeline's hole is a loss,
 * so it becomes a gap. Its base is history, so it makes no gap, but neither does it fill one: the
 * replicas still lack those transactions.
 */
static void absorb_executed(struct gap_feed *feed)
{
    struct gtid_set *executed = gtid_set_copy(store_executed(feed->store));
    uint32_t timelines = store_timeline_count(feed->store);
    for (uint32_t number = 1; number <= timelines; number++)
        subtract(&executed, store_timeline(feed->store, number)->hole);

    int64_t now_ms = wall_ms();
    know_uuids(feed, store_current(feed->store)->base);
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(executed, &cursor, &range);) {
        /* One look at each source is enough, and not one at each interval. */
        cursor = (struct gtid_cursor){.source = cursor.source + (cursor.range > 0)};
        struct sequence *sequence = gap_sequence(feed->tracker, &range.gtid);
        if (sequence)
            mysql_check_uuid(feed, sequence, &range.gtid, now_ms);
    }
    gap_advance_to(feed->tracker, executed, now_ms);

    for (uint32_t number = 1; number <= timelines; number++)
        subtract(&executed, store_timeline(feed->store, number)->base);
    gap_fill_from(feed->tracker, executed, now_ms);
    gtid_set_free(executed);
}

static void mysql_take_opening(struct gap_feed *feed, const struct binlog_file *file, bool follows)
{
    /* After a plain rotation the opening set holds only what the tracker has seen. */
    if (!follows || file->timeline->number != feed->progress.position.timeline)
        absorb_executed(feed);
}

static void mysql_forget_lost(struct gap_tracker *tracker, const struct timeline *timeline)
{
    struct gtid_set *lost = gtid_set_missing(timeline->kept, timeline->state);
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(lost, &cursor, &range);) {
        struct sequence *sequence = gap_find_sequence(tracker, &range.gtid);
        if (sequence)
            gap_rewind(tracker, sequence, range.first - 1);
    }
    gtid_set_free(lost);
}

static const struct feed_flavour flavours[FLAVOUR_COUNT] = {
    [FLAVOUR_MARIADB] = {true, mariadb_take_opening, mariadb_forget_lost, mariadb_pass_restore},
    [FLAVOUR_MYSQL] = {false, mysql_take_opening, mysql_forget_lost, mysql_check_uuid},
};

static const struct feed_flavour *flavour_of(const struct gap_feed *feed)
{
    return &flavours[feed->tracker->flavour];
}

/* Moving through the log */

static void collect_earlier(struct gap_feed *feed, uint32_t timeline)
{
    gtid_set_free(feed->earlier);
    feed->earlier = timeline > 1 ? gtid_set_new(feed->tracker->flavour) : NULL;
    for (uint32_t number = 1; number < timeline; number++) {
        const struct timeline *before = store_timeline(feed->store, number);
        const struct gtid_set *had = before->kept ? before->kept : before->state;
        if (had)
            gtid_set_unite(feed->earlier, had);
    }
}

static void enter_timeline(struct gap_feed *feed, const struct timeline *timeline)
{
    feed->tracker->flavour = timeline->origin.flavour;
    for (uint32_t left = MAX(feed->progress.position.timeline, 1); left < timeline->number; left++)
        if (store_timeline(feed->store, left)->kept)
            flavour_of(feed)->forget_lost(feed->tracker, store_timeline(feed->store, left));
    gap_mature(feed->tracker, INT64_MAX);
    gap_mark_inherited(feed->tracker, true);
    collect_earlier(feed, timeline->number);
    feed->tracker->is_dirty = true;
}

static void enter_file(struct gap_feed *feed, const struct binlog_file *file, bool follows)
{
    if (file->timeline->number != feed->progress.position.timeline)
        enter_timeline(feed, file->timeline);
    flavour_of(feed)->take_opening(feed, file, follows);
    feed->progress.position = binlog_file_position(file, file->header.end);
    /* The file before may be purged soon, so it should not be needed again. */
    feed->tracker->is_dirty |= flavour_of(feed)->replays;
}

static void take_txns(struct gap_feed *feed, const struct txn *txns, size_t count)
{
    int64_t now_ms = wall_ms();
    const struct gtid *latest = NULL;
    for (const struct txn *txn = txns; txn < txns + count; txn++) {
        /* What a failed sync or a power loss took from the log comes a second time. */
        if (txn->end <= feed->progress.position.offset)
            continue;
        feed->progress.position.offset = txn->end;
        struct sequence *sequence = txn->has_gtid ? gap_sequence(feed->tracker, &txn->gtid) : NULL;
        if (!sequence)
            continue;
        latest = &txn->gtid;
        bool may_be_known = false;
        if (unlikely(latest->number != sequence->highest + 1 || !sequence->has_begun)) {
            flavour_of(feed)->before_surprise(feed, sequence, latest, now_ms);
            may_be_known = feed->earlier && gtid_set_has(feed->earlier, latest);
        }
        gap_arrive(feed->tracker, sequence, latest, may_be_known, now_ms);
        feed->arrivals++;
    }
    if (latest)
        feed->latest = *latest;
}

/* Reading the log again */

struct gap_replay {
    struct gap_feed *feed; /* NULL once that has closed */
    struct binlog_file *file;
    struct log_reader reader;
    struct txn *txns;
    size_t count, capacity;
    enum log_status status;
    struct error err;
};

static void catch_up(struct gap_feed *feed, bool follows);

static void read_slice(void *arg)
{
    struct gap_replay *replay = arg;
    uint64_t enough = replay->reader.offset + REPLAY_SLICE;
    while (replay->status == LOG_OK && replay->reader.offset < enough) {
        replay->txns =
            array_grow(replay->txns, &replay->capacity, replay->count + 1, sizeof *replay->txns);
        replay->status = log_read_txn(&replay->reader, &replay->txns[replay->count], &replay->err);
        replay->count += replay->status == LOG_OK;
    }
}

/* Goes on behind what cannot be read, and takes the numbers in it for seen. */
static void pass_over(struct gap_feed *feed, const struct binlog_file *file,
                      const struct error *cause)
{
    log_warning("gaps in the rest of %s go unnoticed: %s", file->name, cause->message);
    feed->progress.position.offset = file->size;
    if (file != store_newest_file(feed->store))
        return;
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(file->timeline->state, &cursor, &range);) {
        struct sequence *sequence = gap_sequence(feed->tracker, &range.gtid);
        if (sequence)
            gap_skip_to(feed->tracker, sequence, range.highest);
    }
}

static void take_slice(void *arg)
{
    struct gap_replay *replay = arg;
    struct gap_feed *feed = replay->feed;
    if (feed) {
        bool is_whole = replay->status == LOG_OK || replay->status == LOG_END;
        take_txns(feed, replay->txns, replay->count);
        if (!is_whole)
            pass_over(feed, replay->file, &replay->err);
        feed->replay = NULL;
        catch_up(feed, is_whole && feed->progress.position.offset >= replay->file->size);
    }
    log_reader_free(&replay->reader);
    binlog_file_release(replay->file);
    free(replay->txns);
    free(replay);
}

static bool start_slice(struct gap_feed *feed, struct binlog_file *file, struct error *err)
{
    if (!binlog_file_hold(file, err))
        return false;
    feed->replay = xcalloc(1, sizeof *feed->replay);
    feed->replay->feed = feed;
    feed->replay->file = file;
    feed->replay->reader = log_reader_at(file->fd, file->name, file->header.has_checksums,
                                         feed->progress.position.offset, file->size);
    lane_submit(feed->lane, read_slice, take_slice, feed->replay);
    return true;
}

static bool is_in(const struct gap_feed *feed, const struct binlog_file *file)
{
    return feed->progress.position.timeline == file->timeline->number &&
           feed->progress.position.file == file->number;
}

/* `follows` if the tracker has seen the whole of its own file, should that be gone. */
static void catch_up(struct gap_feed *feed, bool follows)
{
    struct binlog_file *file = store_file_from(feed->store, feed->progress.position);
    for (; file; file = store_file_after(feed->store, file)) {
        if (!is_in(feed, file))
            enter_file(feed, file, follows);
        follows = feed->progress.position.offset >= file->size;
        if (follows)
            continue;
        struct error err;
        if (start_slice(feed, file, &err))
            return;
        pass_over(feed, file, &err);
    }
}

bool gap_feed_is_current(const struct gap_feed *feed)
{
    return !feed->replay;
}

/* Observing the store. While the log is read again, that will come to these changes too. */

static void on_appended(void *arg, struct binlog_file *file, const struct txn *txns, size_t count)
{
    struct gap_feed *feed = arg;
    if (!feed->replay && is_in(feed, file))
        take_txns(feed, txns, count);
}

static void on_file_begun(void *arg, struct binlog_file *file)
{
    struct gap_feed *feed = arg;
    struct log_position position = feed->progress.position;
    if (!feed->replay && log_position_compare(binlog_file_position(file, 0), position) > 0)
        enter_file(feed, file, position.timeline != 0);
}

static void on_base_changed(void *arg, struct timeline *timeline UNUSED)
{
    struct gap_feed *feed = arg;
    if (!flavour_of(feed)->replays && feed->progress.position.timeline)
        absorb_executed(feed);
}

/* What the primary tells */

void gap_feed_survey(struct gap_feed *feed, const struct gtid_set *executed)
{
    feed->progress.surveyed_timeline = feed->progress.position.timeline;
    feed->tracker->is_dirty = true;
    if (feed->tracker->flavour == FLAVOUR_MYSQL) {
        know_uuids(feed, executed);
        know_uuids(feed, store_executed(feed->store));
    }
}

void gap_feed_join_group(struct gap_feed *feed, const uint8_t uuid[UUID_SIZE])
{
    struct gap_tracker *tracker = feed->tracker;
    struct gtid untagged = first_of_uuid(uuid);
    know_uuid(feed, uuid);
    gap_sequence(tracker, &untagged);
    for (size_t i = gap_sequence_index(tracker, &untagged);
         i < tracker->sequence_count &&
         !memcmp(tracker->sequences[i]->source.uuid, uuid, UUID_SIZE);
         i++)
        gap_mark_group(tracker, tracker->sequences[i], wall_ms());
}

/* Saving */

struct gap_save {
    struct gap_feed *feed;
    done_fn *done;
    void *arg;
};

static void on_saved(void *arg, const struct error *failure)
{
    struct gap_save *save = arg;
    struct gap_feed *feed = save->feed;
    feed->saves_under_way--;
    if (save->done)
        save->done(save->arg, failure);
    else if (failure && !feed->is_failing)
        log_warning("cannot save the gaps, and will try again: %s", failure->message);
    feed->is_failing = failure != NULL;
    feed->must_save_whole |= feed->is_failing;
    free(save);
}

void gap_feed_save(struct gap_feed *feed, done_fn *done, void *arg)
{
    /* A replay starts behind the young gaps, so it would not find them again. */
    if (flavour_of(feed)->replays)
        gap_mature(feed->tracker, INT64_MAX);
    struct state_batch *batch =
        gap_records_batch(feed->tracker, &feed->progress, feed->must_save_whole);
    feed->must_save_whole = false;
    feed->saved_position = feed->progress.position;
    feed->saves_under_way++;
    struct gap_save save = {feed, done, arg};
    state_commit(feed->state, batch, on_saved, xmemdup(&save, sizeof save));
}

bool gap_feed_wants_save(const struct gap_feed *feed)
{
    return !feed->saves_under_way && (feed->tracker->is_dirty || feed->must_save_whole);
}

bool gap_feed_has_moved(const struct gap_feed *feed)
{
    return !feed->saves_under_way && flavour_of(feed)->replays &&
           log_position_compare(feed->progress.position, feed->saved_position) != 0;
}

/* Starting and stopping */

static bool load(struct gap_feed *feed, struct error *err)
{
    if (!gap_records_load(feed->state, feed->tracker, &feed->progress, err))
        return false;
    return feed->progress.position.timeline <= store_timeline_count(feed->store) ||
           fail(err, "the saved gaps belong to a timeline that is not stored");
}

static void start_afresh(struct gap_feed *feed, size_t max_open, struct gap_listener listener)
{
    gap_tracker_free(feed->tracker);
    gtid_set_free(feed->progress.known);
    feed->tracker = gap_tracker_new(max_open, listener);
    feed->progress = (struct gap_progress){.known = gtid_set_new(FLAVOUR_MYSQL)};
}

struct gap_feed *gap_feed_open(struct store *store, struct state *state, struct lane *background,
                               size_t max_open, struct gap_listener listener)
{
    struct gap_feed *feed = xcalloc(1, sizeof *feed);
    feed->store = store;
    feed->state = state;
    feed->lane = background;
    start_afresh(feed, max_open, listener);
    struct error err;
    if (!load(feed, &err)) {
        log_warning("%s, so gaps are detected afresh", err.message);
        start_afresh(feed, max_open, listener);
        feed->must_save_whole = true;
    }
    feed->saved_position = feed->progress.position;
    collect_earlier(feed, feed->progress.position.timeline);

    struct binlog_file *newest = store_newest_file(store);
    if (newest && flavours[newest->header.flavour].replays)
        catch_up(feed, false);
    else if (newest)
        enter_file(feed, newest, false);

    feed->observer = (struct store_observer){
        .appended = on_appended,
        .file_begun = on_file_begun,
        .base_changed = on_base_changed,
        .arg = feed,
    };
    store_observe(store, &feed->observer);
    return feed;
}

void gap_feed_close(struct gap_feed *feed)
{
    if (!feed)
        return;
    store_unobserve(feed->store, &feed->observer);
    if (feed->replay) {
        feed->replay->feed = NULL;
        lane_drain(feed->lane); /* the slice holds a file of the store */
    }

    state_drain(feed->state);
    gap_mature(feed->tracker, INT64_MAX);
    if (gap_feed_wants_save(feed) || feed->arrivals)
        gap_feed_save(feed, NULL, NULL);
    state_drain(feed->state);

    gap_tracker_free(feed->tracker);
    gtid_set_free(feed->progress.known);
    gtid_set_free(feed->earlier);
    free(feed);
}
