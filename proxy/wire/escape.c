#include "proxy/wire/escape.h"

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

static void escape(struct buf *out, const char *bytes, size_t size, bool is_json)
{
    for (size_t at = 0; at < size;) {
        uint32_t character;
        size_t length = decode(bytes + at, size - at, &character);
        char letter = escape_letter(bytes[at], is_json);
        bool is_control = character < 0x20 || (character >= 0x7f && character < 0xa0);
        if (letter) {
            buf_put(out, (char[]){'\\', letter}, 2);
        } else if (length && !is_control) {
            buf_put(out, bytes + at, length);
        } else if (is_json) {
            buf_printf(out, "\\u%04x", length ? character : REPLACEMENT_CHARACTER);
        } else {
            buf_printf(out, "\\x%02x", (uint8_t)bytes[at]);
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
