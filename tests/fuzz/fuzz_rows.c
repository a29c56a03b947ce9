/* A table map and its rows, MySQL's binary JSON, the servers' compression, and statements. */
#include "binlog/query.h"
#include "binlog/rows/binary_json.h"
#include "binlog/rows/expand.h"
#include "binlog/rows/row_json.h"
#include "binlog/rows/row_sql.h"
#include "common/utf8.h"
#include "index/tables/summary.h"
#include "tests/fuzz/support/fuzz.h"

enum input_kind { AS_ROWS, AS_JSON, AS_COMPRESSED, AS_PAYLOAD, AS_QUERY, AS_SUMMARY, KIND_COUNT };

#define AS_MYSQL 0x80
#define SEED(kind, literal) fuzz_seed(kind, literal, sizeof(literal) - 1)
#define DOCUMENT "\x00\x01\x00\x0c\x00\x0b\x00\x01\x00\x05\x07\x00k"

/* No format makes more of a byte than zstd, whose 4-byte block may stand for 128 KiB. */
#define EXPANSION_MAX (32 * KIB)

static struct scratch room;

/* The length of a map, the map, the type of a row event, and that event's body. */
static void seed_column(uint8_t flavour, const char *type_and_metadata, const char *value)
{
    struct buf map = {0}, input = {0};
    buf_put(&map, "\0\0\1d\0\1t\0\1", 9);
    buf_put_u8(&map, (uint8_t)type_and_metadata[0]);
    buf_put_u8(&map, (uint8_t)strlen(type_and_metadata + 1));
    buf_printf(&map, "%s\1\4\2\1c", type_and_metadata + 1);
    buf_put_u8(&input, (uint8_t)map.len);
    buf_put(&input, map.data, map.len);
    buf_put_u8(&input, EVENT_WRITE_ROWS_V1);
    buf_put(&input, "\1\0\0\0\0\0\1\0\1\1\0", 11);
    buf_put_text(&input, value);
    fuzz_seed(AS_ROWS | flavour, input.data, input.len);
    buf_free(&map);
    buf_free(&input);
}

void fuzz_prepare(void)
{
    static const char *const columns[][2] = {
        {"\x03", "1234"},           {"\x05\x08", "12345678"},     {"\xf6\x05\x02", "\x81\x02\x03"},
        {"\x12\x03", "\x99xyzw12"}, {"\x13\x02", "\x80xy1"},      {"\x11\x01", "12345"},
        {"\x10\x01\x01", "\x01x"},  {"\xfe\xf7\x01", "\x01"},     {"\xfe\xfe\x08", "\x02xy"},
        {"\xfc\x01", "\x02xy"},     {"\xf5\x01", "\x02\x04\x01"}, {"\x8c\x01", "\x02\x81y"},
    };
    for (size_t i = 0; i < ARRAY_LEN(columns); i++) {
        seed_column(0, columns[i][0], columns[i][1]);
        seed_column(AS_MYSQL, columns[i][0], columns[i][1]);
    }
    SEED(AS_JSON, DOCUMENT);
    SEED(AS_JSON, "\x0f\xf6\x05\x05\x02\x81\x02\x03");
    SEED(AS_COMPRESSED, "\x81\x01\x78\x9c\x4b\x04\x00\x00\x62\x00\x62");
    SEED(AS_PAYLOAD, "\x02\x01\x00\x03\x01\x13\x01\x01\x1c\x00\x28\xb5\x2f\xfd\x20\x13\x99\x00\x00"
                     "\0\0\0\0\x10\0\0\0\0\x13\0\0\0\0\0\0\0\0\0");
    SEED(AS_QUERY, "\0\0\0\0\0\0\0\0\1\0\0\0\0d\0/*!1 ALTER */ TABLE `a``b`.c RENAME TO \"e\"");
    SEED(AS_QUERY, "\0\0\0\0\0\0\0\0\1\0\0\0\0d\0DELETE a FROM a JOIN b ON 'x' -- y");
    SEED(AS_SUMMARY, "\x09\0\0\0\0\0\0\0\1\0\0\0\1\0\0\0");
}

static void assert_utf8(struct buf *text)
{
    uint32_t character;
    const char *at = buf_text(text);
    for (size_t length; *at; at += length) {
        length = utf8_decode(at, &character);
        assert(length && character >= ' ');
    }
    assert(at == (const char *)text->data + text->len || !text->len);
}

