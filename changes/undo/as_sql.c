/*
 * Writes the undo as one transaction of statements. Each finds its row by all of its values, so it
 * changes only a row that is still as it was left. With IGNORE, a row whose key has been taken
 * since is left alone too. The script's last line counts both.
 */
#include "changes/undo/undo_private.h"

#include "binlog/rows/row_json.h"
#include "binlog/rows/row_sql.h"
#include "binlog/rows/scalar.h"
#include "common/client/sql_text.h"
#include "common/mem.h"

#include <inttypes.h>
#include <math.h>

/* Well below any max_allowed_packet. */
#define STATEMENT_BYTES (256 * KIB)
#define COUNT_ROWS ";\nSET @binrelay_undone = @binrelay_undone + ROW_COUNT();\n"

struct sql_writer {
    struct undo *undo;
    struct buf statement;
    const struct row_shape *inserting; /* NULL unless `statement` is an INSERT that may grow */
    bool checks_foreign_keys;
    bool is_trial; /* nothing is written */
    uint64_t rows;

    /* The present row. An image that is only a versioned table's history counts as none. */
    const struct row_shape *shape;
    const struct cell *before, *after;
    bool is_large;
};

static bool is_written(const struct row_column *column)
{
    return !column->is_generated;
}

static const struct cell *if_current(const struct row_table *table, const struct cell *cells)
{
    for (size_t i = 0; cells && table->is_versioned && i < table->column_count; i++) {
        struct reader end = cell_reader(&cells[i]);
        if (table->columns[i].is_row_end && read_big_endian(&end, 4) < INT32_MAX)
            return NULL;
    }
    return cells;
}

/* Values */

/* A long value is built up in a variable, since in hex it may not fit a packet. */
static void put_in_variable(struct sql_writer *writer, size_t column, struct reader bytes)
{
    struct buf *text = &writer->undo->text;
    for (size_t at = 0; at < bytes.left; at += STATEMENT_BYTES * 2) {
        buf_printf(text, "SET @binrelay_%zu = CONCAT(", column);
        if (at)
            buf_printf(text, "@binrelay_%zu, ", column);
        sql_put_hex(text, bytes.at + at, MIN(bytes.left - at, STATEMENT_BYTES * 2));
        buf_put_text(text, ");\n");
        undo_flush(writer->undo, 0);
    }
    buf_printf(&writer->statement, "@binrelay_%zu", column);
}

static bool is_negative_zero(const struct row_column *column, const struct cell *cell)
{
    return column->type == LOGGED_FLOAT && cell->state == CELL_VALUE && cell_real(cell) == 0 &&
           signbit(cell_real(cell));
}

static bool put_value(struct sql_writer *writer, size_t index, struct error *err)
{
    const struct row_column *column = &writer->shape->table->columns[index];
    const struct cell *cell = &writer->before[index];
    struct scratch *room = &writer->undo->room;
    struct reader bytes = {0};
    /* MariaDB reads -0 as 0. It has one only where a number was too small for a FLOAT. */
    if (writer->undo->flavour == FLAVOUR_MARIADB && is_negative_zero(column, cell)) {
        buf_put_text(&writer->statement, "-1e-300");
        return true;
    }
    if (writer->is_large && column_holds_bytes(column) && cell->state == CELL_VALUE &&
        !cell_bytes(column, cell, room, &bytes, err))
        return false;
    if (bytes.left <= SQL_SHORT_VALUE_MAX)
        return cell_put_sql(&writer->statement, column, cell, room, err);
    if (!writer->is_trial)
        put_in_variable(writer, index, bytes);
    return true;
}

static bool is_in_key(const struct row_table *table, size_t column)
{
    for (size_t i = 0; i < table->key_count; i++) {
        if (table->key[i] == column)
            return true;
    }
    return false;
}

static bool put_where(struct sql_writer *writer, struct error *err)
{
    const struct row_shape *shape = writer->shape;
    const char *joint = " WHERE ";
    for (size_t i = 0; i < shape->table->column_count; i++) {
        struct cell_match match = {shape->names[i], &shape->table->columns[i], &writer->after[i],
                                   writer->before ? &writer->before[i] : NULL,
                                   is_in_key(shape->table, i)};
        if (match.cell->state == CELL_ABSENT || !(is_written(match.column) || match.is_key))
            continue;
        buf_put_text(&writer->statement, joint);
        joint = " AND ";
        if (!cell_put_match(&writer->statement, &match, &writer->undo->room, err))
            return false;
    }
    buf_put_text(&writer->statement, " LIMIT 1");
    return true;
}

/* Statements */

static void end_statement(struct sql_writer *writer)
{
    if (writer->statement.len && !writer->is_trial) {
        buf_put_text(&writer->statement, COUNT_ROWS);
        undo_flush(writer->undo, 0);
        fwrite(writer->statement.data, 1, writer->statement.len, writer->undo->request->out);
    }
    writer->statement.len = 0;
    writer->inserting = NULL;
}

static void begin_insert(struct sql_writer *writer)
{
    const struct row_shape *shape = writer->inserting = writer->shape;
    const char *joint = " (";
    buf_printf(&writer->statement, "INSERT IGNORE INTO %s", shape->table_name);
    for (size_t i = 0; i < shape->table->column_count; i++) {
        if (!is_written(&shape->table->columns[i]))
            continue;
        buf_printf(&writer->statement, "%s%s", joint, shape->names[i]);
        joint = ", ";
    }
    buf_put_text(&writer->statement, ") VALUES");
}

