/* The index's packs in LMDB: beside the entries of format 1, and in place of a partial node. */
#include "index/sparse/sparse_saved.h"
#include "tests/unit/support/index_checks.h"
#include "tests/unit/support/unit.h"

static void an_index_of_format_1_goes_on_in_packs(void **state UNUSED)
{
    for (enum flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        struct world world;
        world_create(&world, 9 + flavour, flavour, 512);
        world_write(&world, 500);
        world_begin_file(&world);
        world_write(&world, 500);
        uint64_t records = sparse_status(world.index).records;
        go_back_to_format_1(&world);
        assert_int_equal(sparse_status(world.index).records, records);
        for (int round = 0; round < 4; round++) {
            world_settle(&world);
            world_write(&world, 500);
            if (round == 2) {
                store_purge_oldest(world.fixture.store);
                world_begin_file(&world);
            }
            world_settle(&world);
            records = sparse_status(world.index).records;
            world_shut_down(&world);
            assert_int_equal(verify_stopped(&world), records);
            world_start_up(&world);
            check_answers(&world);
            assert_int_equal(sparse_status(world.index).fallback_scans, 0);
        }
        world_destroy(&world);
    }
}

static void add_leaf(struct saved_batch *batch, const struct binlog_file *file, struct node leaf)
{
    struct gtid_set *none = gtid_set_new(file->header.flavour);
    struct node_key key = node_key(file, leaf.span.start, 0);
    struct buf value = {0};
    leaf.span.gtids = none;
    leaf.last_size = EVENT_HEADER_SIZE;
    node_encode(&leaf, &value);
    saved_batch_add(batch, file->header.flavour, &key, reader_over(value.data, value.len));
    buf_free(&value);
    gtid_set_free(none);
}

/* A file grows after its end was saved if a crash has taken the file that followed it. */
static void a_saved_partial_node_gives_way_to_the_full_one(void **state UNUSED)
{
    struct world world;
    struct error err;
    world_create(&world, 10, FLAVOUR_MARIADB, 100);
    sparse_close(world.index);
    const struct binlog_file *file = store_oldest_file(world.fixture.store);
    struct lmdb *db = open_index_db(&world);
    struct saved_settings settings = {0};
    struct saved_batch first = {0}, second = {0}, purge = {0};
    add_leaf(&first, file, (struct node){.span = {.start = 100, .end = 200}});
    add_leaf(&first, file, (struct node){.span = {.start = 200, .end = 250}, .is_partial = true});
    add_leaf(&second, file, (struct node){.span = {.start = 200, .end = 300}});
    add_leaf(&second, file, (struct node){.span = {.start = 300, .end = 400}});
    assert_true(saved_commit(db, &first, &settings, &err));
    assert_true(saved_commit(db, &second, &settings, &err));
    assert_int_equal(settings.node_count, 3);

    struct saved_search search = saved_search_in(db, file);
    for (uint64_t start = 300; start > 0; start -= 100) {
        struct node node;
        assert_int_equal(saved_find(&search, start, 1, &node, &err), FIND_HERE);
        assert_int_equal(node.span.end, start + 100);
    }
    saved_search_end(&search);

    settings.node_count += 10; /* as of other files */
    for (int i = 0; i < 2; i++)
        buf_put(&purge.forgotten, node_key(file, 0, 0).bytes, NODE_PREFIX_SIZE);
    assert_true(saved_commit(db, &purge, &settings, &err));
    assert_int_equal(settings.node_count, 10);
    saved_batch_free(&first);
    saved_batch_free(&second);
    saved_batch_free(&purge);
    lmdb_close(db);
    world_open_index(&world);
    world_destroy(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_index_of_format_1_goes_on_in_packs),
        cmocka_unit_test(a_saved_partial_node_gives_way_to_the_full_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
