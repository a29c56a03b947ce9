/*
 * An undo's second reading of the log. The rows of each chosen transaction go to the spool. One
 * that cannot be reversed whole is left out whole. Of the others, it notes what they have changed.
 */
#include "changes/undo/undo_private.h"

#include "common/client/sql_text.h"
#include "common/mem.h"

#define RECOVERY_HINT "point-in-time recovery can, with `binrelay export --skip`"

struct collector {
    struct undo *undo;
    uint64_t txn_number;
    bool is_chosen, is_dropped;
    uint64_t spooled_before, rows;
    uint32_t last_shape;
    bool names_wanted_table, names_any_table; /* of the present statement */
};

static void drop_txn(struct collector *collector, const char *cause)
{
    struct undo *undo = collector->undo;
    row_spool_cut(&undo->spool, collector->spooled_before);
    collector->is_dropped = true;
    if (cause)
        undo_shortfall(undo, "%s cannot be undone: %s", change_reader_gtid(&undo->reader).text,
                       cause);
}

/* Shapes */

static bool has_same_bitmaps(const struct rows_event *a, const struct rows_event *b)
{
    for (size_t side = 0; side < IMAGE_COUNT; side++) {
        if (a->present[side] &&
            memcmp(a->present[side], b->present[side], (a->column_count + 7) / 8) != 0)
            return false;
    }
    return true;
}

static bool is_shape_of(const struct row_shape *shape, const struct row_table *table,
                        const struct rows_event *event)
{
    const struct rows_event *own = &shape->event;
    return shape->table == table && own->change == event->change && own->flags == event->flags &&
           own->has_diffs == event->has_diffs && own->column_count == event->column_count &&
           has_same_bitmaps(own, event);
}

static char *quote_name(const char *database, const char *name)
{
    struct buf sql = {0};
    if (database) {
        sql_put_name(&sql, database);
        buf_put_u8(&sql, '.');
    }
    sql_put_name(&sql, name);
    return buf_take_text(&sql);
}

static struct row_shape *new_shape(struct mapped_table *mapped, const struct row_table *table,
                                   const struct rows_event *event)
{
    size_t bitmap_size = (event->column_count + 7) / 8;
    struct row_shape *shape = xmalloc(sizeof *shape + IMAGE_COUNT * bitmap_size);
    *shape = (struct row_shape){mapped->note, mapped, table, *event,
                                .table_name = quote_name(table->database, table->name)};
    for (size_t side = 0; side < IMAGE_COUNT; side++) {
        if (event->present[side])
            shape->event.present[side] = memcpy((uint8_t *)(shape + 1) + side * bitmap_size,
                                                event->present[side], bitmap_size);
    }
    shape->names = table->has_names ? xcalloc(table->column_count, sizeof(char *)) : NULL;
    for (size_t i = 0; shape->names && i < table->column_count; i++)
        shape->names[i] = quote_name(NULL, table->columns[i].name);
    return shape;
}

static const struct row_shape *shape_of(struct collector *collector, const struct row_table *table,
                                        const struct rows_event *event)
{
    struct undo *undo = collector->undo;
    uint32_t *at = &collector->last_shape;
    if (*at < undo->shape_count && is_shape_of(undo->shapes[*at], table, event))
        return undo->shapes[*at];
    for (*at = 0; *at < undo->shape_count; ++*at) {
        if (is_shape_of(undo->shapes[*at], table, event))
            return undo->shapes[*at];
    }
    undo->shapes = array_grow(undo->shapes, &undo->shape_capacity, undo->shape_count + 1,
                              sizeof(struct row_shape *));
    return undo->shapes[undo->shape_count++] = new_shape(undo->reader.table, table, event);
}

static bool has_full_images(const struct row_shape *shape)
{
    for (size_t side = 0; side < IMAGE_COUNT; side++) {
        const uint8_t *present = shape->event.present[side];
        for (size_t i = 0;
             present && i < MIN(shape->event.column_count, shape->table->column_count); i++) {
            if (!bit_is_set(present, i) && !shape->table->columns[i].is_generated)
                return false;
        }
    }
    return true;
}

