/* The cursor and its copier, on a real store and index. */
#include "common/mem.h"
#include "proxy/stream/cursor.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/temp_store.h"
#include "tests/unit/support/transcript.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define UUID "aa000000-0000-0000-0000-000000000000"

static struct {
    struct temp_store temp;
    struct binlog_maker maker;
    struct stream_host host;
    unsigned damage_reports;
    uint8_t block[COPY_BLOCK_SIZE + FRAME_SLACK];
    struct shared_blocks shared;

    struct stream_request request;
    struct buf packets;
    struct framer framer;
    struct stream_cursor cursor;
    bool is_fetching;
    struct error err;
} it;

static void on_damage(void *arg UNUSED, const struct binlog_file *file UNUSED)
{
    it.damage_reports++;
}

static void on_fetched(void *arg UNUSED)
{
    it.is_fetching = false;
}

static int set_up(void **state UNUSED)
{
    memset(&it, 0, sizeof it);
    temp_store_create(&it.temp);
    it.host = (struct stream_host){
        .store = it.temp.store,
        .index = temp_store_open_index(&it.temp, 4 * KIB),
        .damage_found = on_damage,
    };
    it.maker = maker_new(FLAVOUR_MARIADB);
    return 0;
}

static void close_dump(void)
{
    struct filter *filter = it.cursor.copier.filter;
    cursor_free(&it.cursor);
    if (filter)
        filter->rules->destroy(filter);
    request_free(&it.request);
    buf_free(&it.packets);
}

static int tear_down(void **state UNUSED)
{
    close_dump();
    maker_free(&it.maker);
    sparse_close(it.host.index);
    temp_store_destroy(&it.temp);
    return 0;
}

static void begin_file(const char *name)
{
    if (store_current(it.temp.store)) {
        maker_add_rotate(&it.maker, name);
        temp_store_catch_up(&it.temp, &it.maker);
    }
    maker_begin_file(&it.maker);
    temp_store_begin(&it.temp, &it.maker, name, NULL);
}

/* Returns where it starts. */
static uint64_t commit(uint32_t source, uint64_t number, size_t payload)
{
    uint64_t start = it.maker.file.len;
    maker_add_txn(&it.maker, maker_gtid(it.maker.flavour, source, 1, number), payload);
    temp_store_catch_up(&it.temp, &it.maker);
    return start;
}

/* In the oldest file, at the request's offset. */
static void open_dump(struct stream_request request)
{
    close_dump();
    it.request = request;
    it.framer = framer_new(&it.packets, &it.request, 77, 1);
    struct filter *filter = filter_new(&it.request);
    if (filter && filter->rules->rewind)
        filter->rules->rewind(filter);
    it.cursor = (struct stream_cursor){
        .host = &it.host,
        .block = it.block,
        .fetched = on_fetched,
        .shared = {.blocks = &it.shared},
        .copier = {.request = &it.request, .filter = filter, .framer = &it.framer},
    };
    cursor_start(&it.cursor, (struct start_point){.file = store_oldest_file(it.temp.store),
                                                  .offset = request.offset});
}

static void open_at(uint64_t offset)
{
    struct stream_request request = replica_request(it.maker.flavour, NULL);
    request.offset = offset;
    open_dump(request);
}

static enum cursor_status step(void)
{
    enum cursor_status status = cursor_advance(&it.cursor, &it.err);
    for (it.is_fetching = status == CURSOR_FETCHING; it.is_fetching;)
        event_base_loop(it.temp.loop, EVLOOP_ONCE);
    return status == CURSOR_FETCHING ? CURSOR_MOVED : status;
}

static enum cursor_status run(void)
{
    enum cursor_status status;
    while ((status = step()) == CURSOR_MOVED)
        continue;
    return status;
}

static void assert_sends(enum cursor_status status, const char *expected)
{
    assert_int_equal(run(), status);
    assert_string_equal(transcript(&it.framer), expected);
}

static void flip_stored_byte(uint64_t offset)
{
    char *path = temp_store_path(&it.temp, "binlog/1/bin.000001");
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, &(uint8_t){(uint8_t)~it.maker.file.data[offset]}, 1, (off_t)offset),
                     1);
    close(fd);
    free(path);
}

