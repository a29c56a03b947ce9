/* Writes cells as literals, and as conditions. */
#include "binlog/rows/row_sql.h"

#include "binlog/rows/binary_json.h"
#include "binlog/rows/row_json.h"
#include "binlog/rows/scalar.h"
#include "common/client/sql_text.h"

#include <math.h>
#include <openssl/sha.h>
#include <string.h>

/* A server's parser has a limit on how deep calls nest. */
#define JSON_DIFFS_MAX 100

bool column_holds_bytes(const struct row_column *column)
{
    return column->has_length && column->type != LOGGED_JSON && column->form == FORM_BYTES;
}

bool column_may_be_stamped(const struct row_column *column)
{
    return column->type == LOGGED_TIMESTAMP || column->type == LOGGED_DATETIME ||
           column->type == LOGGED_OLD_TIMESTAMP || column->type == LOGGED_OLD_DATETIME;
}

static bool is_real(const struct row_column *column)
{
    return column->type == LOGGED_FLOAT || column->type == LOGGED_DOUBLE;
}

static bool is_bit_field(const struct row_column *column)
{
    return column->type == LOGGED_BIT || column->type == LOGGED_ENUM || column->type == LOGGED_SET;
}

/* A FLOAT is written as the double that it is, since a server compares it as that. */
static bool put_real(struct buf *sql, const struct cell *cell, struct error *err)
{
    size_t start = sql->len;
    put_double(sql, cell_real(cell));
    if (!strchr(buf_text(sql) + start, 'e'))
        buf_put_text(sql, "e0"); /* or it would be a DECIMAL */
    return isfinite(cell_real(cell)) || fail(err, "a value is no finite number");
}

static void put_string(struct buf *sql, const struct row_column *column, struct reader bytes)
{
    if (column->charset && !charset_is_binary(column->charset))
        sql_put_text(sql, column->charset->name, bytes.at, bytes.left);
    else
        sql_put_bytes(sql, bytes.at, bytes.left);
}

static void put_scalar(struct buf *sql, const struct row_column *column, const struct cell *cell)
{
    if (column->type == LOGGED_DECIMAL) {
        put_decimal(sql, cell->bytes, column->digits, column->scale);
    } else if (column_is_temporal(column) || column->form != FORM_BYTES) {
        buf_put_u8(sql, '\'');
        (column->form != FORM_BYTES ? put_address_or_uuid : put_temporal)(sql, column, cell);
        buf_put_u8(sql, '\'');
    } else if (column_is_integer(column) && column->sign != SIGN_UNSIGNED) {
        put_signed(sql, cell_signed(cell));
    } else {
        put_unsigned(sql, cell_unsigned(column, cell));
    }
}

bool cell_put_sql(struct buf *sql, const struct row_column *column, const struct cell *cell,
                  struct scratch *room, struct error *err)
{
    struct reader bytes;
    if (cell->state == CELL_NULL)
        buf_put_text(sql, "NULL");
    else if (column->type == LOGGED_JSON)
        return binary_json_put_sql(cell_reader(cell), SQL_JSON_MAX, sql, err);
    else if (is_real(column))
        return put_real(sql, cell, err);
    else if (!column_holds_bytes(column))
        put_scalar(sql, column, cell);
    else if (cell_bytes(column, cell, room, &bytes, err))
        put_string(sql, column, bytes);
    else
        return false;
    return true;
}

/* Conditions */

static const char *function_of(const struct json_diff *diff)
{
    bool is_into_array = diff->path.at[diff->path.left - 1] == ']';
    if (diff->operation == JSON_DIFF_INSERT)
        return is_into_array ? "JSON_ARRAY_INSERT(" : "JSON_INSERT(";
    return diff->operation == JSON_DIFF_REMOVE ? "JSON_REMOVE(" : "JSON_REPLACE(";
}

/* Has the server apply the changes, as its replica would. */
static bool put_changed_json(struct buf *sql, const struct cell_match *match, struct error *err)
{
    struct json_diff diffs[JSON_DIFFS_MAX];
    size_t count = 0;
    for (struct reader rest = cell_reader(match->cell); rest.left; count++) {
        if (count == JSON_DIFFS_MAX)
            return fail(err, "a JSON value has more than %d changes", JSON_DIFFS_MAX);
        if (!json_diff_next(&rest, &diffs[count], err))
            return false;
    }
    for (size_t i = count; i-- > 0;)
        buf_put_text(sql, function_of(&diffs[i]));
    bool ok = binary_json_put_sql(cell_reader(match->before), SQL_JSON_MAX, sql, err);
    for (const struct json_diff *diff = diffs; ok && diff < diffs + count; diff++) {
        buf_put_text(sql, ", ");
        sql_put_text(sql, "utf8mb4", diff->path.at, diff->path.left);
        if (diff->operation != JSON_DIFF_REMOVE) {
            buf_put_text(sql, ", ");
            ok = binary_json_put_sql(diff->value, SQL_JSON_MAX / count, sql, err);
        }
        buf_put_u8(sql, ')');
    }
    return ok;
}

static void put_between(struct buf *sql, const char *before, const char *name, const char *after)
{
    buf_put_text(sql, before);
    buf_put_text(sql, name);
    buf_put_text(sql, after);
}

static void put_bytes_match(struct buf *sql, const struct cell_match *match, struct reader bytes)
{
    if (bytes.left > SQL_SHORT_VALUE_MAX) {
        uint8_t digest[SHA256_DIGEST_LENGTH];
        put_between(sql, "UNHEX(SHA2(CAST(", match->name, " AS BINARY), 256)) = ");
        sql_put_hex(sql, SHA256(bytes.at, bytes.left, digest), sizeof digest);
        return;
    }
    if (match->is_key && match->column->type != LOGGED_GEOMETRY) {
        put_between(sql, "", match->name, " = ");
        put_string(sql, match->column, bytes);
        buf_put_text(sql, " AND ");
    }
    put_between(sql, "CAST(", match->name, " AS BINARY) = ");
    sql_put_bytes(sql, bytes.at, bytes.left);
}

/*
 * To a server -0 equals 0, but the angle of the point (-1, -0) is negative. After a plain "= 0"
 * MySQL would put that 0 in place of the column.
 */
static void put_zero_match(struct buf *sql, const struct cell_match *match)
{
    put_between(sql, "", match->name, " * 1e0 = 0 AND ");
    put_between(sql, "ATAN2(", match->name,
                signbit(cell_real(match->cell)) ? ", -1) < 0" : ", -1) > 0");
}

bool cell_put_match(struct buf *sql, const struct cell_match *match, struct scratch *room,
                    struct error *err)
{
    const struct row_column *column = match->column;
    struct reader bytes;
    if (match->cell->state == CELL_NULL) {
        put_between(sql, "", match->name, " IS NULL");
        return true;
    }
    if (column_holds_bytes(column)) {
        if (!cell_bytes(column, match->cell, room, &bytes, err))
            return false;
        put_bytes_match(sql, match, bytes);
        return true;
    }
    if (is_real(column) && !match->is_key && cell_real(match->cell) == 0) {
        put_zero_match(sql, match);
        return true;
    }
    /* A server compares a wide SET as a double or with a sign, and rounds for FLOAT(m, d). */
    if (is_bit_field(column) && column->width == sizeof(uint64_t))
        put_between(sql, "CAST(", match->name, " AS UNSIGNED) = ");
    else
        put_between(sql, "", match->name, column->is_rounded ? " * 1e0 = " : " = ");
    return match->cell->state == CELL_JSON_DIFFS
               ? put_changed_json(sql, match, err)
               : cell_put_sql(sql, column, match->cell, room, err);
}