static bool put_insert(struct sql_writer *writer, struct error *err)
{
    const struct row_table *table = writer->shape->table;
    if (writer->inserting)
        buf_put_u8(&writer->statement, ',');
    else
        begin_insert(writer);
    const char *joint = "\n(";
    for (size_t i = 0; i < table->column_count; i++) {
        if (!is_written(&table->columns[i]))
            continue;
        buf_put(&writer->statement, joint, 2);
        joint = ", ";
        if (!put_value(writer, i, err))
            return false;
    }
    buf_put_u8(&writer->statement, ')');
    return true;
}

/* A time that has not changed is set too, or ON UPDATE CURRENT_TIMESTAMP would change it. */
static bool put_update(struct sql_writer *writer, struct error *err)
{
    const struct row_shape *shape = writer->shape;
    const char *joint = " SET ";
    buf_put_text(&writer->statement, "UPDATE IGNORE ");
    buf_put_text(&writer->statement, shape->table_name);
    for (size_t i = 0; i < shape->table->column_count; i++) {
        const struct row_column *column = &shape->table->columns[i];
        if (!is_written(column) || (cells_are_equal(&writer->before[i], &writer->after[i]) &&
                                    !column_may_be_stamped(column)))
            continue;
        buf_put_text(&writer->statement, joint);
        buf_put_text(&writer->statement, shape->names[i]);
        buf_put_text(&writer->statement, " = ");
        joint = ", ";
        if (!put_value(writer, i, err))
            return false;
    }
    return put_where(writer, err);
}

static bool put_delete(struct sql_writer *writer, struct error *err)
{
    buf_put_text(&writer->statement, "DELETE IGNORE FROM ");
    buf_put_text(&writer->statement, writer->shape->table_name);
    return put_where(writer, err);
}

/* Rows */

/* False if the row has nothing to undo. */
static bool take_row(struct sql_writer *writer, const struct row_shape *shape,
                     const struct decoded_row *row)
{
    const struct row_table *table = shape->table;
    writer->shape = shape;
    writer->before = if_current(table, row->cells[IMAGE_BEFORE]);
    writer->after = if_current(table, row->cells[IMAGE_AFTER]);
    writer->is_large = row->images[IMAGE_BEFORE].left > STATEMENT_BYTES || table->has_compressed;
    for (size_t i = 0; writer->before && writer->after && i < table->column_count; i++) {
        if (is_written(&table->columns[i]) &&
            !cells_are_equal(&writer->before[i], &writer->after[i]))
            return true;
    }
    return !writer->before != !writer->after;
}

static bool put_row(struct sql_writer *writer, struct error *err)
{
    if (writer->inserting != writer->shape || writer->after || writer->is_large ||
        writer->statement.len > STATEMENT_BYTES)
        end_statement(writer);
    writer->rows++;
    bool ok = (!writer->after ? put_insert : writer->before ? put_update : put_delete)(writer, err);
    if (writer->is_large)
        end_statement(writer);
    return ok;
}

/* A change that was made without the checks of foreign keys is undone without them. */
static bool write_row(struct undo *undo, const struct undone_row *row, void *arg, struct error *err)
{
    struct sql_writer *writer = arg;
    if (!row->shape) {
        end_statement(writer);
        undo_put_heading(undo, &row->txn);
        return true;
    }
    bool checks = !(row->shape->event.flags & ROWS_NO_FOREIGN_KEY_CHECKS);
    if (checks != writer->checks_foreign_keys) {
        end_statement(writer);
        buf_printf(&undo->text, "SET foreign_key_checks = %d;\n", checks);
        writer->checks_foreign_keys = checks;
    }
    return !take_row(writer, row->shape, row->cells) || put_row(writer, err);
}

static bool flush(void *writer, struct error *err UNUSED)
{
    end_statement(writer);
    return true;
}

static bool write_all(struct undo *undo, struct error *err)
{
    struct sql_writer writer = {undo, .checks_foreign_keys = true};
    buf_put_text(
        &undo->text,
        "SET NAMES utf8mb4;\n"
        "SET time_zone = '+00:00', sql_safe_updates = 0, foreign_key_checks = 1,\n"
        "    sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', @binrelay_undone = 0;\n");
    bool ok = undo_write_rows(undo, &(struct row_writer){write_row, flush, &writer}, err);
    buf_free(&writer.statement);
    if (ok)
        buf_printf(&undo->text,
                   "SELECT @binrelay_undone AS Undone_Rows, %" PRIu64
                   " - @binrelay_undone AS Left_Alone_Rows;\n",
                   writer.rows);
    undo->result->rows = writer.rows;
    return ok;
}

/* Checks */

static bool check_table(const struct row_shape *shape, struct error *err)
{
    return shape->table->has_names ||
           fail(err, "the names of its columns are not known, since %s; --format binlog needs none",
                shape->mapped->why_undefined);
}

/* Only a JSON value can be one that SQL cannot write. */
static bool check_row(struct undo *undo, const struct row_shape *shape, struct error *err)
{
    struct sql_writer trial = {undo, .is_trial = true};
    bool ok =
        !shape->table->has_json || !take_row(&trial, shape, &undo->row) || put_row(&trial, err);
    buf_free(&trial.statement);
    return ok || fail(err, "%s; --format binlog takes it", err->message);
}

const struct undo_form sql_form = {check_table, check_row, write_all};
