/*
 * Walks MySQL's binary JSON. A value is a type and its bytes. An array or an object begins with its
 * count and its size, and has an entry for each key and each member, which holds an offset into it
 * or a small value itself.
 */
#include "binlog/rows/binary_json.h"

#include "binlog/rows/scalar.h"
#include "common/client/sql_text.h"

#include <math.h>
#include <openssl/evp.h>
#include <string.h>

#define DEPTH_MAX 150 /* servers allow 100 */
#define BASE64_LINE_BYTES 57

enum json_type {
    JSON_SMALL_OBJECT,
    JSON_LARGE_OBJECT,
    JSON_SMALL_ARRAY,
    JSON_LARGE_ARRAY,
    JSON_WORD,
    JSON_INT16,
    JSON_UINT16,
    JSON_INT32,
    JSON_UINT32,
    JSON_INT64,
    JSON_UINT64,
    JSON_DOUBLE,
    JSON_TEXT,
    JSON_OPAQUE = 15,
};

struct json_walk {
    struct buf *out;
    size_t longest; /* for `out`; it also ends a walk through entries that all lead to one place */
    bool as_sql;
    bool needs_sql; /* it has met a value that would not come back from its text */
    unsigned depth;
    struct error *err;
};

void json_put_string(struct buf *out, const void *text, size_t size)
{
    static const char specials[] = "\"\\\b\f\n\r\t", escapes[] = "\"\\bfnrt";
    const uint8_t *at = text, *run = at;
    buf_put_u8(out, '"');
    for (; size; size--, at++) {
        if (*at >= ' ' && *at != '"' && *at != '\\')
            continue;
        buf_put(out, run, (size_t)(at - run));
        run = at + 1;
        const char *special = *at ? strchr(specials, *at) : NULL;
        if (special)
            buf_printf(out, "\\%c", escapes[special - specials]);
        else
            buf_printf(out, "\\u%04x", *at);
    }
    buf_put(out, run, (size_t)(at - run));
    buf_put_u8(out, '"');
}

static bool malformed(const struct json_walk *walk)
{
    return fail(walk->err, "a JSON value is malformed");
}

/* Bytes with their length in front, seven bits at a time. */
static struct reader read_sized(struct reader *in)
{
    uint64_t size = 0;
    for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 35; shift += 7) {
        byte = read_u8(in);
        size |= (uint64_t)(byte & 0x7f) << shift;
    }
    const uint8_t *bytes = read_bytes(in, size);
    return (struct reader){bytes, bytes ? size : 0, in->failed};
}

static bool has_room(const struct json_walk *walk, size_t size)
{
    return walk->out->len + size <= walk->longest || fail(walk->err, "a JSON value is too long");
}

static bool put_text(struct json_walk *walk, struct reader text)
{
    if (text.failed)
        return malformed(walk);
    if (!has_room(walk, text.left))
        return false;
    if (walk->as_sql)
        sql_put_text(walk->out, "utf8mb4", text.at, text.left);
    else
        json_put_string(walk->out, text.at, text.left);
    return true;
}

/* Scalars */

static bool put_word(struct json_walk *walk, struct reader in)
{
    static const char *const words[] = {"null", "true", "false"};
    uint8_t word = read_u8(&in);
    if (in.failed || word >= ARRAY_LEN(words))
        return malformed(walk);
    buf_printf(walk->out, walk->as_sql ? "CAST('%s' AS JSON)" : "%s", words[word]);
    return true;
}

/* The server's parser takes a large integer for unsigned, and a small one for signed. */
static bool put_integer(struct json_walk *walk, uint8_t type, struct reader in)
{
    uint32_t width = 2U << (type - JSON_INT16) / 2;
    bool is_unsigned = (type - JSON_INT16) % 2;
    struct cell cell = {read_bytes(&in, width), width, CELL_VALUE};
    if (in.failed)
        return malformed(walk);
    walk->needs_sql |= is_unsigned || type == JSON_INT64;
    if (!is_unsigned) {
        put_signed(walk->out, cell_signed(&cell));
        return true;
    }
    buf_put_text(walk->out, walk->as_sql ? "CAST(" : "");
    put_unsigned(walk->out, cell_unsigned(&(struct row_column){0}, &cell));
    buf_put_text(walk->out, walk->as_sql ? " AS UNSIGNED)" : "");
    return true;
}

