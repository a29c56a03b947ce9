/* Grows byte buffers, and appends integers and text to them. */
#include "common/buf.h"

#include "common/bytes.h"
#include "common/mem.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

uint8_t *buf_reserve(struct buf *buf, size_t size)
{
    if (!buf->data || buf->capacity - buf->len < size)
        buf->data = array_grow(buf->data, &buf->capacity, MAX(buf->len + size, 64), 1);
    return buf->data + buf->len;
}

void buf_consume(struct buf *buf, size_t size)
{
    assert(size <= buf->len);
    buf->len -= size;
    if (size && buf->len)
        memmove(buf->data, buf->data + size, buf->len);
}

void buf_put(struct buf *buf, const void *bytes, size_t size)
{
    if (size)
        memcpy(buf_reserve(buf, size), bytes, size);
    buf->len += size;
}

void buf_put_zeros(struct buf *buf, size_t size)
{
    memset(buf_reserve(buf, size), 0, size);
    buf->len += size;
}

void buf_put_uint(struct buf *buf, uint64_t value, size_t width)
{
    assert(width <= sizeof value);
    save_u64(buf_reserve(buf, sizeof value), value);
    buf->len += width;
}

void buf_put_varint(struct buf *buf, uint64_t value)
{
    for (unsigned width = 1; width <= 8; width++) {
        if (value >> (7 * width) == 0) {
            buf_put_uint(buf, value << width | ((1U << (width - 1)) - 1), width);
            return;
        }
    }
    buf_put_u8(buf, 0xff);
    buf_put_u64(buf, value);
}

void buf_put_lenenc(struct buf *buf, uint64_t value)
{
    if (value < 0xfb) {
        buf_put_u8(buf, (uint8_t)value);
    } else if (value <= 0xffff) {
        buf_put_uint(buf, 0xfc | value << 8, 3);
    } else if (value <= 0xffffff) {
        buf_put_uint(buf, 0xfd | value << 8, 4);
    } else {
        buf_put_u8(buf, 0xfe);
        buf_put_u64(buf, value);
    }
}

void buf_put_lenenc_bytes(struct buf *buf, const void *bytes, size_t size)
{
    buf_put_lenenc(buf, size);
    buf_put(buf, bytes, size);
}

void buf_put_hex(struct buf *buf, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789ABCDEF";
    uint8_t *to = buf_reserve(buf, 2 * size);
    for (size_t i = 0; i < size; i++) {
        to[2 * i] = (uint8_t)digits[((const uint8_t *)bytes)[i] >> 4];
        to[2 * i + 1] = (uint8_t)digits[((const uint8_t *)bytes)[i] & 15];
    }
    buf->len += 2 * size;
}

void buf_put_text(struct buf *buf, const char *text)
{
    buf_put(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    size_t room = 64;
    for (;;) {
        char *end = (char *)buf_reserve(buf, room);
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        assert(length >= 0);
        if ((size_t)length < room) {
            buf->len += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

const char *buf_text(struct buf *buf)
{
    *buf_reserve(buf, 1) = '\0';
    return (const char *)buf->data;
}

char *buf_take_text(struct buf *buf)
{
    buf_text(buf);
    char *text = (char *)buf->data;
    *buf = (struct buf){0};
    return text;
}
