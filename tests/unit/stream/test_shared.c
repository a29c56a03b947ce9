/* Dumps that share blocks get the very bytes that each gets alone. */
#include "common/mem.h"
#include "proxy/stream/cursor.h"
#include "tests/unit/support/random.h"
#include "tests/unit/support/temp_store.h"
#include "tests/unit/support/transcript.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

#define DUMPS 16
#define SOURCES 3

struct dump {
    struct stream_request request;
    struct buf framed, received;
    struct framer framer;
    struct stream_cursor cursor;
    enum cursor_status status;
    bool is_fetching;
    struct shared_blocks unshared;
};

static struct {
    struct temp_store temp;
    struct binlog_maker maker;
    struct stream_host host;
    uint8_t block[COPY_BLOCK_SIZE + FRAME_SLACK];
    uint64_t numbers[SOURCES];

    struct shared_blocks shared;
    struct dump dumps[DUMPS], alone[DUMPS];
    size_t count;
    unsigned blocks_lent;
} it;

static void on_damage(void *arg UNUSED, const struct binlog_file *file UNUSED)
{
}

static void on_fetched(void *dump)
{
    ((struct dump *)dump)->is_fetching = false;
}

static void begin_file(const char *name)
{
    maker_begin_file(&it.maker);
    temp_store_begin(&it.temp, &it.maker, name, NULL);
}

static void begin_log(enum flavour flavour)
{
    memset(&it, 0, sizeof it);
    temp_store_create(&it.temp);
    it.host = (struct stream_host){
        .store = it.temp.store,
        .index = temp_store_open_index(&it.temp, 64 * KIB),
        .damage_found = on_damage,
    };
    it.maker = maker_new(flavour);
    begin_file("bin.000001");
}

static void close_dump(struct dump *dump)
{
    struct filter *filter = dump->cursor.copier.filter;
    cursor_free(&dump->cursor);
    if (filter)
        filter->rules->destroy(filter);
    request_free(&dump->request);
    buf_free(&dump->framed);
    buf_free(&dump->received);
}

static int tear_down(void **state UNUSED)
{
    for (size_t i = 0; i < it.count; i++) {
        close_dump(&it.dumps[i]);
        close_dump(&it.alone[i]);
    }
    for (size_t i = 0; i < SHARED_BLOCK_COUNT; i++)
        assert_null(it.shared.items[i].packets.data);
    maker_free(&it.maker);
    sparse_close(it.host.index);
    temp_store_destroy(&it.temp);
    return 0;
}

static struct gtid add_txn(uint32_t source, size_t payload)
{
    struct gtid gtid = maker_gtid(it.maker.flavour, source, 1, ++it.numbers[source]);
    maker_add_txn(&it.maker, gtid, payload);
    return gtid;
}

static void open_dump(struct dump *dump, struct stream_request request,
                      struct shared_blocks *blocks)
{
    dump->request = request;
    dump->request.gtids = request.gtids ? gtid_set_copy(request.gtids) : NULL;
    dump->request.until = request.until ? gtid_set_copy(request.until) : NULL;
    dump->framer = framer_new(&dump->framed, &dump->request, 77, 1);
    struct filter *filter = filter_new(&dump->request);
    if (filter && filter->rules->rewind)
        filter->rules->rewind(filter);
    dump->cursor = (struct stream_cursor){
        .host = &it.host,
        .block = it.block,
        .fetched = on_fetched,
        .arg = dump,
        .shared = {.blocks = blocks},
        .copier = {.request = &dump->request, .filter = filter, .framer = &dump->framer},
    };
    cursor_start(&dump->cursor, (struct start_point){.file = store_oldest_file(it.temp.store),
                                                     .offset = request.offset});
}

static void open_twins(struct stream_request request)
{
    open_dump(&it.dumps[it.count], request, &it.shared);
    open_dump(&it.alone[it.count], request, &it.alone[it.count].unshared);
    it.count++;
    request_free(&request);
}

