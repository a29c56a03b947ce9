/* Opens and closes the store, and answers questions about what it holds. */
#include "store/store_private.h"

#include "common/mem.h"
#include "store/file_record.h"
#include "store/local_file.h"

struct store *store_open(struct event_base *loop, const char *folder, struct state *state,
                         const struct lanes *lanes, struct error *err)
{
    struct store *store = xmalloc(sizeof *store);
    *store = (struct store){.folder = xstrdup(folder), .state = state, .lanes = lanes, .fd = -1};
    TAILQ_INIT(&store->observers);
    store->purger = purger_new(store, loop);
    if (!syncer_open(store, loop, err) || !store_recover(store, err)) {
        store_close(store);
        return NULL;
    }
    return store;
}

void store_drain(struct store *store)
{
    /* A new timeline goes back and forth between the sync lane and the state. */
    do {
        if (!store_is_busy(store))
            store_rollback(store);
        store_sync(store);
        lane_drain(store->syncer.lane);
        state_drain(store->state);
    } while (store_is_busy(store) || store->syncer.is_running);

    if (store->file && store->syncer.checkpoint_at != store->syncer.durable.end) {
        struct state_batch *batch = state_batch_new();
        syncer_put_checkpoint(store, batch);
        state_commit(store->state, batch, NULL, NULL);
    }
    state_drain(store->state);
}

void store_close(struct store *store)
{
    if (!store)
        return;
    if (store->syncer.lane)
        store_drain(store);
    purger_stop(store->purger);
    syncer_close(&store->syncer);
    binlog_close(store->handle);
    catalogue_free(&store->catalogue);
    gtid_set_free(store->inherited);
    gtid_set_free(store->executed);
    free(store->txns);
    free(store->folder);
    free(store);
}

void store_derive_executed(struct store *store)
{
    gtid_set_free(store->inherited);
    store->inherited = NULL;
    for (uint32_t number = store->catalogue.count - 1; number >= 1; number--) {
        const struct timeline *timeline = store_timeline(store, number);
        if (store->inherited)
            history_add_reach(store->inherited, timeline);
        else
            store->inherited = timeline_reach(timeline);
    }
    gtid_set_free(store->executed);
    store->executed = timeline_reach(store_current(store));
    if (store->inherited)
        history_add_missing(store->executed, store->inherited);
}

void store_take_file(struct store *store, struct binlog_file *file, int fd, struct tail tail)
{
    store->catalogue.open_files.lanes = store->lanes;
    binlog_close(store->handle);
    store->handle = binlog_open(file);
    local_file_take(store->handle, fd);
    store->file = file;
    store->fd = fd;
    store->written = tail;
    store->received = tail.end;
    store->tracker = txn_tracker_at(tail.end);
    syncer_reset(store);
    store_derive_executed(store);
}

uint32_t store_timeline_count(const struct store *store)
{
    return store->catalogue.count;
}

struct timeline *store_timeline(const struct store *store, uint32_t number)
{
    bool exists = number >= 1 && number <= store->catalogue.count;
    return exists ? store->catalogue.timelines[number - 1] : NULL;
}

struct timeline *store_current(const struct store *store)
{
    return store_timeline(store, store->catalogue.count);
}

static struct binlog_file *first_file_from(const struct store *store, uint32_t number)
{
    for (const struct timeline *timeline; (timeline = store_timeline(store, number)); number++) {
        if (timeline->file_count)
            return timeline_first_file(timeline);
    }
    return NULL;
}

struct binlog_file *store_oldest_file(const struct store *store)
{
    return first_file_from(store, 1);
}

struct binlog_file *store_newest_file(const struct store *store)
{
    return store->file;
}

struct binlog_file *store_file_from(const struct store *store, struct log_position position)
{
    const struct timeline *timeline = store_timeline(store, position.timeline);
    struct binlog_file *file = timeline ? timeline_file_from(timeline, position.file) : NULL;
    return file ? file : first_file_from(store, position.timeline + 1);
}

struct binlog_file *store_file_after(const struct store *store, const struct binlog_file *file)
{
    struct binlog_file *next = timeline_file_after(file->timeline, file->number);
    return next ? next : first_file_from(store, file->timeline->number + 1);
}

static struct log_position position_at(const struct store *store, uint64_t offset)
{
    return store->file ? binlog_file_position(store->file, offset) : (struct log_position){0};
}

