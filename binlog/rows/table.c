/* Parses a TABLE_MAP event: the table's name, and how the value of each column is laid out. */
#include "binlog/rows/table.h"

#include "common/mem.h"

#include <string.h>

#define MARIADB_HAS_TRIGGERS 0x4000
#define DECIMAL_DIGITS_MAX 65
#define SECOND_DIGITS_MAX 6

size_t decimal_width(unsigned digits, unsigned scale)
{
    unsigned whole = digits - scale;
    /* Nine digits take four bytes, and the rest a byte for every two. */
    return whole / 9 * 4 + (whole % 9 + 1) / 2 + scale / 9 * 4 + (scale % 9 + 1) / 2;
}

bool column_is_old_temporal(const struct row_column *column)
{
    return column->type == LOGGED_OLD_TIMESTAMP || column->type == LOGGED_OLD_DATETIME ||
           column->type == LOGGED_OLD_TIME;
}

static bool lay_out_string(struct row_column *column, uint32_t longest)
{
    column->has_length = true;
    column->longest = longest;
    column->width = longest > UINT8_MAX ? 2 : 1;
    return true;
}

/* ENUM and SET are logged as CHAR. Two bits of their type stand for those of a long CHAR's size. */
static bool lay_out_char(struct row_column *column, struct reader *details)
{
    unsigned type = read_u8(details), size = read_u8(details);
    column->type = (uint8_t)(type | 0x30);
    if (column->type == LOGGED_CHAR)
        return lay_out_string(column, size | (~type & 0x30) << 4);
    column->width = (uint8_t)size;
    return (column->type == LOGGED_ENUM || column->type == LOGGED_SET) && size >= 1 && size <= 8;
}

static bool lay_out_seconds(struct row_column *column, struct reader *details, unsigned whole_width)
{
    column->scale = read_u8(details);
    column->width = (uint8_t)(whole_width + (column->scale + 1U) / 2);
    return column->scale <= SECOND_DIGITS_MAX;
}

static bool lay_out_decimal(struct row_column *column, struct reader *details)
{
    column->digits = read_u8(details);
    column->scale = read_u8(details);
    if (!column->digits || column->digits > DECIMAL_DIGITS_MAX || column->scale > column->digits)
        return false;
    column->width = (uint8_t)decimal_width(column->digits, column->scale);
    return true;
}

static bool lay_out_bits(struct row_column *column, struct reader *details)
{
    unsigned bits = read_u8(details);
    bits += 8U * read_u8(details);
    column->digits = (uint8_t)bits;
    column->width = (uint8_t)((bits + 7) / 8);
    return bits >= 1 && bits <= 64;
}

/* False for a type, or a form of one, that is not known. */
static bool lay_out(struct row_column *column, struct reader *details)
{
    static const uint8_t fixed_widths[UINT8_MAX + 1] = {
        [LOGGED_TINY] = 1,          [LOGGED_SHORT] = 2,    [LOGGED_INT24] = 3,
        [LOGGED_LONG] = 4,          [LOGGED_LONGLONG] = 8, [LOGGED_YEAR] = 1,
        [LOGGED_DATE] = 3,          [LOGGED_OLD_TIME] = 3, [LOGGED_OLD_DATETIME] = 8,
        [LOGGED_OLD_TIMESTAMP] = 4,
    };
    switch (column->type) {
    case LOGGED_FLOAT:
    case LOGGED_DOUBLE:
        column->width = read_u8(details);
        return column->width == (column->type == LOGGED_FLOAT ? sizeof(float) : sizeof(double));
    case LOGGED_DECIMAL:
        return lay_out_decimal(column, details);
    case LOGGED_BIT:
        return lay_out_bits(column, details);
    case LOGGED_TIME:
        return lay_out_seconds(column, details, 3);
    case LOGGED_TIMESTAMP:
        return lay_out_seconds(column, details, 4);
    case LOGGED_DATETIME:
        return lay_out_seconds(column, details, 5);
    case LOGGED_CHAR:
        return lay_out_char(column, details);
    case LOGGED_VARCHAR:
    case LOGGED_COMPRESSED_VARCHAR:
        return lay_out_string(column, read_u16(details));
    case LOGGED_BLOB:
    case LOGGED_COMPRESSED_BLOB:
    case LOGGED_GEOMETRY:
    case LOGGED_JSON:
    case LOGGED_VECTOR:
        column->has_length = true;
        column->width = read_u8(details);
        return column->width >= 1 && column->width <= 4;
    default:
        column->width = fixed_widths[column->type];
        return column->width > 0;
    }
}

