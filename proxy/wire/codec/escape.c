/* Escapes any bytes for a line of plain text or for a JSON string. */
#include "proxy/wire/codec/escape.h"

#include "common/utf8.h"

#include <stdbool.h>
#include <string.h>

#define REPLACEMENT_CHARACTER 0xfffd

/* The same as utf8_decode, for bytes that need not end in a NUL. */
static size_t decode(const char *bytes, size_t size, uint32_t *character)
{
    char padded[5] = {0};
    memcpy(padded, bytes, MIN(size, sizeof padded - 1));
    return utf8_decode(padded, character);
}

static char escape_letter(char byte, bool is_json)
{
    switch (byte) {
    case '\\':
        return '\\';
    case '\t':
        return 't';
    case '\n':
        return 'n';
    case '\r':
        return 'r';
    case '"':
        return is_json ? '"' : 0;
    default:
        return 0;
    }
}

/* How many bytes from the start are ASCII that stands for itself in both forms. */
static size_t count_plain(const char *bytes, size_t size)
{
    size_t count = 0;
    while (count < size && bytes[count] >= ' ' && bytes[count] <= '~' && bytes[count] != '\\' &&
           bytes[count] != '"')
        count++;
    return count;
}

/* buf_printf would take a second for a few MiB of control characters. */
static void put_code(struct buf *out, char letter, uint32_t code, size_t digits)
{
    char text[sizeof "\\uffff"] = {'\\', letter};
    for (size_t i = digits; i > 0; i--, code >>= 4)
        text[1 + i] = "0123456789abcdef"[code & 0xf];
    buf_put(out, text, 2 + digits);
}

static void escape(struct buf *out, const char *bytes, size_t size, bool is_json)
{
    for (size_t at = 0; at < size;) {
        size_t plain = count_plain(bytes + at, size - at);
        if (plain) {
            buf_put(out, bytes + at, plain);
            at += plain;
            continue;
        }
        uint32_t character;
        size_t length = decode(bytes + at, size - at, &character);
        char letter = escape_letter(bytes[at], is_json);
        bool is_control = character < 0x20 || (character >= 0x7f && character < 0xa0);
        if (letter) {
            buf_put(out, (char[]){'\\', letter}, 2);
        } else if (length && !is_control) {
            buf_put(out, bytes + at, length);
        } else if (is_json) {
            put_code(out, 'u', length ? character : REPLACEMENT_CHARACTER, 4);
        } else {
            put_code(out, 'x', (uint8_t)bytes[at], 2);
            length = 1;
        }
        at += MAX(length, 1);
    }
}

void escape_as_cell(struct buf *out, const char *bytes, size_t size)
{
    escape(out, bytes, size, false);
}

void escape_as_json(struct buf *out, const char *bytes, size_t size)
{
    buf_put_u8(out, '"');
    escape(out, bytes, size, true);
    buf_put_u8(out, '"');
}

void put_json_error(struct buf *out, int code, const char *message)
{
    buf_printf(out, "{\"error\":{\"code\":%d,\"message\":", code);
    escape_as_json(out, message, strlen(message));
    buf_put_text(out, "}}\n");
}

static size_t count_digits(const char *at, const char *end)
{
    const char *first = at;
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return (size_t)(at - first);
}

bool is_json_number(const char *at, size_t size)
{
    static const char largest[] = "9223372036854775807";
    const char *end = at + size;
    at += size && *at == '-';
    size_t whole = count_digits(at, end);
    if (!whole || (whole > 1 && *at == '0') || whole > strlen(largest) ||
        (whole == strlen(largest) && memcmp(at, largest, whole) > 0))
        return false;
    at += whole;
    return at == end || (*at == '.' && at + 1 < end && at + 1 + count_digits(at + 1, end) == end);
}
