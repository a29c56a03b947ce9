#include "tests/unit/support/temp_store.h"

#include "common/mem.h"
#include "index/sparse/sparse.h"

#include <event2/event.h>
#include <ftw.h>
#include <stdio.h>

static void require(bool ok, const struct error *err)
{
    if (ok)
        return;
    fprintf(stderr, "temporary store: %s\n", err->message);
    abort();
}

char *temp_store_path(const struct temp_store *fixture, const char *relative)
{
    return xasprintf("%s/%s", fixture->folder, relative);
}

void temp_store_open(struct temp_store *fixture)
{
    struct error err;
    char *state = temp_store_path(fixture, "state"), *binlog = temp_store_path(fixture, "binlog");
    require((fixture->state = state_open(fixture->loop, state, &err)), &err);
    require(
        (fixture->store = store_open(fixture->loop, binlog, fixture->state, &fixture->lanes, &err)),
        &err);
    free(binlog);
    free(state);
}

void temp_store_close(struct temp_store *fixture)
{
    lane_drain(fixture->lanes.read);
    store_close(fixture->store);
    if (fixture->state)
        state_close(fixture->state);
    fixture->store = NULL;
    fixture->state = NULL;
}

void temp_store_create(struct temp_store *fixture)
{
    struct error err;
    *fixture = (struct temp_store){.loop = must_exist(event_base_new())};
    const char *temporary = getenv("TMPDIR");
    snprintf(fixture->folder, sizeof fixture->folder, "%s/binrelay-unit-XXXXXX",
             temporary ? temporary : "/tmp");
    require(mkdtemp(fixture->folder) || fail_errno(&err, "cannot make a folder"), &err);
    require((fixture->lanes.read = lane_new(fixture->loop, "read", 2, &err)), &err);
    require((fixture->lanes.background = lane_new(fixture->loop, "background", 1, &err)), &err);
    temp_store_open(fixture);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *walk UNUSED)
{
    return remove(path);
}

void temp_store_destroy(struct temp_store *fixture)
{
    temp_store_close(fixture);
    lane_free(fixture->lanes.read);
    lane_free(fixture->lanes.background);
    event_base_free(fixture->loop);
    nftw(fixture->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void on_begun(void *arg UNUSED, const struct error *failure)
{
    require(!failure, failure);
}

void temp_store_begin(struct temp_store *fixture, const struct binlog_maker *maker,
                      const char *name, const struct timeline_start *start)
{
    struct file_start file = {name, maker->file.data, maker->header_size};
    struct timeline_start plain = {.origin = {.flavour = maker->flavour, .server_id = 1}};
    if (start || !store_current(fixture->store))
        store_begin_timeline(fixture->store, start ? start : &plain, file, on_begun, NULL);
    else
        store_begin_file(fixture->store, file, on_begun, NULL);
    while (store_is_busy(fixture->store))
        event_base_loop(fixture->loop, EVLOOP_ONCE);
}

void temp_store_catch_up(struct temp_store *fixture, const struct binlog_maker *maker)
{
    struct error err;
    uint64_t from = store_received(fixture->store);
    require(store_append(fixture->store, maker->file.data + from, maker->file.len - from, &err),
            &err);
}

struct sparse *temp_store_open_index(struct temp_store *temp, uint64_t span_size)
{
    char *folder = temp_store_path(temp, "index");
    struct sparse *index = sparse_open(temp->loop, folder, temp->store, &temp->lanes, span_size);
    free(folder);
    return index;
}
