/*
 * Deletes purged files, oldest first and in batches, so that a batch and not a file costs a commit
 * and a sync of the folder.
 *
 *   1. Commit the purge mark at the batch's last file. This also deletes the records of the batch
 *      before.
 *   2. On a worker, unlink the files and sync their folder.
 *
 * After a crash, an absent file under the mark counts as purged, and any other as damage. The files
 * that were not reached are part of the log again.
 */
#include "store/store_private.h"

#include "common/clock.h"
#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/file_record.h"
#include "store/local_file.h"

#include <assert.h>
#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

/* A stop waits for one batch, and so do the other jobs of the background lane. */
#define BATCH_FILES 256
#define BATCH_MS 200
#define RETRY_MS 5000

struct purged_file {
    struct log_position position;
    char *path;
    struct binlog_handle *in_use; /* if it had readers, who go on reading it; or NULL */
};

struct purge_waiter {
    struct job *job;
    uint64_t goal; /* for deleted_total */
    STAILQ_ENTRY(purge_waiter) link;
};

struct purger {
    struct store *store;
    struct event *wake;
    struct jobs commit, deletion;
    bool is_stopping;
    bool has_failed; /* since the last batch that succeeded */

    /* The first `deleted` are gone from the disk, and still have records. */
    struct purged_file *queue;
    size_t count, deleted;
    struct sliding queue_memory;
    uint64_t deleted_total;
    STAILQ_HEAD(, purge_waiter) waiters;

    /* A copy of the next files in the queue, which the worker owns during step 2. */
    struct purged_file batch[BATCH_FILES];
    size_t batch_size;
    bool is_deleted;
    struct error failure;
};

static void finish_waiters(struct purger *purger, const struct error *failure)
{
    for (struct purge_waiter *waiter; (waiter = STAILQ_FIRST(&purger->waiters));) {
        if (!failure && waiter->goal > purger->deleted_total)
            break;
        STAILQ_REMOVE_HEAD(&purger->waiters, link);
        job_finish(waiter->job, failure);
        free(waiter);
    }
}

static void drop_from_queue(struct purger *purger, size_t count)
{
    for (; count > 0; count--, purger->count--, purger->queue++) {
        binlog_close(purger->queue->in_use);
        free(purger->queue->path);
    }
}

/* Step 2 */

static bool delete_file(const struct purged_file *file, struct error *err)
{
    uint8_t byte; /* a read opens the file, which its readers can then no longer do by name */
    if (file->in_use && binlog_read(file->in_use, 0, &byte, 1, err) == READ_UNAVAILABLE)
        log_warning("%s", err->message);
    return unlink(file->path) == 0 || errno == ENOENT ||
           fail_errno(err, "cannot delete %s", file->path);
}

static void delete_batch(void *arg)
{
    struct purger *purger = arg;
    struct error *err = &purger->failure;
    bool ok;
    size_t count = 0;
    uint64_t deadline_ms = steady_ms() + BATCH_MS;
    do
        ok = delete_file(&purger->batch[count++], err);
    while (ok && count < purger->batch_size && steady_ms() < deadline_ms);
    purger->batch_size = count;
    purger->is_deleted =
        ok && (disk_sync_parent(purger->batch[0].path, err) || err->sys_errno == ENOENT);
}

static void start_batch(struct purger *purger);

/* Later files wait for one that cannot be deleted, or a start would find it in front of a hole. */
static void finish_batch(void *arg)
{
    struct purger *purger = arg;
    if (!purger->is_deleted) {
        if (!purger->has_failed)
            log_error("%s; the relay keeps trying", purger->failure.message);
        purger->has_failed = true;
        timer_start(purger->wake, RETRY_MS);
        finish_waiters(purger, &purger->failure);
        return;
    }
    purger->has_failed = false;
    for (size_t i = 0; i < purger->batch_size; i++) {
        struct purged_file *file = &purger->queue[purger->deleted++];
        binlog_close(file->in_use);
        file->in_use = NULL;
    }
    purger->deleted_total += purger->batch_size;
    start_batch(purger);
    finish_waiters(purger, NULL);
}

/* Step 1 */

