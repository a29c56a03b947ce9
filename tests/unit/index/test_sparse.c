/* The index gives the answers of a plain scan, whatever the log, the span and its own fate. */
#include "common/disk.h"
#include "index/verify/verify.h"
#include "tests/unit/support/index_checks.h"
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROUNDS 7

/* Fates */

static void damage_index(struct world *world)
{
    char *path = temp_store_path(&world->fixture, "index/data.mdb");
    int fd = open(path, O_WRONLY);
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    uint64_t size = (uint64_t)status.st_size;
    if (random_below(&world->random, 3) == 0) {
        assert_int_equal(ftruncate(fd, (off_t)random_below(&world->random, size + 1)), 0);
    } else {
        for (uint64_t count = 1 + random_below(&world->random, 200); size && count; count--) {
            uint8_t byte = (uint8_t)random_below(&world->random, 256);
            assert_int_equal(pwrite(fd, &byte, 1, (off_t)random_below(&world->random, size)), 1);
        }
    }
    close(fd);
    free(path);
}

static uint64_t any_span(struct world *world)
{
    return (uint64_t)1 << random_below(&world->random, 14);
}

static void meet_fate(struct world *world)
{
    struct store *store = world->fixture.store;
    switch (random_below(&world->random, 9)) {
    case 0:
        world_shut_down(world);
        world_start_up(world);
        break;
    case 1:
        world_shut_down(world);
        damage_index(world);
        world_start_up(world);
        break;
    case 2:
        sparse_rebuild(world->index);
        break;
    case 3:
        sparse_set_span(world->index, world->span_size = any_span(world));
        break;
    case 4:
        if (store_oldest_file(store) != store_newest_file(store))
            store_purge_oldest(store);
        break;
    case 5:
        world_settle(world);
        break;
    case 6:
        go_back_to_format_1(world);
        break;
    default:
        world_begin_file(world);
    }
}

static void run_property(enum flavour flavour)
{
    const char *chosen = getenv("SEED");
    uint64_t first = chosen ? strtoull(chosen, NULL, 10) : 1;
    for (uint64_t seed = first; seed < first + ROUNDS; seed++) {
        print_message("seed %" PRIu64 "\n", seed);
        struct world world;
        world_create(&world, seed, flavour, (uint64_t)1 << seed * 2 % 14);
        for (int step = 0; step < 10; step++) {
            world_write(&world, 1 + random_below(&world.random, 700));
            check_answers(&world);
            meet_fate(&world);
            world_write(&world, 1);
            check_answers(&world);
        }
        world_destroy(&world);
    }
}

static void mariadb_answers_are_those_of_a_scan(void **state UNUSED)
{
    run_property(FLAVOUR_MARIADB);
}

static void mysql_answers_are_those_of_a_scan(void **state UNUSED)
{
    run_property(FLAVOUR_MYSQL);
}

/* Particular promises */

static void lookups_pass_over_groups_of_files_and_stay_right(void **state UNUSED)
{
    for (enum flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        struct world world;
        world_create(&world, 11, flavour, 256);
        for (int round = 0; round < 4; round++) {
            for (int i = 0; i < 70; i++) {
                world_write(&world, random_below(&world.random, 8));
                world_begin_file(&world);
            }
            for (int i = 0; i < 25; i++)
                store_purge_oldest(world.fixture.store);
            if (round == 1)
                sparse_rebuild(world.index);
            if (round == 2) {
                world_shut_down(&world);
                world_start_up(&world);
            }
            world_settle(&world);
            for (int i = 0; i < 30; i++)
                check_gtid_and_time(&world);
        }
        uint64_t before = sparse_status(world.index).lookups;
        struct answer answer = {0};
        locate_time(world.index, INT32_MAX, note_answer, &answer);
        assert_located(&world, &answer, NULL);
        assert_in_range(sparse_status(world.index).lookups - before, 0, 2);
        world_destroy(&world);
    }
}

