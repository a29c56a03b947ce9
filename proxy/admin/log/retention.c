/* The statements that delete binlogs, and those that keep them. */
#include "proxy/admin/tables.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "config/config.h"
#include "proxy/admin/arguments.h"
#include "store/upkeep/retention.h"

static struct pins *pins_of(const struct statement *statement)
{
    return retention_pins(statement_host(statement)->retention);
}

static bool run_purge_to(struct statement *statement, struct error *err)
{
    const char *name;
    if (!expect_string(statement, "a file's name", &name, err) || !expect_end(statement, err))
        return false;
    const struct timeline *timeline = statement_timeline(statement, err);
    if (!timeline)
        return false;
    const struct binlog_file *file = timeline_find_name(timeline, name);
    if (!file)
        return fail_code(err, ERROR_UNKNOWN_BINLOG,
                         "there is no binlog '%.*s'; SHOW BINARY LOGS lists them", BINLOG_NAME_MAX,
                         name);
    retention_purge_to(statement_host(statement)->retention, file, statement_done,
                       statement_defer(statement));
    return true;
}

static bool run_purge_before(struct statement *statement, struct error *err)
{
    int64_t time;
    if (!expect_time(statement, &time, err) || !expect_end(statement, err))
        return false;
    retention_purge_before(statement_host(statement)->retention, time, statement_done,
                           statement_defer(statement));
    return true;
}

static bool run_show_retention(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Oldest_File", VALUE_TEXT}, {"Stored_Bytes", VALUE_UINT}, {"Due_To", VALUE_TEXT},
        {"Held_By", VALUE_TEXT},     {"Purged_Files", VALUE_UINT}, {"Purged_Bytes", VALUE_UINT},
    };
    if (!expect_end(statement, err))
        return false;
    const struct admin_host *host = statement_host(statement);
    struct retention_status status = retention_status(host->retention);
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_text(statement, status.oldest ? status.oldest->name : NULL);
    result_uint(statement, store_local_bytes(host->store));
    result_text(statement, status.due_to);
    result_text(statement, status.held_by.text);
    result_uint(statement, status.purged_files);
    result_uint(statement, status.purged_bytes);
    return true;
}

static bool run_create_pin(struct statement *statement, struct error *err)
{
    const char *name, *position, *lifetime;
    uint64_t lifetime_ms;
    return expect_string(statement, "a pin's name", &name, err) &&
           expect_words(statement, "AT", err) &&
           expect_value(statement, "a GTID position", &position, err) &&
           expect_words(statement, "FOR", err) &&
           expect_string(statement, "a duration such as '24h'", &lifetime, err) &&
           expect_end(statement, err) && duration_parse(lifetime, &lifetime_ms, err) &&
           pins_create(pins_of(statement), name, position, lifetime_ms, statement_done,
                       statement_defer(statement), err);
}

static bool run_delete_pin(struct statement *statement, struct error *err)
{
    const char *name;
    return expect_string(statement, "a pin's name", &name, err) && expect_end(statement, err) &&
           pins_delete(pins_of(statement), name, statement_done, statement_defer(statement), err);
}

static bool list_next_pin(struct statement *statement, void *last_name)
{
    const struct pin *pin = pins_after(pins_of(statement), last_name);
    if (!pin)
        return false;
    text_copy(last_name, sizeof pin->name, pin->name);
    const struct binlog_file *first = pin_first_file(pins_of(statement), pin);
    const struct store *store = statement_host(statement)->store;
    result_text(statement, pin->name);
    result_take(statement, gtid_set_format(pin->position));
    result_time(statement, pin->expires_at);
    result_uint(statement, first ? store_bytes_after(store, binlog_file_position(first, 0)) : 0);
    result_text(statement, first ? first->name : NULL);
    return true;
}

static bool run_show_pins(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Name", VALUE_TEXT},       {"Gtid", VALUE_TEXT},       {"Expires_At", VALUE_TIME},
        {"Bytes_Held", VALUE_UINT}, {"First_File", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, list_next_pin, free, xcalloc(1, PIN_NAME_MAX + 1));
    return true;
}

const struct command retention_commands[] = {
    {"PURGE BINARY|MASTER LOGS TO", "'file'", ACCESS_ADMIN, true,
     "Deletes the files before that one, or says what holds them.", run_purge_to},
    {"PURGE BINARY|MASTER LOGS BEFORE", "'utc time'", ACCESS_ADMIN, true,
     "Deletes the files that ended before that time, or says what holds them.", run_purge_before},
    {"SHOW RETENTION", NULL, ACCESS_READ, false,
     "The oldest file, the limit that wants it gone, and what holds it.", run_show_retention},
    {"CREATE PIN", "'name' AT 'gtids' FOR 'duration'", ACCESS_ADMIN, true,
     "Keeps the files that a replica at that position needs.", run_create_pin},
    {"SHOW PINS", NULL, ACCESS_READ, false, "The pins, and what each holds.", run_show_pins},
    {"DELETE PIN", "'name'", ACCESS_ADMIN, true, "Ends a pin before it expires.", run_delete_pin},
    {0},
};
