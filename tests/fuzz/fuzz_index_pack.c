/* A pack of the index. Whatever nodes are taken from it survive being packed again. */
#include "index/sparse/sparse_pack.h"
#include "tests/fuzz/support/fuzz.h"
#include "tests/unit/support/binlog_maker.h"

static const uint8_t prefix[NODE_PREFIX_SIZE];

void fuzz_prepare(void)
{
    for (enum flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        struct gtid_set *gtids = gtid_set_new(flavour);
        struct pack_writer pack = {.series = gtid_series_new(flavour)};
        for (uint64_t i = 1; i < 6; i++) {
            gtid_set_clear(gtids);
            for (uint32_t source = 0; source < 4; source += 1 + i % 2) {
                struct gtid gtid = maker_gtid(flavour, source, 1, i);
                gtid_set_add(gtids, &gtid);
            }
            struct node node = {.span = {.start = 100 * i, .end = 100 * i + 100, .gtids = gtids},
                                .last_size = 31};
            assert(pack_add(&pack, &node));
        }
        fuzz_seed(flavour, pack.value.data, pack.value.len);
        buf_free(&pack.value);
        gtid_series_free(pack.series);
        gtid_set_free(gtids);
    }
}

/* Appends each node to `nodes`, and to `again`, until one is malformed or does not fit. */
static void read_pack(enum flavour flavour, struct reader value, struct buf *nodes,
                      struct buf *again)
{
    struct gtid_set *gtids = gtid_set_new(flavour);
    struct pack_reader pack = {.series = gtid_series_new(flavour)};
    struct pack_writer writer = {.series = gtid_series_new(flavour)};
    for (bool ok = pack_open(&pack, pack_key(prefix, 0, 0).bytes, value); ok && pack.left;) {
        struct node node = pack.next;
        node.span.gtids = gtids;
        ok = pack_advance(&pack, gtids) && pack_add(&writer, &node);
        if (ok)
            node_encode(&node, nodes);
    }
    *again = writer.value;
    gtid_series_free(writer.series);
    gtid_series_free(pack.series);
    gtid_set_free(gtids);
}

void fuzz_one(uint8_t mode, const uint8_t *bytes, size_t size)
{
    enum flavour flavour = mode % FLAVOUR_COUNT;
    struct buf nodes = {0}, nodes_again = {0}, second, third;
    read_pack(flavour, reader_over(bytes, size), &nodes, &second);
    read_pack(flavour, reader_over(second.data, second.len), &nodes_again, &third);
    assert(nodes.len == nodes_again.len &&
           memcmp(buf_text(&nodes), buf_text(&nodes_again), nodes.len) == 0);
    buf_free(&nodes);
    buf_free(&nodes_again);
    buf_free(&second);
    buf_free(&third);
}
