/* Chooses the transactions of a GTID range from all timelines, and has each written once. */
#include "store/export/export.h"

#include "binlog/gtid/gtid_list.h"
#include "store/export/export_writer.h"
#include "store/snapshot/snapshot.h"

#include <errno.h>
#include <inttypes.h>

#define PROGRESS_EVERY_TXNS 1024

struct exporter {
    const struct export_request *request;
    struct export_result *result;
    const struct start_rules *rules;
    struct catalogue catalogue;
    struct export_writer *writer;
    uint64_t done_bytes, total_bytes;

    struct gtid_set *from, *to; /* `to` may be NULL */
    struct gtid_set *position;  /* `from`, and all that has been written */
    struct gtid_set *earlier;   /* `passed` at the end of the timeline before */
    struct gtid_set *passed;    /* `from`, and all that has been read, written or not */
    bool has_ended;
    struct gtid_list *skip, *skipped; /* the first may be NULL */

    const struct timeline *timeline;
    struct gtid_set *state;   /* the timeline's, at the place being read */
    struct gtid_set *awaited; /* the range has begun once `state` covers this */
};

/* What "the backup has it" means. `state` is the timeline's at the place in question. */
struct start_rules {
    bool (*has_txn)(const struct exporter *exporter, const struct gtid_set *state,
                    const struct gtid *gtid);
    /* Whether it has all before that place, for certain, so that it need not be read. */
    bool (*has_all_before)(const struct exporter *exporter, const struct gtid_set *state);
    /* Whether the relay knows the backup's history at all. */
    bool (*check_known)(const struct exporter *exporter, struct error *err);
};

/* The history of all timelines. The caller frees it. */
static struct gtid_set *find_known(const struct exporter *exporter)
{
    struct gtid_set *known = gtid_set_new(gtid_set_flavour(exporter->from));
    for (uint32_t i = 0; i < exporter->catalogue.count; i++)
        history_add_reach(known, exporter->catalogue.timelines[i]);
    return known;
}

static bool mysql_has_txn(const struct exporter *exporter, const struct gtid_set *state UNUSED,
                          const struct gtid *gtid)
{
    return gtid_set_has(exporter->from, gtid);
}

static bool mysql_has_all_before(const struct exporter *exporter, const struct gtid_set *state)
{
    return gtid_set_covers(exporter->position, state);
}

/* GTIDs that the relay has never seen are a server's own, and do no harm. */
static bool mysql_check_known(const struct exporter *exporter UNUSED, struct error *err UNUSED)
{
    return true;
}

/*
 * A MariaDB position names a place in each domain, and numbers can go backwards. So what counts is
 * whether that place is still to come. Numbers decide only in a timeline that does not hold it.
 */
static bool mariadb_has_txn(const struct exporter *exporter, const struct gtid_set *state,
                            const struct gtid *gtid)
{
    struct gtid_range own;
    if (!gtid_set_find_newest(exporter->from, gtid->domain, &own))
        return false;
    if (!gtid_set_has(exporter->timeline->state, &own.gtid))
        return gtid->number <= own.gtid.number;
    return !gtid_set_has(state, &own.gtid) &&
           (gtid->server_id != own.gtid.server_id || gtid->number <= own.gtid.number);
}

static bool mariadb_has_all_before(const struct exporter *exporter, const struct gtid_set *state)
{
    struct gtid_range range, own;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(state, &cursor, &range);) {
        bool is_the_place = gtid_set_find_newest(exporter->from, range.gtid.domain, &own) &&
                            gtid_equal(&own.gtid, &range.gtid);
        if (range.is_newest && !is_the_place && !mariadb_has_txn(exporter, state, &range.gtid))
            return false;
    }
    return true;
}

static bool mariadb_check_known(const struct exporter *exporter, struct error *err)
{
    struct gtid_set *known = find_known(exporter);
    bool ok = true;
    struct gtid_range own, newest;
    for (struct gtid_cursor cursor = {0}; ok && gtid_set_next(exporter->from, &cursor, &own);)
        if (gtid_set_find_newest(known, own.gtid.domain, &newest) &&
            !gtid_set_has(known, &own.gtid))
            ok = fail(err,
                      "%s is not in the relay's history, which has reached '%s'; the backup is "
                      "newer, or of a server that has diverged",
                      gtid_format(FLAVOUR_MARIADB, &own.gtid).text, gtid_set_brief(known).text);
    gtid_set_free(known);
    return ok;
}