static bool check_shape(const struct undo *undo, const struct row_shape *shape, struct error *err)
{
    if (shape->table->obstacle)
        return fail(err, "%s, and %s", shape->table->obstacle, shape->mapped->why_undefined);
    if (!has_full_images(shape))
        return fail(err, "the log lacks columns of its rows, since binlog_row_image was not "
                         "FULL; " RECOVERY_HINT);
    if (shape->undone->described->is_sequence)
        return fail(err, "it is a sequence; set it with ALTER SEQUENCE");
    return undo_form_of(undo)->check_table(shape, err);
}

/* Chosen transactions */

static bool has_changed(const struct row_table *table, const struct decoded_row *row,
                        const char *name)
{
    for (size_t i = 0; table->has_names && i < table->column_count; i++) {
        if (strcasecmp(table->columns[i].name, name) == 0)
            return !cells_are_equal(&row->cells[IMAGE_BEFORE][i], &row->cells[IMAGE_AFTER][i]);
    }
    return true;
}

static void note_cascades(const struct row_shape *shape, const struct decoded_row *row)
{
    const struct described_table *described = shape->undone->described;
    enum row_action action = shape->event.change;
    if (shape->event.flags & (ROWS_NO_FOREIGN_KEY_CHECKS | ROWS_LOG_CASCADES))
        return;
    for (size_t i = 0; !described->failure && i < described->reference_count; i++) {
        const struct table_reference *reference = &described->references[i];
        shape->undone->has_cascaded[i] |=
            reference->cascades[action] &&
            (action == ROW_DELETE || has_changed(shape->table, row, reference->column));
    }
}

static bool drop_for_table(struct collector *collector, struct error *cause)
{
    error_wrap(cause, "%s", collector->undo->reader.table->full_name);
    drop_txn(collector, cause->message);
    return true;
}

static bool spool_rows(struct collector *collector, const struct row_table *table,
                       struct rows_event *event, struct error *err)
{
    struct undo *undo = collector->undo;
    const struct undo_form *form = undo_form_of(undo);
    event->flags &= (uint16_t)~ROWS_END_STATEMENT;
    const struct row_shape *shape = shape_of(collector, table, event);
    if (!check_shape(undo, shape, err))
        return drop_for_table(collector, err);
    shape->undone->has_action[event->change] = true;
    shape->undone->has_logged_triggers |= table->has_triggers;
    for (const uint8_t *start; start = event->rows.at, event->rows.left; collector->rows++) {
        if (!rows_next(event, table, &undo->row, err))
            return event_stream_fail(&undo->reader.stream, err);
        if (form->check_row && !form->check_row(undo, shape, err))
            return drop_for_table(collector, err);
        note_cascades(shape, &undo->row);
        if (!row_spool_put(&undo->spool, collector->last_shape, start,
                           (size_t)(event->rows.at - start), err))
            return false;
    }
    return true;
}

static const struct prepared_txn *find_prepared(const struct undo *undo, bool by_its_end)
{
    for (size_t i = undo->prepared_count; i-- > 0;) {
        const struct prepared_txn *prepared = &undo->prepared[i];
        if (gtid_equal(by_its_end ? &prepared->ended_by : &prepared->gtid, &undo->reader.txn.gtid))
            return prepared;
    }
    return NULL;
}

static void check_prepared(struct collector *collector)
{
    struct undo *undo = collector->undo;
    const struct prepared_txn *prepared = find_prepared(undo, false);
    if (prepared && prepared->outcome == XA_ROLLED_BACK) {
        undo_note(undo, "%s needs no undo: XA ROLLBACK has ended it",
                  change_reader_gtid(&undo->reader).text);
        drop_txn(collector, NULL);
    } else if (!prepared || prepared->outcome == XA_PENDING) {
        drop_txn(collector, "it is only prepared; end it with XA ROLLBACK");
    }
}

static void note_named(void *arg, const struct named_table *table)
{
    struct collector *collector = arg;
    collector->names_any_table = true;
    collector->names_wanted_table |= change_filter_has_named(&collector->undo->filter, table);
}

