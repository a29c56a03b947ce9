/* Chooses the note of a MySQL gap from the primary's GTID sets. */
#include "proxy/gaps/gap_inquiry.h"

/* Two, because the first may have been sent before logged_then was noted. */
#define CONVINCING_HEARTBEATS 2

/*
 * Whether the relay has read all that was logged_then. A heartbeat comes only at the end of the
 * log, and a transaction that the primary did not have then lies after those that it had.
 */
static bool has_read_past(const struct gap_inquiry *inquiry, const struct ingest_counters *now)
{
    const struct ingest_counters *then = &inquiry->ingest_then;
    return now->heartbeats >= then->heartbeats + CONVINCING_HEARTBEATS ||
           (now->arrivals > then->arrivals && !gtid_set_has(inquiry->logged_then, &now->latest) &&
            !gtid_set_has(inquiry->purged, &now->latest));
}

void gap_inquiry_begin(struct gap_inquiry *inquiry, const struct primary_view *view,
                       const struct ingest_counters *ingest)
{
    inquiry->purged = view->purged;
    inquiry->logged = gtid_set_missing(view->purged, view->executed);
    inquiry->owned = gtid_set_parse_owned(view->owned);
    inquiry->awaits_logged_gtids = false;
    inquiry->has_read_logged_then = inquiry->logged_then && has_read_past(inquiry, ingest);
}

static bool meets(const struct gtid_set *set, const struct gap *gap)
{
    struct gtid last = gap->sequence->source;
    last.number = gap->last;
    return gtid_set_has_any(set, &last, gap->first);
}

/* A gap of several numbers gets the most serious note that fits any of them. */
enum gap_note gap_inquiry_judge(void *arg, const struct gap *gap)
{
    struct gap_inquiry *inquiry = arg;
    if (inquiry->has_read_logged_then && meets(inquiry->logged_then, gap))
        return GAP_NOTE_LOST;
    if (meets(inquiry->logged, gap)) {
        inquiry->awaits_logged_gtids = true;
        return GAP_NOTE_ON_ITS_WAY;
    }
    if (meets(inquiry->owned, gap))
        return GAP_NOTE_OWNED;
    return meets(inquiry->purged, gap) ? GAP_NOTE_PURGED : GAP_NOTE_NEVER_ISSUED;
}

void gap_inquiry_end(struct gap_inquiry *inquiry, const struct ingest_counters *ingest)
{
    if (inquiry->has_read_logged_then || !inquiry->awaits_logged_gtids)
        gap_inquiry_reset(inquiry);
    if (inquiry->awaits_logged_gtids && !inquiry->logged_then) {
        inquiry->logged_then = inquiry->logged;
        inquiry->ingest_then = *ingest;
    } else {
        gtid_set_free(inquiry->logged);
    }
    gtid_set_free(inquiry->owned);
    inquiry->logged = inquiry->owned = NULL;
    inquiry->purged = NULL;
}

void gap_inquiry_reset(struct gap_inquiry *inquiry)
{
    gtid_set_free(inquiry->logged_then);
    inquiry->logged_then = NULL;
}
