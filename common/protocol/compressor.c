/*
 * Compresses and decompresses the body of a frame. For zlib, libdeflate compresses, as it is
 * faster. zlib itself inflates, as it can stop anywhere: a body of tiny blocks takes seconds.
 */
#include "common/protocol/compressor.h"

#include "common/mem.h"
#include "common/protocol/login_format.h"

#define ZLIB_CONST
#include <libdeflate.h>
#include <zlib.h>
#include <zstd.h>

/* The fastest level of each, whatever a client asks for, since one loop compresses for all. */
#define LEVEL 1
/* zlib's window and state. */
#define INFLATER_MEMORY (40 * KIB)
/* A zstd body names the window that it needs. No frame's content is larger than this. */
#define WINDOW_LOG_MAX 24

const char *const compression_names[] = {"none", "zlib", "zstd", NULL};

uint32_t compression_capability(enum compression_method method)
{
    static const uint32_t flags[] = {[COMPRESS_ZLIB] = CAN_ZLIB, [COMPRESS_ZSTD] = CAN_ZSTD};
    return flags[method];
}

enum compression_method compression_asked_by(uint32_t capabilities)
{
    if (capabilities & CAN_ZLIB)
        return COMPRESS_ZLIB;
    return capabilities & CAN_ZSTD ? COMPRESS_ZSTD : COMPRESS_NONE;
}

enum compression_method compression_choose(enum compression_method wanted, uint32_t capabilities)
{
    if (wanted == COMPRESS_NONE || (capabilities & compression_capability(wanted)))
        return wanted;
    return compression_asked_by(capabilities);
}

/* Compressing */

struct compressor {
    struct libdeflate_compressor *zlib;
    ZSTD_CCtx *zstd;
};

struct compressor *compressor_new(void)
{
    struct compressor *compressor = xmalloc(sizeof *compressor);
    compressor->zlib = must_exist(libdeflate_alloc_compressor(LEVEL));
    compressor->zstd = must_exist(ZSTD_createCCtx());
    return compressor;
}

void compressor_free(struct compressor *compressor)
{
    if (!compressor)
        return;
    libdeflate_free_compressor(compressor->zlib);
    ZSTD_freeCCtx(compressor->zstd);
    free(compressor);
}

size_t compressor_run(struct compressor *compressor, enum compression_method method,
                      const uint8_t *bytes, size_t size, uint8_t *to)
{
    if (method == COMPRESS_ZLIB)
        return libdeflate_zlib_compress(compressor->zlib, bytes, size, to, size);
    size_t made = ZSTD_compressCCtx(compressor->zstd, to, size, bytes, size, LEVEL);
    return ZSTD_isError(made) ? 0 : made;
}

/* Decompressing */

struct decompressor {
    ZSTD_DCtx *zstd; /* NULL for zlib */
    z_stream zlib;
};

struct decompressor *decompressor_new(enum compression_method method)
{
    struct decompressor *decompressor = xcalloc(1, sizeof *decompressor);
    if (method == COMPRESS_ZLIB) /* it fails only for lack of memory */
        return must_exist(inflateInit(&decompressor->zlib) == Z_OK ? decompressor : NULL);
    decompressor->zstd = must_exist(ZSTD_createDCtx());
    ZSTD_DCtx_setParameter(decompressor->zstd, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
    return decompressor;
}

void decompressor_free(struct decompressor *decompressor)
{
    if (!decompressor)
        return;
    if (decompressor->zstd)
        ZSTD_freeDCtx(decompressor->zstd);
    else
        inflateEnd(&decompressor->zlib);
    free(decompressor);
}

size_t decompressor_memory(const struct decompressor *decompressor)
{
    if (!decompressor)
        return 0;
    return decompressor->zstd ? ZSTD_sizeof_DCtx(decompressor->zstd) : INFLATER_MEMORY;
}

static enum decompress_status run_zlib(z_stream *zlib, struct reader *input, uint8_t *to,
                                       size_t room, size_t *made)
{
    zlib->next_in = input->at;
    zlib->avail_in = (uInt)input->left;
    zlib->next_out = to;
    zlib->avail_out = (uInt)room;
    int status = inflate(zlib, Z_NO_FLUSH);
    read_bytes(input, input->left - zlib->avail_in);
    *made = room - zlib->avail_out;
    if (status == Z_STREAM_END && inflateReset(zlib) == Z_OK)
        return DECOMPRESS_END;
    return status == Z_OK || status == Z_BUF_ERROR ? DECOMPRESS_MORE : DECOMPRESS_DAMAGED;
}

static enum decompress_status run_zstd(ZSTD_DCtx *zstd, struct reader *input, void *to, size_t room,
                                       size_t *made)
{
    ZSTD_inBuffer in = {input->at, input->left, 0};
    ZSTD_outBuffer out = {to, room, 0};
    size_t expected = ZSTD_decompressStream(zstd, &out, &in);
    read_bytes(input, in.pos);
    *made = out.pos;
    if (ZSTD_isError(expected))
        return DECOMPRESS_DAMAGED;
    return expected ? DECOMPRESS_MORE : DECOMPRESS_END;
}

enum decompress_status decompressor_run(struct decompressor *decompressor, struct reader *input,
                                        uint8_t *to, size_t room, size_t *made)
{
    return decompressor->zstd ? run_zstd(decompressor->zstd, input, to, room, made)
                              : run_zlib(&decompressor->zlib, input, to, room, made);
}
