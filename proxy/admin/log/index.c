/* The statements that ask the sparse index, or ask about it. */
#include "proxy/admin/tables.h"

#include "index/sparse/locate.h"
#include "index/tables/table_index.h"
#include "proxy/admin/arguments.h"

static void answer_location(void *statement, const struct located *found,
                            const struct error *failure)
{
    static const struct heading columns[] = {
        {"Timeline", VALUE_UINT}, {"File", VALUE_TEXT}, {"Position", VALUE_UINT},
        {"Gtid", VALUE_TEXT},     {"Time", VALUE_TIME},
    };
    if (!failure)
        result_begin(statement, columns, ARRAY_LEN(columns));
    if (found->is_found) {
        result_uint(statement, found->position.timeline);
        result_text(statement, found->file);
        result_uint(statement, found->position.offset);
        result_text(statement, gtid_format(found->flavour, &found->gtid).text);
        result_time(statement, found->time);
    }
    statement_done(statement, failure);
}

static void cancel_lookup(void *lookup)
{
    locate_cancel(lookup);
}

static bool run_locate_gtid(struct statement *statement, struct error *err)
{
    const char *text;
    if (!expect_value(statement, "a GTID", &text, err) || !expect_end(statement, err))
        return false;
    const struct admin_host *host = statement_host(statement);
    const struct timeline *current = store_current(host->store);
    struct gtid gtid = {0};
    if (current && !gtid_parse(current->origin.flavour, text, &gtid, err))
        return false;
    statement_on_cancel(
        statement, cancel_lookup,
        locate_gtid(host->index, &gtid, answer_location, statement_defer(statement)));
    return true;
}

static bool run_locate_time(struct statement *statement, struct error *err)
{
    int64_t time;
    if (!expect_time(statement, &time, err) || !expect_end(statement, err))
        return false;
    struct sparse *index = statement_host(statement)->index;
    statement_on_cancel(statement, cancel_lookup,
                        locate_time(index, time, answer_location, statement_defer(statement)));
    return true;
}

static bool run_show_status(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"State", VALUE_TEXT},       {"Records", VALUE_UINT},
        {"Index_Bytes", VALUE_UINT}, {"Log_Bytes", VALUE_UINT},
        {"Lookups", VALUE_UINT},     {"Fallback_Scans", VALUE_UINT},
        {"Span", VALUE_UINT},        {"Uncovered_Bytes", VALUE_UINT},
        {"Error", VALUE_TEXT},       {"Unsummarised_Bytes", VALUE_UINT},
    };
    if (!expect_end(statement, err))
        return false;
    struct sparse_status status = sparse_status(statement_host(statement)->index);
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_text(statement, status.state);
    result_uint(statement, status.records);
    result_uint(statement, status.index_bytes);
    result_uint(statement, status.log_bytes);
    result_uint(statement, status.lookups);
    result_uint(statement, status.fallback_scans);
    result_uint(statement, status.span_size);
    result_uint(statement, status.uncovered_bytes);
    result_text(statement, status.trouble);
    result_uint(statement, table_index_uncovered_bytes(statement_host(statement)->table_index));
    return true;
}

static bool run_rebuild(struct statement *statement, struct error *err)
{
    if (!expect_end(statement, err))
        return false;
    sparse_rebuild(statement_host(statement)->index);
    return true;
}

const struct command index_commands[] = {
    {"LOCATE GTID", "'gtid'", ACCESS_READ, false,
     "Where that transaction starts in the stored binlogs.", run_locate_gtid},
    {"LOCATE TIME", "'utc time'", ACCESS_READ, false,
     "The first transaction at or after that time.", run_locate_time},
    {"SHOW INDEX STATUS", NULL, ACCESS_READ, false, "The state, size and use of the index.",
     run_show_status},
    {"REBUILD INDEX", NULL, ACCESS_ADMIN, true,
     "Discards the index, and builds it again in the background.", run_rebuild},
    {0},
};