static void check_query(struct collector *collector)
{
    const struct change_reader *reader = &collector->undo->reader;
    collector->names_wanted_table = collector->names_any_table = false;
    query_each_table(&reader->query, note_named, collector);
    if (collector->names_any_table && !collector->names_wanted_table)
        return;
    if (reader->query_kind == QUERY_DDL)
        drop_txn(collector, "it is DDL; " RECOVERY_HINT);
    else if (reader->query_kind == QUERY_DML)
        drop_txn(collector, "it was logged as a statement and not as rows, since binlog_format was "
                            "not ROW; " RECOVERY_HINT);
    else if (reader->query_kind == QUERY_ROLLBACK)
        drop_txn(collector,
                 "it has a ROLLBACK, so only some of its rows have lasted; " RECOVERY_HINT);
    else if (reader->query_kind == QUERY_XA_COMMIT && !find_prepared(collector->undo, true))
        drop_txn(collector, "it is an XA COMMIT, whose rows are in its XA PREPARE; name that one");
}

/* Other transactions */

static void note_later_statement(void *arg, const struct named_table *named)
{
    const struct undo *undo = arg;
    for (size_t i = 0; i < undo->table_count; i++) {
        struct undone_table *table = undo->tables[i];
        const struct described_table *described = table->described;
        bool is_named =
            strcasecmp(described->database, named->database) == 0 &&
            (strcasecmp(described->name, named->name) == 0 || strcmp(named->name, "*") == 0);
        if (is_named && undone_table_has_rows(table) && named->may_change_rows &&
            !table->has_later_statement) {
            table->has_later_statement = true;
            table->later_statement = undo->reader.txn.gtid;
        }
    }
}

static bool note_later_rows(struct collector *collector, const struct row_table *table,
                            struct rows_event *event, struct error *err)
{
    struct undo *undo = collector->undo;
    undo->later.is_overfull |= table->obstacle != NULL;
    while (!table->obstacle && event->rows.left) {
        if (!rows_next(event, table, &undo->row, err))
            return event_stream_fail(&undo->reader.stream, err);
        later_rows_add(&undo->later, table, &undo->row, collector->txn_number);
    }
    return true;
}

/* The reading */

static bool take_rows(struct collector *collector, bool is_undone, struct error *err)
{
    struct undo *undo = collector->undo;
    struct change_reader *reader = &undo->reader;
    struct rows_event event;
    if (!undo_table_of(undo, reader->table))
        return true;
    const struct row_table *table =
        naming_table_at(&undo->naming, reader->table, reader->txn.start);
    return event_stream_rows(&reader->stream, &event, err) &&
           (is_undone ? spool_rows : note_later_rows)(collector, table, &event, err);
}

static bool end_txn(struct collector *collector, struct error *err)
{
    struct undo *undo = collector->undo;
    struct spooled_txn txn = {undo->reader.txn.gtid, undo->reader.txn.time, collector->txn_number};
    if (!collector->is_chosen || collector->is_dropped || !collector->rows)
        return true;
    undo->result->transactions++;
    undo->result->rows += collector->rows;
    return row_spool_put(&undo->spool, SPOOLED_TXN, &txn, sizeof txn, err);
}

static bool visit(struct undo *undo, void *arg, struct error *err)
{
    struct collector *collector = arg;
    const struct change_reader *reader = &undo->reader;
    if (reader->item == ITEM_BEGIN)
        *collector = (struct collector){
            undo, collector->txn_number + 1, gtid_list_has(undo->chosen, &reader->txn.gtid),
            .spooled_before = row_spool_size(&undo->spool), .last_shape = collector->last_shape};
    bool is_undone = collector->is_chosen && !collector->is_dropped;
    if (reader->item == ITEM_ROWS && !take_rows(collector, is_undone, err))
        return false;
    if (reader->item == ITEM_QUERY && is_undone)
        check_query(collector);
    if (reader->item == ITEM_QUERY)
        query_each_table(&reader->query, note_later_statement, undo);
    if (reader->item == ITEM_XA_PREPARE && is_undone)
        check_prepared(collector);
    if (reader->item == ITEM_UNKNOWN && is_undone)
        drop_txn(collector, "it has an event that this release cannot read; " RECOVERY_HINT);
    return !reader->ends_txn || end_txn(collector, err);
}

bool undo_collect(struct undo *undo, struct error *err)
{
    return undo_walk(undo, undo->first, visit, &(struct collector){.undo = undo}, err);
}
