/*
 * Finds a GTID, a time, what a replica lacks, or the GTID state at an offset. A lookup takes turns
 * between the loop, where it jumps, and a worker, where it scans up to the place at which the index
 * can help again.
 */
#include "index/sparse/locate.h"

#include "common/clock.h"
#include "common/mem.h"
#include "index/sparse/sparse_private.h"

#include <event2/event.h>

#define SLICE_BYTES MIB

struct lookup_kind {
    span_test_fn *can_pass;
    enum scan_unit unit;
    /* On the worker. It ends the slice when it has an outcome. */
    bool (*visit)(void *lookup, const struct scan_item *item);
    bool is_in_one_file;
};

struct lookup {
    struct sparse *index;
    const struct lookup_kind *kind;
    located_fn *done;
    void *arg;
    struct event *first_turn;
    struct scan *scan;
    struct binlog_file *file; /* the scan's, or NULL */
    uint64_t at;              /* where the next jump or slice starts */

    /* The question, by kind. */
    uint64_t offset;
    struct gtid gtid;
    int64_t time;
    struct gtid_set *applied;
    uint64_t passed_up_to; /* for locate_unapplied, an offset in its first file; otherwise 0 */

    /* The worker owns the rest during a slice. */
    struct gtid_set *state; /* at `at`, for locate_state */
    struct gtid_set *kept;  /* a copy of the timeline's, or NULL */
    bool has_passed_earlier_time;
    enum { SEARCHING, FOUND, NOT_FOUND, FAILED } outcome;
    struct txn txn;
    struct error failure;
};

/* The kinds */

static bool ends_by_offset(void *arg, const struct span *span)
{
    const struct lookup *lookup = arg;
    return span->end <= lookup->offset;
}

static bool visit_for_offset(void *arg, const struct scan_item *item)
{
    struct lookup *lookup = arg;
    struct txn_opening opening;
    if (event_is_gtid(event_type(item->event.bytes))) {
        if (!event_read_gtid(&item->event, &opening, &lookup->failure))
            lookup->outcome = FAILED;
        else if (!opening.is_anonymous)
            gtid_set_add(lookup->state, &opening.gtid);
    }
    return lookup->outcome == SEARCHING && item->offset + item->event.size < lookup->offset;
}

static bool lacks_gtid(void *arg, const struct span *span)
{
    const struct gtid *gtid = &((const struct lookup *)arg)->gtid;
    struct gtid_range range;
    if (!gtid_set_has(span->gtids, gtid))
        return true;
    /* A MariaDB set has every number up to its highest, though the stretch began later. */
    return gtid_set_flavour(span->gtids) == FLAVOUR_MARIADB &&
           gtid_set_find_server(span->gtids, gtid->domain, gtid->server_id, &range) &&
           gtid->number < range.first;
}

static bool is_served(const struct lookup *lookup, const struct txn *txn)
{
    return txn && txn->has_gtid && (!lookup->kept || gtid_set_has(lookup->kept, &txn->gtid));
}

static bool stop_at(struct lookup *lookup, const struct txn *txn)
{
    lookup->txn = *txn;
    lookup->outcome = FOUND;
    return false;
}

static bool visit_for_gtid(void *arg, const struct scan_item *item)
{
    struct lookup *lookup = arg;
    const struct txn *txn = item->completed;
    return !is_served(lookup, txn) || !gtid_equal(&txn->gtid, &lookup->gtid) ||
           stop_at(lookup, txn);
}

static bool is_earlier(void *arg, const struct span *span)
{
    struct lookup *lookup = arg;
    bool has_gtids = !gtid_set_is_empty(span->gtids);
    lookup->has_passed_earlier_time |= has_gtids && span->latest_time < lookup->time;
    return !has_gtids || span->latest_time < lookup->time;
}

static bool visit_for_time(void *arg, const struct scan_item *item)
{
    struct lookup *lookup = arg;
    const struct txn *txn = item->completed;
    if (!is_served(lookup, txn))
        return true;
    lookup->has_passed_earlier_time |= txn->time < lookup->time;
    return txn->time < lookup->time || stop_at(lookup, txn);
}

static bool ends_by_from(const struct lookup *lookup, uint64_t end)
{
    return lookup->passed_up_to && end <= lookup->passed_up_to;
}

