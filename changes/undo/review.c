/* Says, before anything is written, why the tables may not end up as they were. */
#include "changes/undo/undo_private.h"

#include "binlog/rows/row_json.h"

#include <inttypes.h>

#define ROWS_LISTED_MAX 100 /* of each table */

static bool review_row(struct undo *undo, const struct undone_row *row, void *arg UNUSED,
                       struct error *err UNUSED)
{
    if (!row->shape || !later_rows_have(&undo->later, row) ||
        row->shape->undone->later_rows++ >= ROWS_LISTED_MAX)
        return true;
    const struct row_table *table = row->shape->table;
    const struct cell *cells =
        row->cells->cells[row->shape->event.change == ROW_DELETE ? IMAGE_BEFORE : IMAGE_AFTER];
    struct buf key = {0};
    if (!row_put_key_json(&key, table, cells, &undo->room))
        row_put_json(&key, table, cells, &undo->room);
    undo_note(undo, "%s: the row %.300s has been changed again since %s",
              row->shape->undone->full_name, buf_text(&key),
              gtid_format(undo->flavour, &row->txn.gtid).text);
    buf_free(&key);
    return true;
}

static void review_later_changes(struct undo *undo, const struct undone_table *table)
{
    bool is_sql = undo->request->format == UNDO_AS_SQL;
    if (table->later_rows)
        undo_shortfall(undo, "%s: later transactions have changed %" PRIu64 " of the rows; %s",
                       table->full_name, table->later_rows,
                       is_sql ? "the script leaves each alone unless it is as it was left"
                              : "the script leaves those out");
    if (table->has_later_statement)
        undo_shortfall(undo, "%s: DDL or a statement may have changed any row since, first in %s%s",
                       table->full_name, gtid_format(undo->flavour, &table->later_statement).text,
                       is_sql ? "" : "; row events overwrite a row without comparing it");
}

static void review_references(struct undo *undo, const struct undone_table *table)
{
    const struct described_table *described = table->described;
    for (size_t first = 0, end = 0; first < described->reference_count; first = end) {
        const char *child = described->references[first].child;
        bool has_cascaded = false, will_cascade = false;
        for (; end < described->reference_count &&
               strcmp(described->references[end].child, child) == 0;
             end++) {
            has_cascaded |= table->has_cascaded[end];
            will_cascade |=
                table->has_action[ROW_INSERT] && described->references[end].cascades[ROW_DELETE];
        }
        if (has_cascaded)
            undo_shortfall(undo,
                           "%s: a foreign key may have cascaded to rows of %s, which the log "
                           "does not hold and the script cannot bring back",
                           table->full_name, child);
        if (will_cascade)
            undo_note(undo,
                      "%s: the script deletes rows, and a foreign key may cascade that to rows "
                      "of %s that have come to refer to them",
                      table->full_name, child);
    }
}

static void review_triggers(struct undo *undo, const struct undone_table *table)
{
    static const char *const verbs[ROW_ACTION_COUNT] = {"INSERT", "UPDATE", "DELETE"};
    const struct described_table *described = table->described;
    bool has_any = false;
    for (size_t action = 0; action < ROW_ACTION_COUNT; action++) {
        has_any |= described->has_trigger[action];
        if (described->has_trigger[action] && table->has_action[ROW_DELETE - action])
            undo_shortfall(undo,
                           "%s: the script would fire its %s triggers; --format binlog fires none",
                           table->full_name, verbs[action]);
    }
    if (has_any || described->sees_triggers)
        return;
    if (table->has_logged_triggers)
        undo_shortfall(undo,
                       "%s: it had triggers, which the script may fire; --format binlog fires none",
                       table->full_name);
    else if (!described->failure)
        undo_note(undo, "%s: any triggers are hidden, since diff.user lacks the TRIGGER privilege",
                  table->full_name);
}

static void review_table(struct undo *undo, const struct undone_table *table)
{
    if (!undone_table_has_rows(table))
        return;
    review_later_changes(undo, table);
    if (table->described->failure)
        undo_shortfall(undo, "%s: its foreign keys are not known: %s", table->full_name,
                       table->described->failure);
    else
        review_references(undo, table);
    if (undo->request->format == UNDO_AS_SQL)
        review_triggers(undo, table);
}

bool undo_review(struct undo *undo, struct error *err)
{
    if (undo->later.count && !undo_each_row(undo, review_row, NULL, err))
        return false;
    for (size_t i = 0; undo->result->rows && i < undo->table_count; i++)
        review_table(undo, undo->tables[i]);
    if (undo->result->rows && undo->later.is_overfull)
        undo_shortfall(undo, "later transactions have changed more rows than can be checked");
    if (undo->result->rows && log_position_compare(undo->naming.unsure_before, undo->first) > 0)
        undo_shortfall(undo, "the history since has a hole, so later changes are not all known");
    if (!undo->result->rows && undo->result->is_complete)
        undo_note(undo, "those transactions have changed no row%s",
                  undo->request->tables.count ? " of those tables" : "");
    return true;
}
