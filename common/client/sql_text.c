/* Quotes names and values for SQL, and parses the numbers in a server's answers. */
#include "common/client/sql_text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define IS_SPECIAL(byte) (((byte) < ' ') | ((byte) > '~') | ((byte) == '\\') | ((byte) == '\''))

static void put_quoted(struct buf *sql, char quote, const char *text)
{
    buf_put(sql, &quote, 1);
    for (; *text; text++) {
        if (*text == quote)
            buf_put(sql, &quote, 1);
        buf_put(sql, text, 1);
    }
    buf_put(sql, &quote, 1);
}

void sql_put_name(struct buf *sql, const char *name)
{
    put_quoted(sql, '`', name);
}

/* NO_BACKSLASH_ESCAPES changes what a backslash means, and EMPTY_STRING_IS_NULL what '' does. */
static bool is_plain(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at < ' ' || *at > '~' || *at == '\\')
            return false;
    }
    return *text != '\0';
}

void sql_put_string(struct buf *sql, const char *text)
{
    if (is_plain(text)) {
        put_quoted(sql, '\'', text);
        return;
    }
    buf_put_text(sql, "_utf8mb4 ");
    sql_put_hex(sql, text, strlen(text));
}

void sql_put_hex(struct buf *sql, const void *bytes, size_t size)
{
    buf_put_text(sql, "X'");
    buf_put_hex(sql, bytes, size);
    buf_put_text(sql, "'");
}

/* Without an early exit the compiler checks many bytes at once. */
static bool is_printable(const uint8_t *bytes, size_t size)
{
    enum { RUN = 16 };
    uint8_t others = 0;
    size_t at = 0;
    for (; at + RUN <= size; at += RUN) {
        for (size_t i = 0; i < RUN; i++)
            others |= IS_SPECIAL(bytes[at + i]);
    }
    for (; at < size; at++)
        others |= IS_SPECIAL(bytes[at]);
    return size > 0 && !others;
}

static void put_as_it_is(struct buf *sql, const void *bytes, size_t size)
{
    buf_put_u8(sql, '\'');
    buf_put(sql, bytes, size);
    buf_put_u8(sql, '\'');
}

void sql_put_bytes(struct buf *sql, const void *bytes, size_t size)
{
    (is_printable(bytes, size) ? put_as_it_is : sql_put_hex)(sql, bytes, size);
}

static bool extends_ascii(const char *charset)
{
    return strncmp(charset, "utf8", 4) == 0 || strncmp(charset, "latin", 5) == 0 ||
           strcmp(charset, "ascii") == 0;
}

void sql_put_text(struct buf *sql, const char *charset, const void *bytes, size_t size)
{
    if (extends_ascii(charset) && is_printable(bytes, size)) {
        put_as_it_is(sql, bytes, size);
        return;
    }
    buf_printf(sql, "_%s ", charset);
    sql_put_hex(sql, bytes, size);
}

bool sql_parse_uint(const char *value, uint64_t *number)
{
    if (!value || *value < '0' || *value > '9')
        return false;
    char *end;
    errno = 0;
    *number = strtoull(value, &end, 10);
    return errno == 0 && *end == '\0';
}
