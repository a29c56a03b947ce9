/* The splitter must restore a file's bytes from a dump, however that is cut. */
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/upstream/dump/splitter.h"
#include "tests/unit/support/binlog_maker.h"
#include "tests/unit/support/unit.h"

/* A dump as a server would send it. */
struct wire {
    struct buf bytes;
    uint8_t sequence;
    bool is_semi_sync;
    uint64_t last_flagged;
};

/* What a splitter has made of it. */
struct outcome {
    enum split_status status;
    struct error err;
    struct buf file;
    uint64_t last_ack;
    size_t runs, heartbeats;
};

static void send_event(struct wire *wire, const uint8_t *event, bool wants_ack)
{
    size_t begin = packet_begin(&wire->bytes);
    buf_put_u8(&wire->bytes, PACKET_OK);
    if (wire->is_semi_sync)
        buf_put_u16(&wire->bytes, wants_ack ? 0x01ef : 0x00ef);
    buf_put(&wire->bytes, event, event_size(event));
    packet_end(&wire->bytes, begin, &wire->sequence);
}

static void send_generated(struct wire *wire, uint8_t type, uint64_t offset)
{
    struct buf event = {0};
    bool is_rotate = type == EVENT_ROTATE;
    event_begin(&event,
                (struct event_draft){.type = type, .flags = is_rotate ? EVENT_FLAG_ARTIFICIAL : 0});
    if (is_rotate)
        buf_put_u64(&event, offset);
    buf_put_text(&event, "bin.000001");
    event_finish(&event, 0, true);
    send_event(wire, event.data, false);
    buf_free(&event);
}

static void send_events(struct wire *wire, const struct buf *file, size_t from, size_t to)
{
    for (size_t at = from; at < to; at += event_size(file->data + at)) {
        bool is_commit = event_type(file->data + at) == EVENT_XID;
        send_event(wire, file->data + at, is_commit);
        if (is_commit && wire->is_semi_sync)
            wire->last_flagged = at + event_size(file->data + at);
    }
}

static struct wire dump_of(const struct buf *file, bool is_semi_sync)
{
    struct wire wire = {.is_semi_sync = is_semi_sync};
    send_generated(&wire, EVENT_ROTATE, BINLOG_MAGIC_SIZE);
    send_events(&wire, file, BINLOG_MAGIC_SIZE, file->len);
    send_generated(&wire, EVENT_HEARTBEAT, 0);
    packet_put_eof(&wire.bytes, &wire.sequence);
    return wire;
}

static void record(struct outcome *outcome, const struct piece *piece)
{
    outcome->heartbeats += piece->kind == PIECE_HEARTBEAT;
    outcome->runs += piece->kind == PIECE_EVENTS;
    outcome->last_ack = MAX(outcome->last_ack, piece->ack_offset);
    if (piece->kind == PIECE_FILE)
        buf_put(&outcome->file, BINLOG_MAGIC, BINLOG_MAGIC_SIZE);
    if (piece->kind == PIECE_FORMAT || piece->kind == PIECE_EVENTS)
        buf_put(&outcome->file, piece->bytes, piece->size);
}

/* Feeds it reads of 1 to `most` bytes, each in memory of exactly that size. */
static struct outcome split(const struct wire *wire, size_t most, unsigned seed)
{
    struct outcome outcome = {.status = SPLIT_NEED_MORE};
    struct splitter splitter = splitter_new();
    size_t used = 0, given = 0;
    while (outcome.status == SPLIT_NEED_MORE && given < wire->bytes.len) {
        size_t more = seed ? 1 + (size_t)rand_r(&seed) % most : most;
        given = MIN(given + more, wire->bytes.len);
        uint8_t *block = xmemdup(wire->bytes.data + used, given - used);
        struct splitter_input input = {block, block + (given - used)};
        struct piece piece;
        while ((outcome.status = splitter_next(&splitter, &input, &piece, &outcome.err)) ==
               SPLIT_PIECE)
            record(&outcome, &piece);
        used += (size_t)(input.at - block);
        free(block);
        assert_true(outcome.status != SPLIT_NEED_MORE || given - used < SPLITTER_INPUT_MIN);
    }
    return outcome;
}

static void assert_restores(const struct buf *file, bool is_semi_sync, size_t most, unsigned seed)
{
    struct wire wire = dump_of(file, is_semi_sync);
    struct outcome outcome = split(&wire, most, seed);
    assert_int_equal(outcome.status, SPLIT_END);
    assert_int_equal(outcome.file.len, file->len);
    assert_true(memcmp(outcome.file.data, file->data, file->len) == 0);
    assert_int_equal(outcome.last_ack, wire.last_flagged);
    assert_int_equal(outcome.heartbeats, 1);
    buf_free(&outcome.file);
    buf_free(&wire.bytes);
}

