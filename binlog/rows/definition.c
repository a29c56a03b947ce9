/* Lays a table's definition beside its map, column by column. */
#include "binlog/rows/definition.h"

#include "common/mem.h"

#include <string.h>

void catalogued_table_free(struct catalogued_table *definition)
{
    for (size_t i = 0; i < definition->column_count; i++) {
        struct catalogued_column *column = &definition->columns[i];
        free(column->name);
        free(column->data_type);
        free(column->type);
        free(column->charset);
    }
    free(definition->columns);
    *definition = (struct catalogued_table){0};
}

/* How each type of the catalogue is logged. A `size` of 0 is the column's own. */
static const struct logged_as {
    const char *data_type;
    uint8_t type, other_type;
    uint8_t size; /* of a BLOB's length, or of a type that is logged as BINARY(n) */
    enum binary_form form;
} logged_as[] = {
    {"tinyint", .type = LOGGED_TINY},
    {"smallint", .type = LOGGED_SHORT},
    {"mediumint", .type = LOGGED_INT24},
    {"int", .type = LOGGED_LONG},
    {"bigint", .type = LOGGED_LONGLONG},
    {"float", .type = LOGGED_FLOAT},
    {"double", .type = LOGGED_DOUBLE},
    {"decimal", .type = LOGGED_DECIMAL},
    {"bit", .type = LOGGED_BIT},
    {"year", .type = LOGGED_YEAR},
    {"date", .type = LOGGED_DATE},
    {"time", LOGGED_TIME, .other_type = LOGGED_OLD_TIME},
    {"datetime", LOGGED_DATETIME, .other_type = LOGGED_OLD_DATETIME},
    {"timestamp", LOGGED_TIMESTAMP, .other_type = LOGGED_OLD_TIMESTAMP},
    {"enum", .type = LOGGED_ENUM},
    {"set", .type = LOGGED_SET},
    {"char", .type = LOGGED_CHAR},
    {"binary", .type = LOGGED_CHAR},
    {"varchar", LOGGED_VARCHAR, .other_type = LOGGED_COMPRESSED_VARCHAR},
    {"varbinary", LOGGED_VARCHAR, .other_type = LOGGED_COMPRESSED_VARCHAR},
    {"tinytext", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 1},
    {"tinyblob", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 1},
    {"text", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 2},
    {"blob", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 2},
    {"mediumtext", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 3},
    {"mediumblob", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 3},
    {"longtext", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 4},
    {"longblob", LOGGED_BLOB, LOGGED_COMPRESSED_BLOB, .size = 4},
    {"json", .type = LOGGED_JSON},
    {"vector", LOGGED_VECTOR, .other_type = LOGGED_VARCHAR},
    {"inet4", LOGGED_CHAR, .size = 4, .form = FORM_INET},
    {"inet6", LOGGED_CHAR, .size = 16, .form = FORM_INET},
    {"uuid", LOGGED_CHAR, .size = 16, .form = FORM_UUID},
    {"geometry", .type = LOGGED_GEOMETRY},
    {"point", .type = LOGGED_GEOMETRY},
    {"linestring", .type = LOGGED_GEOMETRY},
    {"polygon", .type = LOGGED_GEOMETRY},
    {"multipoint", .type = LOGGED_GEOMETRY},
    {"multilinestring", .type = LOGGED_GEOMETRY},
    {"multipolygon", .type = LOGGED_GEOMETRY},
    {"geomcollection", .type = LOGGED_GEOMETRY},
    {"geometrycollection", .type = LOGGED_GEOMETRY},
};

static const struct logged_as *find_logged_as(const struct catalogued_column *defined, uint8_t type)
{
    for (const struct logged_as *row = logged_as; row < logged_as + ARRAY_LEN(logged_as); row++) {
        if (strcmp(row->data_type, defined->data_type) == 0)
            return row->type == type || row->other_type == type ? row : NULL;
    }
    return NULL;
}

static bool sizes_agree(const struct row_column *column, const struct catalogued_column *defined,
                        const struct logged_as *row)
{
    switch (column->type) {
    case LOGGED_DECIMAL:
        return column->digits == defined->digits && column->scale == defined->scale;
    case LOGGED_BIT:
        return column->digits == defined->digits;
    case LOGGED_TIME:
    case LOGGED_DATETIME:
    case LOGGED_TIMESTAMP:
        return column->scale == defined->scale;
    case LOGGED_CHAR:
    case LOGGED_VARCHAR:
        return column->longest == (row->size ? row->size : defined->longest);
    case LOGGED_COMPRESSED_VARCHAR:
        return column->longest == defined->longest + 1;
    case LOGGED_BLOB:
    case LOGGED_COMPRESSED_BLOB:
        return column->width == row->size;
    default:
        return !column_is_old_temporal(column) || defined->scale <= 6;
    }
}

static void size_old_temporal(struct row_column *column, unsigned scale)
{
    static const uint8_t time_widths[] = {3, 4, 4, 5, 5, 5, 6};
    static const uint8_t datetime_widths[] = {8, 6, 6, 7, 7, 7, 8};
    column->scale = (uint8_t)scale;
    if (column->type == LOGGED_OLD_TIME)
        column->width = time_widths[scale];
    else if (column->type == LOGGED_OLD_DATETIME)
        column->width = datetime_widths[scale];
    else
        column->width = (uint8_t)(4 + (scale + 1) / 2);
}