/* False if the dump has stopped, for now or for good. */
static bool step(struct dump *dump)
{
    if (dump->status != CURSOR_MOVED)
        return false;
    struct error err;
    enum cursor_status status = cursor_advance(&dump->cursor, &err);
    for (dump->is_fetching = status == CURSOR_FETCHING; dump->is_fetching;)
        event_base_loop(it.temp.loop, EVLOOP_ONCE);
    dump->status = status == CURSOR_FETCHING ? CURSOR_MOVED : status;

    it.blocks_lent += dump->framer.lent.left > 0;
    buf_put(&dump->received, dump->framer.lent.at, dump->framer.lent.left);
    buf_put(&dump->received, dump->framed.data, dump->framed.len);
    dump->framer.lent = (struct reader){0};
    dump->framed.len = 0;
    return true;
}

static void assert_alike(const struct dump *dump, const struct dump *alone)
{
    const struct copier *ours = &dump->cursor.copier, *theirs = &alone->cursor.copier;
    assert_int_equal(dump->status, alone->status);
    assert_int_equal(dump->received.len, alone->received.len);
    assert_true(!dump->received.len ||
                memcmp(dump->received.data, alone->received.data, dump->received.len) == 0);
    assert_int_equal(ours->offset, theirs->offset);
    assert_int_equal(ours->last_time, theirs->last_time);
    assert_true(gtid_equal(&ours->last_gtid, &theirs->last_gtid));
    assert_true(!ours->filter || gtid_set_equal(ours->filter->position, theirs->filter->position));
}

/* Each dump takes a turn in half of the rounds, or with NULL in all. */
static void run_all(struct random *random)
{
    for (bool is_moving = true; is_moving;) {
        is_moving = false;
        for (size_t i = 0; i < it.count; i++)
            is_moving |= random && random_below(random, 2) ? it.dumps[i].status == CURSOR_MOVED
                                                           : step(&it.dumps[i]);
    }
}

static void run_and_compare(struct random *random)
{
    temp_store_catch_up(&it.temp, &it.maker);
    run_all(random);
    for (size_t i = 0; i < it.count; i++) {
        while (step(&it.alone[i]))
            continue;
        assert_alike(&it.dumps[i], &it.alone[i]);
        it.dumps[i].received.len = it.alone[i].received.len = 0;
        if (it.dumps[i].status == CURSOR_AT_END)
            it.dumps[i].status = it.alone[i].status = CURSOR_MOVED;
    }
}

static void add_random_txns(struct random *random, size_t count)
{
    for (uint32_t source = 0; count--;) {
        if (!random_below(random, 20))
            source = (uint32_t)random_below(random, SOURCES);
        if (it.maker.flavour == FLAVOUR_MARIADB && !random_below(random, 50))
            maker_add_lone(&it.maker, EVENT_ANNOTATE_ROWS, 20);
        it.maker.time++;
        add_txn(source, random_below(random, random_below(random, 400) ? 1500 : 400 * KIB));
    }
}

/* On MySQL `first` is that of an interval. */
static void add_to_position(struct gtid_set *position, uint32_t source, uint64_t first,
                            uint64_t last)
{
    struct gtid gtid = maker_gtid(it.maker.flavour, source, 1, last);
    gtid_set_add_range(position, &gtid, first);
}

static struct stream_request random_request(struct random *random)
{
    bool is_mariadb = it.maker.flavour == FLAVOUR_MARIADB;
    struct stream_request request =
        replica_request(it.maker.flavour, random_below(random, 4) ? "" : NULL);
    request.is_semi_sync = !random_below(random, 5);
    request.wants_annotations = !is_mariadb || random_below(random, 5);
    if (!request.gtids)
        return request;
    for (uint32_t source = 0; source < SOURCES; source++) {
        uint64_t last = 1 + random_below(random, 600);
        if (random_below(random, 2))
            add_to_position(request.gtids, source, is_mariadb ? 1 : 1 + last / 2, last);
    }
    if (is_mariadb && !random_below(random, 6)) {
        request.until = gtid_set_new(FLAVOUR_MARIADB);
        add_to_position(request.until, 0, 1, 700);
    }
    return request;
}

