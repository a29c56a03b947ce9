/* Checks an older binlog against the one that is to follow it: by name, server and GTIDs. */
#include "store/import/fit.h"

#include "store/log_reader.h"

#include <inttypes.h>

bool fit_check_name(const char *name, const struct successor *next, struct error *err)
{
    uint32_t number;
    if (!binlog_name_parse(name, &number))
        return fail(err, "it is not named as a binlog is, such as %s", next->name);
    size_t base_length = (size_t)(strrchr(name, '.') - name) + 1;
    if (strncmp(name, next->name, base_length) != 0)
        return fail(err, "it is a foreign file: the history begins with %s", next->name);
    if (number >= next->number)
        return fail(err, "it is not older than the history, which begins with %s", next->name);
    char after[BINLOG_NAME_MAX + 1];
    if (!binlog_name_after(name, after))
        return fail(err, "no file can follow it");
    uint32_t missing = next->number - number - 1;
    if (missing > 1)
        return fail(err, "there is a hole: the %" PRIu32 " files from %s up to %s are missing",
                    missing, after, next->name);
    return strcmp(after, next->name) == 0 || fail(err, "there is a hole: %s is missing", after);
}

static bool check_header(const struct binlog_header *header, const struct successor *next,
                         struct error *err)
{
    if (header->was_encrypted)
        return fail(err, "the server has encrypted it; fetch it from that server with "
                         "`mariadb-binlog --read-from-remote-server --raw`");
    if (header->predates_gtids)
        return fail(err, "it is from before GTIDs (server version %s)", header->version);
    if (header->flavour != next->header.flavour || header->server_id != next->header.server_id)
        return fail(err,
                    "it is a foreign file: it is from server id %" PRIu32 " (%s), and %s is from "
                    "%" PRIu32 " (%s)",
                    header->server_id, header->version, next->name, next->header.server_id,
                    next->header.version);
    return true;
}

/* FLUSH BINARY LOGS DELETE_DOMAIN_ID leaves whole domains out of the next file's opening set. */
static bool leads_to(const struct gtid_set *end, const struct gtid_set *opening)
{
    if (gtid_set_flavour(end) == FLAVOUR_MYSQL)
        return gtid_set_equal(end, opening);
    struct gtid_range entry, same;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(end, &cursor, &entry);) {
        const struct gtid *gtid = &entry.gtid;
        if (gtid_set_find_newest(opening, gtid->domain, &same) &&
            !(gtid_set_find_server(opening, gtid->domain, gtid->server_id, &same) &&
              same.gtid.number == gtid->number))
            return false;
    }
    return gtid_set_covers(end, opening);
}

/* Adds the GTID of each whole transaction to `end`. */
static bool read_txns(struct log_reader *reader, const _Atomic bool *is_stopped,
                      struct gtid_set *end, struct error *err)
{
    enum log_status status;
    for (struct txn txn; (status = log_read_txn(reader, &txn, err)) == LOG_OK;) {
        if (*is_stopped)
            return fail(err, "the relay is stopping");
        if (txn.has_gtid)
            gtid_set_add(end, &txn.gtid);
        else if (!txn_is_lone_event(&txn))
            return fail(err, "its transaction at offset %" PRIu64 " has no GTID", txn.start);
    }
    return status == LOG_END || status == LOG_TORN;
}

bool fit_check_content(const struct binlog_handle *handle, const struct successor *next,
                       const _Atomic bool *is_stopped, struct fitting_file *file, struct error *err)
{
    if (log_read_header(handle, &file->header, err) != LOG_OK ||
        !check_header(&file->header, next, err))
        return false;
    struct gtid_set *end = gtid_set_copy(file->header.opening);
    struct log_reader reader = log_reader_over(handle, file->header.end, UINT64_MAX);
    reader.has_checksums = file->header.has_checksums; /* the handle knows no header */
    bool ok = read_txns(&reader, is_stopped, end, err);
    file->size = reader.offset;
    if (ok && !leads_to(end, next->header.opening))
        ok = fail(err, "it is cut short, or a foreign file: it ends at '%s', and %s begins at '%s'",
                  gtid_set_brief(end).text, next->name, gtid_set_brief(next->header.opening).text);
    log_reader_free(&reader);
    gtid_set_free(end);
    return ok;
}
