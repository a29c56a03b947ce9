/* Writes a value, as it was read from a server, as an SQL literal. */
#include "diff/sql/literal.h"

static bool consists_of(struct slice text, const char *allowed)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!text.bytes[i] || !strchr(allowed, text.bytes[i]))
            return false;
    }
    return text.size > 0;
}

static void put_number(struct buf *sql, const struct shape_column *column, struct slice digits)
{
    if (!consists_of(digits, "0123456789+-.e") || memmem(digits.bytes, digits.size, "--", 2)) {
        sql_put_text(sql, "ascii", digits.bytes, digits.size);
        return;
    }
    buf_put(sql, digits.bytes, digits.size);
    if (column->kind == COLUMN_REAL && !memchr(digits.bytes, 'e', digits.size))
        buf_put_text(sql, "e0"); /* or it would be a DECIMAL */
}

static struct slice label_number(struct slice field)
{
    const uint8_t *colon = memchr(field.bytes, ':', field.size);
    return (struct slice){field.bytes, colon ? (size_t)(colon - field.bytes) : field.size};
}

bool field_is_digest(const struct shape_column *column, struct slice field)
{
    return column->is_large && field.size && field.bytes[0] == LARGE_DIGEST;
}

bool field_is_typed_json(const struct shape_column *column, struct slice field)
{
    size_t length = strlen(JSON_TYPES_END); /* no JSON text and no digest ends so */
    return column->json_types && field.size > length &&
           memcmp(field.bytes + field.size - length, JSON_TYPES_END, length) == 0;
}

void put_literal(struct buf *sql, const struct shape_column *column, struct slice field)
{
    if (column->is_large && field.size)
        field = (struct slice){field.bytes + 1, field.size - 1};
    if (!field.bytes)
        buf_put_text(sql, "NULL");
    else if (column->kind == COLUMN_BYTES)
        sql_put_hex(sql, field.bytes, field.size);
    else if (column->kind == COLUMN_TEXT || column->kind == COLUMN_QUOTED)
        sql_put_text(sql, column->charset, field.bytes, field.size);
    else
        put_number(sql, column, column->kind == COLUMN_LABEL ? label_number(field) : field);
}