/* Returns what follows the closing quote. */
static const char *read_label(const char *at, struct buf *label)
{
    static const char escapes[] = "0nr", escaped[] = "\0\n\r";
    for (at++; *at && (*at != '\'' || *++at == '\''); at++) {
        const char *escape = *at == '\\' && at[1] ? strchr(escapes, *++at) : NULL;
        buf_put_u8(label, (uint8_t)(escape ? escaped[escape - escapes] : *at));
    }
    return at;
}

/* As in enum('a','it''s'). The catalogue has '?' for a character that it cannot hold. */
static void read_labels(struct row_column *column, const char *type)
{
    struct buf label = {0};
    for (const char *at = strchrnul(type, '\''); *at == '\''; at += *at == ',', label.len = 0) {
        at = read_label(at, &label);
        column_add_label(column, charset_named("utf8mb4"), reader_over(label.data, label.len));
    }
    buf_free(&label);
}

static bool define_column(struct row_column *column, const struct catalogued_column *defined)
{
    const struct logged_as *row = find_logged_as(defined, column->type);
    if (!row || !sizes_agree(column, defined, row) ||
        (column->name && strcmp(column->name, defined->name) != 0))
        return false;
    free(column->name);
    column->name = xstrdup(defined->name);
    column->sign = strstr(defined->type, "unsigned") ? SIGN_UNSIGNED : SIGN_SIGNED;
    column->charset = charset_named(*defined->charset ? defined->charset : "binary");
    column->form = row->form;
    column->is_generated = defined->is_generated;
    column->is_row_end = defined->is_row_end;
    column->is_rounded = (column->type == LOGGED_FLOAT || column->type == LOGGED_DOUBLE) &&
                         strchr(defined->type, ',');
    if (column_is_old_temporal(column))
        size_old_temporal(column, (unsigned)defined->scale);
    if ((column->type == LOGGED_ENUM || column->type == LOGGED_SET) && !column->labels)
        read_labels(column, defined->type);
    return true;
}

static bool define_hidden(struct row_column *column, const char *name, bool is_period)
{
    if (!column->name)
        column->name = xstrdup(name);
    column->is_generated = true;
    column->sign = SIGN_UNSIGNED;
    bool is_integer = column->type == LOGGED_LONGLONG || column->type == LOGGED_LONG;
    return column->width && (is_period ? column->type == LOGGED_TIMESTAMP : is_integer);
}

static bool has_hidden_period(const struct catalogued_table *definition)
{
    bool has_row_end = false;
    for (size_t i = 0; i < definition->column_count; i++)
        has_row_end |= definition->columns[i].is_row_end;
    return definition->is_versioned && !has_row_end;
}

static bool define_hidden_columns(struct row_table *table,
                                  const struct catalogued_table *definition)
{
    struct row_column *column = table->columns + definition->column_count;
    bool ok = true;
    if (has_hidden_period(definition)) {
        ok = define_hidden(column++, "row_start", true) && define_hidden(column, "row_end", true);
        column++->is_row_end = true;
    }
    for (unsigned number = 1; number <= definition->hashed_indexes; number++) {
        char *name = xasprintf("DB_ROW_HASH_%u", number);
        ok &= define_hidden(column++, name, false);
        free(name);
    }
    return ok;
}

/* A versioned table's key also has the ROW END, which is the same in all current rows. */
static void define_key(struct row_table *table, const struct catalogued_table *definition)
{
    free(table->key);
    table->key = xcalloc(definition->column_count, sizeof *table->key);
    table->key_count = 0;
    for (unsigned place = 1, is_there = true; is_there; place++) {
        is_there = false;
        for (size_t i = 0; i < definition->column_count; i++) {
            const struct catalogued_column *column = &definition->columns[i];
            is_there |= column->key_place == place;
            if (column->key_place == place && !column->is_row_end)
                table->key[table->key_count++] = (uint16_t)i;
        }
    }
}

bool row_table_define(struct row_table *table, const struct catalogued_table *definition,
                      struct error *err)
{
    size_t hidden = (has_hidden_period(definition) ? 2U : 0U) + definition->hashed_indexes;
    if (definition->column_count + hidden != table->column_count)
        return fail(err, "it had %zu columns, and the primary shows %zu", table->column_count,
                    definition->column_count + hidden);
    for (size_t i = 0; i < definition->column_count; i++) {
        if (!table->columns[i].width || !define_column(&table->columns[i], &definition->columns[i]))
            return fail(err, "its column %zu was not what `%s` is on the primary now", i + 1,
                        definition->columns[i].name);
    }
    if (!define_hidden_columns(table, definition))
        return fail(err, "its last columns are not those that the primary hides now");
    define_key(table, definition);
    table->is_versioned = definition->is_versioned;
    table->has_names = table->is_defined = true;
    free(table->obstacle);
    table->obstacle = NULL;
    return true;
}
