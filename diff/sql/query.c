/* Writes the statements that read a table by ranges, by keys or whole. */
#include "diff/sql/query.h"

#include <inttypes.h>
#include <libdeflate.h>

/* One end of a range, in one column. */
struct key_bound {
    const char *relation;
    struct slice field;
    uint64_t least_label; /* that the other end lets in */
};

/* The servers read a range of an ENUM's index only for a list of values. */
static void put_label_range(struct buf *sql, const struct shape_column *column,
                            struct key_bound bound)
{
    uint64_t label = slice_number(bound.field);
    buf_put_text(sql, "(FALSE");
    for (uint64_t number = bound.least_label; number <= column->labels; number++) {
        if (number == label ? bound.relation[1] == '='
                            : (number > label) == (bound.relation[0] == '>'))
            buf_printf(sql, " OR %s = %" PRIu64, column->ordered, number);
    }
    buf_put_text(sql, ")");
}

/* MariaDB compares a SET as a signed number, and MySQL takes either. */
static void put_key_value(struct buf *sql, const struct shape_column *column, struct slice field)
{
    if (column->is_wide_set)
        buf_printf(sql, "%" PRId64, (int64_t)slice_number(field));
    else
        put_literal(sql, column, field);
}

/* MariaDB sends -0 as 0, and a hash index files the two apart. */
static bool eludes_index(const struct shape_column *column, struct key_bound bound)
{
    return column->kind == COLUMN_REAL && bound.relation[0] == '=' && bound.field.size == 1 &&
           bound.field.bytes[0] == '0';
}

static void put_comparison(struct buf *sql, const struct shape_column *column,
                           struct key_bound bound)
{
    if (column->labels && bound.relation[0] != '=') {
        put_label_range(sql, column, bound);
        return;
    }
    buf_printf(sql, "%s %s ", eludes_index(column, bound) ? column->exact : column->ordered,
               bound.relation);
    put_key_value(sql, column, bound.field);
}

void put_key_condition(struct buf *sql, const struct shape *shape, struct slice key)
{
    buf_put_text(sql, shape->key_count ? "" : "TRUE");
    for (size_t i = 0; i < shape->key_count; i++) {
        buf_put_text(sql, i ? " AND " : "");
        put_comparison(sql, &shape->columns[i], (struct key_bound){"=", row_next_field(&key), 0});
    }
}

/* How a column of a key that lies inside a range relates to that end of the range. */
static const char *relation_to_end(const struct shape_column *column, bool is_upper, bool is_last)
{
    if (is_upper && is_last)
        return column->is_descending ? ">=" : "<=";
    return is_upper != column->is_descending ? "<" : ">";
}

/* Spelled out, since the servers would scan the index for (a, b) > (1, 2). */
static void put_bound(struct buf *sql, const struct shape *shape, struct key_range range,
                      bool is_upper)
{
    struct slice key = is_upper ? range.until : range.after;
    uint64_t least_label = shape->columns[0].is_descending ? 0 : row_number_at(range.after, 0);
    size_t last = shape->key_count - 1;
    for (size_t i = 0; i <= last; i++, least_label = 0) {
        const struct shape_column *column = &shape->columns[i];
        struct key_bound bound = {relation_to_end(column, is_upper, i == last),
                                  row_next_field(&key), least_label};
        buf_put_text(sql, i < last ? "(" : "");
        put_comparison(sql, column, bound);
        if (i == last)
            break;
        buf_put_text(sql, " OR ");
        put_comparison(sql, column, (struct key_bound){"=", bound.field, 0});
        buf_put_text(sql, " AND ");
    }
    for (size_t i = 0; i < last; i++)
        buf_put_text(sql, ")");
}

static void put_range(struct buf *sql, const struct shape *shape, struct key_range range)
{
    if (range.after.bytes) {
        buf_put_text(sql, " WHERE ");
        put_bound(sql, shape, range, false);
    }
    if (range.until.bytes) {
        buf_put_text(sql, range.after.bytes ? " AND " : " WHERE ");
        put_bound(sql, shape, range, true);
    }
}

static void put_from(struct buf *sql, const struct shape *shape, enum side side)
{
    buf_printf(sql, " FROM %s", shape->table);
    if (!shape->index[side])
        return;
    buf_put_text(sql, " FORCE INDEX (");
    sql_put_name(sql, shape->index[side]);
    buf_put_text(sql, ")");
}