/* The server's parser may be off in the last digit. */
static bool put_json_double(struct json_walk *walk, struct reader in)
{
    struct cell cell = {read_bytes(&in, sizeof(double)), sizeof(double), CELL_VALUE};
    if (in.failed || !isfinite(cell_real(&cell)))
        return malformed(walk);
    size_t start = walk->out->len;
    put_double(walk->out, cell_real(&cell));
    if (!strpbrk(buf_text(walk->out) + start, walk->as_sql ? "e" : ".e"))
        buf_put_text(walk->out, walk->as_sql ? "e0" : ".0");
    walk->needs_sql = true;
    return true;
}

static bool put_json_decimal(struct json_walk *walk, struct reader in)
{
    unsigned digits = read_u8(&in), scale = read_u8(&in);
    if (!digits || digits > 65 || scale > digits || in.left != decimal_width(digits, scale))
        return malformed(walk);
    buf_put_text(walk->out, walk->as_sql ? "CAST('" : "");
    put_decimal(walk->out, in.at, digits, scale);
    if (walk->as_sql)
        buf_printf(walk->out, "' AS DECIMAL(%u, %u))", digits, scale);
    return true;
}

static bool put_json_time(struct json_walk *walk, uint8_t type, struct reader in)
{
    struct calendar_time time = calendar_of_packed((int64_t)read_u64(&in), type != LOGGED_OLD_TIME);
    if (in.failed)
        return malformed(walk);
    time.has_clock = type != LOGGED_DATE;
    buf_put_text(walk->out, walk->as_sql ? "CAST('" : "\"");
    put_calendar_time(walk->out, &time, 6);
    const char *name = !time.has_clock ? "DATE" : time.has_date ? "DATETIME(6)" : "TIME(6)";
    if (walk->as_sql)
        buf_printf(walk->out, "' AS %s)", name);
    else
        buf_put_u8(walk->out, '"');
    return true;
}

static void put_base64(struct buf *out, uint8_t type, struct reader bytes)
{
    buf_printf(out, "\"base64:type%u:", type);
    for (size_t at = 0; at < bytes.left; at += BASE64_LINE_BYTES) {
        buf_put_text(out, at ? "\\n" : "");
        uint8_t *line = buf_reserve(out, (size_t)2 * BASE64_LINE_BYTES);
        out->len += (size_t)EVP_EncodeBlock(line, bytes.at + at,
                                            (int)MIN(bytes.left - at, BASE64_LINE_BYTES));
    }
    buf_put_u8(out, '"');
}

/* A value of one of SQL's own types. */
static bool put_opaque(struct json_walk *walk, struct reader in)
{
    uint8_t type = read_u8(&in);
    struct reader bytes = read_sized(&in);
    bool is_time = type == LOGGED_DATE || type == LOGGED_OLD_TIME || type == LOGGED_OLD_DATETIME;
    walk->needs_sql = true;
    if (bytes.failed)
        return malformed(walk);
    if (type == LOGGED_DECIMAL)
        return put_json_decimal(walk, bytes);
    if (is_time || (type == LOGGED_OLD_TIMESTAMP && !walk->as_sql))
        return put_json_time(walk, type, bytes);
    if (walk->as_sql && type != LOGGED_VARCHAR)
        return fail(walk->err, "a JSON value holds SQL's type %u, which no literal can put there",
                    type);
    if (!has_room(walk, bytes.left))
        return false;
    if (walk->as_sql)
        sql_put_hex(walk->out, bytes.at, bytes.left);
    else
        put_base64(walk->out, type, bytes);
    return true;
}

/* Arrays and objects */

struct json_container {
    struct reader all;
    size_t width; /* of its count, its size and its offsets */
    struct reader keys, members;
};

static bool put_value(struct json_walk *walk, uint8_t type, struct reader in);

static struct reader bytes_from(const struct json_container *container, uint64_t offset)
{
    struct reader in = container->all;
    read_bytes(&in, offset);
    return in;
}

static bool put_key(struct json_walk *walk, struct json_container *object)
{
    struct reader in = bytes_from(object, read_uint(&object->keys, object->width));
    size_t size = read_u16(&object->keys);
    const uint8_t *key = read_bytes(&in, size);
    if (!put_text(walk, (struct reader){key, size, in.failed}))
        return false;
    buf_put_text(walk->out, walk->as_sql ? ", " : ": ");
    return true;
}