static const struct start_rules start_rules[FLAVOUR_COUNT] = {
    [FLAVOUR_MARIADB] = {mariadb_has_txn, mariadb_has_all_before, mariadb_check_known},
    [FLAVOUR_MYSQL] = {mysql_has_txn, mysql_has_all_before, mysql_check_known},
};

/* One file */

static bool is_lost(const struct exporter *exporter, const struct gtid *gtid)
{
    return exporter->timeline->kept && !gtid_set_has(exporter->timeline->kept, gtid);
}

static bool has_reached_to(const struct exporter *exporter)
{
    return exporter->to && gtid_set_covers(exporter->passed, exporter->to);
}

static bool is_before_range(const struct exporter *exporter, const struct gtid_set *state)
{
    return !exporter->result->transactions && !exporter->result->skipped &&
           !gtid_set_covers(state, exporter->awaited);
}

/* A MySQL server would ask for a GTID that it lacks. A MariaDB position simply moves past it. */
static bool skip_txn(struct exporter *exporter, const struct binlog_handle *file,
                     const struct txn *txn, struct error *err)
{
    if (gtid_set_flavour(exporter->position) == FLAVOUR_MYSQL &&
        !export_writer_add_empty(exporter->writer, file, txn, exporter->position, err))
        return false;
    gtid_list_add(exporter->skipped, &txn->gtid);
    gtid_set_add(exporter->position, &txn->gtid);
    exporter->result->skipped++;
    return true;
}

static bool take_txn(struct exporter *exporter, const struct binlog_handle *file,
                     const struct txn *txn, struct error *err)
{
    const struct gtid *gtid = &txn->gtid;
    if (is_lost(exporter, gtid))
        return true;
    bool is_new = !gtid_set_has(exporter->earlier, gtid) &&
                  !exporter->rules->has_txn(exporter, exporter->state, gtid);
    if (is_new && txn->time >= exporter->request->until) {
        exporter->has_ended = exporter->result->met_until = true;
        return true;
    }
    gtid_set_add(exporter->state, gtid);
    gtid_set_add(exporter->passed, gtid);
    exporter->has_ended = has_reached_to(exporter);
    /* MariaDB numbers have holes, so the one that gets there may lie beyond. */
    if (!is_new || (exporter->has_ended && !gtid_set_has(exporter->to, gtid)))
        return true;
    if (exporter->skip && gtid_list_has(exporter->skip, gtid))
        return skip_txn(exporter, file, txn, err);
    if (!export_writer_add(exporter->writer, file, txn, exporter->position, err))
        return false;
    gtid_set_add(exporter->position, gtid);
    exporter->result->transactions++;
    exporter->result->last_time = txn->time;
    return true;
}

/* Rotations, checkpoints and the like mean nothing to a recovery. These two do. */
static bool check_harmless(const struct exporter *exporter, const struct binlog_file *file,
                           const struct txn *txn, struct error *err)
{
    const char *what = txn->first_type == EVENT_INCIDENT ? "an incident: the primary lost changes"
                       : !txn_is_lone_event(txn)         ? "a transaction without a GTID"
                                                         : NULL;
    if (!what || is_before_range(exporter, exporter->state) ||
        txn->time >= exporter->request->until)
        return true;
    return fail(err, "%s has %s, at offset %" PRIu64 "; end the range at '%s', or start it later",
                file->label, what, txn->start, gtid_set_brief(exporter->position).text);
}

static bool read_file(struct exporter *exporter, struct binlog_file *file, struct error *err)
{
    struct binlog_handle *handle = binlog_open(file);
    struct log_reader reader = log_reader_over(handle, file->header.end, file->size);
    enum log_status status = LOG_OK;
    struct txn txn;
    bool ok = true;
    for (uint64_t count = 0;
         ok && !exporter->has_ended && (status = log_read_txn(&reader, &txn, err)) == LOG_OK;
         count++) {
        ok = txn.has_gtid ? take_txn(exporter, handle, &txn, err)
                          : check_harmless(exporter, file, &txn, err);
        if (count % PROGRESS_EVERY_TXNS == 0)
            exporter->request->progress(exporter->request->arg, exporter->done_bytes + txn.end,
                                        exporter->total_bytes);
    }
    log_reader_free(&reader);
    binlog_close(handle);
    if (status == LOG_DAMAGED && err->sys_errno == ENOENT)
        return fail(err,
                    "%s is missing, or was purged meanwhile; CREATE PIN keeps files for an export",
                    file->label);
    return ok && (status == LOG_OK || status == LOG_END);
}

