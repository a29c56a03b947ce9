/*
 * A bounded cursor over bytes from outside. A read past the end gives zero or NULL and sets
 * `failed`, which stays set, so a parser reads all its fields and checks once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buf;

struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader reader_over(const void *bytes, size_t size)
{
    return (struct reader){.at = bytes, .left = size};
}

/* Returns the next `size` bytes in place. */
static inline const uint8_t *read_bytes(struct reader *reader, uint64_t size)
{
    if (reader->failed || size > reader->left) {
        reader->failed = true;
        reader->left = 0;
        return NULL;
    }
    const uint8_t *bytes = reader->at;
    if (size) {
        reader->at += size;
        reader->left -= size;
    }
    return bytes;
}

/* A little-endian integer of 1 to 8 bytes. */
static inline uint64_t read_uint(struct reader *reader, size_t width)
{
    const uint8_t *bytes = read_bytes(reader, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

/* The same with the highest byte first. */
static inline uint64_t read_big_endian(struct reader *reader, size_t width)
{
    const uint8_t *bytes = read_bytes(reader, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++)
        value = value << 8 | bytes[i];
    return value;
}

static inline uint8_t read_u8(struct reader *reader)
{
    return (uint8_t)read_uint(reader, 1);
}

static inline uint16_t read_u16(struct reader *reader)
{
    return (uint16_t)read_uint(reader, 2);
}

static inline uint32_t read_u32(struct reader *reader)
{
    return (uint32_t)read_uint(reader, 4);
}

static inline uint64_t read_u64(struct reader *reader)
{
    return read_uint(reader, 8);
}

/* The client protocol's length-encoded integer, and bytes with one in front. */
uint64_t read_lenenc(struct reader *reader);
const uint8_t *read_lenenc_bytes(struct reader *reader, size_t *size);
/* Text with a lenenc length in front, as a C string to free. "" after a failure. */
char *read_lenenc_text(struct reader *reader);
/* Appends bytes with a lenenc length in front to `to`, without that length. */
void read_lenenc_into(struct reader *reader, struct buf *to);
/* Text that ends in a NUL, in place. "" after a failure. */
const char *read_cstring(struct reader *reader);

/* The variable-length integer of MySQL's tagged GTIDs. */
static inline uint64_t read_varint(struct reader *reader)
{
    unsigned first = read_u8(reader);
    if (!(first & 1))
        return first >> 1;
    if (first == 0xff)
        return read_u64(reader);
    /* The trailing one bits count the bytes that follow. */
    unsigned following = (unsigned)__builtin_ctz(~first);
    return (first | read_uint(reader, following) << 8) >> (following + 1);
}
