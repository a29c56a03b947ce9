/* SHOW HOLES: the parts of the primaries' history that the relay has gone on without. */
#include "common/mem.h"
#include "proxy/admin/tables.h"
#include "store/store.h"

struct hole_listing {
    uint32_t timeline;
    size_t rows; /* of that timeline so far; the hole before its first file counts as one */
};

static void put_hole_before_timeline(struct statement *statement, const struct timeline *timeline)
{
    result_uint(statement, timeline->number);
    result_null(statement);
    result_null(statement);
    result_take(statement, gtid_set_format_state(timeline->hole));
    result_text(statement, "transactions that the primary had purged, given up with START REPLICA "
                           "FORCE");
}

static void put_file_hole(struct statement *statement, const struct timeline *timeline,
                          const struct file_hole *hole)
{
    result_uint(statement, timeline->number);
    result_text(statement, hole->name);
    result_uint(statement, hole->offset);
    result_take(statement, gtid_set_format_state(hole->missing));
    result_text(statement, hole_cause_texts[hole->cause]);
}

static bool more_holes(struct statement *statement, void *cursor)
{
    struct hole_listing *listing = cursor;
    const struct timeline *timeline =
        store_timeline(statement_host(statement)->store, listing->timeline);
    if (!timeline)
        return false;
    const struct file_holes *holes = &timeline->file_holes;
    size_t row = listing->rows++;
    if (row > holes->count)
        *listing = (struct hole_listing){.timeline = timeline->number + 1};
    else if (row == 0 && timeline->hole)
        put_hole_before_timeline(statement, timeline);
    else if (row > 0 && file_hole_is_open(timeline, &holes->items[row - 1]))
        put_file_hole(statement, timeline, &holes->items[row - 1]);
    return true;
}

static bool show_holes(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Timeline", VALUE_UINT},     {"File", VALUE_TEXT},  {"Position", VALUE_UINT},
        {"Missing_Gtid", VALUE_TEXT}, {"Cause", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    struct hole_listing listing = {.timeline = 1};
    result_continue(statement, more_holes, free, xmemdup(&listing, sizeof listing));
    return true;
}

const struct command hole_commands[] = {
    {"SHOW HOLES", NULL, ACCESS_READ, false,
     "Lists the parts of the history that the relay lacks, and that no replica can cross.",
     show_holes},
    {0},
};