static bool export_file(struct exporter *exporter, struct binlog_file *file, struct error *err)
{
    if (file->has_bad_header)
        return fail(err, "%s is damaged at offset 0", file->label);
    gtid_set_free(exporter->state);
    exporter->state = gtid_set_copy(file->header.opening);
    /* A lost GTID does not count as passed: the next primary may have used it again. */
    if (!file->timeline->kept || gtid_set_covers(file->timeline->kept, exporter->state))
        history_add_missing(exporter->passed, exporter->state);
    exporter->has_ended = has_reached_to(exporter);
    return read_file(exporter, file, err);
}

/* One timeline */

/* `from`, without what the timeline's files will never show. The caller frees it. */
static struct gtid_set *find_awaited(const struct exporter *exporter)
{
    struct gtid_set *known = find_known(exporter);
    struct gtid_set *foreign = gtid_set_missing(known, exporter->from);
    struct gtid_set *shared = gtid_set_missing(foreign, exporter->from);
    struct gtid_set *awaited = gtid_set_missing(exporter->timeline->base, shared);
    gtid_set_free(shared);
    gtid_set_free(foreign);
    gtid_set_free(known);
    return awaited;
}

/* What lies before `start` and is neither in the backup nor written yet. The caller frees it. */
static struct gtid_set *find_lacking(const struct exporter *exporter, const struct gtid_set *start)
{
    struct gtid_set *lacking = gtid_set_missing(exporter->passed, start);
    /* Unlike `lacking`, this keeps the backup's own GTIDs, and so shows who wrote after them. */
    struct gtid_set *read = gtid_set_missing(exporter->from, exporter->passed);
    struct gtid_set *unread = gtid_set_missing(read, start);
    if (history_is_passed(exporter->from, unread) ||
        exporter->rules->has_all_before(exporter, start))
        gtid_set_clear(lacking);
    gtid_set_free(unread);
    gtid_set_free(read);
    return lacking;
}

static bool check_start(const struct exporter *exporter, struct error *err)
{
    const struct timeline *timeline = exporter->timeline;
    const struct binlog_file *first = timeline_first_file(timeline);
    struct gtid_set *start = gtid_set_copy(first ? first->header.opening : timeline->state);
    history_add_missing(start, timeline->base);
    struct gtid_set *lacking = find_lacking(exporter, start);
    bool ok = gtid_set_is_empty(lacking) ||
              fail(err,
                   "the relay does not hold all of the range: after '%s' it lacks transactions up "
                   "to '%s', which were purged or never received; start from a newer backup",
                   gtid_set_brief(exporter->position).text, gtid_set_brief(lacking).text);
    gtid_set_free(lacking);
    gtid_set_free(start);
    return ok;
}

/* `hole` may be NULL. */
static bool check_hole(const struct exporter *exporter, const struct file_hole *hole,
                       struct error *err)
{
    if (!hole || exporter->has_ended)
        return true;
    struct gtid_set *known = find_known(exporter);
    bool is_passed = file_hole_is_passed(exporter->timeline, hole, exporter->from, known);
    gtid_set_free(known);
    if (is_passed)
        return true;
    file_hole_describe(hole, err);
    return fail(err, "%s; end the range at '%s', or start from a backup with a GTID from after it",
                err->message, gtid_set_brief(exporter->position).text);
}

static bool export_files(struct exporter *exporter, struct error *err)
{
    const struct timeline *timeline = exporter->timeline;
    const struct binlog_file *first = timeline_first_file(timeline);
    if ((first || !timeline->kept) && !check_hole(exporter, file_hole_before(timeline, first), err))
        return false;
    for (size_t i = 0; i < timeline->file_count && !exporter->has_ended; i++) {
        struct binlog_file *file = timeline->files[i];
        const struct binlog_file *next = timeline_file_after(timeline, file->number);
        /* Inside the range even a file that adds no GTID is read: it may hold what has none. */
        bool is_had = next && !next->has_bad_header &&
                      is_before_range(exporter, next->header.opening) &&
                      exporter->rules->has_all_before(exporter, next->header.opening);
        if ((!is_had && !export_file(exporter, file, err)) ||
            !check_hole(exporter, file_hole_after(file), err))
            return false;
        exporter->done_bytes += file->size;
    }
    return true;
}

