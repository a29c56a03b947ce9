/* Reads every stored file of a data folder, and reports what is damaged. */
#include "index/verify/verify.h"

#include "common/mem.h"
#include "index/verify/verify_index.h"
#include "store/file_record.h"
#include "store/snapshot/snapshot.h"

#include <errno.h>
#include <inttypes.h>

#define PROGRESS_EVERY_TXNS 1024

struct verifier {
    const char *data_dir;
    struct state *state; /* opened when a file turns out to be absent; or NULL */
    bool has_tried_state;
    struct verify_listener listener;
    struct verify_totals *totals;
    struct catalogue catalogue;
    uint64_t total_bytes;
    struct lmdb *index;        /* NULL if there is none */
    bool checks_index_records; /* until one is found wrong */
};

static void report(struct verifier *verifier, const struct error *damage)
{
    verifier->totals->damages++;
    verifier->listener.damage(verifier->listener.arg, damage->message);
}

static void report_index(struct verifier *verifier, struct error *damage)
{
    error_set(damage, 0,
              "the index is wrong: %s; run REBUILD INDEX, or delete index/ while the relay is "
              "stopped",
              damage->message);
    report(verifier, damage);
    verifier->checks_index_records = false;
}

static bool is_newest(const struct verifier *verifier, const struct binlog_file *file)
{
    return file->timeline->number == verifier->catalogue.count &&
           file == timeline_last_file(file->timeline);
}

/* Adds the file's GTIDs to `state`. */
static enum log_status read_txns(struct verifier *verifier, const struct binlog_handle *handle,
                                 struct gtid_set *state, struct error *err)
{
    const struct binlog_file *file = binlog_handle_file(handle);
    struct verify_totals *totals = verifier->totals;
    struct index_check *check =
        verifier->checks_index_records ? index_check_new(verifier->index, file) : NULL;
    struct log_reader reader = log_reader_over(handle, file->header.end, file->size);
    struct error wrong;
    bool index_is_right = true;
    struct txn txn;
    enum log_status status;
    for (uint64_t count = 0; (status = log_read_txn(&reader, &txn, err)) == LOG_OK; count++) {
        totals->transactions += !txn_is_lone_event(&txn);
        if (txn.has_gtid)
            gtid_set_add(state, &txn.gtid);
        if (check && index_is_right)
            index_is_right = index_check_txn(check, &txn, &wrong);
        if (count % PROGRESS_EVERY_TXNS == 0)
            verifier->listener.progress(verifier->listener.arg, totals->bytes + txn.end,
                                        verifier->total_bytes);
    }
    /* A running relay has indexed more of the newest file than was there at the start. */
    if (check && index_is_right && status == LOG_END && !is_newest(verifier, file))
        index_is_right = index_check_end(check, &wrong);
    if (!index_is_right)
        report_index(verifier, &wrong);
    totals->index_records += check ? index_check_count(check) : 0;
    index_check_free(check);
    log_reader_free(&reader);
    return status == LOG_END ? LOG_OK : status;
}

static enum log_status check_header(const struct binlog_handle *handle, struct error *err)
{
    const struct binlog_file *file = binlog_handle_file(handle);
    const struct binlog_header *known = &file->header;
    struct binlog_header header;
    enum log_status status = log_read_header(handle, &header, err);
    if (status != LOG_OK)
        return status;
    bool is_same = !file->has_bad_header && header.flavour == known->flavour &&
                   header.time == known->time && header.server_id == known->server_id &&
                   header.end == known->end && gtid_set_equal(header.opening, known->opening);
    gtid_set_free(header.opening);
    if (is_same)
        return LOG_OK;
    error_set(err, 0, "%s is damaged at offset 0: it is another file than the relay has stored",
              file->label);
    return LOG_DAMAGED;
}

static bool check_end(const struct verifier *verifier, const struct binlog_handle *handle,
                      struct error *err)
{
    const struct binlog_file *file = binlog_handle_file(handle);
    if (is_newest(verifier, file)) {
        /* An unfinished transaction is no damage: it is being received, or a start trims it. */
        *err = verifier->catalogue.tail_trouble;
        return verifier->catalogue.tail_status != LOG_DAMAGED;
    }
    uint8_t byte;
    return binlog_read(handle, file->size, &byte, 1, err) != READ_OK ||
           fail(err, "%s is damaged at offset %" PRIu64 ": it goes on past its end", file->label,
                file->size);
}

/* FLUSH BINARY LOGS DELETE_DOMAIN_ID makes MariaDB forget a domain, but only a whole one. */
static bool are_deleted_domains(const struct gtid_set *forgotten, const struct gtid_set *opening)
{
    struct gtid_range range, other;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(forgotten, &cursor, &range);)
        if (gtid_set_flavour(opening) != FLAVOUR_MARIADB ||
            gtid_set_find_newest(opening, range.gtid.domain, &other))
            return false;
    return true;
}

