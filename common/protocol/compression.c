/* Wraps and unwraps the frames of the compressed protocol. */
#include "common/protocol/compression.h"

#include "common/mem.h"
#include "common/protocol/packet.h"

#include <string.h>

#define FRAME_OUT_MAX (128 * KIB)
/* A client's frame may be made to be slow to decompress, and holds up the loop meanwhile. */
#define SERVER_READ_BUDGET (16 * KIB)
#define CLIENT_READ_BUDGET (256 * KIB)
/* Less than this does not shrink. */
#define WORTH_COMPRESSING 50

static struct compression *new_unless_plain(struct compression settings)
{
    return settings.method == COMPRESS_NONE ? NULL : xmemdup(&settings, sizeof settings);
}

struct compression *compression_for_server(enum compression_method method,
                                           struct compressor *compressor, size_t frame_max)
{
    return new_unless_plain((struct compression){.method = method,
                                                 .compressor = compressor,
                                                 .frame_max = frame_max,
                                                 .read_budget = SERVER_READ_BUDGET});
}

struct compression *compression_for_client(enum compression_method method)
{
    return new_unless_plain((struct compression){
        .method = method, .frame_max = PACKET_PAYLOAD_MAX, .read_budget = CLIENT_READ_BUDGET});
}

static void release_input(struct compression *compression)
{
    decompressor_free(compression->decompressor);
    compression->decompressor = NULL;
    buf_free(&compression->piece);
    compression->step = RECEIVING_HEADER;
}

void compression_discard_input(struct compression *compression)
{
    if (!compression)
        return;
    compression->discards_input = true;
    release_input(compression);
}

size_t compression_memory(const struct compression *compression)
{
    if (!compression)
        return 0;
    return compression->piece.len + compression->frame_out.len +
           decompressor_memory(compression->decompressor);
}

void compression_free(struct compression *compression)
{
    if (!compression)
        return;
    release_input(compression);
    buf_free(&compression->frame_out);
    free(compression);
}

/* Reading */

/* One call of compression_read. */
struct frame_read {
    struct compression *compression;
    struct channel *channel;
    uint8_t *to;
    size_t room, budget;
};

static void fill(struct frame_read *read, size_t size)
{
    read->to += size;
    read->room -= size;
}

/* Past its budget it still takes what TLS holds, since no poll would announce that. */
static enum channel_status receive(struct frame_read *read, uint8_t *to, size_t size, size_t *moved,
                                   struct error *err)
{
    *moved = 0;
    size = MIN(size, MAX(read->budget, channel_pending_size(read->channel)));
    if (!size)
        return CHANNEL_AGAIN;
    enum channel_status status = channel_read(read->channel, to, size, moved, err);
    read->budget -= MIN(*moved, read->budget);
    read->compression->bytes_received += *moved;
    return status;
}

static enum channel_status receive_header(struct frame_read *read, struct error *err)
{
    struct compression *compression = read->compression;
    size_t moved;
    enum channel_status status =
        receive(read, compression->header + compression->header_size,
                COMPRESSED_HEADER_SIZE - compression->header_size, &moved, err);
    compression->header_size += moved;
    if (compression->header_size < COMPRESSED_HEADER_SIZE)
        return status;

    compression->header_size = 0;
    compression->body_left = load_u24(compression->header);
    compression->last_received = compression->header[3];
    compression->content_left = load_u24(compression->header + 4);
    if (!compression->body_left ||
        MAX(compression->body_left, compression->content_left) > compression->frame_max) {
        error_set(err, 0, "a compressed packet is empty or bigger than %zu bytes",
                  compression->frame_max);
        return CHANNEL_FAILED;
    }
    compression->step = compression->content_left ? RECEIVING_BODY : RECEIVING_STORED;
    return CHANNEL_OK;
}

static enum channel_status receive_stored(struct frame_read *read, struct error *err)
{
    struct compression *compression = read->compression;
    size_t moved;
    enum channel_status status =
        receive(read, read->to, MIN(compression->body_left, read->room), &moved, err);
    fill(read, moved);
    compression->body_left -= moved;
    if (!compression->body_left)
        compression->step = RECEIVING_HEADER;
    return status;
}

static enum channel_status receive_piece(struct frame_read *read, struct error *err)
{
    struct compression *compression = read->compression;
    struct buf *piece = &compression->piece;
    size_t size = MIN(compression->body_left, compression->read_budget);
    piece->len = 0;
    enum channel_status status = receive(read, buf_reserve(piece, size), size, &piece->len, err);
    if (status != CHANNEL_OK)
        return status;
    compression->body_left -= piece->len;
    compression->unused = reader_over(piece->data, piece->len);
    compression->step = DECOMPRESSING;
    return CHANNEL_OK;
}

