/* Describes one differing row as JSON: its key, its differing columns and a query for it. */
#include "diff/report/sample.h"

#include "common/mem.h"
#include "common/utf8.h"
#include "diff/report/json.h"
#include "diff/sql/query.h"

#define SHOWN_MAX 128
#define QUERY_MAX (16 * KIB)

/* How many of the first bytes are shown as text; 0 if they must be shown in hexadecimal. */
static size_t readable_part(const struct shape_column *column, const char *text, size_t size)
{
    bool is_utf8 = strncmp(column->charset, "utf8", 4) == 0 || column->kind == COLUMN_LABEL;
    if (column->kind == COLUMN_BYTES)
        return 0;
    size_t used = 0;
    while (used < MIN(size, SHOWN_MAX)) {
        uint32_t character;
        size_t length = utf8_decode(text + used, &character);
        if (length == 0 || character == 0 || (length > 1 && !is_utf8))
            return 0;
        used += length;
    }
    return used;
}

static void put_shown(struct buf *out, const struct shape_column *column, struct slice value)
{
    char start[SHOWN_MAX + 4] = {0};
    memcpy(start, value.bytes, MIN(value.size, sizeof start - 1));
    size_t shown = readable_part(column, start, value.size);
    if (shown) {
        buf_put(out, start, shown);
    } else if (value.size) {
        buf_put_text(out, "0x");
        shown = MIN(value.size, SHOWN_MAX / 2);
        buf_put_hex(out, value.bytes, shown);
    }
    if (shown < value.size)
        buf_printf(out, "... (%zu bytes)", value.size);
}

static json_t *show_field(const struct shape_column *column, struct slice field)
{
    if (!field.bytes)
        return json_null();
    const uint8_t *colon =
        column->kind == COLUMN_LABEL ? memchr(field.bytes, ':', field.size) : NULL;
    size_t prefix = colon ? (size_t)(colon + 1 - field.bytes) : column->is_large && field.size;
    struct slice value = {field.bytes + prefix, field.size - prefix};

    struct buf text = {0};
    if (field_is_digest(column, field))
        buf_printf(&text, "(a long value with SHA-256 %.*s)", (int)MIN(value.size, 64),
                   value.bytes);
    else
        put_shown(&text, column, value);
    json_t *shown = json_text(buf_text(&text));
    buf_free(&text);
    return shown;
}

static json_t *show_key(const struct shape *shape, struct slice key)
{
    json_t *shown = must_exist(json_object());
    for (size_t i = 0; i < shape->key_count; i++)
        json_put(shown, shape->is_multiset ? "(digest)" : shape->columns[i].name,
                 show_field(&shape->columns[i], row_next_field(&key)));
    return shown;
}

/* Of a row that both sides have, only what differs. */
static json_t *show_row(const struct shape *shape, struct slice row, struct slice other,
                        bool only_names)
{
    if (!row.bytes)
        return json_null();
    json_t *shown = must_exist(only_names ? json_array() : json_object());
    bool shows_all = !other.bytes || shape->is_multiset;
    for (size_t i = 0; i < shape->column_count; i++) {
        const struct shape_column *column = &shape->columns[i];
        struct slice field = row_next_field(&row), other_field = row_next_field(&other);
        const char *name = shape->is_multiset && i == MULTISET_COUNT ? "(copies)" : column->name;
        if (i < shape->key_count || (!shows_all && slice_equal(field, other_field)))
            continue;
        if (only_names)
            json_array_append_new(shown, json_text(name));
        else
            json_put(shown, name, show_field(column, field));
    }
    return shown;
}

static bool key_has_time(const struct shape *shape)
{
    for (size_t i = 0; i < (shape->is_multiset ? shape->column_count : shape->key_count); i++) {
        if (shape->columns[i].is_in_time_zone)
            return true;
    }
    return false;
}

static json_t *show_query(const struct shape *shape, struct slice key)
{
    struct buf sql = {0};
    buf_put_text(&sql, key_has_time(shape) ? "SET time_zone = '+00:00'; SELECT " : "SELECT ");
    size_t first = shape_first_real_column(shape);
    for (size_t i = first; i < shape->column_count; i++) {
        buf_put_text(&sql, i > first ? ", " : "");
        sql_put_name(&sql, shape->columns[i].name);
    }
    buf_printf(&sql, "%s FROM %s WHERE ", first == shape->column_count ? "*" : "", shape->table);
    put_key_condition(&sql, shape, key);
    json_t *query = sql.len <= QUERY_MAX ? json_text(buf_text(&sql)) : json_null();
    buf_free(&sql);
    return query;
}

char *sample_describe(const struct shape *shape, const struct finding *finding, bool only_key)
{
    json_t *sample = must_exist(json_object());
    json_put(sample, "Kind", json_text(verdict_name(finding->verdict)));
    json_put(sample, "Key", show_key(shape, finding->key));
    if (finding->verdict == VERDICT_MISMATCHED)
        json_put(sample, "Columns", show_row(shape, finding->source, finding->target, true));
    if (!only_key) {
        json_put(sample, "Source", show_row(shape, finding->source, finding->target, false));
        json_put(sample, "Target", show_row(shape, finding->target, finding->source, false));
    }
    json_put(sample, "Query", show_query(shape, finding->key));
    return json_take_line(sample);
}
