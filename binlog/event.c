/* Decodes the events that the relay has to understand, checks checksums, and builds events. */
#include "binlog/event.h"

#include "binlog/event_layout.h"

#include <ctype.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>

#define MYSQL_HAS_ORIGINAL_TIME (UINT64_C(1) << 55)

struct reader event_body(const struct binlog_event *event)
{
    uint32_t end = MIN(event->held, event->size - (event->has_checksum ? EVENT_CHECKSUM_SIZE : 0));
    return reader_over(event->bytes + EVENT_HEADER_SIZE, end - EVENT_HEADER_SIZE);
}

bool event_checksum_matches(const uint8_t *bytes, size_t size)
{
    return libdeflate_crc32(0, bytes, size) == CRC32_RESIDUE;
}

void event_set_checksum(uint8_t *bytes, size_t size)
{
    size_t covered = size - EVENT_CHECKSUM_SIZE;
    save_u32(bytes + covered, libdeflate_crc32(0, bytes, covered));
}

void event_checker_feed(struct event_checker *checker, const uint8_t *bytes, size_t size)
{
    checker->crc = libdeflate_crc32(checker->crc, bytes, size);
    checker->left -= (uint32_t)size;
}

bool event_checker_matches(const struct event_checker *checker)
{
    return checker->crc == CRC32_RESIDUE;
}

static void read_mariadb_gtid(struct reader *body, struct txn_opening *opening)
{
    const uint8_t *fields = read_bytes(body, 13);
    if (!fields)
        return;
    opening->gtid.number = load_u64(fields);
    opening->gtid.domain = load_u32(fields + 8);
    opening->is_standalone = fields[12] & MARIADB_GTID_STANDALONE;
    opening->is_ddl = fields[12] & MARIADB_GTID_DDL;
}

/* The event has grown at its end: 5.6 stops after the number, and 5.7 after the logical clock. */
static void read_mysql_gtid(struct reader *body, struct txn_opening *opening)
{
    enum { LOGICAL_CLOCK_SIZE = 17, COMMIT_TIME_SIZE = 7 };
    const uint8_t *fields = read_bytes(body, 1 + UUID_SIZE + sizeof(uint64_t)); /* flags first */
    if (!fields)
        return;
    memcpy(opening->gtid.uuid, fields + 1, UUID_SIZE);
    opening->gtid.number = load_u64(fields + 1 + UUID_SIZE);
    if (body->left)
        read_bytes(body, LOGICAL_CLOCK_SIZE);
    if (body->left && (read_uint(body, COMMIT_TIME_SIZE) & MYSQL_HAS_ORIGINAL_TIME))
        read_bytes(body, COMMIT_TIME_SIZE);
    opening->length_width = (uint32_t)body->left;
    if (body->left)
        opening->length = read_lenenc(body);
}

static void read_tagged_gtid(struct reader *body, struct txn_opening *opening)
{
    enum { FIELD_UUID = 1, FIELD_NUMBER = 2, FIELD_TAG = 3, FIELD_LENGTH = 8 };
    for (int i = 0; i < 3; i++)
        read_varint(body); /* the format, the size, the last field that must be known */

    while (!body->failed) {
        switch (read_varint(body)) {
        case FIELD_UUID:
            for (int i = 0; i < UUID_SIZE; i++)
                opening->gtid.uuid[i] = (uint8_t)read_varint(body);
            break;
        case FIELD_NUMBER:
            opening->gtid.number = read_varint(body) >> 1; /* zigzag, and never negative */
            break;
        case FIELD_TAG:
            body->failed |= !gtid_read_tag(body, &opening->gtid);
            break;
        case FIELD_LENGTH:
            opening->length_width = (uint32_t)body->left;
            opening->length = read_varint(body);
            return;
        default:
            read_varint(body);
        }
    }
}

bool event_read_gtid(const struct binlog_event *event, struct txn_opening *opening,
                     struct error *err)
{
    struct reader body = event_body(event);
    uint8_t type = event_type(event->bytes);
    *opening = (struct txn_opening){.is_anonymous = type == EVENT_ANONYMOUS_GTID};
    if (type == EVENT_MARIADB_GTID) {
        opening->gtid.server_id = event_server_id(event->bytes);
        read_mariadb_gtid(&body, opening);
        return !body.failed || fail(err, "the GTID event is too short");
    }

    if (type == EVENT_TAGGED_GTID)
        read_tagged_gtid(&body, opening);
    else
        read_mysql_gtid(&body, opening);
    opening->length_width -= (uint32_t)body.left; /* it was what the body had left before */
    opening->length_at = (uint32_t)(body.at - event->bytes) - opening->length_width;
    if (body.failed || (opening->length && opening->length < event->size))
        return fail(err, "the GTID event is malformed");
    uint64_t number = opening->gtid.number;
    return opening->is_anonymous || (number >= 1 && number < INT64_MAX) ||
           fail(err, "the GTID event's number is out of range");
}

void event_shorten_txn(uint8_t *bytes, const struct txn_opening *opening, uint64_t length)
{
    uint8_t *at = bytes + opening->length_at;
    size_t width = opening->length ? opening->length_width : 0;
    bool is_varint = event_type(bytes) == EVENT_TAGGED_GTID && width <= sizeof length;
    if (is_varint && width)
        length = length << width | ((1U << (width - 1)) - 1);
    /* A longer form has a first byte that only says how long it is. */
    for (size_t i = !is_varint && width > 1; i < width; i++, length >>= 8)
        at[i] = (uint8_t)length;
}