static void write_image(const struct row_table *table, const struct decoded_row *row, size_t side)
{
    const struct cell *cells = row->cells[side], *before = row->cells[IMAGE_BEFORE];
    struct buf out = {0};
    struct error err;
    row_put_json(&out, table, cells, &room);
    row_put_key_json(&out, table, cells, &room);
    assert_utf8(&out);
    for (size_t i = 0; i < table->column_count; i++) {
        if (cells[i].state == CELL_ABSENT || (before && before[i].state == CELL_ABSENT))
            continue;
        struct cell_match match = {"c", &table->columns[i], &cells[i], before ? &before[i] : NULL,
                                   i % 2};
        out.len = 0;
        if (cell_put_match(&out, &match, &room, &err) && cells[i].state != CELL_JSON_DIFFS &&
            cell_put_sql(&out, &table->columns[i], &cells[i], &room, &err))
            assert(!memchr(out.data, '\0', out.len));
    }
    buf_free(&out);
}

static void fuzz_rows(enum flavour flavour, struct reader input)
{
    struct error err;
    struct rows_event event;
    struct decoded_row row = {0};
    size_t map_size = read_u8(&input);
    const uint8_t *map = read_bytes(&input, map_size);
    uint8_t type = read_u8(&input);
    if (input.failed || !event_has_rows(type))
        return;
    struct row_table *table = row_table_parse(flavour, reader_over(map, map_size), &err);
    bool ok = table && !table->obstacle && rows_event_parse(type, input, &event, &err);
    while (ok && event.rows.left && rows_next(&event, table, &row, &err)) {
        for (size_t side = 0; side < IMAGE_COUNT; side++) {
            if (row.cells[side])
                write_image(table, &row, side);
        }
    }
    decoded_row_free(&row);
    row_table_free(table);
}

static void fuzz_json(struct reader value)
{
    struct buf text = {0}, sql = {0};
    struct error err;
    if (binary_json_put_text(value, MIB, &text, &err))
        assert(text.len && text.len < 2 * MIB);
    if (binary_json_put_sql(value, MIB, &sql, &err))
        assert(sql.len && sql.len < 2 * MIB);
    buf_free(&text);
    buf_free(&sql);
}

static void fuzz_compressed(struct reader input)
{
    struct reader rows = input, value = input;
    struct error err;
    if (mariadb_expand(&rows, &room, &err))
        assert(rows.left <= input.left * EXPANSION_MAX);
    if (mariadb_expand_value(&value, &room, &err))
        assert(value.left <= input.left * EXPANSION_MAX);
}

static void fuzz_payload(struct reader body)
{
    struct payload_reader payload = {0};
    struct binlog_event event;
    struct error err;
    uint64_t total = 0;
    bool ok = payload_begin(&payload, body, &err);
    while (ok && payload.left && payload_next(&payload, &event, &err))
        total += event.size;
    assert(total <= body.left * EXPANSION_MAX);
    payload_free(&payload);
}

static void check_name(void *arg UNUSED, const struct named_table *table)
{
    assert(strlen(table->database) < NAME_BYTES_MAX && strlen(table->name) < NAME_BYTES_MAX);
}

static void fuzz_query(struct reader body)
{
    struct logged_query query;
    if (query_parse(EVENT_QUERY, body, &query) && query_kind_of(query.text) >= QUERY_DML)
        query_each_table(&query, check_name, NULL);
}

static void fuzz_summary(struct reader stretches)
{
    struct summary_keys keys = {(uint32_t[]){SUMMARY_KEY_OF_DDL}, 1, 1};
    for (uint64_t offset = 0; offset != UINT64_MAX;) {
        struct wanted_stretch next = summary_find(&stretches, &keys, offset);
        assert(next.start >= offset && next.end > offset);
        offset = next.end;
    }
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    static void (*const targets[KIND_COUNT])(struct reader) = {[AS_JSON] = fuzz_json,
                                                               [AS_COMPRESSED] = fuzz_compressed,
                                                               [AS_PAYLOAD] = fuzz_payload,
                                                               [AS_QUERY] = fuzz_query,
                                                               [AS_SUMMARY] = fuzz_summary};
    enum input_kind kind = (mode & ~AS_MYSQL) % KIND_COUNT;
    if (kind == AS_ROWS)
        fuzz_rows(mode & AS_MYSQL ? FLAVOUR_MYSQL : FLAVOUR_MARIADB, reader_over(bytes, size));
    else
        targets[kind](reader_over(bytes, size));
}
