#include "tests/unit/support/indexed_log.h"

#include "common/mem.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <inttypes.h>

void world_open_index(struct world *world)
{
    world->index = temp_store_open_index(&world->fixture, world->span_size);
}

void world_shut_down(struct world *world)
{
    store_drain(world->fixture.store);
    sparse_close(world->index);
    temp_store_close(&world->fixture);
}

void world_start_up(struct world *world)
{
    temp_store_open(&world->fixture);
    world_open_index(world);
}

void world_settle(struct world *world)
{
    while (sparse_status(world->index).uncovered_bytes)
        event_base_loop(world->fixture.loop, EVLOOP_ONCE);
    store_drain(world->fixture.store);
    lane_drain(world->fixture.lanes.background);
    assert_string_equal(sparse_status(world->index).state, "ready");
}

void world_begin_file(struct world *world)
{
    char name[32];
    snprintf(name, sizeof name, "bin.%06" PRIu32, ++world->file);
    maker_begin_file(&world->maker);
    temp_store_begin(&world->fixture, &world->maker, name, NULL);
}

void world_create(struct world *world, uint64_t seed, enum flavour flavour, uint64_t span)
{
    *world = (struct world){
        .random = {seed}, .maker = maker_new(flavour), .span_size = span, .lone_percent = 1};
    world->source_count =
        random_below(&world->random, 2) ? 1 + random_below(&world->random, 3) : SOURCES_MAX;
    temp_store_create(&world->fixture);
    world_open_index(world);
    world_begin_file(world);
}

void world_destroy(struct world *world)
{
    sparse_close(world->index);
    temp_store_destroy(&world->fixture);
    maker_free(&world->maker);
    free(world->entries);
}

struct gtid world_next_gtid(struct world *world)
{
    enum flavour flavour = world->maker.flavour;
    uint32_t source = random_below(&world->random, world->source_count);
    uint64_t *number = &world->numbers[source];
    *number += random_below(&world->random, 20) ? 1 : 2 + random_below(&world->random, 1000);
    if (flavour == FLAVOUR_MARIADB && random_below(&world->random, 60) == 0)
        *number = 1 + random_below(&world->random, *number);
    return maker_gtid(flavour, source, random_below(&world->random, 30) ? 1 : 2, *number);
}

void world_write(struct world *world, size_t count)
{
    struct binlog_maker *maker = &world->maker;
    for (size_t i = 0; i < count; i++) {
        maker->time += random_below(&world->random, 5);
        maker->time -=
            random_below(&world->random, 2); /* statements of long transactions carry older times */
        struct entry entry = {.file = world->file, .start = maker->file.len, .time = maker->time};
        entry.has_gtid = random_below(&world->random, 100) >= world->lone_percent;
        if (entry.has_gtid)
            maker_add_txn(maker, entry.gtid = world_next_gtid(world),
                          random_below(&world->random, 200) ? random_below(&world->random, 100)
                                                            : random_below(&world->random, 9000));
        else
            maker_add_lone(maker, EVENT_BINLOG_CHECKPOINT, 12);
        entry.end = maker->file.len;
        world->entries =
            array_grow(world->entries, &world->capacity, world->count + 1, sizeof entry);
        world->entries[world->count++] = entry;
        if (random_below(&world->random, 40) == 0) {
            temp_store_catch_up(&world->fixture, maker);
            event_base_loop(world->fixture.loop, EVLOOP_NONBLOCK);
        }
    }
    temp_store_catch_up(&world->fixture, maker);
}

struct binlog_file *world_file_of(const struct world *world, const struct entry *entry)
{
    return timeline_find_number(store_current(world->fixture.store), entry->file);
}

const struct entry *world_any_entry(struct world *world)
{
    for (;;) {
        const struct entry *entry = &world->entries[random_below(&world->random, world->count)];
        if (world_file_of(world, entry))
            return entry;
    }
}
