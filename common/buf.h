/* A growing run of bytes for building packets, records and text. A zeroed one is empty. */
#pragma once

#include "common/compiler.h"

#include <stdint.h>

struct buf {
    uint8_t *data;
    size_t len;
    size_t capacity;
};

void buf_free(struct buf *buf);
/* Makes room for `size` more bytes and returns where they go. The caller adds to len. */
uint8_t *buf_reserve(struct buf *buf, size_t size) __attribute__((returns_nonnull));
/* Removes the first `size` bytes. */
void buf_consume(struct buf *buf, size_t size);

void buf_put(struct buf *buf, const void *bytes, size_t size);
void buf_put_zeros(struct buf *buf, size_t size);
/* A little-endian integer of 1 to 8 bytes. */
void buf_put_uint(struct buf *buf, uint64_t value, size_t width);
/* The inverse of read_varint. */
void buf_put_varint(struct buf *buf, uint64_t value);
/* The client protocol's length-encoded integer, and bytes with one in front. */
void buf_put_lenenc(struct buf *buf, uint64_t value);
void buf_put_lenenc_bytes(struct buf *buf, const void *bytes, size_t size);
/* Two hex digits, in capitals, for each byte. */
void buf_put_hex(struct buf *buf, const void *bytes, size_t size);
/* Text without its NUL. */
void buf_put_text(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2, 3);

/* The content as a C string, valid until the next change. */
const char *buf_text(struct buf *buf);
/* The content as a C string for the caller to free. The buffer is empty afterwards. */
MUST_CHECK char *buf_take_text(struct buf *buf);

static inline void buf_put_u8(struct buf *buf, uint8_t value)
{
    buf_put_uint(buf, value, 1);
}

static inline void buf_put_u16(struct buf *buf, uint16_t value)
{
    buf_put_uint(buf, value, 2);
}

static inline void buf_put_u32(struct buf *buf, uint32_t value)
{
    buf_put_uint(buf, value, 4);
}

static inline void buf_put_u64(struct buf *buf, uint64_t value)
{
    buf_put_uint(buf, value, 8);
}
