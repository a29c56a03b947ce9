/*
 * Finds the end of each transaction. MySQL states a transaction's length in its GTID event since
 * 8.0.2. For older files, and for MariaDB, the events themselves have to tell.
 */
#include "binlog/txn.h"

#include "common/mem.h"

void txn_list_append(struct txn_list *list, const struct txn *txns, size_t count)
{
    if (list->count + count > list->capacity)
        list->items = array_grow(list->items, &list->capacity, list->count + count, sizeof *txns);
    memcpy(list->items + list->count, txns, count * sizeof *txns);
    list->count += count;
}

static bool is_begin(const struct binlog_event *event)
{
    return event_query_is(event, "BEGIN") || event_query_begins_with(event, "XA START ");
}

static bool is_commit_or_rollback(const struct binlog_event *event)
{
    return event_query_is(event, "COMMIT") || event_query_is(event, "ROLLBACK") ||
           event_query_begins_with(event, "XA ROLLBACK ") ||
           event_query_begins_with(event, "XA COMMIT ");
}

/* For an event after the first of a transaction that states no length. */
static bool ends_txn(struct txn_tracker *tracker, const struct binlog_event *event)
{
    switch (event_type(event->bytes)) {
    case EVENT_INTVAR:
    case EVENT_RAND:
    case EVENT_USER_VAR:
    case EVENT_TABLE_MAP:
    case EVENT_ANNOTATE_ROWS:
    case EVENT_ROWS_QUERY:
        return false;
    case EVENT_XID:
    case EVENT_XA_PREPARE:
        return true;
    case EVENT_QUERY:
        if (!tracker->is_standalone)
            return is_commit_or_rollback(event);
        tracker->is_standalone = tracker->txn.first_type == EVENT_MARIADB_GTID || !is_begin(event);
        return tracker->is_standalone;
    default:
        return tracker->is_standalone;
    }
}

static bool open_txn(struct txn_tracker *tracker, const struct binlog_event *event,
                     struct error *err)
{
    struct txn *txn = &tracker->txn;
    txn->start = tracker->offset;
    txn->time = event_time(event->bytes);
    txn->first_type = event_type(event->bytes);
    struct txn_opening opening;
    if (!event_is_gtid(txn->first_type)) {
        /* A lone event, or the BEGIN that opens a transaction in a file from before GTIDs. */
        opening =
            (struct txn_opening){.is_anonymous = true, .length = is_begin(event) ? 0 : event->size};
    } else if (!event_read_gtid(event, &opening, err)) {
        return false;
    } else if (txn->first_type != EVENT_MARIADB_GTID) {
        opening.is_standalone = true; /* on MySQL, unless a BEGIN follows */
    }
    txn->gtid = opening.gtid;
    txn->has_gtid = !opening.is_anonymous;
    tracker->is_standalone = opening.is_standalone;
    tracker->announced_end = opening.length ? txn->start + MIN(opening.length, INT64_MAX) : 0;
    return true;
}

bool txn_track(struct txn_tracker *tracker, const struct binlog_event *event, struct error *err)
{
    bool is_first = !tracker->is_open;
    if (is_first && !open_txn(tracker, event, err))
        return false;
    if (!is_first && event_is_gtid(event_type(event->bytes)))
        return fail(err, "a transaction begins before the one before it has ended");

    tracker->offset += event->size;
    if (!tracker->announced_end)
        tracker->is_open = is_first || !ends_txn(tracker, event);
    else if (tracker->offset <= tracker->announced_end)
        tracker->is_open = tracker->offset < tracker->announced_end;
    else
        return fail(err, "the transaction is longer than its GTID event says");

    if (!tracker->is_open) {
        tracker->txn.end = tracker->offset;
        tracker->txn.last_size = event->size;
        tracker->txn.last_stamp = event_stamp(event->bytes);
    }
    return true;
}
