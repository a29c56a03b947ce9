/* The statements for sequences, gaps and findings. */
#include "proxy/gaps/gaps.h"
#include "common/clock.h"
#include "common/mem.h"
#include "proxy/admin/tables.h"
#include "proxy/gaps/gap_text.h"

#include <inttypes.h>

static struct gap_feed *feed_of(const struct statement *statement)
{
    return gaps_feed(statement_host(statement)->gaps);
}

/* Sequences are never removed, so a listing may hold on to one. */
struct gap_listing {
    const struct sequence *sequence; /* the one to list next, or NULL at the end */
    uint64_t number;                 /* its gaps below this have been listed */
    size_t filled_listed, filled_count;
    struct gap filled[]; /* copies */
};

static struct gap_listing *listing_new(const struct gap_tracker *tracker, size_t filled_room)
{
    struct gap_listing *listing = xcalloc(1, sizeof *listing + filled_room * sizeof(struct gap));
    listing->sequence = tracker->sequence_count ? tracker->sequences[0] : NULL;
    return listing;
}

static void next_sequence(const struct gap_tracker *tracker, struct gap_listing *listing)
{
    size_t index = gap_sequence_index(tracker, &listing->sequence->source) + 1;
    listing->sequence = index < tracker->sequence_count ? tracker->sequences[index] : NULL;
    listing->number = 0;
}

static bool begin_listing(struct statement *statement, const struct heading *columns, size_t count,
                          result_more_fn *more, struct error *err)
{
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, count);
    result_continue(statement, more, free, listing_new(feed_of(statement)->tracker, 0));
    return true;
}

static bool more_sequences(struct statement *statement, void *cursor)
{
    const struct gap_tracker *tracker = feed_of(statement)->tracker;
    const struct sequence *sequence = ((struct gap_listing *)cursor)->sequence;
    if (!sequence)
        return false;
    if (sequence->has_begun) {
        result_text(statement, sequence_name(tracker->flavour, sequence).text);
        result_uint_if(statement, sequence->highest < UINT64_MAX, sequence->highest + 1);
        result_uint(statement, sequence->gap_count - sequence->expired_count);
        result_uint(statement, sequence->expired_count - sequence->explained_count);
        result_uint(statement, sequence->out_of_order);
    }
    next_sequence(tracker, cursor);
    return true;
}

static bool show_sequences(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Source", VALUE_TEXT},       {"Next", VALUE_UINT},         {"Open_Gaps", VALUE_UINT},
        {"Expired_Gaps", VALUE_UINT}, {"Out_Of_Order", VALUE_UINT},
    };
    return begin_listing(statement, columns, ARRAY_LEN(columns), more_sequences, err);
}

static bool more_findings(struct statement *statement, void *cursor)
{
    const struct gap_tracker *tracker = feed_of(statement)->tracker;
    const struct sequence *sequence = ((struct gap_listing *)cursor)->sequence;
    if (!sequence)
        return false;
    for (enum finding_kind kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        const struct gap_finding *finding = &sequence->findings[kind];
        if (!finding->count)
            continue;
        result_text(statement, sequence_name(tracker->flavour, sequence).text);
        result_text(statement, finding_name(kind));
        result_uint(statement, finding->count);
        result_text(statement, finding_gtid(tracker->flavour, sequence, kind).text);
        result_time(statement, finding->first_ms / 1000);
        result_time(statement, finding->last_ms / 1000);
        result_text(statement, finding_text(kind));
    }
    next_sequence(tracker, cursor);
    return true;
}

static bool show_findings(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Source", VALUE_TEXT},    {"Kind", VALUE_TEXT},     {"Count", VALUE_UINT},
        {"Last_Gtid", VALUE_TEXT}, {"First_At", VALUE_TIME}, {"Last_At", VALUE_TIME},
        {"Note", VALUE_TEXT},
    };
    return begin_listing(statement, columns, ARRAY_LEN(columns), more_findings, err);
}

static void add_gap_row(struct statement *statement, const struct gap *gap)
{
    int64_t lifetime_ms = (int64_t)statement_config(statement)->gaps.expire_after_ms;
    result_uint(statement, gap->id);
    result_text(statement, sequence_name(feed_of(statement)->tracker->flavour, gap->sequence).text);
    result_uint(statement, gap->first);
    result_uint(statement, gap->last);
    result_text(statement, gap_state_name(gap));
    result_time(statement, gap->detected_ms / 1000);
    if (gap_is_filled(gap))
        result_null(statement);
    else if (gap->state == GAP_EXPIRED)
        result_time(statement, gap->settled_ms / 1000);
    else
        result_time(statement, (gap->detected_ms + lifetime_ms) / 1000);
    result_text(statement, gap_note_text(gap).text);
}