uint32_t event_read_gtid_thread(const struct binlog_event *event)
{
    if (event_type(event->bytes) != EVENT_MARIADB_GTID)
        return 0;
    struct reader body = event_body(event);
    read_bytes(&body, sizeof(uint64_t) + sizeof(uint32_t));
    uint8_t flags = read_u8(&body);
    read_bytes(&body, flags & MARIADB_GTID_HAS_COMMIT_ID ? sizeof(uint64_t) : 0);
    if (flags & (MARIADB_GTID_XA_START | MARIADB_GTID_XA_END)) {
        read_u32(&body); /* the format of the XA id, and then the sizes of its two parts */
        size_t size = read_u8(&body);
        read_bytes(&body, size + read_u8(&body));
    }
    uint8_t extra = read_u8(&body);
    read_bytes(&body, extra & MARIADB_EXTRA_ENGINES ? 1 : 0);
    read_bytes(&body, extra & MARIADB_EXTRA_ALTER_ENDS ? sizeof(uint64_t) : 0);
    return extra & MARIADB_EXTRA_THREAD ? read_u32(&body) : 0;
}

bool event_read_query(const struct binlog_event *event, struct reader *text)
{
    *text = event_body(event);
    const uint8_t *fields = read_bytes(text, 13);
    /* Status variables, the database's name and a NUL lie before the text. */
    return fields && read_bytes(text, load_u16(fields + 11) + fields[8] + 1U);
}

bool event_query_begins_with(const struct binlog_event *event, const char *text)
{
    struct reader query;
    return event_type(event->bytes) == EVENT_QUERY && event_read_query(event, &query) &&
           query.left >= strlen(text) && memcmp(query.at, text, strlen(text)) == 0;
}

bool event_query_is(const struct binlog_event *event, const char *text)
{
    struct reader query;
    return event_type(event->bytes) == EVENT_QUERY && event->held == event->size &&
           event_read_query(event, &query) && query.left == strlen(text) &&
           memcmp(query.at, text, query.left) == 0;
}

/* A name has its length before it and a NUL after it. */
static struct reader read_name(struct reader *body)
{
    size_t size = read_u8(body);
    const uint8_t *bytes = read_bytes(body, size + 1);
    return reader_over(bytes, bytes ? size : 0);
}

bool event_read_table_map(const struct binlog_event *event, struct reader *database,
                          struct reader *table)
{
    struct reader body = event_body(event);
    read_bytes(&body, TABLE_ID_SIZE + sizeof(uint16_t)); /* and the flags */
    *database = read_name(&body);
    *table = read_name(&body);
    return !body.failed;
}

bool event_has_rows(uint8_t type)
{
    return (type >= EVENT_WRITE_ROWS_V1 && type <= EVENT_DELETE_ROWS_V1) ||
           (type >= EVENT_WRITE_ROWS && type <= EVENT_DELETE_ROWS) ||
           (type >= EVENT_WRITE_ROWS_COMPRESSED_V1 && type <= EVENT_DELETE_ROWS_COMPRESSED) ||
           type == EVENT_PARTIAL_UPDATE_ROWS || type == EVENT_ROWS_FRAGMENT;
}

bool event_read_rotate(const struct binlog_event *event, char name[BINLOG_NAME_MAX + 1],
                       uint64_t *offset, struct error *err)
{
    struct reader body = event_body(event);
    *offset = read_u64(&body);
    if (body.failed || body.left == 0 || body.left > BINLOG_NAME_MAX)
        return fail(err, "the ROTATE event has no usable file name");
    memcpy(name, body.at, body.left);
    name[body.left] = '\0';
    return true;
}

size_t event_begin(struct buf *out, struct event_draft draft)
{
    size_t begun_at = out->len;
    buf_put_u32(out, draft.time);
    buf_put_u8(out, draft.type);
    buf_put_u32(out, draft.server_id);
    buf_put_u32(out, 0);
    buf_put_u32(out, draft.log_pos);
    buf_put_u16(out, draft.flags);
    return begun_at;
}

void event_finish(struct buf *out, size_t begun_at, bool with_checksum)
{
    if (with_checksum)
        buf_put_u32(out, 0);
    uint8_t *event = out->data + begun_at;
    size_t size = out->len - begun_at;
    save_u32(event + EVENT_SIZE_AT, (uint32_t)size);
    if (with_checksum)
        event_set_checksum(event, size);
}

bool binlog_name_parse(const char *name, uint32_t *number)
{
    const char *dot = strrchr(name, '.');
    if (!dot || name[0] == '.' || !isdigit((unsigned char)dot[1]) || strlen(name) > BINLOG_NAME_MAX)
        return false;
    for (const char *at = name; at < dot; at++) {
        if (*at == '/' || iscntrl((unsigned char)*at))
            return false;
    }
    char *end;
    unsigned long long value = strtoull(dot + 1, &end, 10);
    *number = (uint32_t)value;
    return !*end && value <= UINT32_MAX;
}

bool binlog_name_after(const char *name, char next[BINLOG_NAME_MAX + 1])
{
    uint32_t number;
    if (!binlog_name_parse(name, &number) || number == UINT32_MAX)
        return false;
    const char *digits = strrchr(name, '.') + 1;
    return snprintf(next, BINLOG_NAME_MAX + 1, "%.*s%0*" PRIu32, (int)(digits - name), name,
                    (int)strlen(digits), number + 1) <= BINLOG_NAME_MAX;
}
