/*
 * Creates the next file, or the first file of the next timeline.
 *
 *   1. Sync the newest file, so that only the newest can ever be torn.
 *   2. Create the file with its whole header, by a rename.
 * For a timeline, step 2 happens in the folder "N.new", and then:
 *   3. Commit its record. From here on it exists.
 *   4. Rename the folder to "N".
 *
 * After a crash, a folder "N.new" is renamed if it has a record and removed if it has none.
 */
#include "store/store_private.h"

#include "common/clock.h"
#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/file_record.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

struct beginning {
    struct store *store;
    struct job *job;
    int64_t began_at; /* seconds since 1970 */

    char *name;
    uint32_t number;
    struct buf bytes;
    struct binlog_header header;
    char *folder; /* where the file is created */
    int fd;

    struct timeline *timeline; /* NULL for a file of the current timeline */
    struct gtid_set *kept;

    bool is_past_sync;
    bool ok;
    struct error err;
};

bool store_is_busy(const struct store *store)
{
    return store->beginning != NULL;
}

static bool rename_folder(const char *from, const char *to, struct error *err)
{
    if (rename(from, to) != 0)
        return fail_errno(err, "cannot rename %s", from);
    return disk_sync_parent(to, err);
}

bool beginning_recover(const char *binlog_folder, struct state *state, struct error *err)
{
    uint32_t last = record_last_timeline(state);
    bool ok = true;
    for (uint32_t number = 1; ok && number <= last + 1; number++) {
        char *finished = xasprintf("%s/%" PRIu32, binlog_folder, number);
        char *unfinished = xasprintf("%s" DISK_UNFINISHED_SUFFIX, finished);
        if (number > last)
            ok = disk_remove_tree(unfinished, err);
        else if (access(unfinished, F_OK) == 0 && access(finished, F_OK) != 0)
            ok = rename_folder(unfinished, finished, err);
        free(unfinished);
        free(finished);
    }
    return ok;
}

/* NULL if the timeline loses nothing more. A later forced switch narrows what an earlier kept. */
static struct gtid_set *kept_after(const struct timeline *timeline, const struct gtid_set *kept)
{
    struct gtid_set *reach = timeline_reach(timeline), *result = NULL;
    if (!gtid_set_covers(kept, reach))
        result = timeline->kept ? history_narrowed(reach, kept) : gtid_set_copy(kept);
    gtid_set_free(reach);
    return result;
}

/* The timelines themselves change only once this batch is committed. */
static void record_kept(struct store *store, const struct gtid_set *kept, struct state_batch *batch)
{
    for (uint32_t number = 1; number <= store_timeline_count(store); number++) {
        struct timeline changed = *store_timeline(store, number);
        changed.kept = kept_after(&changed, kept);
        if (changed.kept)
            record_put_timeline(batch, &changed);
        gtid_set_free(changed.kept);
    }
}

static void apply_kept(struct store *store, const struct gtid_set *kept)
{
    for (uint32_t number = 1; number <= store_timeline_count(store); number++) {
        struct timeline *timeline = store_timeline(store, number);
        struct gtid_set *narrowed = kept_after(timeline, kept);
        if (narrowed) {
            gtid_set_free(timeline->kept);
            timeline->kept = narrowed;
        }
    }
}

static void install(struct beginning *next)
{
    struct store *store = next->store;
    struct binlog_file *finished = store->file;
    if (finished)
        finished->closed_at = next->began_at;
    if (finished && !next->timeline) {
        struct state_batch *batch = state_batch_new();
        file_record_put(batch, finished, next->began_at, false);
        state_commit(store->state, batch, NULL, NULL);
    }
    if (next->kept)
        apply_kept(store, next->kept);
    if (next->timeline) {
        catalogue_add(&store->catalogue, next->timeline);
        next->timeline = NULL;
    }
    struct timeline *timeline = store_current(store);
    struct binlog_file *file = timeline_add_file(timeline, next->name, next->number, next->header);
    next->header.opening = NULL;
    file->bytes_before = finished ? finished->bytes_before + finished->size : 0;
    timeline_assign_runs(timeline, timeline->file_count - 1);
    gtid_set_free(timeline->state);
    timeline->state = gtid_set_copy(file->header.opening);
    store_take_file(store, file, next->fd, tail_of_header(&file->header));
    next->fd = -1;
    store->stats.appended_bytes += file->size;
    STORE_NOTIFY(store, file_begun, observer->arg, file);
    STORE_NOTIFY(store, durable_moved, observer->arg);
}

static void finish(void *arg)
{
    struct beginning *next = arg;
    if (next->ok)
        install(next);
    next->store->beginning = NULL;
    job_finish(next->job, next->ok ? NULL : &next->err);

    if (next->fd >= 0)
        close(next->fd);
    timeline_free(next->timeline);
    gtid_set_free(next->kept);
    gtid_set_free(next->header.opening);
    buf_free(&next->bytes);
    free(next->folder);
    free(next->name);
    free(next);
}