static bool count_test(void *count, const struct span *span UNUSED)
{
    ++*(unsigned *)count;
    return true;
}

static struct jump jump_over_all(struct world *world, uint64_t from, unsigned *tests)
{
    struct binlog_file *file = store_oldest_file(world->fixture.store);
    *tests = 0;
    struct jump jump = find_jump(world, file, from ? from : file->header.end, count_test, tests);
    gtid_set_free(jump.passed);
    return jump;
}

static void the_end_is_a_few_nodes_away_and_stays_so_after_a_restart(void **state UNUSED)
{
    struct world world;
    unsigned tests;
    world_create(&world, 1, FLAVOUR_MYSQL, 1);
    world.lone_percent = 0;
    world_write(&world, 4095); /* the most open nodes that four levels can have */
    assert_int_equal(jump_over_all(&world, 0, &tests).to, world.maker.file.len);
    assert_int_equal(tests, 4);

    uint64_t records = sparse_status(world.index).records;
    assert_int_equal(records, 4095 + 511 + 63 + 7);
    world_shut_down(&world);
    assert_int_equal(verify_stopped(&world), records);
    world_start_up(&world);
    assert_int_equal(sparse_status(world.index).uncovered_bytes, 0);
    assert_int_equal(jump_over_all(&world, 0, &tests).to, world.maker.file.len);
    assert_int_equal(tests, 4);
    world_write(&world, 1);
    assert_int_equal(jump_over_all(&world, 0, &tests).to, world.maker.file.len);
    assert_int_equal(tests, 1);
    assert_int_equal(sparse_status(world.index).fallback_scans, 0);
    world_destroy(&world);
}

/* As with the checkpoint event that opens every MariaDB file. */
static void the_tree_starts_afresh_after_a_lone_event(void **state UNUSED)
{
    struct world world;
    unsigned tests;
    world_create(&world, 1, FLAVOUR_MARIADB, 1);
    world.lone_percent = 100;
    world_write(&world, 1);
    world.lone_percent = 0;
    world_write(&world, 512);
    assert_int_equal(jump_over_all(&world, world.entries[0].end, &tests).to, world.maker.file.len);
    assert_int_equal(tests, 1);
    world_destroy(&world);
}

static void inside_a_leaf_it_names_the_leafs_end(void **state UNUSED)
{
    struct world world;
    unsigned tests;
    world_create(&world, 2, FLAVOUR_MARIADB, 20000);
    world.lone_percent = 0;
    world_write(&world, 1000);
    const struct entry *last = world.entries;
    while (last->end - world.entries[0].start < world.span_size)
        last++;
    struct jump jump = jump_over_all(&world, world.entries[1].start, &tests);
    assert_int_equal(jump.to, world.entries[1].start);
    assert_int_equal(jump.ask_again_at, last->end);
    assert_int_equal(jump_over_all(&world, last->end, &tests).to, world.maker.file.len);
    world_destroy(&world);
}

static void a_reader_scans_only_the_leaves_that_it_needs(void **state UNUSED)
{
    struct world world;
    world_create(&world, 3, FLAVOUR_MYSQL, 1);
    world_write(&world, 3000);
    struct gtid_set *position = any_position(&world);
    uint64_t needed = 0;
    for (const struct entry *at = world.entries; at < world.entries + world.count; at++)
        if (!at->has_gtid || !gtid_set_has(position, &at->gtid))
            needed += at->end - at->start;
    assert_int_equal(check_jumps(&world, store_oldest_file(world.fixture.store), position), needed);
    gtid_set_free(position);
    world_destroy(&world);
}

static void damage_under_a_running_index_changes_no_answer(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct world world;
        world_create(&world, seed, FLAVOUR_MARIADB, 256);
        world_write(&world, 2000);
        world_begin_file(&world);
        world_settle(&world);
        char *path = temp_store_path(&world.fixture, "index/data.mdb");
        assert_int_equal(truncate(path, (off_t)(seed - 1) * 4096), 0);
        free(path);
        check_answers(&world);
        assert_int_not_equal(sparse_status(world.index).fallback_scans, 0);
        world_settle(&world);
        check_answers(&world);
        world_destroy(&world);
    }
}

