/* Expands MariaDB's zlib and MySQL's zstd, into room of the stated size. */
#include "binlog/rows/expand.h"

#include "common/mem.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <zstd.h>

/* The most that the formats can make of one byte. */
#define DEFLATE_RATIO_MAX 1032
#define ZSTD_RATIO_MAX 32768

/* The byte that opens what MariaDB has compressed. Its low bits are the width of the plain size. */
#define MARIADB_ZLIB 0x80
#define MARIADB_NO_WRAPPER 0x08
#define MARIADB_WIDTH_MASK 0x07

static bool check_size(uint64_t plain_size, size_t size, uint64_t ratio, struct error *err)
{
    return plain_size / ratio <= size ||
           fail(err, "%zu compressed bytes claim to hold %" PRIu64, size, plain_size);
}

static bool inflate_exactly(struct reader from, bool has_wrapper, uint8_t *plain, size_t size)
{
    struct libdeflate_decompressor *inflater = must_exist(libdeflate_alloc_decompressor());
    enum libdeflate_result result =
        (has_wrapper ? libdeflate_zlib_decompress : libdeflate_deflate_decompress)(
            inflater, from.at, from.left, plain, size, NULL);
    libdeflate_free_decompressor(inflater);
    return result == LIBDEFLATE_SUCCESS;
}

bool mariadb_expand(struct reader *bytes, struct scratch *room, struct error *err)
{
    unsigned header = read_u8(bytes), width = header & MARIADB_WIDTH_MASK;
    uint64_t size = read_big_endian(bytes, width);
    if (bytes->failed || (header & ~(MARIADB_NO_WRAPPER | MARIADB_WIDTH_MASK)) != MARIADB_ZLIB ||
        size > EVENT_SIZE_MAX)
        return fail(err, "compressed bytes are in a form that binrelay does not know");
    uint8_t *plain = check_size(size, bytes->left, DEFLATE_RATIO_MAX, err)
                         ? scratch_take(room, size, err)
                         : NULL;
    if (!plain)
        return false;
    if (!inflate_exactly(*bytes, !(header & MARIADB_NO_WRAPPER), plain, size))
        return fail(err, "compressed bytes are malformed");
    *bytes = reader_over(plain, size);
    return true;
}

bool mariadb_expand_value(struct reader *value, struct scratch *room, struct error *err)
{
    if (value->left && *value->at)
        return mariadb_expand(value, room, err);
    read_bytes(value, MIN(value->left, 1U)); /* which says that compression did not pay */
    return true;
}

/* MySQL */

bool payload_begin(struct payload_reader *payload, struct reader body, struct error *err)
{
    enum { END = 0, ALGORITHM = 2, PLAIN_SIZE = 3, WITH_ZSTD = 0, WITH_NONE = 255 };
    uint64_t algorithm = WITH_NONE, plain_size = 0;
    for (uint64_t field; (field = read_lenenc(&body)) != END && !body.failed;) {
        size_t size;
        const uint8_t *bytes = read_lenenc_bytes(&body, &size);
        struct reader value = reader_over(bytes, bytes ? size : 0);
        if (field == ALGORITHM)
            algorithm = read_lenenc(&value);
        else if (field == PLAIN_SIZE)
            plain_size = read_lenenc(&value);
    }
    if (body.failed || (algorithm != WITH_ZSTD && algorithm != WITH_NONE))
        return fail(err, "a transaction is compressed in a form that binrelay does not know");
    if (!check_size(plain_size, body.left, ZSTD_RATIO_MAX, err))
        return false;
    payload->input = body;
    payload->is_compressed = algorithm == WITH_ZSTD;
    payload->left = payload->is_compressed ? plain_size : body.left;
    if (!payload->zstd)
        payload->zstd = must_exist(ZSTD_createDCtx());
    ZSTD_DCtx_reset(payload->zstd, ZSTD_reset_session_only);
    return true;
}

static bool take_plain(struct payload_reader *payload, uint8_t *to, size_t size)
{
    if (size > payload->left)
        return false;
    payload->left -= size;
    if (!payload->is_compressed)
        return memcpy(to, read_bytes(&payload->input, size), size);
    ZSTD_inBuffer in = {payload->input.at, payload->input.left, 0};
    ZSTD_outBuffer out = {to, size, 0};
    for (size_t progress = SIZE_MAX; out.pos < size && progress != in.pos + out.pos;) {
        progress = in.pos + out.pos;
        if (ZSTD_isError(ZSTD_decompressStream(payload->zstd, &out, &in)))
            return false;
    }
    read_bytes(&payload->input, in.pos);
    return out.pos == size;
}

bool payload_next(struct payload_reader *payload, struct binlog_event *event, struct error *err)
{
    uint8_t header[EVENT_HEADER_SIZE];
    uint32_t size = take_plain(payload, header, sizeof header) ? event_size(header) : 0;
    if (!event_size_is_valid(size, false) || size - sizeof header > payload->left)
        return fail(err, "a compressed transaction is malformed");
    uint8_t *bytes = scratch_take(&payload->room, size, err);
    if (!bytes)
        return false;
    memcpy(bytes, header, sizeof header);
    *event = (struct binlog_event){bytes, size, size, .has_checksum = false};
    return take_plain(payload, bytes + sizeof header, size - sizeof header) ||
           fail(err, "a compressed transaction is malformed");
}

void payload_free(struct payload_reader *payload)
{
    ZSTD_freeDCtx(payload->zstd);
    scratch_free(&payload->room);
    *payload = (struct payload_reader){.room.disk = payload->room.disk};
}
