/* Packs give back the nodes that went in, and take little room. */
#include "index/sparse/sparse_pack.h"
#include "tests/unit/support/binlog_maker.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/unit.h"

#define SOURCES 100
#define NODES_MAX 100

static const uint8_t prefix[NODE_PREFIX_SIZE];

/* Of each hundred GTIDs, `odd_percent` jump, go backwards or come from another server. */
struct writers {
    struct random random;
    enum flavour flavour;
    unsigned source_count, odd_percent;
    uint64_t numbers[SOURCES];
};

static void add_gtid(struct writers *writers, struct gtid_set *set)
{
    struct random *random = &writers->random;
    uint32_t source = random_below(random, writers->source_count), server_id = 1;
    uint64_t *number = &writers->numbers[source];
    ++*number;
    if (random_below(random, 100) < writers->odd_percent) {
        const uint64_t odd[] = {*number,
                                *number + 1,
                                *number - 2,
                                0,
                                UINT64_MAX - 1,
                                GTID_MYSQL_MAX_NUMBER - 1,
                                random_below(random, 1000)};
        *number = odd[random_below(random, ARRAY_LEN(odd))];
        server_id += random_below(random, 2);
    }
    struct gtid gtid = maker_gtid(writers->flavour, source, server_id, *number);
    gtid_set_add(set, &gtid);
}

/* Fills a pack, and gives each of its nodes as node_encode writes it. */
static unsigned fill(struct writers *writers, unsigned most_gtids, struct pack_writer *pack,
                     struct buf *expected)
{
    struct random *random = &writers->random;
    struct gtid_set *gtids = gtid_set_new(writers->flavour);
    struct node node = {.span = {.end = 300, .gtids = gtids, .latest_time = 1700000000}};
    unsigned count = 0;
    for (; count < NODES_MAX; count++) {
        gtid_set_clear(gtids);
        for (uint64_t left = random_below(random, most_gtids); left; left--)
            add_gtid(writers, gtids);
        node.span.start = node.span.end;
        node.span.end += 64 * KIB + random_below(random, 333);
        node.span.latest_time += random_below(random, 10) - 3;
        node.span.has_others = random_below(random, 10) == 0;
        node.last_size =
            random_below(random, 4) ? 31 : EVENT_HEADER_SIZE + random_below(random, 200);
        node.last_stamp = random_below(random, UINT32_MAX);
        if (!pack_add(pack, &node))
            break;
        node_encode(&node, &expected[count]);
    }
    gtid_set_free(gtids);
    return count;
}

static void assert_holds(struct writers *writers, const struct buf *value, struct buf *expected,
                         unsigned count)
{
    struct gtid_set *gtids = gtid_set_new(writers->flavour);
    struct pack_reader pack = {.series = gtid_series_new(writers->flavour)};
    assert_true(
        pack_open(&pack, pack_key(prefix, 0, 0).bytes, reader_over(value->data, value->len)));
    assert_int_equal(pack.left, count);
    for (unsigned i = 0; i < count; i++) {
        struct node node = pack.next;
        node.span.gtids = gtids;
        bool is_passed = random_below(&writers->random, 2);
        assert_true(pack_advance(&pack, is_passed ? NULL : gtids));
        struct buf found = {0};
        node_encode(&node, &found);
        if (!is_passed) {
            assert_int_equal(found.len, expected[i].len);
            assert_memory_equal(found.data, expected[i].data, found.len);
        }
        buf_free(&found);
        buf_free(&expected[i]);
    }
    gtid_series_free(pack.series);
    gtid_set_free(gtids);
}

/* Returns the bytes for each node. */
static size_t round_trip(struct writers *writers, unsigned most_gtids)
{
    struct pack_writer pack = {.series = gtid_series_new(writers->flavour)};
    struct buf expected[NODES_MAX] = {0};
    unsigned count = fill(writers, most_gtids, &pack, expected);
    assert_holds(writers, &pack.value, expected, count);
    size_t size = pack.value.len;
    buf_free(&pack.value);
    gtid_series_free(pack.series);
    return size / count;
}

static void nodes_come_back_as_they_went_in(void **state UNUSED)
{
    struct random random = random_start();
    for (unsigned round = 0; round < 400; round++) {
        struct writers writers = {.random = {random_below(&random, UINT64_MAX)},
                                  .flavour = round % FLAVOUR_COUNT,
                                  .source_count =
                                      1 + random_below(&random, round % 3 ? 4 : SOURCES),
                                  .odd_percent = random_below(&random, 30)};
        round_trip(&writers, 2 + random_below(&random, 20));
    }
}

static void a_source_that_counts_on_takes_a_byte_or_two(void **state UNUSED)
{
    for (enum flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        struct writers one = {.flavour = flavour, .source_count = 1};
        struct writers many = {.flavour = flavour, .source_count = SOURCES};
        assert_in_range(round_trip(&one, 400), 1, 12);
        assert_in_range(round_trip(&many, 400), 1, 2 * SOURCES);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nodes_come_back_as_they_went_in),
        cmocka_unit_test(a_source_that_counts_on_takes_a_byte_or_two),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
