/* Runs the steps of an undo, and gives them the history and the spooled rows. */
#include "changes/undo/undo_private.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/utf8.h"
#include "store/snapshot/snapshot.h"

#include <errno.h>
#include <stdarg.h>

#define REMARKS_MAX 1000

/* A name or a key may hold what would end a comment, or what a client or a terminal obeys. */
static void make_harmless(char *text)
{
    for (utf8_mend(text); *text; text++) {
        if ((uint8_t)*text < ' ' || *text == 0x7f || *text == '\\')
            *text = '?';
    }
}

void undo_note(struct undo *undo, const char *format, ...)
{
    char text[sizeof(struct error)] = "and more, which is not shown";
    if (undo->remark_count++ > REMARKS_MAX)
        return;
    va_list arguments;
    va_start(arguments, format);
    if (undo->remark_count <= REMARKS_MAX)
        vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    make_harmless(text);
    undo->request->warn(undo->request->arg, text);
    buf_printf(&undo->remarks, "-- %s\n", text);
}

void undo_put_heading(struct undo *undo, const struct spooled_txn *txn)
{
    buf_printf(&undo->text, "-- %s, of %s UTC\n", gtid_format(undo->flavour, &txn->gtid).text,
               utc_format(txn->time).text);
}

void undo_flush(struct undo *undo, size_t least)
{
    if (undo->text.len < MAX(least, 1U))
        return;
    fwrite(undo->text.data, 1, undo->text.len, undo->request->out);
    undo->text.len = 0;
}

/* The history */

bool undo_load_catalogue(struct undo *undo, struct error *err)
{
    struct catalogue *catalogue = &undo->catalogue;
    catalogue_free(catalogue);
    if (!snapshot_load(catalogue, undo->request->data_dir, false, err))
        return false;
    catalogue->open_files.archive = undo->request->archive;
    if (catalogue->tail_status == LOG_DAMAGED)
        return fail(err, "%s", catalogue->tail_trouble.message);
    return catalogue->count || fail(err, "%s holds no binlogs yet", undo->request->data_dir);
}

static bool walk_file(struct undo *undo, struct binlog_file *file, uint64_t from,
                      undo_visit_fn *visit, void *arg, struct error *err)
{
    struct change_reader *reader = &undo->reader;
    struct binlog_handle *handle = binlog_open(file);
    change_filter_enter(&undo->filter, file->timeline);
    change_reader_seek(reader, handle, MAX(from, file->header.end), file->size);
    enum log_status status;
    while ((status = change_reader_next(reader, err)) == LOG_OK &&
           ((reader->item == ITEM_NOTHING && !reader->ends_txn) || visit(undo, arg, err)))
        continue;
    binlog_close(handle);
    naming_note_file(&undo->naming, file);
    if (status == LOG_DAMAGED && err->sys_errno == ENOENT)
        return fail(err, "%s is missing, or was purged meanwhile", file->label);
    return status == LOG_END;
}

bool undo_walk(struct undo *undo, struct log_position from, undo_visit_fn *visit, void *arg,
               struct error *err)
{
    bool ok = true;
    for (uint32_t number = from.timeline; ok && number <= undo->catalogue.count; number++) {
        const struct timeline *timeline = undo->catalogue.timelines[number - 1];
        struct binlog_file *file = timeline_file_from(timeline, from.file);
        if (from.file && (!file || file->number != from.file))
            ok = fail(err, "retention has purged a file that the undo needs");
        for (; ok && file; file = timeline_file_after(timeline, file->number), from.offset = 0)
            ok = walk_file(undo, file, from.offset, visit, arg, err);
        from = (struct log_position){0};
    }
    change_filter_free(&undo->filter);
    return ok;
}

/* The spool */

bool undo_each_row(struct undo *undo, undone_row_fn *visit, void *arg, struct error *err)
{
    struct undone_row row = {.cells = &undo->row};
    struct reader records, record;
    bool ok = row_spool_read(&undo->spool, &records, err);
    while (ok && records.left && !ferror(undo->request->out)) {
        uint32_t kind = row_spool_take_last(&records, &record);
        row.shape = kind == SPOOLED_TXN ? NULL : undo->shapes[kind];
        if (row.shape) {
            struct rows_event event = row.shape->event;
            event.rows = record;
            ok = rows_next(&event, row.shape->table, &undo->row, err);
        } else {
            memcpy(&row.txn, record.at, sizeof row.txn);
        }
        ok = ok && visit(undo, &row, arg, err);
    }
    return ok;
}

