/* Writes keys so that a server finds them through its index, and by its own collation. */
#include "diff/changed/key_text.h"

#include "binlog/rows/row_sql.h"
#include "binlog/rows/scalar.h"
#include "common/client/sql_text.h"

#include <stdlib.h>

#define VALUE_BYTES_MAX (4 * KIB) /* more than an index holds */

/* A server compares a list of other types as strings or doubles, which may miss a row. */
static bool is_listed(const struct row_table *table)
{
    const struct row_column *column = table->key_count == 1 ? &table->columns[table->key[0]] : NULL;
    return column && (column_is_integer(column) || column_holds_bytes(column));
}

char *key_list_column(const struct row_table *table)
{
    if (!is_listed(table))
        return NULL;
    struct buf name = {0};
    sql_put_name(&name, table->columns[table->key[0]].name);
    return buf_take_text(&name);
}

/* A minimal image of an update has only the columns that it sets. */
static const struct cell *cell_of(const struct decoded_row *row, enum image_side side,
                                  size_t column)
{
    const struct cell *cell = &row->cells[side][column];
    if (cell->state == CELL_ABSENT && row->cells[IMAGE_BEFORE])
        cell = &row->cells[IMAGE_BEFORE][column];
    return cell->state == CELL_VALUE && cell->size <= VALUE_BYTES_MAX ? cell : NULL;
}

/* A string is not matched byte for byte, since the target may hold it in other capitals. */
static bool put_condition(struct buf *sql, const struct row_column *column, const struct cell *cell,
                          struct scratch *room)
{
    struct error ignored;
    if (column_holds_bytes(column)) {
        sql_put_name(sql, column->name);
        buf_put_text(sql, " = ");
        return cell_put_sql(sql, column, cell, room, &ignored);
    }
    struct buf name = {0};
    sql_put_name(&name, column->name);
    struct cell_match match = {buf_text(&name), column, cell, .is_key = true};
    bool is_written = cell_put_match(sql, &match, room, &ignored);
    buf_free(&name);
    return is_written;
}

bool key_put_text(struct buf *sql, const struct row_table *table, const struct decoded_row *row,
                  enum image_side side, struct scratch *room)
{
    struct error ignored;
    bool is_written = table->key_count > 0;
    for (size_t i = 0; is_written && i < table->key_count; i++) {
        const struct row_column *column = &table->columns[table->key[i]];
        const struct cell *cell = cell_of(row, side, table->key[i]);
        buf_put_text(sql, i ? " AND " : "");
        is_written = cell && (is_listed(table) ? cell_put_sql(sql, column, cell, room, &ignored)
                                               : put_condition(sql, column, cell, room));
    }
    return is_written;
}