static struct binlog_maker small_file(enum flavour flavour, bool omits_log_pos)
{
    struct binlog_maker maker = maker_new(flavour);
    maker.omits_log_pos = omits_log_pos;
    maker_begin_file(&maker);
    for (uint64_t number = 1; number <= 30; number++)
        maker_add_txn(&maker, maker_gtid(flavour, 0, 1, number), number * 7);
    return maker;
}

static void restores_the_file_however_it_is_read(void **state UNUSED)
{
    for (unsigned seed = 1; seed <= 64; seed++) {
        struct binlog_maker maker = small_file(seed % 2, seed % 8 == 0);
        assert_restores(&maker.file, seed % 3 == 0, (size_t)seed * seed, seed);
        maker_free(&maker);
    }
}

static void a_block_of_small_events_is_one_run(void **state UNUSED)
{
    struct binlog_maker maker = small_file(FLAVOUR_MYSQL, false);
    struct wire wire = dump_of(&maker.file, false);
    struct outcome outcome = split(&wire, MIB, 0);
    assert_int_equal(outcome.runs, 1);
    buf_free(&outcome.file);
    buf_free(&wire.bytes);
    maker_free(&maker);
}

static void events_around_the_largest_packet_pass_in_parts(void **state UNUSED)
{
    const size_t overhead = EVENT_HEADER_SIZE + EVENT_CHECKSUM_SIZE;
    for (size_t prefix = 1; prefix <= 3; prefix += 2) {
        const size_t filling = PACKET_PAYLOAD_MAX - prefix;
        const size_t sizes[] = {EVENT_WHOLE_MAX, EVENT_WHOLE_MAX + 1, filling - 1,
                                filling,         filling + 1,         filling + PACKET_PAYLOAD_MAX};
        struct binlog_maker maker = small_file(FLAVOUR_MARIADB, false);
        for (size_t i = 0; i < ARRAY_LEN(sizes); i++)
            maker_add_lone(&maker, EVENT_QUERY, sizes[i] - overhead);
        assert_restores(&maker.file, prefix == 3, 256 * KIB, 1);
        maker_free(&maker);
    }
}

static void a_missing_event_is_noticed(void **state UNUSED)
{
    struct binlog_maker maker = small_file(FLAVOUR_MYSQL, false);
    size_t gap = maker.header_size;
    struct wire wire = {0};
    send_generated(&wire, EVENT_ROTATE, BINLOG_MAGIC_SIZE);
    send_events(&wire, &maker.file, BINLOG_MAGIC_SIZE, gap);
    send_events(&wire, &maker.file, gap + event_size(maker.file.data + gap), maker.file.len);
    struct outcome outcome = split(&wire, MIB, 0);
    assert_int_equal(outcome.status, SPLIT_FAILED);
    assert_int_equal(outcome.file.len, gap);
    assert_non_null(strstr(outcome.err.message, "but ends at"));
    buf_free(&outcome.file);
    buf_free(&wire.bytes);
    maker_free(&maker);
}

static void offsets_go_on_past_four_gibibytes(void **state UNUSED)
{
    const uint64_t start = UINT32_MAX - 10;
    struct buf event = {0};
    event_begin(&event, (struct event_draft){.type = EVENT_XID, .log_pos = (uint32_t)(start + 31)});
    buf_put_u64(&event, 0);
    event_finish(&event, 0, true);
    struct wire wire = {.is_semi_sync = true};
    send_generated(&wire, EVENT_ROTATE, start);
    send_event(&wire, event.data, true);
    packet_put_error(&wire.bytes, &wire.sequence, ERROR_BINLOG_FATAL, "the end");

    struct outcome outcome = split(&wire, MIB, 0);
    assert_int_equal(outcome.last_ack, start + 31);
    assert_int_equal(outcome.status, SPLIT_FAILED);
    assert_int_equal(outcome.err.code, ERROR_BINLOG_FATAL);
    buf_free(&outcome.file);
    buf_free(&wire.bytes);
    buf_free(&event);
}

static void damaged_input_never_yields_more_than_came(void **state UNUSED)
{
    struct binlog_maker maker = small_file(FLAVOUR_MARIADB, false);
    unsigned seed = 7, refused = 0;
    for (unsigned round = 0; round < 2000; round++) {
        struct wire wire = dump_of(&maker.file, round % 2);
        wire.bytes.data[(size_t)rand_r(&seed) % wire.bytes.len] ^= 1 << rand_r(&seed) % 8;
        struct outcome outcome = split(&wire, 4096, round);
        assert_true(outcome.file.len < wire.bytes.len);
        refused += outcome.status == SPLIT_FAILED;
        buf_free(&outcome.file);
        buf_free(&wire.bytes);
    }
    assert_true(refused > 100);
    maker_free(&maker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(restores_the_file_however_it_is_read),
        cmocka_unit_test(a_block_of_small_events_is_one_run),
        cmocka_unit_test(events_around_the_largest_packet_pass_in_parts),
        cmocka_unit_test(a_missing_event_is_noticed),
        cmocka_unit_test(offsets_go_on_past_four_gibibytes),
        cmocka_unit_test(damaged_input_never_yields_more_than_came),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
