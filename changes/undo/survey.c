/* An undo's first reading of the log: finds the transactions, their tables, and the DDL since. */
#include "changes/undo/undo_private.h"

#include "common/mem.h"

static struct undone_table *find_table(const struct undo *undo, const char *full_name)
{
    for (size_t i = 0; i < undo->table_count; i++) {
        if (strcmp(undo->tables[i]->full_name, full_name) == 0)
            return undo->tables[i];
    }
    return NULL;
}

/* The note of a table that is none of them points to itself. */
struct undone_table *undo_table_of(const struct undo *undo, struct mapped_table *mapped)
{
    if (!mapped->note && !(mapped->note = find_table(undo, mapped->full_name)))
        mapped->note = mapped;
    return mapped->note == mapped ? NULL : mapped->note;
}

static void add_table(struct undo *undo, struct mapped_table *mapped)
{
    if (mapped->note || (mapped->note = find_table(undo, mapped->full_name)))
        return;
    struct undone_table table = {xstrdup(mapped->full_name),
                                 .described = naming_add(&undo->naming, mapped->logged)};
    undo->tables = array_grow(undo->tables, &undo->table_capacity, undo->table_count + 1,
                              sizeof(struct undone_table *));
    mapped->note = undo->tables[undo->table_count++] = xmemdup(&table, sizeof table);
}

/* XA */

static char *xid_of(const struct change_reader *reader)
{
    struct reader xid = change_reader_xid(reader);
    return xstrndup((const char *)xid.at, xid.left);
}

static void note_xa_outcome(struct undo *undo, const struct change_reader *reader)
{
    char *xid = xid_of(reader);
    for (size_t i = undo->prepared_count; i-- > 0;) {
        struct prepared_txn *prepared = &undo->prepared[i];
        if (prepared->outcome != XA_PENDING || strcmp(prepared->xid, xid) != 0)
            continue;
        prepared->outcome = reader->query_kind == QUERY_XA_COMMIT ? XA_COMMITTED : XA_ROLLED_BACK;
        prepared->ended_by = reader->txn.gtid;
        break;
    }
    free(xid);
}

struct surveyor {
    bool is_chosen;
    char *xid; /* of the last XA END */
};

static void note_chosen(struct undo *undo, struct surveyor *surveyor)
{
    const struct change_reader *reader = &undo->reader;
    if (reader->item == ITEM_ROWS && reader->table->is_wanted) {
        add_table(undo, reader->table);
    } else if (reader->item == ITEM_QUERY && reader->query_kind == QUERY_XA_END) {
        free(surveyor->xid);
        surveyor->xid = xid_of(reader);
    } else if (reader->item == ITEM_XA_PREPARE) {
        undo->prepared = array_grow(undo->prepared, &undo->prepared_capacity,
                                    undo->prepared_count + 1, sizeof *undo->prepared);
        undo->prepared[undo->prepared_count++] = (struct prepared_txn){
            reader->txn.gtid, .xid = surveyor->xid ? surveyor->xid : xstrdup("")};
        surveyor->xid = NULL;
    }
}

static bool visit(struct undo *undo, void *arg, struct error *err UNUSED)
{
    struct surveyor *surveyor = arg;
    const struct change_reader *reader = &undo->reader;
    if (reader->item == ITEM_BEGIN)
        surveyor->is_chosen = gtid_list_has(undo->chosen, &reader->txn.gtid);
    if (reader->item == ITEM_BEGIN && surveyor->is_chosen) {
        gtid_list_add(undo->found, &reader->txn.gtid);
        if (!undo->first.timeline)
            undo->first = reader->txn.start;
        undo->filter.only = NULL; /* from here on every transaction matters */
    }
    naming_note_item(&undo->naming, reader);
    if (surveyor->is_chosen)
        note_chosen(undo, surveyor);
    if (reader->item == ITEM_QUERY &&
        (reader->query_kind == QUERY_XA_COMMIT || reader->query_kind == QUERY_XA_ROLLBACK))
        note_xa_outcome(undo, reader);
    return true;
}

static bool may_hold_chosen(const struct undo *undo, const struct binlog_file *file)
{
    const struct binlog_file *next = timeline_file_after(file->timeline, file->number);
    if (file->archived)
        return gtid_list_meets(undo->chosen, file->archived->gtids);
    return (next && next->has_bad_header) ||
           gtid_list_reaches_into(undo->chosen,
                                  next ? next->header.opening : file->timeline->state);
}

static const struct binlog_file *find_first_file(const struct undo *undo)
{
    for (uint32_t i = 0; i < undo->catalogue.count; i++) {
        const struct timeline *timeline = undo->catalogue.timelines[i];
        for (size_t f = 0; f < timeline->file_count; f++) {
            if (may_hold_chosen(undo, timeline->files[f]))
                return timeline->files[f];
        }
    }
    return NULL;
}

static void note_surveyed(struct undo *undo)
{
    const struct binlog_file *newest =
        timeline_last_file(undo->catalogue.timelines[undo->catalogue.count - 1]);
    undo->surveyed = binlog_file_position(newest, newest->size);
}

bool undo_survey(struct undo *undo, struct error *err)
{
    const struct binlog_file *file = find_first_file(undo);
    struct surveyor surveyor = {0};
    undo->filter.only = undo->chosen;
    bool ok = !file || undo_walk(undo, binlog_file_position(file, 0), visit, &surveyor, err);
    free(surveyor.xid);
    note_surveyed(undo);
    struct gtid missing;
    if (ok && gtid_list_find_missing(undo->chosen, undo->found, &missing))
        return fail(err,
                    "the relay's history has no transaction %s; it is mistyped, purged or lost",
                    gtid_format(undo->flavour, &missing).text);
    return ok;
}

static bool visit_for_ddl(struct undo *undo, void *arg UNUSED, struct error *err UNUSED)
{
    naming_note_item(&undo->naming, &undo->reader);
    return true;
}

bool undo_survey_on(struct undo *undo, struct error *err)
{
    bool ok = undo_walk(undo, undo->surveyed, visit_for_ddl, NULL, err);
    note_surveyed(undo);
    return ok;
}