static bool check_continuity(const struct binlog_file *file, struct gtid_set *state,
                             struct error *err)
{
    const struct binlog_file *next = timeline_file_after(file->timeline, file->number);
    if (!next || next->has_bad_header)
        return true;
    if (next->header.flavour != file->header.flavour)
        return fail(err, "%s is a binlog of another flavour than %s", next->label, file->name);
    if (next->header.predates_gtids || file->header.predates_gtids || file_hole_after(file))
        return true;
    struct gtid_set *forgotten = gtid_set_missing(next->header.opening, state);
    history_add_missing(state, file->timeline->base);
    struct gtid_set *skipped = gtid_set_missing(state, next->header.opening);
    bool ok = true;
    if (!gtid_set_is_empty(skipped))
        ok = fail(err,
                  "transactions are missing between the end of %s, at offset %" PRIu64
                  ", and %s, which opens after '%s'",
                  file->label, file->size, next->name, gtid_set_brief(skipped).text);
    else if (!are_deleted_domains(forgotten, next->header.opening))
        ok = fail(err, "%s does not follow %s: at offset %" PRIu32 " its opening set lacks '%s'",
                  next->label, file->name, BINLOG_MAGIC_SIZE + next->header.format_size,
                  gtid_set_brief(forgotten).text);
    gtid_set_free(skipped);
    gtid_set_free(forgotten);
    return ok;
}

static enum log_status check_file(struct verifier *verifier, struct binlog_file *file,
                                  struct error *err)
{
    struct binlog_handle *handle = binlog_open(file);
    struct gtid_set *state = gtid_set_copy(file->header.opening);
    enum log_status status = check_header(handle, err);
    if (status == LOG_OK)
        status = read_txns(verifier, handle, state, err);
    if (status == LOG_OK &&
        !(check_end(verifier, handle, err) && check_continuity(file, state, err)))
        status = LOG_DAMAGED;
    gtid_set_free(state);
    binlog_close(handle);
    return status;
}

/* For a file that is absent: a running relay may have purged it since the catalogue was loaded. */
static bool was_purged(struct verifier *verifier, const struct binlog_file *file)
{
    struct error ignored; /* load_catalogue has reported a state that cannot be read */
    if (!verifier->has_tried_state) {
        char *folder = xasprintf("%s/state", verifier->data_dir);
        verifier->state = lmdb_exists(folder) ? state_open_read_only(folder, &ignored) : NULL;
        verifier->has_tried_state = true;
        free(folder);
    }
    struct log_position position = binlog_file_position(file, 0);
    return !verifier->state || !file_is_lost(verifier->state, position) ||
           file_is_archived(verifier->state, position);
}

static void verify_file(struct verifier *verifier, struct binlog_file *file)
{
    if (file->archived) {
        verifier->total_bytes -= file->size;
        return;
    }
    struct error err;
    enum log_status status = check_file(verifier, file, &err);
    bool is_absent = status == LOG_DAMAGED && err.sys_errno == ENOENT;
    if (is_absent && was_purged(verifier, file)) {
        verifier->total_bytes -= file->size;
        return;
    }
    if (is_absent)
        error_set(&err, 0,
                  "%s is missing, and the relay has not purged it; put it back, let the running "
                  "relay fetch it again, or give it up with PURGE BINARY LOGS",
                  file->label);
    if (status == LOG_UNAVAILABLE) {
        verifier->totals->unreadable_files++;
        verifier->listener.damage(verifier->listener.arg, err.message);
    } else if (status != LOG_OK) {
        report(verifier, &err);
    }
    verifier->totals->files++;
    verifier->totals->bytes += file->size;
}

static void open_index(struct verifier *verifier, const char *data_dir)
{
    char *folder = xasprintf("%s/index", data_dir);
    struct error damage;
    if (lmdb_exists(folder) && !(verifier->index = lmdb_open(folder, LMDB_READ_ONLY, &damage)))
        report_index(verifier, &damage);
    verifier->checks_index_records = verifier->index != NULL;
    free(folder);
}

/* The binlogs can be checked without the state, which says only what should be there. */
static bool load_catalogue(struct verifier *verifier, const char *data_dir, struct error *err)
{
    struct error damage;
    if (snapshot_load(&verifier->catalogue, data_dir, false, &damage))
        return true;
    if (!snapshot_load(&verifier->catalogue, data_dir, true, err))
        return false;
    report(verifier, &damage);
    return true;
}

bool verify_folder(const char *data_dir, struct verify_listener listener,
                   struct verify_totals *totals, struct error *err)
{
    *totals = (struct verify_totals){0};
    struct verifier verifier = {.data_dir = data_dir, .listener = listener, .totals = totals};
    if (!load_catalogue(&verifier, data_dir, err))
        return false;
    open_index(&verifier, data_dir);
    verifier.total_bytes = snapshot_bytes(&verifier.catalogue);
    for (uint32_t t = 0; t < verifier.catalogue.count; t++)
        for (size_t f = 0; f < verifier.catalogue.timelines[t]->file_count; f++)
            verify_file(&verifier, verifier.catalogue.timelines[t]->files[f]);
    if (verifier.catalogue.lost_end.message[0])
        report(&verifier, &verifier.catalogue.lost_end);
    state_close(verifier.state);
    lmdb_close(verifier.index);
    catalogue_free(&verifier.catalogue);
    return true;
}