/* Writes a log, and then changes its last event behind the index's back, with a right checksum. */
static void write_and_alter(struct world *world)
{
    world_write(world, 100);
    maker_add_lone(&world->maker, EVENT_STOP, 0);
    temp_store_catch_up(&world->fixture, &world->maker);

    size_t size = EVENT_HEADER_SIZE + EVENT_CHECKSUM_SIZE, at = world->maker.file.len - size;
    uint8_t *event = world->maker.file.data + at;
    event[EVENT_TIME_AT] ^= 1;
    event_set_checksum(event, size);
    const char *path = store_oldest_file(world->fixture.store)->label;
    int fd = open(path, O_WRONLY);
    struct error err;
    assert_true(disk_write(fd, path, event, size, at, &err));
    close(fd);
}

static void note_damage(void *text, const char *message)
{
    buf_put_text(text, message);
}

static void verify_finds_a_record_of_other_bytes(void **state UNUSED)
{
    struct world world;
    world_create(&world, 4, FLAVOUR_MYSQL, 256);
    write_and_alter(&world);
    world_begin_file(&world);
    world_shut_down(&world);

    struct error err;
    struct buf text = {0};
    struct verify_totals totals;
    struct verify_listener listener = {note_damage, ignore_progress, &text};
    assert_true(verify_folder(world.fixture.folder, listener, &totals, &err));
    assert_int_equal(totals.damages, 1);
    assert_non_null(strstr(buf_text(&text), "does not match the log"));
    buf_free(&text);
    world_start_up(&world);
    world_destroy(&world);
}

static void a_record_of_other_bytes_is_caught_at_the_landing_place(void **state UNUSED)
{
    struct world world;
    unsigned tests;
    world_create(&world, 4, FLAVOUR_MARIADB, 256);
    write_and_alter(&world);
    assert_int_equal(jump_over_all(&world, 0, &tests).to, world.entries[0].start);
    assert_string_equal(sparse_status(world.index).state, "building");
    world_settle(&world);
    assert_int_equal(jump_over_all(&world, 0, &tests).to, world.maker.file.len);
    assert_int_equal(sparse_status(world.index).fallback_scans, 1);
    world_destroy(&world);
}

static void an_index_that_cannot_be_saved_stays_bounded_and_recovers(void **state UNUSED)
{
    struct world world;
    struct error err;
    world_create(&world, 5, FLAVOUR_MARIADB, 1);
    world_settle(&world);
    char *folder = temp_store_path(&world.fixture, "index");
    char *away = temp_store_path(&world.fixture, "away");
    assert_int_equal(rename(folder, away), 0);
    assert_true(disk_replace(folder, "", 0, &err));
    sparse_rebuild(world.index);
    world_write(&world, 20000);
    store_drain(world.fixture.store);
    lane_drain(world.fixture.lanes.background);

    struct sparse_status status = sparse_status(world.index);
    assert_string_equal(status.state, "failing");
    assert_non_null(strstr(status.trouble, "is not a folder"));
    assert_in_range(status.records, 1, 16400);
    check_answers(&world);

    assert_int_equal(unlink(folder), 0);
    world_settle(&world);
    assert_in_range(sparse_status(world.index).records, 20000, 23000);
    free(away);
    free(folder);
    world_destroy(&world);
}

static void records_follow_a_purge_also_one_that_the_index_missed(void **state UNUSED)
{
    struct world world;
    world_create(&world, 6, FLAVOUR_MYSQL, 1);
    world.lone_percent = 0;
    for (int i = 0; i < 3; i++) {
        world_write(&world, 64);
        world_begin_file(&world);
    }
    const uint64_t per_file = 64 + 8 + 1;
    store_purge_oldest(world.fixture.store);
    world_settle(&world);
    assert_int_equal(sparse_status(world.index).records, 2 * per_file);

    sparse_close(world.index);
    store_purge_oldest(world.fixture.store);
    world_open_index(&world);
    world_settle(&world);
    assert_int_equal(sparse_status(world.index).records, per_file);
    world_destroy(&world);
}

