/*
 * Frees the local copy of a file that the archive has. The file stays in the catalogue.
 *
 *   1. Commit its record with the archive as its place.
 *   2. On a worker, unlink it.
 *
 * After a crash between the two, the next start deletes the file.
 */
#include "store/store_private.h"

#include "common/mem.h"
#include "store/file_record.h"
#include "store/local_file.h"

#include <assert.h>
#include <errno.h>
#include <unistd.h>

struct freeing {
    struct lane *lane;
    struct job *job;
    char *path;
    bool ok;
    struct error failure;
};

static void finish_freeing(void *arg)
{
    struct freeing *freeing = arg;
    job_finish(freeing->job, freeing->ok ? NULL : &freeing->failure);
    free(freeing->path);
    free(freeing);
}

static void run_unlink(void *arg)
{
    struct freeing *freeing = arg;
    freeing->ok = unlink(freeing->path) == 0 || errno == ENOENT ||
                  fail_errno(&freeing->failure, "cannot delete %s", freeing->path);
}

/* Without its record the file must stay: the next start would take it for lost. */
static void on_committed(void *arg, const struct error *failure)
{
    struct freeing *freeing = arg;
    if (failure) {
        freeing->failure = *failure;
        finish_freeing(freeing);
    } else {
        lane_submit(freeing->lane, run_unlink, finish_freeing, freeing);
    }
}

struct job *store_free_local(struct store *store, struct binlog_file *file,
                             struct archived_copy *copy, done_fn *done, void *arg)
{
    assert(!file->archived && file != store->file && !binlog_file_is_open(file));
    file->archived = copy;
    store->catalogue.archived_bytes += file->size;
    STORE_NOTIFY(store, local_freed, observer->arg, file);

    struct freeing *freeing = xmalloc(sizeof *freeing);
    *freeing = (struct freeing){.lane = store->lanes->background,
                                .job = job_new(done, arg),
                                .path = xstrdup(local_file_path(file))};
    struct state_batch *batch = state_batch_new();
    file_record_put(batch, file, file->closed_at, false);
    state_commit(store->state, batch, on_committed, freeing);
    return freeing->job;
}

/* The walk starts where it last ended, unless local files have been put in front since. */
struct binlog_file *store_oldest_local_file(struct store *store)
{
    struct binlog_file *file = store_oldest_file(store);
    if (file && file->archived)
        file = store_file_from(store, store->local_from);
    while (file && file->archived)
        file = store_file_after(store, file);
    if (file)
        store->local_from = binlog_file_position(file, 0);
    return file;
}

uint64_t store_local_bytes(const struct store *store)
{
    return store_bytes_after(store, (struct log_position){0}) - store->catalogue.archived_bytes;
}

void store_read_archive_through(struct store *store, const struct storage *archive)
{
    store->catalogue.open_files.archive = archive;
}