/* Whether the body is sound so far. It must end where its frame does, at the stated size. */
static bool decompress(struct frame_read *read)
{
    struct compression *compression = read->compression;
    if (!compression->decompressor)
        compression->decompressor = decompressor_new(compression->method);
    struct reader *unused = &compression->unused;
    size_t room = MIN(read->room, compression->content_left), unused_before = unused->left, made;
    enum decompress_status status =
        decompressor_run(compression->decompressor, unused, read->to, room, &made);
    fill(read, made);
    compression->content_left -= made;

    if (status == DECOMPRESS_DAMAGED)
        return false;
    if (status == DECOMPRESS_END) {
        compression->step = RECEIVING_HEADER;
        return !compression->content_left && !compression->body_left && !unused->left;
    }
    bool may_hold_more = room && made == room;
    if (unused->left || may_hold_more)
        return made || unused->left < unused_before;
    compression->step = RECEIVING_BODY;
    return compression->body_left > 0;
}

static enum channel_status take_step(struct frame_read *read, struct error *err)
{
    switch (read->compression->step) {
    case RECEIVING_HEADER:
        return receive_header(read, err);
    case RECEIVING_STORED:
        return receive_stored(read, err);
    case RECEIVING_BODY:
        return receive_piece(read, err);
    case DECOMPRESSING:
        break;
    }
    if (decompress(read))
        return CHANNEL_OK;
    error_set(err, 0, "a compressed packet is damaged");
    return CHANNEL_FAILED;
}

enum channel_status compression_read(struct compression *compression, struct channel *channel,
                                     void *bytes, size_t size, size_t *moved, struct error *err)
{
    if (!compression || compression->discards_input)
        return channel_read(channel, bytes, size, moved, err);
    struct frame_read read = {compression, channel, bytes, size, compression->read_budget};
    enum channel_status status = CHANNEL_OK;
    while (status == CHANNEL_OK && read.room)
        status = take_step(&read, err);
    if (compression->step == RECEIVING_HEADER)
        release_input(compression);
    /* After content, the end of the connection is left for the next call to find. */
    *moved = status == CHANNEL_FAILED ? 0 : size - read.room;
    return *moved ? CHANNEL_OK : status;
}

bool compression_has_pending(const struct compression *compression, const struct channel *channel)
{
    return (compression && compression->step == DECOMPRESSING) || channel_has_pending(channel);
}

/* Writing */

void compression_begin_answer(struct compression *compression)
{
    if (compression)
        compression->next_to_send = compression->last_received + 1;
}

/* Without a compressor, the content is stored. */
static void put_frame(const struct compression *compression, struct buf *out, uint8_t sequence,
                      const uint8_t *bytes, size_t size)
{
    uint8_t *header = buf_reserve(out, COMPRESSED_HEADER_SIZE + size);
    uint8_t *body = header + COMPRESSED_HEADER_SIZE;
    size_t compressed = 0;
    if (compression->compressor && size >= WORTH_COMPRESSING)
        compressed =
            compressor_run(compression->compressor, compression->method, bytes, size, body);
    if (!compressed)
        memcpy(body, bytes, size);
    size_t body_size = compressed ? compressed : size, content_size = compressed ? size : 0;
    packet_save_header(header, body_size, sequence);
    save_u16(header + 4, (uint16_t)content_size);
    header[6] = (uint8_t)(content_size >> 16);
    out->len += COMPRESSED_HEADER_SIZE + body_size;
}

static enum channel_status send_within(struct channel *channel, const void *bytes, size_t size,
                                       size_t *allowance, size_t *moved, struct error *err)
{
    *moved = 0;
    if (!*allowance)
        return CHANNEL_AGAIN;
    enum channel_status status = channel_write(channel, bytes, MIN(size, *allowance), moved, err);
    *allowance -= *moved;
    return status;
}

/* As with TLS, bytes count as moved only when all of their frame has gone. */
enum channel_status compression_write(struct compression *compression, struct channel *channel,
                                      const void *bytes, size_t size, size_t *allowance,
                                      size_t *moved, struct error *err)
{
    if (!compression)
        return send_within(channel, bytes, size, allowance, moved, err);
    struct buf *frame = &compression->frame_out;
    for (*moved = 0; *moved < size;) {
        if (!frame->len) {
            compression->frame_content = MIN(size - *moved, FRAME_OUT_MAX);
            compression->frame_sent = 0;
            put_frame(compression, frame, compression->next_to_send++,
                      (const uint8_t *)bytes + *moved, compression->frame_content);
        }
        size_t sent;
        enum channel_status status =
            send_within(channel, frame->data + compression->frame_sent,
                        frame->len - compression->frame_sent, allowance, &sent, err);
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

void compression_wrap_request(const struct compression *compression, struct buf *out, size_t begin)
{
    if (!compression)
        return;
    size_t size = out->len - begin;
    uint8_t *packets = xmemdup(out->data + begin, size);
    out->len = begin;
    uint8_t sequence = 0;
    for (size_t at = 0; at < size; at += FRAME_OUT_MAX)
        put_frame(compression, out, sequence++, packets + at, MIN(size - at, FRAME_OUT_MAX));
    free(packets);
}
