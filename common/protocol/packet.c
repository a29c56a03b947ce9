/* Frames packets, builds OK, EOF and error packets, and names error states and commands. */
#include "common/protocol/packet.h"

#include "common/reader.h"

/* Clients keep a message in 512 bytes, and some take a longer one for a broken packet. */
#define MESSAGE_MAX 511
#define SQL_STATE_SIZE 5

size_t packet_begin(struct buf *out)
{
    buf_put_zeros(out, PACKET_HEADER_SIZE);
    return out->len - PACKET_HEADER_SIZE;
}

void packet_end(struct buf *out, size_t begin, uint8_t *sequence)
{
    size_t left = out->len - begin - PACKET_HEADER_SIZE;
    while (left >= PACKET_PAYLOAD_MAX) {
        packet_save_header(out->data + begin, PACKET_PAYLOAD_MAX, (*sequence)++);
        begin += PACKET_HEADER_SIZE + PACKET_PAYLOAD_MAX;
        left -= PACKET_PAYLOAD_MAX;
        buf_put_zeros(out, PACKET_HEADER_SIZE);
        memmove(out->data + begin + PACKET_HEADER_SIZE, out->data + begin, left);
    }
    packet_save_header(out->data + begin, left, (*sequence)++);
}

void packet_put(struct buf *out, uint8_t *sequence, const void *payload, size_t size)
{
    size_t begin = packet_begin(out);
    buf_put(out, payload, size);
    packet_end(out, begin, sequence);
}

void packet_put_ok(struct buf *out, uint8_t *sequence, uint16_t status, const char *info)
{
    size_t begin = packet_begin(out);
    buf_put_u8(out, PACKET_OK);
    buf_put_lenenc(out, 0); /* affected rows */
    buf_put_lenenc(out, 0); /* the last insert id */
    buf_put_u16(out, status);
    buf_put_u16(out, 0); /* warnings */
    if (*info)
        buf_put_lenenc_bytes(out, info, strlen(info));
    packet_end(out, begin, sequence);
}

void packet_put_eof_with(struct buf *out, uint8_t *sequence, uint16_t status)
{
    const uint8_t eof[] = {PACKET_EOF, 0, 0, (uint8_t)status, (uint8_t)(status >> 8)};
    packet_put(out, sequence, eof, sizeof eof);
}

void packet_put_eof(struct buf *out, uint8_t *sequence)
{
    packet_put_eof_with(out, sequence, PACKET_STATUS_AUTOCOMMIT);
}

uint16_t packet_ok_status(const uint8_t *payload, size_t size)
{
    struct reader reader = reader_over(payload, size);
    read_u8(&reader);
    read_lenenc(&reader); /* affected rows */
    read_lenenc(&reader); /* the last insert id */
    return read_u16(&reader);
}

/* How much of the message fits, without half of a UTF-8 character at the end. */
static size_t fitting_length(const char *message)
{
    size_t length = strnlen(message, MESSAGE_MAX);
    while (length && ((uint8_t)message[length] & 0xc0) == 0x80)
        length--;
    return length;
}

/* The five characters of SQLSTATE that go with an error number. */
static const char *sql_state_of(int code)
{
    switch (code) {
    case ERROR_TOO_MANY_CONNECTIONS:
    case ERROR_OLD_CLIENT:
        return "08004";
    case ERROR_BAD_HANDSHAKE:
    case ERROR_UNKNOWN_COMMAND:
    case ERROR_SERVER_SHUTDOWN:
    case ERROR_PACKET_TOO_LARGE:
    case ERROR_PACKETS_OUT_OF_ORDER:
        return "08S01";
    case ERROR_ACCESS_DENIED:
        return "28000";
    case ERROR_DATABASE_DENIED:
    case ERROR_UNKNOWN_DATABASE:
    case ERROR_SYNTAX:
    case ERROR_EMPTY_QUERY:
    case ERROR_PRIVILEGE_NEEDED:
    case ERROR_WRONG_VALUE_FOR_VARIABLE:
    case ERROR_NOT_SUPPORTED:
    case ERROR_NO_SUCH_FUNCTION:
    case ERROR_TOO_MANY_STATEMENTS:
    case ERROR_WRONG_ARGUMENT_COUNT:
        return "42000";
    case ERROR_NO_SUCH_TABLE:
        return "42S02";
    case ERROR_UNKNOWN_COLUMN:
        return "42S22";
    case ERROR_INTERRUPTED:
        return "70100";
    default:
        return "HY000";
    }
}

void packet_put_error(struct buf *out, uint8_t *sequence, int code, const char *message)
{
    size_t begin = packet_begin(out);
    buf_put_u8(out, PACKET_ERROR);
    buf_put_u16(out, (uint16_t)(code ? code : ERROR_UNKNOWN));
    /* In place of the greeting it has no SQLSTATE, as the protocol is not agreed on yet. */
    if (*sequence != 0 || code != ERROR_TOO_MANY_CONNECTIONS)
        buf_printf(out, "#%s", sql_state_of(code));
    buf_put(out, message, fitting_length(message));
    packet_end(out, begin, sequence);
}

void packet_parse_error(const uint8_t *payload, size_t size, struct error *err)
{
    struct reader reader = reader_over(payload, size);
    read_u8(&reader);
    int code = read_u16(&reader);
    if (reader.left > SQL_STATE_SIZE && *reader.at == '#')
        read_bytes(&reader, 1 + SQL_STATE_SIZE);
    if (reader.left)
        error_set(err, code, "%.*s", (int)MIN(reader.left, sizeof err->message), reader.at);
    else
        error_set(err, code, "an error without a message");
}

const char *packet_command_name(unsigned command)
{
    static const char *const names[] = {
        "Sleep",
        "Quit",
        "Init DB",
        "Query",
        "Field List",
        "Create DB",
        "Drop DB",
        "Refresh",
        "Shutdown",
        "Statistics",
        "Processlist",
        "Connect",
        "Kill",
        "Debug",
        "Ping",
        "Time",
        "Delayed insert",
        "Change user",
        "Binlog Dump",
        "Table Dump",
        "Connect Out",
        "Register Slave",
        "Prepare",
        "Execute",
        "Long Data",
        "Close stmt",
        "Reset stmt",
        "Set option",
        "Fetch",
        "Daemon",
        "Binlog Dump GTID",
        "Reset Connection",
    };
    return command < ARRAY_LEN(names) ? names[command] : NULL;
}
