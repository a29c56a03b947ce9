/* Tests the archive's codec: any bytes come back from any frame, and no change goes unnoticed. */
#include "common/mem.h"
#include "store/archive/codec/packed.h"
#include "store/archive/spool.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/unit.h"

#define LABEL "the label"
#define PLAIN_MAX (4 * PACKED_FRAME_SIZE)

static struct random seeded;
static uint8_t plain[PLAIN_MAX];
static struct age_identity identity, stranger;
static const struct age_recipients recipients = {&identity.recipient, 1};
static const struct age_identities identities = {&identity, 1};

static int prepare(void **state UNUSED)
{
    seeded = random_start();
    for (size_t i = 0; i < PLAIN_MAX; i++)
        plain[i] = (uint8_t)random_below(&seeded, i % 1000 < 500 ? 256 : 2);
    age_identity_generate(&identity);
    age_identity_generate(&stranger);
    return 0;
}

static struct buf pack(bool encrypts, size_t from, size_t to, struct frame_cache cache)
{
    struct buf stored = {0};
    struct packer *packer = packer_new(encrypts ? &recipients : NULL, LABEL);
    packer_start_at(packer, from, cache);
    for (size_t at = from, size; at < to; at += size) {
        size = 1 + random_below(&seeded, to - at);
        packer_put(packer, plain + at, size, &stored);
    }
    packer_attach(packer, "outline", 7);
    struct packed_summary summary = packer_finish(packer, &stored);
    assert_int_equal(summary.stored_size, stored.len);
    packer_free(packer);
    return stored;
}

/* Mostly at or beside a frame's border. */
static size_t random_offset(void)
{
    if (random_below(&seeded, 3) == 0)
        return random_below(&seeded, PLAIN_MAX);
    size_t near = random_below(&seeded, 4) * PACKED_FRAME_SIZE + random_below(&seeded, 3);
    return near - (near > 0);
}

static void assert_frames_hold(const struct packed_map *map, const uint8_t *stored,
                               const uint8_t *expected, size_t size)
{
    static uint8_t frame[PACKED_FRAME_SIZE];
    size_t at = 0;
    for (uint64_t number = 0; number < packed_map_frame_count(map); number++) {
        struct error err;
        struct packed_span span = packed_map_span(map, number);
        assert_int_equal(span.plain_offset, at);
        assert_int_equal(packed_map_frame_at(map, at), number);
        assert_int_equal(packed_map_frame_at(map, at + span.plain_size - 1), number);
        assert_true(packed_map_decode(map, &span, stored + span.stored_offset, frame, &err));
        assert_memory_equal(frame, expected + at, span.plain_size);
        at += span.plain_size;
    }
    assert_int_equal(at, size);
}

static void any_range_comes_back_by_the_objects_two_ends(void **state UNUSED)
{
    for (int round = 0; round < 150; round++) {
        size_t one = random_offset(), other = random_offset();
        size_t from = MIN(one, other), size = MAX(one, other) - from;
        bool encrypts = round % 2;
        struct buf stored = pack(encrypts, from, from + size, (struct frame_cache){0});
        size_t tail_size = MIN(packed_tail_size(size) + 7, stored.len);
        struct packed_ends ends = {stored.len, stored.data, stored.data + stored.len - tail_size,
                                   MIN(PACKED_HEAD_SIZE, stored.len), tail_size};
        struct packed_map *map;
        struct error err;
        assert_int_equal(packed_map_open(encrypts ? &identities : NULL, LABEL, &ends, &map, &err),
                         UNPACK_OK);
        assert_memory_equal(packed_map_attachment(map).at, "outline", 7);
        assert_frames_hold(map, stored.data, plain + from, size);
        packed_map_free(map);
        buf_free(&stored);
    }
}

/* A change that still unpacks, as of a bit that zstd ignores, must give the same bytes. */
static enum unpack_status unpack(const struct age_identities *keys, const char *label,
                                 const struct buf *stored, size_t size)
{
    struct buf got = {0};
    struct error err;
    enum unpack_status status =
        unpack_whole(keys, label, stored->data, stored->len, PLAIN_MAX, &got, &err);
    if (status == UNPACK_OK) {
        assert_int_equal(got.len, size);
        assert_memory_equal(got.data, plain, size);
    }
    buf_free(&got);
    return status;
}

static void every_change_and_every_cut_is_noticed(void **state UNUSED)
{
    const size_t size = 700;
    for (int encrypts = 0; encrypts < 2; encrypts++) {
        const struct age_identities *keys = encrypts ? &identities : NULL;
        struct buf stored = pack(encrypts, 0, size, (struct frame_cache){0});
        assert_int_equal(unpack(keys, LABEL, &stored, size), UNPACK_OK);
        assert_int_equal(unpack(keys, "another", &stored, size), UNPACK_DAMAGED);
        for (size_t at = 0; at < stored.len; at++) {
            uint8_t bit = (uint8_t)(1 << random_below(&seeded, 8));
            stored.data[at] ^= bit;
            assert_false(unpack(keys, LABEL, &stored, size) == UNPACK_OK && encrypts);
            stored.data[at] ^= bit;
            struct buf cut = {.data = stored.data, .len = at};
            assert_int_equal(unpack(keys, LABEL, &cut, size), UNPACK_DAMAGED);
        }
        if (encrypts)
            assert_int_equal(unpack(&(struct age_identities){&stranger, 1}, LABEL, &stored, size),
                             UNPACK_NO_KEY);
        buf_free(&stored);
    }
}

static unsigned recalled;

static size_t count_recalled(void *spool, uint64_t number, const uint8_t *bytes,
                             uint8_t *compressed)
{
    size_t size = spool_source(spool).recall(spool, number, bytes, compressed);
    recalled += size > 0;
    return size;
}

static void a_file_takes_the_frames_of_its_pieces_while_they_are_right(void **state UNUSED)
{
    const size_t border = PACKED_FRAME_SIZE + 1000;
    struct spool *spool = spool_new(P_tmpdir);
    struct buf first = pack(false, 0, border, spool_filler(spool));
    struct buf second = pack(false, border, PLAIN_MAX, spool_filler(spool));
    plain[PLAIN_MAX - 1] ^= 1;

    struct buf whole =
        pack(true, 0, PLAIN_MAX, (struct frame_cache){.recall = count_recalled, .arg = spool});
    assert_int_equal(recalled, 2);
    assert_int_equal(unpack(&identities, LABEL, &whole, PLAIN_MAX), UNPACK_OK);
    buf_free(&whole);
    buf_free(&second);
    buf_free(&first);
    spool_release(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_range_comes_back_by_the_objects_two_ends),
        cmocka_unit_test(every_change_and_every_cut_is_noticed),
        cmocka_unit_test(a_file_takes_the_frames_of_its_pieces_while_they_are_right),
    };
    return cmocka_run_group_tests(tests, prepare, NULL);
}
