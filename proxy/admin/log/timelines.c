/* SHOW TIMELINES. A chained relay reads it, and relies on a row for every timeline, in order. */
#include "proxy/admin/tables.h"

#include "common/mem.h"
#include "proxy/upstream/server/history.h"

static void result_gtids(struct statement *statement, const struct gtid_set *set,
                         char *(*format)(const struct gtid_set *))
{
    if (set)
        result_take(statement, format(set));
    else
        result_null(statement);
}

static void put_timeline(struct statement *statement, const struct timeline *timeline)
{
    const struct binlog_file *first = timeline_first_file(timeline);
    struct gtid_set *lost =
        timeline->kept ? history_lacking(timeline->state, timeline->kept) : NULL;
    result_uint(statement, timeline->number);
    result_text(statement, address_format(&timeline->origin.address).text);
    result_text(statement, first ? first->name : NULL);
    result_text(statement, first ? timeline_last_file(timeline)->name : NULL);
    result_gtids(statement, first ? first->header.opening : NULL, gtid_set_format);
    result_gtids(statement, timeline->state, gtid_set_format);
    result_uint(statement, timeline->origin.server_id);
    result_gtids(statement, timeline->base, gtid_set_format_state);
    result_gtids(statement, lost && !gtid_set_is_empty(lost) ? lost : NULL, gtid_set_format_state);
    result_gtids(statement, timeline->kept, gtid_set_format_state);
    result_gtids(statement, timeline->hole, gtid_set_format_state);
    gtid_set_free(lost);
}

static bool more_timelines(struct statement *statement, void *cursor)
{
    uint32_t *number = cursor;
    const struct timeline *timeline = store_timeline(statement_host(statement)->store, ++*number);
    if (timeline)
        put_timeline(statement, timeline);
    return timeline;
}

static bool show_timelines(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Timeline", VALUE_UINT},  {"Primary", VALUE_TEXT},    {"First_File", VALUE_TEXT},
        {"Last_File", VALUE_TEXT}, {"Start_Gtid", VALUE_TEXT}, {"End_Gtid", VALUE_TEXT},
        {"Server_Id", VALUE_UINT}, {"Base_Gtid", VALUE_TEXT},  {"Lost_Gtid", VALUE_TEXT},
        {"Kept_Gtid", VALUE_TEXT}, {"Hole_Gtid", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, more_timelines, free, xcalloc(1, sizeof(uint32_t)));
    return true;
}

const struct command timeline_commands[] = {
    {"SHOW TIMELINES", NULL, ACCESS_READ, false,
     "Lists the primaries that were mirrored, and what a forced switch has lost.", show_timelines},
    {0},
};
