/* The statements that ask about the archive, wait for it, or add older history. */
#include "proxy/admin/tables.h"

#include "store/archive/archive.h"
#include "store/import/import.h"

static bool run_show_status(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"State", VALUE_TEXT},        {"Archived_Gtid", VALUE_TEXT}, {"Seconds_Behind", VALUE_REAL},
        {"Oldest_Time", VALUE_TIME},  {"Files", VALUE_UINT},         {"Log_Bytes", VALUE_UINT},
        {"Stored_Bytes", VALUE_UINT}, {"Last_Error", VALUE_TEXT},
    };
    if (!expect_end(statement, err))
        return false;
    struct archive *archive = statement_host(statement)->archive;
    struct archive_status status = archive
                                       ? archive_status(archive)
                                       : (struct archive_status){.state = "off", .last_error = ""};
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_text(statement, status.state);
    if (status.gtids)
        result_take(statement, gtid_set_format(status.gtids));
    else
        result_text(statement, "");
    if (archive)
        result_real(statement, (double)status.behind_ms / 1000, 3);
    else
        result_null(statement);
    result_time_if(statement, status.oldest_time != 0, status.oldest_time);
    result_uint(statement, status.totals.files);
    result_uint(statement, status.totals.log_bytes);
    result_uint(statement, status.totals.stored_bytes);
    result_text(statement, status.last_error);
    return true;
}

static bool run_flush(struct statement *statement, struct error *err)
{
    struct archive *archive = statement_host(statement)->archive;
    return expect_end(statement, err) &&
           (archive || fail(err, "there is no archive; set archive.url and restart the relay")) &&
           archive_flush(archive, statement_done, statement_defer(statement), err);
}

static bool run_import(struct statement *statement, struct error *err)
{
    const char *name;
    if (!expect_string(statement, "a file's name", &name, err) || !expect_end(statement, err))
        return false;
    if (statement_config(statement)->archive.read_only)
        return fail(err, "archive.read_only is set; import on the archive's writer");
    return importer_take(statement_host(statement)->importer, name, statement_done,
                         statement_defer(statement), err);
}

const struct command archive_commands[] = {
    {"SHOW ARCHIVE STATUS", NULL, ACCESS_READ, false,
     "How far the archive has come, what it holds, and why it is failing.", run_show_status},
    {"FLUSH ARCHIVE", NULL, ACCESS_ADMIN, true,
     "Returns once all that is durable is in the archive.", run_flush},
    {"IMPORT BINARY LOG", "'file'", ACCESS_ADMIN, true,
     "For `binrelay import`: puts the file that it has copied in front of the history.",
     run_import},
    {0},
};