static void put_columns(struct buf *sql, const struct shape *shape, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buf_printf(sql, "%s%s", i ? ", " : "SELECT ", shape->columns[i].selected);
}

static void put_select(struct buf *sql, const struct shape *shape, enum side side, size_t count)
{
    put_columns(sql, shape, count);
    put_from(sql, shape, side);
}

static void put_order(struct buf *sql, const struct shape *shape, struct slice after,
                      bool is_reversed)
{
    /* An ENUM at its last label is constant from there on. Naming it would cost a sort. */
    size_t first = 0;
    while (first + 1 < shape->key_count && shape->columns[first].labels &&
           !shape->columns[first].is_descending &&
           row_number_at(after, first) == shape->columns[first].labels)
        first++;
    for (size_t i = first; i < shape->key_count; i++)
        buf_printf(sql, "%s%s%s", i > first ? ", " : " ORDER BY ", shape->columns[i].ordered,
                   shape->columns[i].is_descending != is_reversed ? " DESC" : "");
}

/* The bytes of a key's fields as they are read, with commas between them. */
static void put_key_text(struct buf *sql, const struct shape *shape)
{
    buf_put_text(sql, "CONCAT_WS(_binary','");
    for (size_t i = 0; i < shape->key_count; i++) {
        buf_put_text(sql, ", CAST(");
        shape_column_put_as_sent(sql, &shape->columns[i]);
        buf_put_text(sql, " AS BINARY)");
    }
    buf_put_text(sql, ")");
}

static void put_key_hash(struct buf *sql, const struct shape *shape)
{
    buf_put_text(sql, "CRC32(");
    if (shape->key_count == 1 && shape->columns[0].kind >= COLUMN_TEXT) /* saves two copies */
        buf_put_text(sql, shape->columns[0].selected);
    else
        put_key_text(sql, shape);
    buf_put_text(sql, ")");
}

void key_sum_add(struct key_sum *sum, const struct shape *shape, struct slice row)
{
    uint32_t hash = 0;
    for (size_t i = 0; i < shape->key_count; i++) {
        struct slice field = row_next_field(&row);
        if (i > 0)
            hash = libdeflate_crc32(hash, ",", 1);
        if (field.size)
            hash = libdeflate_crc32(hash, field.bytes, field.size);
    }
    sum->count++;
    sum->hashes += hash;
}

char *query_rows(const struct shape *shape, enum side side, struct key_range range, uint64_t limit)
{
    struct buf sql = {0};
    put_select(&sql, shape, side, shape->compared_count);
    put_range(&sql, shape, range);
    put_order(&sql, shape, range.after, false);
    buf_printf(&sql, " LIMIT %" PRIu64, limit);
    return buf_take_text(&sql);
}

char *query_bound(const struct shape *shape, struct slice after, uint64_t count)
{
    struct buf sql = {0};
    put_select(&sql, shape, SIDE_SOURCE, shape->key_count);
    put_range(&sql, shape, (struct key_range){.after = after});
    put_order(&sql, shape, after, false);
    buf_printf(&sql, " LIMIT %" PRIu64 ", 1", count - 1);
    return buf_take_text(&sql);
}

/*
 * CRC is linear, so that like changes in two rows would cancel. A second CRC over the digits of
 * the first ends that, and a sum keeps equal rows from cancelling as they would under XOR.
 */
