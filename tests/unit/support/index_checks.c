#include "tests/unit/support/index_checks.h"

#include "index/sparse/sparse_saved.h"
#include "index/verify/verify.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>

/* Lookups */

void note_answer(void *arg, const struct located *located, const struct error *failure)
{
    if (failure)
        fail_msg("%s", failure->message);
    *(struct answer *)arg = (struct answer){
        true, *located, located->state ? gtid_set_format_state(located->state) : NULL};
}

static void await(struct world *world, const struct answer *answer)
{
    while (!answer->has_come)
        event_base_loop(world->fixture.loop, EVLOOP_ONCE);
}

void assert_located(struct world *world, struct answer *answer, const struct entry *entry)
{
    await(world, answer);
    assert_int_equal(answer->located.is_found, entry != NULL);
    if (!entry)
        return;
    assert_int_equal(answer->located.position.file, entry->file);
    assert_int_equal(answer->located.position.offset, entry->start);
    assert_true(gtid_equal(&answer->located.gtid, &entry->gtid));
    assert_int_equal(answer->located.time, entry->time);
}

/* The first stored transaction with that GTID or, without one, of that time or later. */
static const struct entry *scan_for(const struct world *world, const struct gtid *gtid,
                                    uint32_t time)
{
    for (const struct entry *at = world->entries; at < world->entries + world->count; at++)
        if (at->has_gtid && (gtid ? gtid_equal(&at->gtid, gtid) : at->time >= time) &&
            world_file_of(world, at))
            return at;
    return NULL;
}

void check_gtid_and_time(struct world *world)
{
    const struct entry *entry = world_any_entry(world);
    struct gtid gtid = entry->gtid;
    gtid.number += random_below(&world->random, 2);
    struct answer by_gtid = {0}, by_time = {0};
    locate_gtid(world->index, &gtid, note_answer, &by_gtid);
    uint32_t time = entry->time + random_below(&world->random, 20);
    locate_time(world->index, time, note_answer, &by_time);
    assert_located(world, &by_gtid, scan_for(world, &gtid, 0));
    assert_located(world, &by_time, scan_for(world, NULL, time));
}

char *state_at(struct world *world, const struct binlog_file *file, uint64_t offset)
{
    struct answer answer = {0};
    locate_state(world->index, file->timeline, file->name, offset, note_answer, &answer);
    await(world, &answer);
    return answer.state;
}

static void check_state(struct world *world)
{
    const struct entry *entry = world_any_entry(world);
    const struct binlog_file *file = world_file_of(world, entry);
    struct gtid_set *state = gtid_set_copy(file->header.opening);
    for (const struct entry *at = world->entries; at <= entry; at++)
        if (at->file == entry->file && at->has_gtid)
            gtid_set_add(state, &at->gtid);
    char *expected = gtid_set_format_state(state), *found = state_at(world, file, entry->end);
    assert_non_null(found);
    assert_string_equal(found, expected);
    assert_null(state_at(world, file, entry->end - 1));
    free(found);
    free(expected);
    gtid_set_free(state);
}

/* Repeated jumps, as a stream makes them */

struct jump find_jump(struct world *world, struct binlog_file *file, uint64_t from,
                      span_test_fn *can_pass, void *arg)
{
    struct binlog_handle *handle = binlog_open(file);
    struct error err;
    uint8_t byte; /* the first read opens the file, so that the jump is not cold */
    assert_int_equal(binlog_read(handle, 0, &byte, 1, &err), READ_OK);
    struct jump jump = sparse_find_jump(world->index, handle, from, can_pass, arg);
    binlog_close(handle);
    return jump;
}

static bool is_had(void *position, const struct span *span)
{
    return !span->has_others && gtid_position_covers(position, span->gtids);
}

struct gtid_set *any_position(struct world *world)
{
    struct gtid_set *position = gtid_set_new(world->maker.flavour);
    size_t count = random_below(&world->random, world->count + 1);
    for (size_t i = 0; i < count; i++)
        if (world->entries[i].has_gtid && random_below(&world->random, 300))
            gtid_set_add(position, &world->entries[i].gtid);
    return position;
}