struct script_part {
    const struct row_writer *writer;
    bool is_transaction;
};

static bool write_if_in_part(struct undo *undo, const struct undone_row *row, void *arg,
                             struct error *err)
{
    const struct script_part *part = arg;
    return (row->shape &&
            row->shape->undone->described->lacks_transactions == part->is_transaction) ||
           part->writer->write_row(undo, row, part->writer->arg, err);
}

static bool write_part(struct undo *undo, struct script_part part, struct error *err)
{
    return undo_each_row(undo, write_if_in_part, &part, err) &&
           part.writer->flush(part.writer->arg, err);
}

/* MySQL refuses a transaction that also writes a table whose engine has none. */
bool undo_write_rows(struct undo *undo, const struct row_writer *writer, struct error *err)
{
    buf_put_text(&undo->text, "START TRANSACTION;\n");
    if (!write_part(undo, (struct script_part){writer, true}, err))
        return false;
    buf_put_text(&undo->text, "COMMIT;\n");
    for (size_t i = 0; i < undo->table_count; i++) {
        if (undo->tables[i]->described->lacks_transactions)
            return write_part(undo, (struct script_part){writer, false}, err);
    }
    return true;
}

/* The steps */

static bool read_request(struct undo *undo, struct error *err)
{
    undo->flavour = undo->catalogue.timelines[undo->catalogue.count - 1]->origin.flavour;
    undo->found = gtid_list_new(undo->flavour);
    undo->chosen = gtid_list_parse(undo->flavour, undo->request->gtids, err);
    return undo->chosen || fail_wrap(err, "cannot use the GTIDs");
}

static bool write_script(struct undo *undo, struct error *err)
{
    FILE *out = undo->request->out;
    fprintf(out, "-- binrelay undo: %s\n%s", undo->result->is_complete ? "complete" : "INCOMPLETE",
            buf_text(&undo->remarks));
    if (undo->result->rows && !undo_form_of(undo)->write(undo, err))
        return false;
    undo_flush(undo, 0);
    return (fflush(out) == 0 && !ferror(out)) || fail_errno(err, "cannot write the script");
}

static void shape_free(struct row_shape *shape)
{
    for (size_t i = 0; shape->names && i < shape->table->column_count; i++)
        free(shape->names[i]);
    free(shape->names);
    free(shape->table_name);
    free(shape);
}

static void undo_free(struct undo *undo)
{
    for (size_t i = 0; i < undo->shape_count; i++)
        shape_free(undo->shapes[i]);
    for (size_t i = 0; i < undo->table_count; i++) {
        free(undo->tables[i]->full_name);
        free(undo->tables[i]->has_cascaded);
        free(undo->tables[i]);
    }
    for (size_t i = 0; i < undo->prepared_count; i++)
        free(undo->prepared[i].xid);
    free(undo->shapes);
    free(undo->tables);
    free(undo->prepared);
    free(undo->later.slots);
    row_spool_free(&undo->spool);
    buf_free(&undo->remarks);
    buf_free(&undo->text);
    scratch_free(&undo->room);
    decoded_row_free(&undo->row);
    naming_free(&undo->naming);
    change_reader_free(&undo->reader);
    gtid_list_free(undo->chosen);
    gtid_list_free(undo->found);
    catalogue_free(&undo->catalogue);
}

bool undo_write(const struct undo_request *request, struct undo_result *result, struct error *err)
{
    *result = (struct undo_result){.is_complete = true};
    struct undo undo = {request, result, .filter.tables = &request->tables,
                        .room.disk = request->disk, .spool = {request->disk, .fd = -1}};
    undo.reader = change_reader_new(&undo.filter, request->disk);
    undo.reader.keeps_tables = true;
    bool ok = undo_load_catalogue(&undo, err) && read_request(&undo, err) &&
              undo_survey(&undo, err) && undo_describe(&undo, err) && undo_collect(&undo, err) &&
              undo_review(&undo, err) && write_script(&undo, err);
    undo_free(&undo);
    return ok;
}