static bool more_gaps(struct statement *statement, void *cursor)
{
    struct gap_listing *listing = cursor;
    if (!listing->sequence) {
        if (listing->filled_listed == listing->filled_count)
            return false;
        add_gap_row(statement, &listing->filled[listing->filled_listed++]);
        return true;
    }
    const struct gap *gap = gap_at_or_after(listing->sequence, listing->number);
    if (gap) {
        add_gap_row(statement, gap);
        listing->number = gap->last + 1;
    } else {
        next_sequence(feed_of(statement)->tracker, listing);
    }
    return true;
}

static int compare_ids(const void *a, const void *b)
{
    const struct gap *left = a, *right = b;
    return (left->id > right->id) - (left->id < right->id);
}

static struct gap_listing *listing_with_filled(const struct gap_tracker *tracker)
{
    struct gap_listing *listing =
        listing_new(tracker, tracker->counts[GAP_FILLED] + tracker->counts[GAP_BRIEF]);
    const struct gap *gap;
    for (size_t state = GAP_FILLED; state <= GAP_BRIEF; state++) {
        TAILQ_FOREACH (gap, &tracker->queues[state], link)
            listing->filled[listing->filled_count++] = *gap;
    }
    qsort(listing->filled, listing->filled_count, sizeof *gap, compare_ids);
    return listing;
}

static bool show_gaps(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Id", VALUE_UINT},         {"Source", VALUE_TEXT}, {"First", VALUE_UINT},
        {"Last", VALUE_UINT},       {"State", VALUE_TEXT},  {"Detected_At", VALUE_TIME},
        {"Expires_At", VALUE_TIME}, {"Note", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    const struct gap_tracker *tracker = feed_of(statement)->tracker;
    result_begin(statement, columns, ARRAY_LEN(columns));
    struct gap_listing *listing =
        statement_said(statement, "ALL") ? listing_with_filled(tracker) : listing_new(tracker, 0);
    statement_set_memory(statement, listing->filled_count * sizeof(struct gap));
    result_continue(statement, more_gaps, free, listing);
    return true;
}

static bool expect_gap(struct statement *statement, struct gap **gap, struct error *err)
{
    uint64_t id;
    if (!expect_uint(statement, "a gap's id", &id, err) || !expect_end(statement, err))
        return false;
    *gap = gap_find_id(feed_of(statement)->tracker, id);
    return *gap || fail(err, "there is no gap %" PRIu64 "; SHOW ALL GAPS lists them", id);
}

static bool answer_when_saved(struct statement *statement)
{
    gap_feed_save(feed_of(statement), statement_done, statement_defer(statement));
    return true;
}

static bool expire_gap(struct statement *statement, struct error *err)
{
    struct gap *gap;
    if (!expect_gap(statement, &gap, err))
        return false;
    if (gap_is_filled(gap))
        return fail(err, "gap %" PRIu64 " is filled, so it cannot expire", gap->id);
    if (gap->state != GAP_EXPIRED)
        gap_expire(feed_of(statement)->tracker, gap, GAP_NOTE_BY_OPERATOR, wall_ms());
    return answer_when_saved(statement);
}

static bool delete_gap(struct statement *statement, struct error *err)
{
    struct gap *gap;
    if (!expect_gap(statement, &gap, err))
        return false;
    gap_delete(feed_of(statement)->tracker, gap);
    return answer_when_saved(statement);
}

static bool reset_findings(struct statement *statement, struct error *err)
{
    if (!expect_end(statement, err))
        return false;
    gap_reset_findings(feed_of(statement)->tracker);
    return answer_when_saved(statement);
}

const struct command gap_commands[] = {
    {"SHOW SEQUENCES", NULL, ACCESS_READ, false,
     "The next expected number of each domain, or uuid and tag.", show_sequences},
    {"SHOW [ALL] GAPS", NULL, ACCESS_READ, false,
     "Missing ranges of GTIDs. ALL adds those that were filled lately.", show_gaps},
    {"EXPIRE GAP", "id", ACCESS_ADMIN, true, "Stops waiting for an open gap.", expire_gap},
    {"DELETE GAP", "id", ACCESS_ADMIN, true, "Forgets a gap. What is relayed does not change.",
     delete_gap},
    {"SHOW GAP FINDINGS", NULL, ACCESS_READ, false,
     "Numbers that went backwards or came twice, unknown uuids, and other oddities.",
     show_findings},
    {"RESET GAP FINDINGS", NULL, ACCESS_ADMIN, true, "Forgets the findings so far.",
     reset_findings},
    {0},
};