struct log_position store_written(const struct store *store)
{
    return position_at(store, store->written.end);
}

struct log_position store_durable(const struct store *store)
{
    return position_at(store, store->syncer.durable.end);
}

uint64_t store_durable_size(const struct store *store, const struct binlog_file *file)
{
    return file == store->file ? store->syncer.durable.end : file->size;
}

const struct gtid_set *store_durable_state(const struct store *store)
{
    return store->syncer.durable_state;
}

uint64_t store_bytes_after(const struct store *store, struct log_position position)
{
    const struct binlog_file *file = store_file_from(store, position), *newest = store->file;
    if (!file)
        return 0;
    bool is_inside = file->timeline->number == position.timeline && file->number == position.file;
    uint64_t before = file->bytes_before + (is_inside ? MIN(position.offset, file->size) : 0);
    return newest->bytes_before + newest->size - before;
}

uint64_t store_last_txn_start(const struct store *store)
{
    return store->written.last_txn_start;
}

uint64_t store_last_event_start(const struct store *store)
{
    return store->written.end - store->written.last_size;
}

uint32_t store_last_event_time(const struct store *store)
{
    return store->written.last_time;
}

const struct gtid_set *store_executed(const struct store *store)
{
    return store->executed;
}

/* What a timeline starts from is purged, unless the files of an earlier timeline hold it. */
struct gtid_set *store_purged(const struct store *store)
{
    const struct binlog_file *oldest = store_oldest_file(store);
    if (!oldest)
        return NULL;
    struct gtid_set *purged = gtid_set_new(oldest->header.flavour);
    struct gtid_set *reached = gtid_set_new(oldest->header.flavour);
    for (const struct binlog_file *first = oldest; first;
         first = first_file_from(store, first->timeline->number + 1)) {
        struct gtid_set *start = gtid_set_copy(first->header.opening);
        history_add_missing(start, first->timeline->base);
        file_holes_add_missing(first->timeline, start);
        struct gtid_set *unseen = gtid_set_missing(reached, start);
        history_add_missing(purged, unseen);
        history_add_reach(reached, first->timeline);
        gtid_set_free(unseen);
        gtid_set_free(start);
    }
    gtid_set_free(reached);
    return purged;
}

struct job *store_add_oldest(struct store *store, struct older_file older, done_fn *done, void *arg)
{
    const struct binlog_file *next = store_oldest_file(store);
    struct binlog_file *file =
        timeline_add_first_file(next->timeline, older.name, next->number - 1, older.header);
    file->size = older.size;
    file->closed_at = older.closed_at;
    file->bytes_before = next->bytes_before - file->size; /* it may wrap: only differences count */
    timeline_assign_first_run(file->timeline);
    STORE_NOTIFY(store, file_imported, observer->arg, file);

    struct state_batch *batch = state_batch_new();
    file_record_put(batch, file, file->closed_at, false);
    return state_commit(store->state, batch, done, arg);
}

const struct store_stats *store_stats(const struct store *store)
{
    return &store->stats;
}

void store_observe(struct store *store, struct store_observer *observer)
{
    TAILQ_INSERT_TAIL(&store->observers, observer, link);
}

void store_unobserve(struct store *store, struct store_observer *observer)
{
    TAILQ_REMOVE(&store->observers, observer, link);
}

static void save_timeline(struct store *store, const struct timeline *timeline)
{
    struct state_batch *batch = state_batch_new();
    record_put_timeline(batch, timeline);
    state_commit(store->state, batch, NULL, NULL);
}

void store_set_base(struct store *store, struct timeline *timeline, const struct gtid_set *base)
{
    gtid_set_free(timeline->base);
    timeline->base = gtid_set_copy(base);
    store_derive_executed(store);
    STORE_NOTIFY(store, base_changed, observer->arg, timeline);
    save_timeline(store, timeline);
}

void store_describe_origin(struct store *store, const struct origin *origin,
                           const struct gtid_set *base)
{
    struct timeline *timeline = store_current(store);
    bool has_new_origin = !record_same_origin(origin, &timeline->origin);
    timeline->origin = *origin;
    if (base && !gtid_set_equal(base, timeline->base))
        store_set_base(store, timeline, base);
    else if (has_new_origin)
        save_timeline(store, timeline);
}