/* MariaDB's numbers can go backwards, so its position alone may not cover all that it has. */
static bool is_applied(void *arg, const struct span *span)
{
    const struct lookup *lookup = arg;
    return ends_by_from(lookup, span->end) || gtid_position_covers(lookup->applied, span->gtids) ||
           gtid_set_covers(lookup->applied, span->gtids);
}

static bool visit_for_unapplied(void *arg, const struct scan_item *item)
{
    struct lookup *lookup = arg;
    const struct txn *txn = item->completed;
    return !is_served(lookup, txn) || ends_by_from(lookup, txn->end) ||
           gtid_position_has(lookup->applied, &txn->gtid) ||
           gtid_set_has(lookup->applied, &txn->gtid) || stop_at(lookup, txn);
}

static const struct lookup_kind by_offset = {ends_by_offset, SCAN_EVENTS, visit_for_offset, true};
static const struct lookup_kind by_gtid = {lacks_gtid, SCAN_TXNS, visit_for_gtid, false};
static const struct lookup_kind by_time = {is_earlier, SCAN_TXNS, visit_for_time, false};
static const struct lookup_kind by_applied = {is_applied, SCAN_TXNS, visit_for_unapplied, false};

/* The answer */

/* The first transaction of such a time may be one that the relay does not hold. */
static void refuse_time_before_log(struct lookup *lookup)
{
    const struct store *store = lookup->index->store;
    const struct binlog_file *oldest = store_oldest_file(store);
    if (!oldest || lookup->has_passed_earlier_time || lookup->time >= oldest->header.time ||
        (lookup->outcome == FOUND && lookup->time == lookup->txn.time))
        return;
    struct gtid_set *purged = store_purged(store);
    if (!gtid_set_is_empty(purged)) {
        lookup->outcome = FAILED;
        error_set(&lookup->failure, 0,
                  "%s is before the oldest stored binlog, %s, which begins at %s UTC; earlier "
                  "transactions are purged or were never mirrored, so ask for that time or later",
                  utc_format(lookup->time).text, oldest->name,
                  utc_format(oldest->header.time).text);
    }
    gtid_set_free(purged);
}

static void answer(struct lookup *lookup)
{
    if (lookup->kind == &by_time && lookup->outcome != FAILED)
        refuse_time_before_log(lookup);
    struct located located = {0};
    if (lookup->outcome == FOUND) {
        uint64_t offset = lookup->state ? lookup->offset : lookup->txn.start;
        located = (struct located){.is_found = true,
                                   .flavour = lookup->file->header.flavour,
                                   .file = lookup->file->name,
                                   .position = binlog_file_position(lookup->file, offset),
                                   .gtid = lookup->txn.gtid,
                                   .time = lookup->txn.time,
                                   .state = lookup->state};
    }
    lookup->done(lookup->arg, &located, lookup->outcome == FAILED ? &lookup->failure : NULL);
    locate_cancel(lookup);
}

/* The loop's turn */

static void enter_file(struct lookup *lookup, struct binlog_file *file)
{
    lookup->passed_up_to = 0;
    if (file && !lookup->kind->is_in_one_file)
        file = sparse_skip_files(lookup->index, file, lookup->kind->can_pass, lookup);
    scan_seek(lookup->scan, file, 0, 0);
    lookup->file = file;
    gtid_set_free(lookup->kept);
    lookup->kept = file && file->timeline->kept ? gtid_set_copy(file->timeline->kept) : NULL;
    if (file)
        lookup->at = file->header.end;
    else
        lookup->outcome = NOT_FOUND;
}

/* Moves on to the next file, or finds the outcome, if nothing is left to read in this one. */
static void check_end(struct lookup *lookup)
{
    const struct store *store = lookup->index->store;
    const struct binlog_file *file = lookup->file;
    if (!lookup->kind->is_in_one_file) {
        if (lookup->at >= file->size)
            enter_file(lookup,
                       file->is_purged ? store_oldest_file(store) : store_file_after(store, file));
    } else if (lookup->offset > file->size || lookup->at > lookup->offset) {
        lookup->outcome = NOT_FOUND; /* the file was cut back, or the offset is inside an event */
    } else if (lookup->at == lookup->offset) {
        lookup->outcome = FOUND;
    }
}

static void take_turn(void *arg);