static const struct entry *check_passed(const struct entry *at, const struct jump *jump,
                                        const struct gtid_set *position)
{
    struct gtid_set *passed = gtid_set_new(gtid_set_flavour(position));
    for (uint64_t end = 0; end != jump->to; end = at++->end) {
        assert_true(at->end <= jump->to);
        assert_true(at->has_gtid && gtid_position_has(position, &at->gtid));
        gtid_set_add(passed, &at->gtid);
    }
    assert_true(gtid_set_equal(passed, jump->passed));
    gtid_set_free(passed);
    return at;
}

uint64_t check_jumps(struct world *world, struct binlog_file *file, struct gtid_set *position)
{
    const struct entry *at = world->entries, *end = at + world->count;
    while (at < end && at->file != file->number)
        at++;
    uint64_t scanned = 0;
    for (uint64_t ask_at = 0; at < end && at->file == file->number;) {
        struct jump jump = {.ask_again_at = ask_at};
        if (at->start >= ask_at)
            jump = find_jump(world, file, at->start, is_had, position);
        ask_at = jump.ask_again_at;
        if (jump.passed) {
            at = check_passed(at, &jump, position);
            gtid_set_free(jump.passed);
        } else {
            scanned += at->end - at->start;
            at++;
        }
    }
    return scanned;
}

void check_answers(struct world *world)
{
    for (int i = 0; i < 3; i++) {
        struct gtid_set *position = any_position(world);
        check_jumps(world, world_file_of(world, world_any_entry(world)), position);
        gtid_set_free(position);
        check_state(world);
        check_gtid_and_time(world);
    }
}

static void fail_on_damage(void *arg UNUSED, const char *message)
{
    fail_msg("%s", message);
}

void ignore_progress(void *arg UNUSED, uint64_t done UNUSED, uint64_t total UNUSED)
{
}

uint64_t verify_stopped(struct world *world)
{
    struct error err;
    struct verify_totals totals;
    struct verify_listener listener = {fail_on_damage, ignore_progress, NULL};
    assert_true(verify_folder(world->fixture.folder, listener, &totals, &err));
    return totals.index_records;
}

/* The saved nodes */

struct lmdb *open_index_db(struct world *world)
{
    struct error err;
    char *folder = temp_store_path(&world->fixture, "index");
    struct lmdb *db = lmdb_open(folder, LMDB_CACHE, &err);
    assert_non_null(db);
    free(folder);
    return db;
}

static void put_singly(struct lmdb *db, const struct binlog_file *file, struct lmdb_batch *batch)
{
    struct error err;
    struct saved_search search = saved_search_in(db, file);
    for (unsigned level = 0; level < NODE_LEVELS; level++) {
        struct node node;
        enum find_status status;
        for (uint64_t at = 0;
             (status = saved_find(&search, at, level, &node, &err)) != FIND_NONE;) {
            assert_int_not_equal(status, FIND_FAILED);
            at = node.span.start + (status == FIND_HERE);
            if (status != FIND_HERE)
                continue;
            struct buf value = {0};
            node_encode(&node, &value);
            lmdb_put(batch, node_key(file, node.span.start, node.level).bytes, NODE_KEY_SIZE,
                     value.data, value.len);
            buf_free(&value);
        }
    }
    saved_search_end(&search);
}

void go_back_to_format_1(struct world *world)
{
    world_settle(world);
    sparse_close(world->index);
    struct lmdb *db = open_index_db(world);
    struct lmdb_batch batch = {0};
    uint8_t settings[9] = {1};
    save_u64(settings + 1, world->span_size);
    lmdb_delete_prefix(&batch, "", 0);
    lmdb_put(&batch, "", 1, settings, sizeof settings);
    struct store *store = world->fixture.store;
    for (struct binlog_file *file = store_oldest_file(store); file;
         file = store_file_after(store, file))
        put_singly(db, file, &batch);
    struct error err;
    assert_true(lmdb_commit(db, &batch, &err));
    lmdb_batch_free(&batch);
    lmdb_close(db);
    world_open_index(world);
}