static void it_goes_from_file_to_file_and_then_follows(void **state UNUSED)
{
    begin_file("bin.000001");
    commit(0, 1, 10);
    commit(0, 2, 10);
    begin_file("bin.000002");
    open_dump(replica_request(FLAVOUR_MARIADB, "0-1-1"));
    assert_sends(CURSOR_AT_END, "rotate format list() list(0-1-1) 0-1-2 30 xid rotate "
                                "rotate format list(0-1-2)");
    assert_true(cursor_is_at_end(&it.cursor));
    commit(0, 3, 10);
    assert_false(cursor_is_at_end(&it.cursor));
    assert_sends(CURSOR_AT_END, "0-1-3 30 xid");

    maker_begin_file(&it.maker);
    temp_store_begin(&it.temp, &it.maker, "new.000001", &(struct timeline_start){0});
    assert_sends(CURSOR_TIMELINE_END, "");
}

static void mysql_hears_of_dropped_transactions_by_heartbeats(void **state UNUSED)
{
    maker_free(&it.maker);
    it.maker = maker_new(FLAVOUR_MYSQL);
    begin_file("bin.000001");
    for (uint64_t number = 1; number <= 5; number++)
        commit(0, number, 10);
    open_dump(replica_request(FLAVOUR_MYSQL, UUID ":1-2:5"));
    assert_sends(CURSOR_AT_END, "rotate format 35 heartbeat :3 30 xid :4 30 xid heartbeat");
}

static void until_ends_with_a_marked_list(void **state UNUSED)
{
    begin_file("bin.000001");
    for (uint64_t number = 1; number <= 3; number++)
        commit(0, number, 10);
    struct stream_request request = replica_request(FLAVOUR_MARIADB, "");
    request.until = gtid_set_parse(FLAVOUR_MARIADB, "0-1-2", &it.err);
    request.stops_before_until = true;
    open_dump(request);
    assert_sends(CURSOR_FINISHED, "rotate format list() 0-1-1 30 xid until(0-1-2)");
}

static void any_start_gets_the_rest_whatever_the_sizes_of_events(void **state UNUSED)
{
    static const size_t sizes[] = {1, 100, 3000, EVENT_WHOLE_MAX - 40, COPY_BLOCK_SIZE - 40};
    const unsigned count = 60;
    struct random random = random_start();
    it.maker.omits_log_pos = true;
    begin_file("bin.000001");
    for (unsigned number = 1; number <= count; number++)
        commit(0, number,
               sizes[random_below(&random, ARRAY_LEN(sizes))] + random_below(&random, 40));
    for (unsigned had = 1; had <= count; had += 1 + (unsigned)random_below(&random, 9)) {
        char *position = xasprintf("0-1-%u", had);
        struct buf expected = {0};
        buf_printf(&expected, "rotate format list() list(%s)", position);
        for (unsigned number = had + 1; number <= count; number++)
            buf_printf(&expected, " 0-1-%u 30 xid", number);
        open_dump(replica_request(FLAVOUR_MARIADB, position));
        assert_sends(CURSOR_AT_END, buf_text(&expected));
        assert_true(gtid_set_equal(it.cursor.copier.filter->position, it.maker.state));
        buf_free(&expected);
        free(position);
    }
}

static bool is_below(void *limit, const struct gtid *gtid, struct log_position start UNUSED)
{
    return gtid->number < *(const uint64_t *)limit;
}

static void a_hold_stops_between_transactions(void **state UNUSED)
{
    begin_file("bin.000001");
    uint64_t first = commit(0, 1, 10), second = commit(0, 2, 10), limit = 2;
    commit(0, 3, 10);
    open_at(first);
    copier_set_hold(&it.cursor.copier, is_below, &limit);
    assert_sends(CURSOR_HELD, "rotate format 0-1-1 30 xid");
    assert_int_equal(it.cursor.copier.offset, second);
    cursor_put_heartbeat(&it.cursor);
    limit = 3;
    assert_sends(CURSOR_HELD, "heartbeat 0-1-2 30 xid");
    copier_set_hold(&it.cursor.copier, NULL, NULL);
    assert_sends(CURSOR_AT_END, "0-1-3 30 xid");
}

