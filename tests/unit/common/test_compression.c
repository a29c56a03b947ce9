#include "common/mem.h"
#include "common/protocol/compression.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/unit.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static struct channel from, to;
static struct compressor *compressor;

static int set_up(UNUSED void **state)
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    from.fd = fds[0];
    to.fd = fds[1];
    compressor = compressor_new();
    return 0;
}

static int tear_down(UNUSED void **state)
{
    compressor_free(compressor);
    return close(from.fd) | close(to.fd);
}

static void pass_through(enum compression_method method, const uint8_t *sent, size_t size)
{
    struct random random = random_start();
    struct compression *writer = compression_for_server(method, compressor, MIB);
    struct compression *reader = compression_for_client(method);
    uint8_t *received = xmalloc(size);
    size_t written = 0, read = 0, on_link = 0, stalls = 0, moved;
    struct error err;
    while (read < size || reader->bytes_received < on_link) {
        size_t allowed = random_below(&random, 20000), allowance = allowed;
        enum channel_status status = compression_write(writer, &from, sent + written,
                                                       size - written, &allowance, &moved, &err);
        stalls += status == CHANNEL_AGAIN && allowance;
        written += moved;
        on_link += allowed - allowance;
        size_t room = 1 + random_below(&random, 10000);
        uint8_t *part = xmalloc(room);
        assert_in_range(compression_read(reader, &to, part, room, &moved, &err), CHANNEL_OK,
                        CHANNEL_AGAIN);
        assert_true(moved <= size - read);
        memcpy(received + read, part, moved);
        free(part);
        read += moved;
    }
    assert_true(stalls > 0);
    assert_int_equal(memcmp(sent, received, size), 0);
    assert_int_equal(reader->bytes_received, on_link);
    assert_in_range(on_link, size / 3, size * 2 / 3);
    assert_int_equal(compression_memory(writer) + compression_memory(reader), 0);
    free(received);
    compression_free(reader);
    compression_free(writer);
}

static void bytes_survive_a_socket_and_an_allowance_that_take_little(UNUSED void **state)
{
    assert_int_equal(setsockopt(from.fd, SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)), 0);
    /* Stretches that shrink, and stretches that are stored as they are. */
    const size_t size = 2 * MIB;
    uint8_t *sent = xmalloc(size);
    struct random random = random_start();
    for (size_t i = 0; i < size; i++)
        sent[i] = (uint8_t)(i / 400000 % 2 ? random_below(&random, 256) : i % 7);
    pass_through(COMPRESS_ZLIB, sent, size);
    pass_through(COMPRESS_ZSTD, sent, size);
    free(sent);
}

struct outcome {
    enum channel_status status;
    size_t reads, content_size;
};

/* Sends one frame to a server's end, and reads until nothing more can come of it. */
static struct outcome read_frame(enum compression_method method, const struct buf *body,
                                 size_t stated_size)
{
    struct buf frame = {0};
    buf_put_u32(&frame, (uint32_t)body->len);
    buf_put_uint(&frame, stated_size, 3);
    buf_put(&frame, body->data, body->len);
    assert_int_equal(write(from.fd, frame.data, frame.len), frame.len);

    struct compression *reader = compression_for_server(method, compressor, MIB);
    struct outcome outcome = {0};
    do {
        uint8_t content[100];
        struct error err;
        size_t moved;
        outcome.status = compression_read(reader, &to, content, sizeof content, &moved, &err);
        outcome.reads++;
        outcome.content_size += moved;
    } while (outcome.status != CHANNEL_FAILED &&
             (reader->bytes_received < frame.len || compression_has_pending(reader, &to)));
    compression_free(reader);
    buf_free(&frame);
    return outcome;
}

/* A stored block of no bytes is the simplest of those that cost time and give nothing. */
static void a_frame_is_inflated_in_small_pieces(UNUSED void **state)
{
    const uint8_t end[] = {1, 1, 0, 0xfe, 0xff, 'x', 0, 'y', 0, 'y'}; /* "x", and its Adler-32 */
    struct buf body = {0};
    buf_put(&body, "\x78\x01", 2);
    for (size_t i = 0; i < 20000; i++)
        buf_put(&body, "\0\0\0\xff\xff", 5);
    buf_put(&body, end, sizeof end);

    for (int is_damaged = 0; is_damaged < 2; is_damaged++) {
        body.data[body.len - 1] += is_damaged;
        struct outcome outcome = read_frame(COMPRESS_ZLIB, &body, 1);
        assert_int_equal(outcome.reads, body.len / (16 * KIB) + 1);
        assert_int_equal(outcome.status, is_damaged ? CHANNEL_FAILED : CHANNEL_OK);
        assert_int_equal(outcome.content_size, !is_damaged);
    }
    buf_free(&body);
}

static void a_body_must_end_with_its_frame_and_at_its_stated_size(UNUSED void **state)
{
    static const uint8_t content[1000];
    const size_t size = sizeof content;
    for (enum compression_method method = COMPRESS_ZLIB; method <= COMPRESS_ZSTD; method++) {
        struct buf body = {0};
        body.len = compressor_run(compressor, method, content, size, buf_reserve(&body, size));
        assert_int_equal(read_frame(method, &body, size).content_size, size);
        assert_int_equal(read_frame(method, &body, size - 1).status, CHANNEL_FAILED);
        assert_int_equal(read_frame(method, &body, size + 1).status, CHANNEL_FAILED);
        buf_put_u8(&body, 0);
        assert_int_equal(read_frame(method, &body, size).status, CHANNEL_FAILED);
        body.len -= 2;
        assert_int_equal(read_frame(method, &body, size).status, CHANNEL_FAILED);
        buf_free(&body);
    }
}

static void a_zstd_window_has_a_bound(UNUSED void **state)
{
    for (unsigned log = 24; log <= 25; log++) {
        struct buf body = {0};
        buf_put(&body, "\x28\xb5\x2f\xfd\0", 5);
        buf_put_u8(&body, (uint8_t)((log - 10) << 3));
        buf_put(&body, "\x09\0\0x", 4); /* the last block, with one stored byte */
        assert_int_equal(read_frame(COMPRESS_ZSTD, &body, 1).status,
                         log == 24 ? CHANNEL_OK : CHANNEL_FAILED);
        buf_free(&body);
    }
}

#define WITH_SOCKETS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SOCKETS(bytes_survive_a_socket_and_an_allowance_that_take_little),
        WITH_SOCKETS(a_frame_is_inflated_in_small_pieces),
        WITH_SOCKETS(a_body_must_end_with_its_frame_and_at_its_stated_size),
        WITH_SOCKETS(a_zstd_window_has_a_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