static void compare_random_dumps(enum flavour flavour)
{
    struct random random = random_start();
    begin_log(flavour);
    while (it.count < DUMPS)
        open_twins(random_request(&random));
    add_random_txns(&random, 2000);
    maker_add_rotate(&it.maker, "bin.000002");
    temp_store_catch_up(&it.temp, &it.maker);
    begin_file("bin.000002");
    add_random_txns(&random, 1000);
    for (int round = 0; round < 20; round++) {
        run_and_compare(&random);
        add_random_txns(&random, 1 + random_below(&random, 20));
    }
    assert_true(it.blocks_lent > 50);
}

static void any_mariadb_request_gets_what_it_gets_alone(void **state UNUSED)
{
    compare_random_dumps(FLAVOUR_MARIADB);
}

static void any_mysql_request_gets_what_it_gets_alone(void **state UNUSED)
{
    compare_random_dumps(FLAVOUR_MYSQL);
}

/* Two dumps by file, and a log of about twelve blocks. The second starts at that transaction. */
static void begin_pair(unsigned second_start)
{
    begin_log(FLAVOUR_MARIADB);
    struct stream_request second = replica_request(FLAVOUR_MARIADB, NULL);
    for (unsigned i = 0; i < 3000; i++) {
        if (i == second_start)
            second.offset = it.maker.file.len;
        add_txn(0, 1000);
    }
    temp_store_catch_up(&it.temp, &it.maker);
    open_twins(replica_request(FLAVOUR_MARIADB, NULL));
    open_twins(second);
}

static void dumps_from_different_places_come_to_share(void **state UNUSED)
{
    begin_pair(333);
    run_and_compare(NULL);
    assert_true(it.blocks_lent >= 8);
}

static bool is_below_2000(void *arg UNUSED, const struct gtid *gtid,
                          struct log_position start UNUSED)
{
    return gtid->number < 2000;
}

static void a_hold_stops_inside_a_shared_block(void **state UNUSED)
{
    begin_pair(0);
    copier_set_hold(&it.dumps[1].cursor.copier, is_below_2000, NULL);
    copier_set_hold(&it.alone[1].cursor.copier, is_below_2000, NULL);
    run_and_compare(NULL);
    assert_int_equal(it.dumps[1].status, CURSOR_HELD);
    assert_int_equal(it.dumps[1].cursor.copier.last_gtid.number, 1999);
}

static void a_damaged_block_is_not_shared(void **state UNUSED)
{
    begin_pair(0);
    size_t offset = it.maker.file.len / 2;
    char *path = temp_store_path(&it.temp, "binlog/1/bin.000001");
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, &(uint8_t){(uint8_t)~it.maker.file.data[offset]}, 1, (off_t)offset),
                     1);
    close(fd);
    free(path);

    run_all(NULL);
    assert_true(it.blocks_lent > 0);
    for (size_t i = 0; i < it.count; i++) {
        assert_int_equal(it.dumps[i].status, CURSOR_FAILED);
        assert_true(it.dumps[i].received.len < offset);
    }
}

static void a_forgotten_block_is_read_again(void **state UNUSED)
{
    begin_pair(0);
    while (step(&it.dumps[0]))
        continue;
    shared_forget(&it.shared, store_oldest_file(it.temp.store));
    run_and_compare(NULL);
    assert_int_equal(it.blocks_lent, 0);
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_mariadb_request_gets_what_it_gets_alone),
        TEST(any_mysql_request_gets_what_it_gets_alone),
        TEST(dumps_from_different_places_come_to_share),
        TEST(a_hold_stops_inside_a_shared_block),
        TEST(a_damaged_block_is_not_shared),
        TEST(a_forgotten_block_is_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