static bool export_timelines(struct exporter *exporter, struct error *err)
{
    /* One that starts too late is no loss if a later one goes back far enough. */
    bool is_whole = true;
    for (uint32_t i = 0; i < exporter->catalogue.count && !exporter->has_ended; i++) {
        exporter->timeline = exporter->catalogue.timelines[i];
        gtid_set_free(exporter->awaited);
        exporter->awaited = find_awaited(exporter);
        is_whole = check_start(exporter, err);
        if (is_whole && !export_files(exporter, err))
            return false;
        gtid_set_free(exporter->earlier);
        exporter->earlier = gtid_set_copy(exporter->passed);
    }
    if (exporter->has_ended || !is_whole)
        return is_whole;
    if (exporter->catalogue.tail_status == LOG_DAMAGED)
        return fail(err, "%s", exporter->catalogue.tail_trouble.message);
    return !exporter->to ||
           fail(err, "the relay's history ends at '%s', before '%s'",
                gtid_set_brief(exporter->passed).text, gtid_set_brief(exporter->to).text);
}

static bool read_range(struct exporter *exporter, struct error *err)
{
    const struct export_request *request = exporter->request;
    const struct catalogue *catalogue = &exporter->catalogue;
    if (catalogue->count == 0)
        return fail(err, "%s holds no binlogs yet", request->data_dir);
    enum flavour flavour = catalogue->timelines[catalogue->count - 1]->origin.flavour;
    exporter->rules = &start_rules[flavour];
    if (!(exporter->from = gtid_set_parse(flavour, request->from, err)))
        return fail_wrap(err, "--from");
    if (request->to && !(exporter->to = gtid_set_parse(flavour, request->to, err)))
        return fail_wrap(err, "--to");
    if (request->skip && !(exporter->skip = gtid_list_parse(flavour, request->skip, err)))
        return fail_wrap(err, "--skip");
    exporter->skipped = gtid_list_new(flavour);
    exporter->position = gtid_set_copy(exporter->from);
    exporter->earlier = gtid_set_new(flavour);
    exporter->passed = gtid_set_copy(exporter->from);
    return exporter->rules->check_known(exporter, err);
}

/* A mistyped GTID must not leave the mistake in. */
static bool check_all_skipped(const struct exporter *exporter, struct error *err)
{
    struct gtid missing;
    return !exporter->skip ||
           !gtid_list_find_missing(exporter->skip, exporter->skipped, &missing) ||
           fail(err, "--skip names %s, which is not in the range",
                gtid_format(gtid_set_flavour(exporter->from), &missing).text);
}

bool export_range(const struct export_request *request, struct export_result *result,
                  struct error *err)
{
    *result = (struct export_result){0};
    struct exporter exporter = {.request = request, .result = result};
    if (!snapshot_load(&exporter.catalogue, request->data_dir, false, err))
        return false;
    exporter.catalogue.open_files.archive = request->archive;
    exporter.total_bytes = snapshot_bytes(&exporter.catalogue);
    bool ok = read_range(&exporter, err) &&
              (exporter.writer = export_writer_new(request->folder, err)) &&
              export_timelines(&exporter, err) && check_all_skipped(&exporter, err) &&
              export_writer_finish(exporter.writer, &result->files, err);
    if (ok)
        result->position = gtid_set_format(exporter.position);
    export_writer_free(exporter.writer);
    gtid_set_free(exporter.from);
    gtid_set_free(exporter.to);
    gtid_set_free(exporter.position);
    gtid_set_free(exporter.earlier);
    gtid_set_free(exporter.passed);
    gtid_set_free(exporter.state);
    gtid_set_free(exporter.awaited);
    gtid_list_free(exporter.skip);
    gtid_list_free(exporter.skipped);
    catalogue_free(&exporter.catalogue);
    return ok;
}