static void jump_and_scan(struct lookup *lookup)
{
    struct binlog_handle *handle = scan_handle(lookup->scan);
    struct jump jump =
        sparse_find_jump(lookup->index, handle, lookup->at, lookup->kind->can_pass, lookup);
    if (jump.is_cold) {
        binlog_fetch(handle, jump.cold_at, EVENT_HEADER_SIZE, take_turn, lookup);
        return;
    }
    if (jump.passed && lookup->state)
        gtid_set_merge(lookup->state, jump.passed);
    gtid_set_free(jump.passed);
    bool has_arrived = lookup->kind->is_in_one_file && jump.to == lookup->offset;
    scan_seek(lookup->scan, lookup->file, jump.to, has_arrived ? jump.to : UINT64_MAX);
    scan_read(lookup->scan, MIN(MAX(jump.ask_again_at, jump.to) - jump.to, SLICE_BYTES));
}

static void take_turn(void *arg)
{
    struct lookup *lookup = arg;
    if (lookup->outcome == SEARCHING)
        check_end(lookup);
    if (lookup->outcome == SEARCHING)
        jump_and_scan(lookup);
    else
        answer(lookup);
}

static void after_slice(void *arg, const struct scan_slice *slice)
{
    struct lookup *lookup = arg;
    lookup->at = slice->end;
    if (slice->failure) {
        lookup->outcome = FAILED;
        lookup->failure = *slice->failure;
    }
    take_turn(lookup);
}

static void on_first_turn(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    take_turn(arg);
}

static struct lookup *lookup_start(struct lookup question, struct binlog_file *file)
{
    struct lookup *lookup = xmemdup(&question, sizeof question);
    lookup->scan = scan_new((struct scan_plan){.lane = lookup->index->lanes.read,
                                               .unit = lookup->kind->unit,
                                               .visit = lookup->kind->visit,
                                               .on_slice = after_slice,
                                               .arg = lookup});
    lookup->first_turn = must_exist(evtimer_new(lookup->index->loop, on_first_turn, lookup));
    timer_start(lookup->first_turn, 0);
    enter_file(lookup, file);
    return lookup;
}

struct lookup *locate_state(struct sparse *index, const struct timeline *timeline, const char *name,
                            uint64_t offset, located_fn *done, void *arg)
{
    struct binlog_file *file = NULL;
    if (timeline)
        file = *name ? timeline_find_name(timeline, name) : timeline_first_file(timeline);
    struct lookup *lookup = lookup_start(
        (struct lookup){index, &by_offset, done, arg, .offset = MAX(offset, BINLOG_MAGIC_SIZE)},
        file);
    if (!file)
        return lookup;
    lookup->state = gtid_set_copy(file->header.opening);
    /* The format description has a checksum of its own kind, so the scan starts after it. */
    if (lookup->offset == BINLOG_MAGIC_SIZE)
        lookup->at = BINLOG_MAGIC_SIZE;
    else if (lookup->offset < file->header.end)
        lookup->at = BINLOG_MAGIC_SIZE + file->header.format_size;
    return lookup;
}

struct lookup *locate_gtid(struct sparse *index, const struct gtid *gtid, located_fn *done,
                           void *arg)
{
    return lookup_start((struct lookup){index, &by_gtid, done, arg, .gtid = *gtid},
                        store_oldest_file(index->store));
}

struct lookup *locate_time(struct sparse *index, int64_t time, located_fn *done, void *arg)
{
    return lookup_start((struct lookup){index, &by_time, done, arg, .time = time},
                        store_oldest_file(index->store));
}

struct lookup *locate_unapplied(struct sparse *index, const struct gtid_set *applied,
                                struct log_position from, located_fn *done, void *arg)
{
    struct lookup *lookup = lookup_start(
        (struct lookup){index, &by_applied, done, arg, .applied = gtid_set_copy(applied)},
        store_file_from(index->store, from));
    if (lookup->file &&
        log_position_compare(binlog_file_position(lookup->file, from.offset), from) == 0)
        lookup->passed_up_to = from.offset;
    return lookup;
}

static void lookup_release(void *arg)
{
    struct lookup *lookup = arg;
    gtid_set_free(lookup->state);
    gtid_set_free(lookup->applied);
    gtid_set_free(lookup->kept);
    free(lookup);
}

void locate_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    event_free(lookup->first_turn);
    scan_free(lookup->scan, lookup_release);
}