static atomic_bool fails_next_sync;

/* Takes the place of the C library's. */
int fdatasync(int fd) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    errno = EIO;
    return atomic_exchange(&fails_next_sync, false) ? -1 : fsync(fd);
}

static void records_follow_a_file_that_is_cut_back(void **state UNUSED)
{
    struct world world;
    world_create(&world, 8, FLAVOUR_MARIADB, 512);
    world_write(&world, 300);
    world_settle(&world);
    size_t durable_count = world.count, durable_size = world.maker.file.len;

    for (int i = 0; i < 3000; i++)
        maker_add_txn(&world.maker, world_next_gtid(&world), 50);
    fails_next_sync = true;
    temp_store_catch_up(&world.fixture, &world.maker);
    store_sync(world.fixture.store);
    while (store_written(world.fixture.store).offset != durable_size)
        event_base_loop(world.fixture.loop, EVLOOP_ONCE);

    world.maker.file.len = durable_size;
    world_write(&world, durable_count);
    world_settle(&world);
    check_answers(&world);
    assert_int_equal(sparse_status(world.index).fallback_scans, 0);
    world_shut_down(&world);
    assert_in_range(verify_stopped(&world), 100, 400);
    world_start_up(&world);
    world_destroy(&world);
}

static void the_edges_of_a_file_answer_as_the_server_does(void **state UNUSED)
{
    struct world world;
    world_create(&world, 7, FLAVOUR_MARIADB, 256);
    world_write(&world, 10);
    char *opening = gtid_set_format_state(world.maker.state);
    world_begin_file(&world);
    world_write(&world, 10);
    const struct binlog_file *file = store_newest_file(world.fixture.store);
    const uint64_t valid[] = {0, 4, 4 + file->header.format_size, file->header.end};
    for (size_t i = 0; i < ARRAY_LEN(valid); i++) {
        char *found = state_at(&world, file, valid[i]);
        assert_non_null(found);
        assert_string_equal(found, opening);
        free(found);
    }
    assert_null(state_at(&world, file, 5));
    assert_null(state_at(&world, file, file->header.end - 1));
    assert_null(state_at(&world, file, file->size + 1));

    struct answer unknown = {0}, cancelled = {0};
    locate_cancel(locate_time(world.index, 0, note_answer, &cancelled));
    locate_state(world.index, file->timeline, "bin.000009", 4, note_answer, &unknown);
    assert_located(&world, &unknown, NULL);
    lane_drain(world.fixture.lanes.read);
    assert_false(cancelled.has_come);
    free(opening);
    world_destroy(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mariadb_answers_are_those_of_a_scan),
        cmocka_unit_test(mysql_answers_are_those_of_a_scan),
        cmocka_unit_test(lookups_pass_over_groups_of_files_and_stay_right),
        cmocka_unit_test(the_end_is_a_few_nodes_away_and_stays_so_after_a_restart),
        cmocka_unit_test(the_tree_starts_afresh_after_a_lone_event),
        cmocka_unit_test(inside_a_leaf_it_names_the_leafs_end),
        cmocka_unit_test(a_reader_scans_only_the_leaves_that_it_needs),
        cmocka_unit_test(damage_under_a_running_index_changes_no_answer),
        cmocka_unit_test(verify_finds_a_record_of_other_bytes),
        cmocka_unit_test(a_record_of_other_bytes_is_caught_at_the_landing_place),
        cmocka_unit_test(an_index_that_cannot_be_saved_stays_bounded_and_recovers),
        cmocka_unit_test(records_follow_a_purge_also_one_that_the_index_missed),
        cmocka_unit_test(records_follow_a_file_that_is_cut_back),
        cmocka_unit_test(the_edges_of_a_file_answer_as_the_server_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
