/* Frames of the compressed protocol. A reader that waits for its socket holds nothing back. */
#include "common/mem.h"
#include "common/protocol/compression.h"
#include "tests/fuzz/support/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

#define INPUT_MAX (64 * KIB) /* what a socket takes at once */
#define CONTENT_MAX MIB

static enum compression_method method_of(uint8_t mode)
{
    return mode & 1 ? COMPRESS_ZSTD : COMPRESS_ZLIB;
}

void fuzz_prepare(void)
{
    static const uint8_t content[300] = "some text, and then zeros";
    struct compressor *compressor = compressor_new();
    for (uint8_t mode = 0; mode < 2; mode++) {
        uint8_t body[sizeof content];
        size_t size = compressor_run(compressor, method_of(mode), content, sizeof content, body);
        struct buf frames = {0};
        buf_put_u32(&frames, (uint32_t)size);
        buf_put_uint(&frames, sizeof content, 3);
        buf_put(&frames, body, size);
        buf_put(&frames, "\6\0\0\1\0\0\0stored", COMPRESSED_HEADER_SIZE + 6);
        fuzz_seed(mode, frames.data, frames.len);
        buf_free(&frames);
    }
    compressor_free(compressor);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    int fds[2];
    size = MIN(size, INPUT_MAX);
    bool is_sent = socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0 &&
                   write(fds[0], bytes, size) == (ssize_t)size;
    assert(is_sent);

    struct channel channel = {.fd = fds[1]};
    struct compression *reader = compression_for_client(method_of(mode));
    size_t room = 1 + (size_t)(mode >> 1) * 64, moved;
    uint8_t *content = xmalloc(room);
    struct error err;
    enum channel_status status = CHANNEL_OK;
    for (size_t total = 0; status == CHANNEL_OK && total < CONTENT_MAX; total += moved) {
        status = compression_read(reader, &channel, content, room, &moved, &err);
        assert(moved <= room && (moved > 0) == (status == CHANNEL_OK));
    }
    if (status == CHANNEL_AGAIN)
        assert(reader->bytes_received == size && !compression_has_pending(reader, &channel));
    free(content);
    compression_free(reader);
    close(fds[0]);
    close(fds[1]);
}
