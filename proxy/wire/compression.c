#include "proxy/wire/compression.h"

#include "common/mem.h"
#include "proxy/wire/request.h"

#include <libdeflate.h>

#define FRAME_HEADER_SIZE 7
#define FRAME_IN_MAX (PACKET_HEADER_SIZE + REQUEST_MAX)
#define FRAME_OUT_MAX (128 * KIB)
/* Less than this does not shrink. */
#define WORTH_DEFLATING 50
/* The fastest level, since one loop compresses for every replica. */
#define LEVEL 1

struct libdeflate_compressor *compressor_new(void)
{
    return must_exist(libdeflate_alloc_compressor(LEVEL));
}

void compressor_free(struct libdeflate_compressor *compressor)
{
    libdeflate_free_compressor(compressor);
}

struct compression *compression_new(struct libdeflate_compressor *compressor)
{
    return xmemdup(&(struct compression){.compressor = compressor}, sizeof(struct compression));
}

void compression_free(struct compression *compression)
{
    if (!compression)
        return;
    buf_free(&compression->frame_in);
    buf_free(&compression->inflated);
    buf_free(&compression->frame_out);
    free(compression);
}

void compression_begin_answer(struct compression *compression)
{
    compression->next_to_send = compression->last_received + 1;
}

static enum channel_status fill_to(struct buf *frame, size_t end, struct channel *channel,
                                   struct error *err)
{
    enum channel_status status = CHANNEL_OK;
    while (status == CHANNEL_OK && frame->len < end) {
        size_t moved, wanted = end - frame->len;
        status = channel_read(channel, buf_reserve(frame, wanted), wanted, &moved, err);
        frame->len += moved;
    }
    return status;
}

static bool inflate_into(struct buf *out, size_t size, const uint8_t *body, size_t body_size)
{
    struct libdeflate_decompressor *inflater = must_exist(libdeflate_alloc_decompressor());
    bool ok = libdeflate_zlib_decompress(inflater, body, body_size, buf_reserve(out, size), size,
                                         NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    out->len += ok ? size : 0;
    return ok;
}

static enum channel_status receive_frame(struct compression *compression, struct channel *channel,
                                         struct error *err)
{
    struct buf *frame = &compression->frame_in;
    enum channel_status status = fill_to(frame, FRAME_HEADER_SIZE, channel, err);
    if (status != CHANNEL_OK)
        return status;
    size_t size = load_u24(frame->data), inflated_size = load_u24(frame->data + 4);
    if (!size || MAX(size, inflated_size) > FRAME_IN_MAX) {
        error_set(err, 0, "a compressed packet is empty or bigger than %zu bytes", REQUEST_MAX);
        return CHANNEL_FAILED;
    }
    status = fill_to(frame, FRAME_HEADER_SIZE + size, channel, err);
    if (status != CHANNEL_OK)
        return status;

    const uint8_t *body = frame->data + FRAME_HEADER_SIZE;
    if (!inflated_size) {
        buf_put(&compression->inflated, body, size);
    } else if (!inflate_into(&compression->inflated, inflated_size, body, size)) {
        error_set(err, 0, "a compressed packet is damaged");
        return CHANNEL_FAILED;
    }
    compression->last_received = frame->data[3];
    buf_free(frame);
    return CHANNEL_OK;
}

enum channel_status compression_read(struct compression *compression, struct channel *channel,
                                     void *bytes, size_t size, size_t *moved, struct error *err)
{
    struct buf *inflated = &compression->inflated;
    *moved = 0;
    enum channel_status status =
        inflated->len ? CHANNEL_OK : receive_frame(compression, channel, err);
    if (status != CHANNEL_OK)
        return status;

    *moved = MIN(size, inflated->len - compression->inflated_taken);
    memcpy(bytes, inflated->data + compression->inflated_taken, *moved);
    compression->inflated_taken += *moved;
    if (compression->inflated_taken == inflated->len) {
        buf_free(inflated);
        compression->inflated_taken = 0;
    }
    return CHANNEL_OK;
}

static void make_frame(struct compression *compression, const uint8_t *bytes, size_t size)
{
    struct buf *frame = &compression->frame_out;
    uint8_t *body = buf_reserve(frame, FRAME_HEADER_SIZE + size) + FRAME_HEADER_SIZE;
    size_t deflated = size < WORTH_DEFLATING ? 0
                                             : libdeflate_zlib_compress(compression->compressor,
                                                                        bytes, size, body, size);
    if (!deflated)
        memcpy(body, bytes, size);
    size_t body_size = deflated ? deflated : size, inflated_size = deflated ? size : 0;
    packet_save_header(frame->data, body_size, compression->next_to_send++);
    save_u16(frame->data + 4, (uint16_t)inflated_size);
    frame->data[6] = (uint8_t)(inflated_size >> 16);
    frame->len = FRAME_HEADER_SIZE + body_size;
    compression->frame_content = size;
    compression->frame_sent = 0;
}

/* As with TLS, bytes count as moved only when all of their frame has gone. */
enum channel_status compression_write(struct compression *compression, struct channel *channel,
                                      const void *bytes, size_t size, size_t *moved,
                                      struct error *err)
{
    struct buf *frame = &compression->frame_out;
    for (*moved = 0; *moved < size;) {
        if (!frame->len)
            make_frame(compression, (const uint8_t *)bytes + *moved,
                       MIN(size - *moved, FRAME_OUT_MAX));
        size_t sent;
        enum channel_status status =
            channel_write(channel, frame->data + compression->frame_sent,
                          frame->len - compression->frame_sent, &sent, err);
        if (status != CHANNEL_OK)
            return *moved ? CHANNEL_OK : status;
        compression->frame_sent += sent;
        if (compression->frame_sent == frame->len) {
            *moved += compression->frame_content;
            buf_free(frame);
        }
    }
    return CHANNEL_OK;
}