static void no_heartbeat_comes_inside_an_event(void **state UNUSED)
{
    begin_file("bin.000001");
    open_at(commit(0, 1, 3 * COPY_BLOCK_SIZE));
    cursor_put_heartbeat(&it.cursor);
    while (!copier_event_left(&it.cursor.copier))
        assert_int_equal(step(), CURSOR_MOVED);
    cursor_put_heartbeat(&it.cursor);
    assert_sends(CURSOR_AT_END, "rotate format 0-1-1 30 xid");
}

static void no_changed_byte_is_sent_or_stops_the_replica_for_good(void **state UNUSED)
{
    begin_file("bin.000001");
    commit(0, 1, 10);
    uint64_t start = commit(0, 2, 10), end = commit(0, 3, 10);
    for (uint64_t offset = start; offset < end; offset++) {
        flip_stored_byte(offset);
        open_dump(replica_request(FLAVOUR_MARIADB, ""));
        assert_int_equal(run(), CURSOR_FAILED);
        assert_int_equal(it.err.code, ERROR_UNKNOWN);
        assert_null(strstr(transcript(&it.framer), "0-1-3")); /* it verifies the checksums */
        it.maker.file.data[offset] ^= 0xff;
        flip_stored_byte(offset);
    }
    assert_int_equal(it.damage_reports, end - start);
}

static void a_damaged_large_event_is_never_completed(void **state UNUSED)
{
    begin_file("bin.000001");
    open_at(commit(0, 1, 2 * COPY_BLOCK_SIZE));
    flip_stored_byte(COPY_BLOCK_SIZE);
    assert_int_equal(run(), CURSOR_FAILED);
    assert_int_equal(it.damage_reports, 1);
    assert_true(it.framer.payload_left > 0);
}

static void an_offset_inside_an_event_is_the_clients_mistake(void **state UNUSED)
{
    begin_file("bin.000001");
    open_at(commit(0, 1, 10) + 1);
    assert_sends(CURSOR_FAILED, "rotate format");
    assert_int_equal(it.err.code, ERROR_BINLOG_FATAL);
    assert_int_equal(it.damage_reports, 0);
}

/* Runs while the process can open no file. */
static enum cursor_status run_without_descriptors(void)
{
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max});
    enum cursor_status status = run();
    setrlimit(RLIMIT_NOFILE, &usual);
    return status;
}

static void an_unavailable_file_is_tried_again_and_is_no_damage(void **state UNUSED)
{
    begin_file("bin.000001");
    commit(0, 1, 10);
    begin_file("bin.000002");
    open_at(BINLOG_MAGIC_SIZE);
    for (int attempt = 1; attempt < CURSOR_READ_ATTEMPTS; attempt++)
        assert_int_equal(run_without_descriptors(), CURSOR_UNAVAILABLE);
    assert_int_equal(run_without_descriptors(), CURSOR_FAILED);
    assert_int_equal(it.err.code, ERROR_UNKNOWN);

    open_at(BINLOG_MAGIC_SIZE);
    assert_int_equal(run_without_descriptors(), CURSOR_UNAVAILABLE);
    assert_sends(CURSOR_AT_END,
                 "rotate format list() 0-1-1 30 xid rotate rotate format list(0-1-1)");
    assert_int_equal(it.damage_reports, 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_goes_from_file_to_file_and_then_follows),
        TEST(mysql_hears_of_dropped_transactions_by_heartbeats),
        TEST(until_ends_with_a_marked_list),
        TEST(any_start_gets_the_rest_whatever_the_sizes_of_events),
        TEST(a_hold_stops_between_transactions),
        TEST(no_heartbeat_comes_inside_an_event),
        TEST(no_changed_byte_is_sent_or_stops_the_replica_for_good),
        TEST(a_damaged_large_event_is_never_completed),
        TEST(an_offset_inside_an_event_is_the_clients_mistake),
        TEST(an_unavailable_file_is_tried_again_and_is_no_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