char *query_checksum(const struct shape *shape, enum side side, struct key_range range,
                     bool sums_keys)
{
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT COUNT(*), SUM(");
    if (sums_keys)
        put_key_hash(&sql, shape);
    buf_put_text(&sql, sums_keys ? "), SUM(CRC32(CRC32(" : "0), SUM(CRC32(CRC32(");
    shape_put_row_text(&sql, shape, ROW_HASH_CRC32);
    buf_put_text(&sql, ")))");
    put_from(&sql, shape, side);
    put_range(&sql, shape, range);
    return buf_take_text(&sql);
}

struct range_checksum range_checksum_of(struct slice row)
{
    struct range_checksum checksum = {0};
    checksum.keys.count = slice_number(row_next_field(&row));
    checksum.keys.hashes = slice_number(row_next_field(&row));
    struct slice sum = row_next_field(&row);
    if (sum.bytes)
        memcpy(checksum.rows, sum.bytes, MIN(sum.size, sizeof checksum.rows - 1));
    return checksum;
}

bool range_checksums_equal(const struct range_checksum *a, const struct range_checksum *b)
{
    return a->keys.count == b->keys.count && strcmp(a->rows, b->rows) == 0;
}

/* Reading by keys. */

static void put_lookup(struct buf *sql, const struct shape *shape, struct key_list list)
{
    bool is_one_column = shape->key_count == 1;
    buf_printf(sql, "%s%s", is_one_column ? shape->columns[0].ordered : "",
               is_one_column ? " IN (" : "(");
    for (size_t i = 0; i < list.count; i++) {
        struct slice key = list.keys[i];
        buf_put_text(sql, i == 0 ? "" : is_one_column ? ", " : " OR ");
        if (is_one_column)
            put_key_value(sql, &shape->columns[0], row_next_field(&key));
        else
            put_key_condition(sql, shape, key);
    }
    buf_put_text(sql, ")");
}

static void put_lookup_by_bytes(struct buf *sql, const struct shape *shape, struct key_list list)
{
    struct buf text = {0};
    put_key_text(sql, shape);
    for (size_t i = 0; i < list.count; i++, text.len = 0) {
        struct slice key = list.keys[i];
        for (size_t column = 0; column < shape->key_count; column++) {
            struct slice field = row_next_field(&key);
            buf_put_text(&text, column ? "," : "");
            buf_put(&text, field.bytes, field.size);
        }
        buf_put_text(sql, i ? ", " : " IN (");
        sql_put_hex(sql, buf_text(&text), text.len);
    }
    buf_put_text(sql, ")");
    buf_free(&text);
}

void put_keys_condition(struct buf *sql, const struct shape *shape, struct key_list list)
{
    if (shape->finds_by_bytes)
        put_lookup_by_bytes(sql, shape, list);
    else
        put_lookup(sql, shape, list);
}

char *query_keys(const struct shape *shape, enum side side, const struct slice *keys, size_t count)
{
    struct buf sql = {0};
    put_select(&sql, shape, side, shape->column_count);
    buf_put_text(&sql, " WHERE ");
    put_keys_condition(&sql, shape, (struct key_list){keys, count});
    if (shape->is_multiset)
        buf_put_text(&sql, " GROUP BY 1");
    return buf_take_text(&sql);
}

/* No index is forced, since the log may name rows by another key than the shape's. */
char *query_logged_keys(const struct shape *shape, const struct logged_keys *keys, size_t first,
                        size_t count)
{
    struct buf sql = {0};
    put_columns(&sql, shape, shape->compared_count);
    buf_printf(&sql, " FROM %s WHERE %s%s(", shape->table, keys->column ? keys->column : "",
               keys->column ? " IN " : "");
    for (size_t i = 0; i < count; i++) {
        struct slice row = chunk_whole(&keys->texts, &keys->texts.rows[first + i]);
        struct slice text = row_next_field(&row);
        buf_put_text(&sql, i == 0 ? "" : keys->column ? ", " : " OR ");
        buf_put(&sql, text.bytes, text.size);
    }
    buf_put_text(&sql, ")");
    return buf_take_text(&sql);
}

/* Checking a walk. */

static void put_key_sum(struct buf *sql, const struct shape *shape, enum side side,
                        const char *opening)
{
    buf_printf(sql, "%s SUM(", opening);
    put_key_hash(sql, shape);
    buf_put_text(sql, ")");
    put_from(sql, shape, side);
}

char *query_key_sum(const struct shape *shape, enum side side, struct key_range range)
{
    struct buf sql = {0};
    put_key_sum(&sql, shape, side, "SELECT COUNT(*),");
    put_range(&sql, shape, range);
    return buf_take_text(&sql);
}

/* Ends a derived table that has the first rows of a range, in the order of a walk. */
static void put_first_rows(struct buf *sql, const struct shape *shape, enum side side,
                           struct key_range range, uint64_t count)
{
    put_from(sql, shape, side);
    put_range(sql, shape, range);
    put_order(sql, shape, range.after, false);
    buf_printf(sql, " LIMIT %" PRIu64 ") x", count);
}

char *query_key_sum_in_order(const struct shape *shape, enum side side, struct key_range range,
                             uint64_t count)
{
    struct buf sql = {0};
    bool is_source = side == SIDE_SOURCE;
    struct key_range read = {range.after, is_source ? (struct slice){0} : range.until};
    buf_put_text(&sql, "SELECT COUNT(*), SUM(x.h), ");
    if (is_source && range.until.bytes) {
        buf_put_text(&sql, "(SELECT MAX(x.is_border) FROM (SELECT ");
        put_lookup_by_bytes(&sql, shape, (struct key_list){&range.until, 1});
        buf_put_text(&sql, " AS is_border");
        put_first_rows(&sql, shape, side, read, count - 1);
        buf_put_text(&sql, ")");
    } else {
        buf_put_text(&sql, "0");
    }
    buf_put_text(&sql, " FROM (SELECT ");
    put_key_hash(&sql, shape);
    buf_put_text(&sql, " AS h");
    put_first_rows(&sql, shape, side, read, is_source ? count : count + 1);
    return buf_take_text(&sql);
}

static void put_last_key(struct buf *sql, const struct shape *shape, enum side side,
                         struct key_range range)
{
    buf_put_text(sql, "(SELECT ");
    put_key_text(sql, shape);
    put_from(sql, shape, side);
    put_range(sql, shape, range);
    put_order(sql, shape, range.after, true);
    buf_put_text(sql, " LIMIT 1)");
}

char *query_reaches_last_row(const struct shape *shape, enum side side, struct slice border)
{
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT ");
    put_last_key(&sql, shape, side, (struct key_range){0});
    buf_put_text(&sql, " <=> COALESCE(");
    put_last_key(&sql, shape, side, (struct key_range){.after = border});
    buf_put_text(&sql, ", ");
    put_last_key(&sql, shape, side, (struct key_range){.until = border});
    buf_put_text(&sql, ")");
    return buf_take_text(&sql);
}

char *query_lookup_agrees(const struct shape *shape, enum side side, struct key_range range,
                          struct key_list list)
{
    struct buf sql = {0};
    put_key_sum(&sql, shape, side, "SELECT (SELECT");
    put_range(&sql, shape, range);
    buf_put_text(&sql, range.after.bytes || range.until.bytes ? " AND " : " WHERE ");
    put_lookup_by_bytes(&sql, shape, list);
    put_key_sum(&sql, shape, side, ") <=> (SELECT");
    buf_put_text(&sql, " WHERE ");
    put_lookup(&sql, shape, list);
    buf_put_text(&sql, " AND ");
    put_lookup_by_bytes(&sql, shape, list);
    buf_put_text(&sql, ")");
    return buf_take_text(&sql);
}

/* Scanning. */

uint32_t digest_bucket(const uint8_t digest[ROW_DIGEST_SIZE], uint32_t bucket_count)
{
    return (uint32_t)(digest[0] << 16 | digest[1] << 8 | digest[2]) % bucket_count;
}

static void put_bucket_condition(struct buf *sql, const struct shape *shape,
                                 struct bucket_list list)
{
    buf_put_text(sql, " WHERE CAST(CONV(LEFT(SHA2(");
    shape_put_row_text(sql, shape, ROW_HASH_SHA256);
    buf_printf(sql, ", 256), 6), 16, 10) AS UNSIGNED) %% %" PRIu32, list.bucket_count);
    for (size_t i = 0; i < list.count; i++)
        buf_printf(sql, "%s%" PRIu32, i ? "," : " IN (", list.numbers[i]);
    buf_put_text(sql, ")");
}

char *query_digests(const struct shape *shape)
{
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT ");
    shape_put_digest(&sql, shape);
    buf_printf(&sql, " FROM %s", shape->table);
    return buf_take_text(&sql);
}

char *query_buckets(const struct shape *shape, struct bucket_list list)
{
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT ");
    shape_put_digest(&sql, shape);
    for (size_t i = shape_first_real_column(shape); i < shape->column_count; i++)
        buf_printf(&sql, ", %s", shape->columns[i].selected);
    buf_printf(&sql, " FROM %s", shape->table);
    if (list.count)
        put_bucket_condition(&sql, shape, list);
    return buf_take_text(&sql);
}
