/* Decides whether a row can be written exactly, and writes the parts of its statements. */
#include "diff/repair/change.h"

#include "diff/sql/literal.h"
#include "diff/sql/query.h"

#include <inttypes.h>
#include <openssl/sha.h>

#define SPELLED_OUT_MAX 64 /* a longer value is recognised by its SHA-256 */
#define STATEMENT_SLACK (4 * KIB)
#define CHARACTER_BYTES_MAX 4

struct row_change change_of(const struct target_table *table, const struct finding *finding)
{
    return (struct row_change){table, *finding, finding->verdict == VERDICT_EXTRA_SOURCE};
}

bool change_next_field(const struct row_change *change, struct change_field *field)
{
    const struct shape *shape = change->table->shape;
    if (field->column) {
        field->number++;
    } else {
        field->source_rest = change->finding.source;
        field->target_rest = change->finding.target;
    }
    for (; field->number < shape->column_count; field->number++) {
        field->column = &shape->columns[field->number];
        field->source = row_next_field(&field->source_rest);
        field->target = row_next_field(&field->target_rest);
        field->is_written = !field->column->is_generated &&
                            (change->is_whole || !slice_equal(field->source, field->target));
        if (field->number >= shape_first_real_column(shape))
            return true;
    }
    return false;
}

/* Judging. */

static enum obstacle field_obstacle(const struct row_change *change,
                                    const struct change_field *field)
{
    const struct target_table *table = change->table;
    if (field->column->is_generated && table->generates_differently &&
        (!change->finding.target.bytes || !slice_equal(field->source, field->target)))
        return OBSTACLE_GENERATED;
    if (field->is_written && field_is_typed_json(field->column, field->source))
        return OBSTACLE_TYPED_JSON;
    if (field->is_written && !field->source.bytes && table->rooms[field->number].refuses_null)
        return OBSTACLE_DOES_NOT_FIT;
    return OBSTACLE_NONE;
}

enum obstacle change_obstacle(const struct row_change *change)
{
    size_t written = 0, hex_size = 0;
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        enum obstacle obstacle = field_obstacle(change, &field);
        if (obstacle)
            return obstacle;
        written += field.is_written;
        hex_size += field.is_written ? 2 * field.source.size : 0;
    }
    if (!written && !change->is_whole)
        return OBSTACLE_GENERATED;
    return hex_size + STATEMENT_SLACK > change->table->max_packet ? OBSTACLE_TOO_LONG
                                                                  : OBSTACLE_NONE;
}

bool change_moves_unique(const struct row_change *change)
{
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        if (field.column->is_unique && !slice_equal(field.source, field.target))
            return true;
    }
    return change->table->has_hidden_unique;
}

/* Letters, digits and spaces are in every character set. */
static bool is_plain_text(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t letter = text.bytes[i] | 0x20;
        if ((text.bytes[i] < ' ' || text.bytes[i] > '?') && (letter < 'a' || letter > 'z'))
            return false;
    }
    return true;
}

bool change_field_is_doubtful(const struct row_change *change, const struct change_field *field)
{
    const struct column_room *room = &change->table->rooms[field->number];
    if (!field->is_written || !field->source.bytes)
        return false;
    if (field->column->json_types) /* the server may read a number back as its neighbour */
        return true;
    return *room->charset && field->column->kind == COLUMN_TEXT &&
           (field_is_digest(field->column, field->source) || !is_plain_text(field->source) ||
            field->source.size * CHARACTER_BYTES_MAX > room->max_bytes);
}

bool change_has_digest(const struct row_change *change)
{
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        if (field.is_written && field_is_digest(field.column, field.source))
            return true;
    }
    return false;
}

bool change_has_doubt(const struct row_change *change)
{
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        if (change_field_is_doubtful(change, &field))
            return true;
    }
    return false;
}

/* New values. */

void put_new_value(struct buf *sql, const struct change_field *field)
{
    if (!field_is_digest(field->column, field->source))
        put_literal(sql, field->column, field->source);
    else if (field->column->kind == COLUMN_BYTES)
        buf_printf(sql, VALUE_VARIABLE, field->number);
    else
        buf_printf(sql, "CONVERT(" VALUE_VARIABLE " USING %s)", field->number,
                   field->column->charset);
}

void put_insert_target(struct buf *sql, const struct shape *shape)
{
    const char *separator = "";
    buf_printf(sql, "%s (", shape->table);
    for (size_t i = shape_first_real_column(shape); i < shape->column_count; i++) {
        if (shape->columns[i].is_generated)
            continue;
        buf_put_text(sql, separator);
        sql_put_name(sql, shape->columns[i].name);
        separator = ", ";
    }
    buf_put_text(sql, ")");
}

void put_new_values(struct buf *sql, const struct row_change *change)
{
    const char *separator = "";
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        if (!field.is_written)
            continue;
        buf_put_text(sql, separator);
        put_new_value(sql, &field);
        separator = ", ";
    }
}

/* Each table in the join doubles the rows. */
void put_select_copies(struct buf *sql, const struct row_change *change, uint64_t copies,
                       const char *condition)
{
    buf_put_text(sql, " SELECT ");
    put_new_values(sql, change);
    buf_put_text(sql, copies > 1 ? " FROM " : " FROM DUAL");
    for (unsigned i = 0; UINT64_C(1) << i < copies; i++)
        buf_printf(sql, "%s(SELECT 1 UNION ALL SELECT 1) two_%u", i ? ", " : "", i);
    buf_printf(sql, " WHERE %s LIMIT %" PRIu64, condition, copies);
}

void put_guarded_update(struct buf *sql, const struct row_change *change)
{
    const struct shape *shape = change->table->shape;
    const char *separator = " SET ";
    buf_put_text(sql, shape->table);
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        if (!field.is_written)
            continue;
        buf_put_text(sql, separator);
        sql_put_name(sql, field.column->name);
        buf_put_text(sql, " = ");
        put_new_value(sql, &field);
        separator = ", ";
    }
    buf_printf(sql, "%s WHERE ", shape->kept_on_update);
    put_row_is_unchanged(sql, change);
}

/* Conditions. */

void put_field_is(struct buf *sql, const struct shape_column *column, struct slice field)
{
    if (!field.bytes || column->kind == COLUMN_NUMBER || column->kind == COLUMN_REAL) {
        buf_printf(sql, "%s <=> ", column->selected);
        put_literal(sql, column, field);
        return;
    }
    /* CONCAT gives an address or a UUID the form in which it is sent. */
    const char *as_sent = column->kind == COLUMN_QUOTED ? "CONCAT" : "";
    if (field.size <= SPELLED_OUT_MAX) {
        buf_printf(sql, "CAST(%s(%s) AS BINARY) = ", as_sent, column->selected);
        sql_put_bytes(sql, field.bytes, field.size);
        return;
    }
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(field.bytes, field.size, digest);
    buf_printf(sql, "UNHEX(SHA2(%s(%s), 256)) = ", as_sent, column->selected);
    sql_put_hex(sql, digest, sizeof digest);
}

void put_row_is_unchanged(struct buf *sql, const struct row_change *change)
{
    const struct shape *shape = change->table->shape;
    put_key_condition(sql, shape, change->finding.key);
    for (struct change_field field = {0}; change_next_field(change, &field);) {
        /* A key of text is found by its collation, which takes other texts for the same. */
        bool is_needed = field.number < shape->key_count ? field.column->kind == COLUMN_TEXT
                                                         : !field.column->is_generated;
        if (!is_needed)
            continue;
        buf_put_text(sql, " AND ");
        put_field_is(sql, field.column, field.target);
    }
}
