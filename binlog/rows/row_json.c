/* Writes cells as JSON. What is not known for certain is shown as such, and never guessed. */
#include "binlog/rows/row_json.h"

#include "binlog/rows/binary_json.h"
#include "binlog/rows/expand.h"
#include "binlog/rows/scalar.h"

#include <math.h>

/* A longer value is cut. So is all but a short one, once its row has become this long. */
#define VALUE_BYTES_MAX MIB
#define ROW_BYTES_MAX (2 * MIB)
#define CUT_BYTES 64U

bool cell_bytes(const struct row_column *column, const struct cell *cell, struct scratch *room,
                struct reader *bytes, struct error *err)
{
    *bytes = cell_reader(cell);
    if (column->type == LOGGED_COMPRESSED_BLOB || column->type == LOGGED_COMPRESSED_VARCHAR)
        return mariadb_expand_value(bytes, room, err);
    if (column->type != LOGGED_CHAR || !charset_is_binary(column->charset) ||
        cell->size >= column->longest)
        return true;
    uint8_t *padded = scratch_take(room, column->longest, err);
    memset(mempcpy(padded, cell->bytes, cell->size), 0, column->longest - cell->size);
    *bytes = reader_over(padded, column->longest);
    return true;
}

static void put_string(struct buf *out, const char *text)
{
    json_put_string(out, text, strlen(text));
}

static void put_unknown(struct buf *out, const struct error *cause)
{
    buf_put_text(out, "{\"unknown\": ");
    put_string(out, cause->message);
    buf_put_u8(out, '}');
}

static void put_hex(struct buf *out, struct reader bytes, size_t longest)
{
    bool is_cut = bytes.left > longest;
    if (is_cut)
        buf_printf(out, "{\"bytes\": %zu, \"first_hex\": \"", bytes.left);
    else
        buf_put_text(out, "{\"hex\": \"");
    buf_put_hex(out, bytes.at, is_cut ? MIN(longest, CUT_BYTES) : bytes.left);
    buf_put_text(out, "\"}");
}

static void put_bytes(struct buf *out, const struct row_column *column, struct reader bytes,
                      size_t longest)
{
    struct buf text = {0};
    bool may_be_text = column->type != LOGGED_GEOMETRY && column->type != LOGGED_VECTOR;
    if (may_be_text && bytes.left <= longest && charset_to_utf8(column->charset, bytes, &text))
        json_put_string(out, text.data, text.len);
    else
        put_hex(out, bytes, longest);
    buf_free(&text);
}

/* Many parsers take no integer above INT64_MAX. */
static void put_count(struct buf *out, uint64_t number)
{
    buf_put_text(out, number > INT64_MAX ? "\"" : "");
    put_unsigned(out, number);
    buf_put_text(out, number > INT64_MAX ? "\"" : "");
}

static void put_integer(struct buf *out, const struct row_column *column, const struct cell *cell)
{
    int64_t as_signed = cell_signed(cell);
    if (as_signed >= 0 || column->sign == SIGN_UNSIGNED) {
        put_count(out, cell_unsigned(column, cell));
    } else if (column->sign == SIGN_SIGNED) {
        put_signed(out, as_signed);
    } else {
        buf_put_text(out, "{\"signed\": ");
        put_signed(out, as_signed);
        buf_put_text(out, ", \"unsigned\": ");
        put_count(out, cell_unsigned(column, cell));
        buf_put_u8(out, '}');
    }
}

static void put_real(struct buf *out, const struct row_column *column, const struct cell *cell)
{
    double number = cell_real(cell);
    if (!isfinite(number))
        put_hex(out, cell_reader(cell), cell->size);
    else if (column->type == LOGGED_FLOAT)
        put_float(out, (float)number);
    else
        put_double(out, number);
}

static bool add_label(struct buf *text, const struct row_column *column, uint64_t index)
{
    if (!column->labels || index >= column->label_count || !column->labels[index])
        return false;
    buf_put_text(text, column->labels[index]);
    return true;
}

/* As the number, unless every label that it names is known. */
static void put_labels(struct buf *out, const struct row_column *column, uint64_t number)
{
    struct buf text = {0};
    bool is_known = column->labels != NULL;
    if (column->type == LOGGED_ENUM && number)
        is_known = add_label(&text, column, number - 1);
    for (uint64_t left = number; column->type == LOGGED_SET && is_known && left; left &= left - 1) {
        buf_put_text(&text, left == number ? "" : ",");
        is_known = add_label(&text, column, (uint64_t)__builtin_ctzll(left));
    }
    if (is_known)
        json_put_string(out, text.data, text.len);
    else
        put_count(out, number);
    buf_free(&text);
}

