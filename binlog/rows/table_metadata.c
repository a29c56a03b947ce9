/*
 * Reads what binlog_row_metadata adds to a TABLE_MAP event. Each field lists one thing for the
 * columns of some types only, in their order.
 */
#include "binlog/rows/table.h"

#include "common/mem.h"
#include "common/utf8.h"

enum metadata_field {
    FIELD_SIGNS = 1,
    FIELD_USUAL_CHARSET = 2,
    FIELD_CHARSETS = 3,
    FIELD_NAMES = 4,
    FIELD_SET_LABELS = 5,
    FIELD_ENUM_LABELS = 6,
    FIELD_KEY = 8,
    FIELD_KEY_WITH_PREFIXES = 9,
    FIELD_USUAL_LABEL_CHARSET = 10,
    FIELD_LABEL_CHARSETS = 11,
    FIELD_COUNT,
};

typedef bool column_test_fn(const struct row_table *table, uint8_t type);

static bool has_sign(uint8_t type)
{
    return (type >= LOGGED_TINY && type <= LOGGED_DOUBLE) || type == LOGGED_LONGLONG ||
           type == LOGGED_INT24 || type == LOGGED_DECIMAL || type == LOGGED_YEAR;
}

static bool has_charset(const struct row_table *table, uint8_t type)
{
    return type == LOGGED_CHAR || type == LOGGED_VARCHAR || type == LOGGED_BLOB ||
           type == LOGGED_COMPRESSED_VARCHAR || type == LOGGED_COMPRESSED_BLOB ||
           type == LOGGED_VECTOR || (type == LOGGED_GEOMETRY && table->flavour == FLAVOUR_MARIADB);
}

static bool has_labels(const struct row_table *table UNUSED, uint8_t type)
{
    return type == LOGGED_ENUM || type == LOGGED_SET;
}

static void read_signs(struct row_table *table, struct reader *field)
{
    unsigned bits = 0;
    for (size_t i = 0, seen = 0; field->at && i < table->column_count; i++) {
        if (!has_sign(table->columns[i].type))
            continue;
        bits = seen++ % 8 ? bits << 1 : read_u8(field);
        table->columns[i].sign = bits & 0x80 ? SIGN_UNSIGNED : SIGN_SIGNED;
    }
}

static void read_each_charset(struct row_table *table, struct reader *field, column_test_fn *counts)
{
    for (size_t i = 0; field->at && i < table->column_count; i++) {
        if (counts(table, table->columns[i].type))
            table->columns[i].charset = charset_of_collation(read_lenenc(field));
    }
}

/* The usual collation, and then each exception as its place and its collation. */
static void read_usual_charset(struct row_table *table, struct reader *field,
                               column_test_fn *counts)
{
    if (!field->at)
        return;
    const struct charset *usual = charset_of_collation(read_lenenc(field));
    uint64_t exception = field->left ? read_lenenc(field) : UINT64_MAX;
    for (size_t i = 0, place = 0; i < table->column_count; i++) {
        if (!counts(table, table->columns[i].type))
            continue;
        table->columns[i].charset = usual;
        if (place++ != exception)
            continue;
        table->columns[i].charset = charset_of_collation(read_lenenc(field));
        exception = field->left ? read_lenenc(field) : UINT64_MAX;
    }
    field->failed |= exception != UINT64_MAX;
}

static void read_names(struct row_table *table, struct reader *field)
{
    table->has_names = field->at != NULL;
    for (size_t i = 0; table->has_names && i < table->column_count; i++)
        table->columns[i].name = utf8_mend(read_lenenc_text(field));
}

static void read_labels(struct row_table *table, struct reader *field, uint8_t type)
{
    for (size_t i = 0; field->at && i < table->column_count; i++) {
        struct row_column *column = &table->columns[i];
        for (uint64_t left = column->type == type ? read_lenenc(field) : 0; left; left--) {
            size_t size;
            const uint8_t *label = read_lenenc_bytes(field, &size);
            if (field->failed)
                return;
            column_add_label(column, column->charset, reader_over(label, size));
        }
    }
}

static void read_key(struct row_table *table, struct reader *field, bool has_prefixes)
{
    if (!field->left || table->key)
        return;
    table->key = xcalloc(field->left, sizeof *table->key);
    while (field->left && !field->failed) {
        uint64_t column = read_lenenc(field);
        field->failed |= column >= table->column_count;
        table->key[table->key_count++] = (uint16_t)column;
        if (has_prefixes)
            read_lenenc(field);
    }
}

bool table_read_metadata(struct row_table *table, struct reader metadata)
{
    struct reader fields[FIELD_COUNT] = {0};
    while (metadata.left) {
        uint8_t kind = read_u8(&metadata);
        size_t size;
        const uint8_t *bytes = read_lenenc_bytes(&metadata, &size);
        if (metadata.failed)
            return false;
        if (kind < FIELD_COUNT)
            fields[kind] = reader_over(bytes, size);
    }
    read_signs(table, &fields[FIELD_SIGNS]);
    read_usual_charset(table, &fields[FIELD_USUAL_CHARSET], has_charset);
    read_each_charset(table, &fields[FIELD_CHARSETS], has_charset);
    read_usual_charset(table, &fields[FIELD_USUAL_LABEL_CHARSET], has_labels);
    read_each_charset(table, &fields[FIELD_LABEL_CHARSETS], has_labels);
    read_names(table, &fields[FIELD_NAMES]);
    read_labels(table, &fields[FIELD_SET_LABELS], LOGGED_SET);
    read_labels(table, &fields[FIELD_ENUM_LABELS], LOGGED_ENUM);
    read_key(table, &fields[FIELD_KEY], false);
    read_key(table, &fields[FIELD_KEY_WITH_PREFIXES], true);
    bool is_sound = true;
    for (size_t kind = 0; kind < FIELD_COUNT; kind++)
        is_sound &= !fields[kind].failed;
    return is_sound;
}
