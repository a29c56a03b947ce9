/*
 * Answers as packets, with the EOF packets that every client knows. Rows are in the text protocol
 * for a query, and in the binary one for a prepared statement.
 */
#include "proxy/wire/internal.h"

#define NULL_VALUE 0xfb
/* A binary row opens with a zero byte and a bitmap of its NULLs, whose first two bits are unused.
 */
#define FIRST_NULL_BIT (8 + 2)

enum { CHARSET_UTF8MB4 = UTF8MB4_GENERAL_CI, CHARSET_BINARY = 63 };
enum { FLAG_UNSIGNED = 0x20, FLAG_BINARY = 0x80 };
enum { ANY_DECIMALS = 31 };

static const struct wire_type {
    uint16_t charset;
    uint32_t width;
    uint8_t type;
    uint16_t flags;
    uint8_t decimals;
} wire_types[] = {
    [REPLY_TEXT] = {CHARSET_UTF8MB4, 65532, BINARY_VARCHAR, 0, ANY_DECIMALS},
    [REPLY_INT] = {CHARSET_BINARY, 21, BINARY_BIGINT, FLAG_BINARY, 0},
    [REPLY_UINT] = {CHARSET_BINARY, 20, BINARY_BIGINT, FLAG_BINARY | FLAG_UNSIGNED, 0},
    [REPLY_DOUBLE] = {CHARSET_BINARY, 23, BINARY_DOUBLE, FLAG_BINARY, ANY_DECIMALS},
    [REPLY_DATETIME] = {CHARSET_BINARY, 19, BINARY_DATETIME, FLAG_BINARY, 0},
    [REPLY_JSON] = {CHARSET_UTF8MB4, 65532, BINARY_VARCHAR, 0, ANY_DECIMALS},
};

static void put_ok(struct session *session)
{
    packet_put_ok(&session->exchange->out, &session->sequence, session->status, "");
}

static void put_error(struct session *session, int code, const char *message)
{
    packet_put_error(&session->exchange->out, &session->sequence, code, message);
}

static void put_eof(struct session *session)
{
    packet_put_eof_with(&session->exchange->out, &session->sequence, session->status);
}

static void put_column(struct buf *out, uint8_t *sequence, const struct reply_column *column)
{
    const struct wire_type *type = &wire_types[column->type];
    size_t begin = packet_begin(out);
    buf_put_lenenc_bytes(out, "def", strlen("def"));
    buf_put_zeros(out, 3); /* no database, table alias or table */
    buf_put_lenenc_bytes(out, column->name, strlen(column->name));
    buf_put_u8(out, 0);      /* no name behind the alias */
    buf_put_lenenc(out, 12); /* the size of the rest */
    buf_put_u16(out, type->charset);
    buf_put_u32(out, type->width);
    buf_put_u8(out, type->type);
    buf_put_u16(out, type->flags);
    buf_put_u8(out, type->decimals);
    buf_put_zeros(out, 2);
    packet_end(out, begin, sequence);
}

static void put_definitions(struct session *session, const struct reply_column *columns,
                            size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_column(&session->exchange->out, &session->sequence, &columns[i]);
    if (count)
        put_eof(session);
}

static void put_columns(struct session *session, const struct reply_column *columns, size_t count)
{
    struct buf *out = &session->exchange->out;
    size_t begin = packet_begin(out);
    buf_put_lenenc(out, count);
    packet_end(out, begin, &session->sequence);
    put_definitions(session, columns, count);
}

void put_prepared(struct session *session, uint32_t id, const struct reply_shape *shape)
{
    struct buf *out = &session->exchange->out;
    size_t begin = packet_begin(out);
    buf_put_u8(out, PACKET_OK);
    buf_put_u32(out, id);
    buf_put_u16(out, (uint16_t)shape->column_count);
    buf_put_u16(out, (uint16_t)shape->parameter_count);
    buf_put_zeros(out, 3); /* a filler, and no warnings */
    packet_end(out, begin, &session->sequence);

    for (size_t i = 0; i < shape->parameter_count; i++)
        put_column(out, &session->sequence, &(struct reply_column){"?", REPLY_TEXT});
    if (shape->parameter_count)
        put_eof(session);
    put_definitions(session, shape->columns, shape->column_count);
}

static void put_value(struct session *session, const char *bytes, size_t size)
{
    struct answer *answer = &session->exchange->answer;
    struct buf *out = &session->exchange->out;
    if (answer->next_column == 0)
        answer->row_begin = packet_begin(out);
    if (bytes)
        buf_put_lenenc_bytes(out, bytes, size);
    else
        buf_put_u8(out, NULL_VALUE);
    if (answer->next_column == answer->column_count - 1)
        packet_end(out, answer->row_begin, &session->sequence);
}

static void put_binary_value(struct session *session, const char *bytes, UNUSED size_t size)
{
    struct answer *answer = &session->exchange->answer;
    struct buf *out = &session->exchange->out;
    if (answer->next_column == 0) {
        answer->row_begin = packet_begin(out);
        buf_put_zeros(out, (FIRST_NULL_BIT + answer->column_count + 7) / 8);
    }
    size_t bit = FIRST_NULL_BIT + answer->next_column;
    if (bytes)
        binary_put_cell(out, wire_types[answer->types[answer->next_column]].type, bytes);
    else
        out->data[answer->row_begin + PACKET_HEADER_SIZE + bit / 8] |= (uint8_t)(1 << bit % 8);
    if (answer->next_column == answer->column_count - 1)
        packet_end(out, answer->row_begin, &session->sequence);
}

const struct reply_form reply_as_packets = {put_ok, put_error, put_columns, put_value, put_eof};
const struct reply_form reply_as_binary = {put_ok, put_error, put_columns, put_binary_value,
                                           put_eof};