/* The timeline exists by now, whatever its folder is called. The next start repeats the rename. */
static void run_rename(void *arg)
{
    struct beginning *next = arg;
    if (rename_folder(next->folder, next->timeline->folder, &next->err))
        return;
    log_warning("%s", next->err.message);
    if (access(next->folder, F_OK) == 0) {
        free(next->timeline->folder);
        next->timeline->folder = xstrdup(next->folder);
    }
}

static void on_committed(void *arg, const struct error *failure)
{
    struct beginning *next = arg;
    if (failure) {
        next->ok = false;
        next->err = *failure;
        finish(next);
    } else {
        lane_submit(next->store->syncer.lane, run_rename, finish, next);
    }
}

static void on_created(void *arg)
{
    struct beginning *next = arg;
    struct store *store = next->store;
    if (!next->ok || !next->timeline) {
        finish(next);
        return;
    }
    struct state_batch *batch = state_batch_new();
    if (store->file) {
        syncer_put_checkpoint(store, batch);
        file_record_put(batch, store->file, next->began_at, false);
    }
    if (next->kept)
        record_kept(store, next->kept, batch);
    record_put_timeline(batch, next->timeline);
    state_commit(store->state, batch, on_committed, next);
}

static void run_create(void *arg)
{
    struct beginning *next = arg;
    struct error *err = &next->err;
    if (next->ok && next->timeline)
        next->ok = disk_remove_tree(next->folder, err) && disk_make_folder(next->folder, err);
    if (!next->ok)
        return;
    char *path = xasprintf("%s/%s", next->folder, next->name);
    next->ok = disk_replace(path, next->bytes.data, next->bytes.len, err);
    if (next->ok && (next->fd = open(path, O_RDWR | O_CLOEXEC)) < 0)
        next->ok = fail_errno(err, "cannot open %s", path);
    /* The writer may go on with the old file, which must then be the newest at the next start. */
    if (!next->ok)
        unlink(path);
    free(path);
}

void beginning_resume(struct store *store, const struct error *failure)
{
    struct beginning *next = store->beginning;
    if (!next || next->is_past_sync)
        return;
    if (failure) {
        next->ok = false;
        next->err = *failure;
    }
    if (next->ok)
        store_sync(store);
    if (next->ok && store->syncer.is_running)
        return;
    next->is_past_sync = true;
    lane_submit(store->syncer.lane, run_create, on_created, next);
}

static bool check_file(struct beginning *next, struct error *err)
{
    if (!binlog_name_parse(next->name, &next->number))
        return fail(err, "'%s' is no usable name for a binlog file", next->name);
    enum parse_status status =
        binlog_header_parse(next->bytes.data, next->bytes.len, &next->header, err);
    if (status == PARSE_MALFORMED)
        return fail_wrap(err, "refused the header of %s", next->name);
    if (status == PARSE_NEED_MORE || next->header.end != next->bytes.len)
        return fail(err, "refused the header of %s: it has the wrong length", next->name);

    const struct binlog_file *newest = next->store->file;
    if (newest && newest->header.flavour != next->header.flavour)
        return fail(err, "%s is from %s, and the data folder holds binlogs of %s", next->name,
                    flavour_name(next->header.flavour), flavour_name(newest->header.flavour));
    if (newest && !next->timeline && next->number <= newest->number)
        return fail(err, "%s cannot follow %s in one timeline", next->name, newest->name);
    return true;
}

static struct beginning *beginning_new(struct store *store, struct file_start file, done_fn *done,
                                       void *arg)
{
    assert(!store_is_busy(store));
    struct beginning *next = xmalloc(sizeof *next);
    *next = (struct beginning){.store = store,
                               .job = job_new(done, arg),
                               .began_at = wall_ms() / 1000,
                               .name = xstrdup(file.name),
                               .fd = -1};
    buf_put(&next->bytes, file.header, file.header_size);
    return next;
}

static struct job *begin(struct beginning *next)
{
    struct store *store = next->store;
    store_rollback(store);
    next->ok = check_file(next, &next->err) && store_trim(store, &next->err);
    store->beginning = next;
    beginning_resume(store, NULL);
    return next->job;
}

struct job *store_begin_file(struct store *store, struct file_start file, done_fn *done, void *arg)
{
    struct beginning *next = beginning_new(store, file, done, arg);
    next->folder = xstrdup(store_current(store)->folder);
    return begin(next);
}

struct job *store_begin_timeline(struct store *store, const struct timeline_start *start,
                                 struct file_start file, done_fn *done, void *arg)
{
    struct timeline *timeline = timeline_new(store->folder, store_timeline_count(store) + 1);
    timeline->origin = start->origin;
    if (start->nonce)
        timeline->nonce = start->nonce;
    timeline->base = start->base ? gtid_set_copy(start->base) : gtid_set_new(start->origin.flavour);
    timeline->hole = start->hole ? gtid_set_copy(start->hole) : NULL;

    struct beginning *next = beginning_new(store, file, done, arg);
    next->timeline = timeline;
    next->folder = xasprintf("%s" DISK_UNFINISHED_SUFFIX, timeline->folder);
    next->kept = start->kept ? gtid_set_copy(start->kept) : NULL;
    return begin(next);
}
