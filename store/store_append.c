/*
 * Appends to the newest file: it verifies a run of events, writes it, and publishes the
 * transactions that it completed. A kill at any point leaves at most an unfinished transaction at
 * the file's end, which the next start trims.
 */
#include "store/store_private.h"

#include "binlog/checksum_batch.h"
#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"

#include <assert.h>
#include <inttypes.h>
#include <unistd.h>

static void note_if_complete(struct store *store)
{
    if (store->tracker.is_open)
        return;
    if (unlikely(store->txn_count == store->txn_capacity))
        store->txns = array_grow(store->txns, &store->txn_capacity, store->txn_count + 1,
                                 sizeof *store->txns);
    store->txns[store->txn_count++] = store->tracker.txn;
}

/* The tracker has seen a large event at its first piece, but it counts only once it is whole. */
static bool take_piece(struct store *store, struct reader *run, struct error *err)
{
    size_t size = MIN(run->left, store->large_event.left);
    event_checker_feed(&store->large_event, read_bytes(run, size), size);
    if (store->large_event.left)
        return true;
    if (store->file->header.has_checksums && !event_checker_matches(&store->large_event))
        return fail(err, "the event has a wrong checksum");
    note_if_complete(store);
    return true;
}

static bool take_event(struct store *store, struct reader *run, bool is_checked, struct error *err)
{
    if (run->left < EVENT_HEADER_SIZE)
        return fail(err, "the event is shorter than its header");
    struct binlog_event event = {.bytes = run->at,
                                 .size = event_size(run->at),
                                 .has_checksum = store->file->header.has_checksums};
    event.held = (uint32_t)MIN(event.size, run->left);
    bool is_whole = event.held == event.size;
    if (!event_size_is_valid(event.size, event.has_checksum) ||
        (!is_whole && event.held < EVENT_WHOLE_MAX))
        return fail(err, "the event has an impossible size");
    if (!is_checked && is_whole && event.has_checksum &&
        !event_checksum_matches(event.bytes, event.size))
        return fail(err, "the event has a wrong checksum");
    if (!event_ends_at(event.bytes, store->tracker.offset + event.size))
        return fail(err, "the event belongs at another offset");
    if (!txn_track(&store->tracker, &event, err))
        return false;
    if (event_may_name_tables(event_type(event.bytes)) && store->on_tables)
        store->on_tables(store->on_tables_arg, &event, store->tracker.txn.start);

    if (!is_whole) {
        store->large_event = (struct event_checker){.left = event.size};
        return take_piece(store, run, err);
    }
    read_bytes(run, event.size);
    note_if_complete(store);
    return true;
}

static bool verify_run(struct store *store, const uint8_t *bytes, size_t size, struct error *err)
{
    struct reader run = reader_over(bytes, size);
    for (const uint8_t *checked_until = bytes; run.left;) {
        uint64_t at = store->received + size - run.left;
        bool is_inside_event = store->large_event.left > 0;
        if (run.at >= checked_until && !is_inside_event && store->file->header.has_checksums)
            checked_until = run.at + checksum_check_some(run.at, run.left);
        bool ok = is_inside_event ? take_piece(store, &run, err)
                                  : take_event(store, &run, run.at < checked_until, err);
        if (!ok)
            return fail_wrap(err, "refused an event of %s at offset %" PRIu64, store->file->name,
                             at);
    }
    return true;
}

static void add_gtids(struct store *store, const struct gtid *last, uint64_t first)
{
    gtid_set_add_range(store->file->timeline->state, last, first);
    gtid_set_add_range(store->syncer.unsynced_gtids, last, first);
    /* Where timelines overlap, a MariaDB position must not fall back. */
    bool is_mariadb = store->file->header.flavour == FLAVOUR_MARIADB;
    if (!is_mariadb || !store->inherited || !gtid_set_has(store->inherited, last))
        gtid_set_add_range(store->executed, last, first);
    store->stats.appended_txns += last->number - first + 1;
}

static void publish(struct store *store)
{
    for (size_t i = 0, count; i < store->txn_count; i += count) {
        const struct txn *first = &store->txns[i];
        count = txn_run_length(first, store->txn_count - i);
        tail_advance(&store->written, &first[count - 1]);
        if (first->has_gtid)
            add_gtids(store, &first[count - 1].gtid, first->gtid.number);
    }
    store->stats.appended_bytes += store->written.end - store->file->size;
    store->file->size = store->written.end;
    STORE_NOTIFY(store, appended, observer->arg, store->file, store->txns, store->txn_count);
}

static bool write_and_publish(struct store *store, const uint8_t *bytes, size_t size,
                              struct error *err)
{
    uint64_t at = store->received;
    store->received += size; /* also if it fails, since a part may be there to trim */
    if (!disk_write(store->fd, store->file->label, bytes, size, at, err))
        return false;
    if (store->txn_count)
        publish(store);
    syncer_note_change(store, size);
    return true;
}

bool store_append(struct store *store, const uint8_t *bytes, size_t size, struct error *err)
{
    assert(store->file && !store_is_busy(store));
    if (!store_trim(store, err))
        return false;
    store->txn_count = 0;
    bool is_sound = verify_run(store, bytes, size, err);
    if (!is_sound)
        size = store->txn_count ? store->txns[store->txn_count - 1].end - store->received : 0;
    if (write_and_publish(store, bytes, size, err) && is_sound)
        return true;
    store_rollback(store);
    return false;
}

void store_listen_for_tables(struct store *store, table_listener *listener, void *arg)
{
    store->on_tables = listener;
    store->on_tables_arg = arg;
}

uint64_t store_received(const struct store *store)
{
    return store->received;
}

bool store_trim(struct store *store, struct error *err)
{
    if (!store->must_trim)
        return true;
    if (ftruncate(store->fd, (off_t)store->received) != 0)
        return fail_errno(err, "cannot trim %s to %" PRIu64 " bytes", store->file->label,
                          store->received);
    store->must_trim = false;
    syncer_note_change(store, 0);
    return true;
}

void store_rollback(struct store *store)
{
    store->must_trim |= store->received > store->written.end;
    store->received = store->written.end;
    store->tracker = txn_tracker_at(store->written.end);
    store->large_event.left = 0;
    struct error err;
    if (!store_trim(store, &err))
        log_warning("%s", err.message); /* the next append tries again first */
}