static bool put_member(struct json_walk *walk, struct json_container *container)
{
    uint8_t type = read_u8(&container->members);
    struct reader entry =
        reader_over(read_bytes(&container->members, container->width), container->width);
    bool is_in_entry =
        type >= JSON_WORD && type <= (container->width == 4 ? JSON_UINT32 : JSON_UINT16);
    return put_value(walk, type,
                     is_in_entry ? entry : bytes_from(container, read_uint(&entry, entry.left)));
}

static bool put_container(struct json_walk *walk, uint8_t type, struct reader in)
{
    bool is_object = type <= JSON_LARGE_OBJECT;
    struct json_container container = {.all = in, .width = type % 2 ? 4 : 2};
    uint64_t count = read_uint(&in, container.width), size = read_uint(&in, container.width);
    uint64_t keys_size = is_object ? count * (container.width + 2) : 0;
    container.keys = reader_over(read_bytes(&in, keys_size), keys_size);
    container.members = in;
    if (!read_bytes(&in, count * (container.width + 1)) || size > container.all.left ||
        ++walk->depth > DEPTH_MAX)
        return malformed(walk);
    container.all.left = size;
    if (walk->as_sql)
        buf_put_text(walk->out, is_object ? "JSON_OBJECT(" : "JSON_ARRAY(");
    else
        buf_put_u8(walk->out, is_object ? '{' : '[');
    for (uint64_t i = 0; i < count; i++) {
        buf_put_text(walk->out, i ? ", " : "");
        if ((is_object && !put_key(walk, &container)) || !put_member(walk, &container))
            return false;
    }
    buf_put_u8(walk->out, walk->as_sql ? ')' : is_object ? '}' : ']');
    walk->depth--;
    return true;
}

static bool put_value(struct json_walk *walk, uint8_t type, struct reader in)
{
    if (!has_room(walk, 0))
        return false;
    if (type <= JSON_LARGE_ARRAY)
        return put_container(walk, type, in);
    if (type >= JSON_INT16 && type <= JSON_UINT64)
        return put_integer(walk, type, in);
    switch (type) {
    case JSON_WORD:
        return put_word(walk, in);
    case JSON_DOUBLE:
        return put_json_double(walk, in);
    case JSON_TEXT:
        return put_text(walk, read_sized(&in));
    case JSON_OPAQUE:
        return put_opaque(walk, in);
    default:
        return malformed(walk);
    }
}

/* A column that was filled with no value at all reads as JSON's null. */
static bool put_document(struct json_walk *walk, struct reader value)
{
    if (!value.left)
        value = reader_over((const uint8_t *)"\4", 2);
    uint8_t type = read_u8(&value);
    return put_value(walk, type, value);
}

bool binary_json_put_text(struct reader value, size_t limit, struct buf *out, struct error *err)
{
    return put_document(&(struct json_walk){out, out->len + limit, .err = err}, value);
}

/* CAST would parse a string that stands alone, so the value is taken out of an array. */
static bool put_expression(struct reader value, size_t limit, struct buf *out, struct error *err)
{
    buf_put_text(out, "JSON_EXTRACT(JSON_ARRAY(");
    bool ok = put_document(&(struct json_walk){out, out->len + limit, true, .err = err}, value);
    buf_put_text(out, "), '$[0]')");
    return ok;
}

bool binary_json_put_sql(struct reader value, size_t limit, struct buf *out, struct error *err)
{
    struct buf text = {0};
    struct json_walk walk = {&text, limit, .err = err};
    bool ok = put_document(&walk, value);
    if (ok && walk.needs_sql) {
        ok = put_expression(value, limit, out, err);
    } else if (ok) {
        buf_put_text(out, "CAST(");
        sql_put_text(out, "utf8mb4", text.data, text.len);
        buf_put_text(out, " AS JSON)");
    }
    buf_free(&text);
    return ok;
}

static struct reader read_part(struct reader *diffs)
{
    size_t size;
    const uint8_t *bytes = read_lenenc_bytes(diffs, &size);
    return reader_over(bytes, bytes ? size : 0);
}

bool json_diff_next(struct reader *diffs, struct json_diff *diff, struct error *err)
{
    uint8_t operation = read_u8(diffs);
    *diff = (struct json_diff){(enum json_operation)operation, .path = read_part(diffs)};
    if (operation != JSON_DIFF_REMOVE)
        diff->value = read_part(diffs);
    return (!diffs->failed && operation <= JSON_DIFF_REMOVE && diff->path.left) ||
           fail(err, "a partial update of JSON is malformed");
}