/*
 * On a full disk the commit may fail until a purge has made room. So one file is deleted without
 * the mark; a crash just then makes it count as missing, which loses nothing.
 */
static void on_committed(void *arg, const struct error *failure)
{
    struct purger *purger = arg;
    if (failure) {
        purger->batch_size = MIN(purger->batch_size, 1);
    } else {
        drop_from_queue(purger, purger->deleted);
        purger->deleted = 0;
    }
    if (purger->batch_size)
        jobs_add(&purger->deletion,
                 lane_submit(purger->store->lanes->background, delete_batch, finish_batch, purger));
    else if (purger->count)
        timer_start(purger->wake, failure ? RETRY_MS : 0);
}

/* A batch stays within one timeline, so that it has one folder to sync. */
static void choose_batch(struct purger *purger)
{
    purger->batch_size = 0;
    for (size_t at = purger->deleted; at < purger->count && !purger->is_stopping; at++) {
        const struct purged_file *file = &purger->queue[at];
        if (purger->batch_size == BATCH_FILES ||
            file->position.timeline != purger->queue[purger->deleted].position.timeline)
            break;
        purger->batch[purger->batch_size++] = *file;
    }
}

static bool is_working(const struct purger *purger)
{
    return jobs_are_pending(&purger->commit) || jobs_are_pending(&purger->deletion);
}

static void start_batch(struct purger *purger)
{
    if (is_working(purger) || purger->count == 0)
        return;
    choose_batch(purger);
    struct state_batch *changes = state_batch_new();
    for (size_t i = 0; i < purger->deleted; i++)
        file_record_delete(changes, purger->queue[i].position);
    if (purger->batch_size)
        purge_mark_put(changes, purger->batch[purger->batch_size - 1].position);
    else
        purge_mark_delete(changes);
    jobs_add(&purger->commit, state_commit(purger->store->state, changes, on_committed, purger));
}

static void on_wake(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    start_batch(arg);
}

void store_purge_oldest(struct store *store)
{
    struct purger *purger = store->purger;
    struct binlog_file *file = store_oldest_file(store);
    assert(file && file != store->file);
    purger->queue =
        sliding_grow(&purger->queue_memory, purger->queue, purger->count, sizeof *purger->queue);
    purger->queue[purger->count++] = (struct purged_file){
        .position = binlog_file_position(file, 0),
        .path = xstrdup(local_file_path(file)),
        .in_use = binlog_file_is_open(file) && !file->archived ? binlog_open(file) : NULL,
    };
    if (file->archived)
        store->catalogue.archived_bytes -= file->size;
    timeline_remove_first_file(file->timeline);
    STORE_NOTIFY(store, file_purged, observer->arg, file);
    binlog_file_retire(file);
    timer_start(purger->wake, 0);
}

struct job *store_await_purge(struct store *store, done_fn *done, void *arg)
{
    struct purger *purger = store->purger;
    if (purger->count == purger->deleted)
        return NULL;
    struct purge_waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct purge_waiter){
        .job = job_new(done, arg), .goal = purger->deleted_total + purger->count - purger->deleted};
    STAILQ_INSERT_TAIL(&purger->waiters, waiter, link);
    return waiter->job;
}

struct purger *purger_new(struct store *store, struct event_base *loop)
{
    struct purger *purger = xcalloc(1, sizeof *purger);
    purger->store = store;
    purger->wake = must_exist(evtimer_new(loop, on_wake, purger));
    STAILQ_INIT(&purger->waiters);
    return purger;
}

void purger_stop(struct purger *purger)
{
    start_batch(purger);
    purger->is_stopping = true;
    while (is_working(purger)) {
        state_drain(purger->store->state);
        lane_await(purger->store->lanes->background, &purger->deletion);
    }
    if (purger->count > purger->deleted)
        log_info("stopping in mid-purge; %zu file%s not deleted, and will be served again",
                 purger->count - purger->deleted,
                 purger->count - purger->deleted == 1 ? " is" : "s are");
    finish_waiters(purger, &(struct error){.message = "the relay is stopping"});
    drop_from_queue(purger, purger->count);
    sliding_free(&purger->queue_memory);
    event_free(purger->wake);
    free(purger);
}