static void lay_out_columns(struct row_table *table, const uint8_t *types, struct reader details)
{
    for (size_t i = 0; i < table->column_count && !table->obstacle; i++) {
        table->columns[i].type = types[i];
        table->has_json |= types[i] == LOGGED_JSON;
        table->has_compressed |=
            types[i] == LOGGED_COMPRESSED_BLOB || types[i] == LOGGED_COMPRESSED_VARCHAR;
        if (lay_out(&table->columns[i], &details) && !details.failed)
            continue;
        table->columns[i].width = 0;
        table->obstacle = xasprintf("column %zu has the type %u in a form that this release of "
                                    "binrelay does not know",
                                    i + 1, types[i]);
    }
}

/* MariaDB 5.3 gave these types fractions of a second, and logs neither that nor their size. */
static void find_unsized_column(struct row_table *table)
{
    for (size_t i = 0; i < table->column_count && !table->obstacle; i++) {
        if (table->flavour == FLAVOUR_MARIADB && column_is_old_temporal(&table->columns[i]))
            table->obstacle = xasprintf("column %zu is a time in MariaDB's old form, whose size "
                                        "only the table's definition tells",
                                        i + 1);
    }
}

static char *read_name(struct reader *map)
{
    size_t size = read_u8(map);
    const uint8_t *name = read_bytes(map, size + 1);
    return xstrndup(name ? (const char *)name : "", size);
}

static bool read_columns(struct row_table *table, struct reader *map)
{
    size_t count, details_size;
    const uint8_t *types = read_lenenc_bytes(map, &count);
    const uint8_t *details = read_lenenc_bytes(map, &details_size);
    if (map->failed || !count || count > TABLE_COLUMNS_MAX || !read_bytes(map, (count + 7) / 8))
        return false;
    table->columns = xcalloc(count, sizeof *table->columns);
    table->column_count = count;
    lay_out_columns(table, types, reader_over(details, details_size));
    /* The optional metadata counts columns by their types, so one that is unknown spoils it. */
    if (!table->obstacle && !table_read_metadata(table, *map))
        return false;
    find_unsized_column(table);
    return true;
}

struct row_table *row_table_parse(enum flavour flavour, struct reader map, struct error *err)
{
    struct row_table *table = xcalloc(1, sizeof *table);
    table->flavour = flavour;
    table->has_triggers = read_u16(&map) & MARIADB_HAS_TRIGGERS;
    table->database = read_name(&map);
    table->name = read_name(&map);
    if (read_columns(table, &map))
        return table;
    row_table_free(table);
    error_set(err, 0, "a table map is malformed");
    return NULL;
}

void column_add_label(struct row_column *column, const struct charset *charset, struct reader label)
{
    struct buf text = {0};
    bool is_text = charset_to_utf8(charset_is_binary(charset) ? NULL : charset, label, &text) &&
                   strlen(buf_text(&text)) == text.len;
    if ((column->label_count & (column->label_count - 1)) == 0)
        column->labels = xrealloc(column->labels, 2 * (column->label_count + 1) * sizeof(char *));
    column->labels[column->label_count++] = is_text ? buf_take_text(&text) : NULL;
    buf_free(&text);
}

static void column_free_labels(struct row_column *column)
{
    while (column->label_count)
        free(column->labels[--column->label_count]);
    free(column->labels);
    column->labels = NULL;
}

void row_table_free(struct row_table *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->column_count; i++) {
        free(table->columns[i].name);
        column_free_labels(&table->columns[i]);
    }
    free(table->columns);
    free(table->key);
    free(table->database);
    free(table->name);
    free(table->obstacle);
    free(table);
}
