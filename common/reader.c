/* Reads the client protocol's fields of variable length from a bounded cursor. */
#include "common/reader.h"

#include "common/buf.h"
#include "common/mem.h"

#include <string.h>

uint64_t read_lenenc(struct reader *reader)
{
    uint8_t first = read_u8(reader);
    switch (first) {
    case 0xfc:
        return read_uint(reader, 2);
    case 0xfd:
        return read_uint(reader, 3);
    case 0xfe:
        return read_uint(reader, 8);
    case 0xfb:
    case 0xff:
        reader->failed = true;
        return 0;
    default:
        return first;
    }
}

const uint8_t *read_lenenc_bytes(struct reader *reader, size_t *size)
{
    uint64_t length = read_lenenc(reader);
    const uint8_t *bytes = read_bytes(reader, length);
    *size = bytes ? length : 0;
    return bytes;
}

char *read_lenenc_text(struct reader *reader)
{
    size_t size;
    const uint8_t *bytes = read_lenenc_bytes(reader, &size);
    return xstrndup(bytes ? (const char *)bytes : "", size);
}

const char *read_cstring(struct reader *reader)
{
    const uint8_t *end = reader->left ? memchr(reader->at, 0, reader->left) : NULL;
    const uint8_t *text = read_bytes(reader, (end ? (size_t)(end - reader->at) : reader->left) + 1);
    return text ? (const char *)text : "";
}

void read_lenenc_into(struct reader *reader, struct buf *to)
{
    size_t size;
    const uint8_t *bytes = read_lenenc_bytes(reader, &size);
    if (bytes)
        buf_put(to, bytes, size);
}