/* As a string, which is what a server sends, and how MariaDB's JSON is shown too. */
static void put_document(struct buf *out, struct reader value, size_t longest)
{
    struct buf text = {0}, checked = {0};
    struct error err = {.message = "a JSON value is not UTF-8"};
    if (value.left > longest)
        put_hex(out, value, longest);
    else if (binary_json_put_text(value, 4 * longest, &text, &err) &&
             charset_to_utf8(charset_named("utf8mb4"), reader_over(text.data, text.len), &checked))
        json_put_string(out, text.data, text.len);
    else
        put_unknown(out, &err);
    buf_free(&checked);
    buf_free(&text);
}

static void put_diffs(struct buf *out, struct reader diffs, size_t longest)
{
    static const char *const operations[] = {"replace", "insert", "remove"};
    size_t start = out->len;
    buf_put_text(out, "{\"changes\": [");
    for (bool is_first = true; diffs.left; is_first = false) {
        struct json_diff diff;
        struct error err = {.message = "a partial update of JSON is too long to show"};
        if (out->len - start > longest || !json_diff_next(&diffs, &diff, &err)) {
            out->len = start;
            put_unknown(out, &err);
            return;
        }
        buf_printf(out, "%s{\"%s\": ", is_first ? "" : ", ", operations[diff.operation]);
        put_bytes(out, &(struct row_column){.charset = charset_named("utf8mb4")}, diff.path,
                  longest);
        if (diff.operation != JSON_DIFF_REMOVE) {
            buf_put_text(out, ", \"value\": ");
            put_document(out, diff.value, longest);
        }
        buf_put_u8(out, '}');
    }
    buf_put_text(out, "]}");
}

static void put_quoted(struct buf *out, const struct row_column *column, const struct cell *cell)
{
    buf_put_u8(out, '"');
    if (column->type == LOGGED_DECIMAL)
        put_decimal(out, cell->bytes, column->digits, column->scale);
    else if (column->form != FORM_BYTES)
        put_address_or_uuid(out, column, cell);
    else
        put_temporal(out, column, cell);
    buf_put_u8(out, '"');
}

void cell_put_json(struct buf *out, const struct row_column *column, const struct cell *cell,
                   size_t longest, struct scratch *room)
{
    struct reader bytes;
    struct error err;
    uint8_t type = column->type;
    if (cell->state == CELL_NULL)
        buf_put_text(out, "null");
    else if (cell->state == CELL_JSON_DIFFS)
        put_diffs(out, cell_reader(cell), longest);
    else if (column_is_integer(column))
        put_integer(out, column, cell);
    else if (type == LOGGED_FLOAT || type == LOGGED_DOUBLE)
        put_real(out, column, cell);
    else if (type == LOGGED_BIT || type == LOGGED_YEAR)
        put_count(out, cell_unsigned(column, cell));
    else if (type == LOGGED_ENUM || type == LOGGED_SET)
        put_labels(out, column, cell_unsigned(column, cell));
    else if (type == LOGGED_DECIMAL || column_is_temporal(column) || column->form != FORM_BYTES)
        put_quoted(out, column, cell);
    else if (type == LOGGED_JSON)
        put_document(out, cell_reader(cell), longest);
    else if (cell_bytes(column, cell, room, &bytes, &err))
        put_bytes(out, column, bytes, longest);
    else
        put_unknown(out, &err);
}

void row_put_json(struct buf *out, const struct row_table *table, const struct cell *cells,
                  struct scratch *room)
{
    size_t start = out->len;
    buf_put_u8(out, '{');
    for (size_t i = 0; i < table->column_count; i++) {
        const struct row_column *column = &table->columns[i];
        if (cells[i].state == CELL_ABSENT)
            continue;
        buf_put_text(out, out->len > start + 1 ? ", " : "");
        if (column->name)
            put_string(out, column->name);
        else
            buf_printf(out, "\"@%zu\"", i + 1);
        buf_put_text(out, ": ");
        size_t longest = out->len - start < ROW_BYTES_MAX ? VALUE_BYTES_MAX : CUT_BYTES;
        cell_put_json(out, column, &cells[i], longest, room);
    }
    buf_put_u8(out, '}');
}

bool row_put_key_json(struct buf *out, const struct row_table *table, const struct cell *cells,
                      struct scratch *room)
{
    for (size_t i = 0; i < table->key_count; i++) {
        if (cells[table->key[i]].state == CELL_ABSENT)
            return false;
    }
    for (size_t i = 0; i < table->key_count; i++) {
        buf_put_text(out, i ? ", " : "[");
        cell_put_json(out, &table->columns[table->key[i]], &cells[table->key[i]],
                      VALUE_BYTES_MAX / table->key_count, room);
    }
    buf_put_text(out, table->key_count ? "]" : "");
    return table->key_count > 0;
}
