/*
 * Moves a staged file into the oldest timeline.
 *
 *   1. Hold retention, so that the file that it must fit stays. Wait for purges under way.
 *   2. On a worker: verify it, sync it, and rename it into the timeline's folder.
 *   3. Add it to the catalogue, and commit its record.
 *
 * After a kill between the last two, the next start records the file itself.
 */
#include "store/import/import.h"

#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/import/fit.h"
#include "store/import/staging.h"
#include "store/local_file.h"
#include "store/upkeep/retention.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct importer {
    struct import_host host;
    char *staging_folder;
    struct jobs jobs;
    _Atomic bool is_stopped;

    /* The import that is under way. A worker owns the rest during step 2. */
    struct job *job;
    char name[BINLOG_NAME_MAX + 1];
    char *timeline_folder;
    struct successor next;
    struct fitting_file file;
    bool ok;
    struct error err;
};

static void clear_import(struct importer *importer)
{
    free(importer->timeline_folder);
    gtid_set_free(importer->next.header.opening);
    gtid_set_free(importer->file.header.opening);
    importer->timeline_folder = NULL;
    importer->next = (struct successor){0};
    importer->file = (struct fitting_file){0};
}

static void finish(void *arg, const struct error *failure)
{
    struct importer *importer = arg;
    struct job *job = importer->job;
    importer->job = NULL;
    retention_hold_for_import(importer->host.retention, false);
    clear_import(importer);
    job_finish(job, failure);
}

/* Step 2 */

/* Makes it what the mirror would have stored. A start reads the closing time from the file. */
static bool settle(const struct importer *importer, int fd, const char *path, struct error *err)
{
    const uint64_t flags_at = BINLOG_MAGIC_SIZE + EVENT_FLAGS_AT;
    const struct timespec closed_at = {.tv_sec = importer->next.header.time};
    uint8_t flags;
    size_t got;
    if (!disk_read(fd, path, &flags, 1, flags_at, &got, err))
        return false;
    flags &= (uint8_t)~EVENT_FLAG_IN_USE;
    if (!disk_write(fd, path, &flags, 1, flags_at, err))
        return false;
    if (ftruncate(fd, (off_t)importer->file.size) != 0 ||
        futimens(fd, (struct timespec[]){closed_at, closed_at}) != 0)
        return fail_errno(err, "cannot change %s", path);
    return disk_sync(fd, path, err);
}

static bool move_in(const struct importer *importer, const char *staged, struct error *err)
{
    int fd = open(staged, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot open %s", staged);
    char *path = xasprintf("%s/%s", importer->timeline_folder, importer->name);
    bool ok = settle(importer, fd, staged, err) &&
              disk_make_folder(importer->timeline_folder, err) &&
              (rename(staged, path) == 0 || fail_errno(err, "cannot rename %s", staged)) &&
              disk_sync_parent(path, err);
    free(path);
    close(fd);
    return ok;
}

static void run_import(void *arg)
{
    struct importer *importer = arg;
    char *staged = xasprintf("%s/%s", importer->staging_folder, importer->name);
    struct binlog_handle *handle = local_file_open_path(staged);
    importer->ok = fit_check_content(handle, &importer->next, &importer->is_stopped,
                                     &importer->file, &importer->err) &&
                   move_in(importer, staged, &importer->err);
    binlog_close(handle);
    free(staged);
}

/* Step 3 */

static void add_to_store(void *arg)
{
    struct importer *importer = arg;
    if (!importer->ok) {
        finish(importer, &importer->err);
        return;
    }
    struct older_file file = {importer->name, importer->file.header, importer->file.size,
                              importer->next.header.time};
    importer->file.header.opening = NULL;
    jobs_add(&importer->jobs, store_add_oldest(importer->host.store, file, finish, importer));
    log_info("imported %s", store_oldest_file(importer->host.store)->label);
}

/* Step 1 */

static void on_purges_done(void *arg, const struct error *failure)
{
    struct importer *importer = arg;
    if (failure)
        finish(importer, failure);
    else
        jobs_add(&importer->jobs,
                 lane_submit(importer->host.lane, run_import, add_to_store, importer));
}

static bool describe_successor(const struct store *store, struct successor *next, struct error *err)
{
    const struct binlog_file *oldest = store_oldest_file(store);
    if (!oldest)
        return fail(err, "the relay has no binlog yet; let it reach the primary first");
    if (oldest->has_bad_header)
        return fail(err, "the header of %s is damaged; see SHOW DAMAGE", oldest->name);
    *next = (struct successor){.number = oldest->number, .header = oldest->header};
    text_copy(next->name, sizeof next->name, oldest->name);
    return true;
}

struct job *importer_take(struct importer *importer, const char *name, done_fn *done, void *arg,
                          struct error *err)
{
    const struct import_host *host = &importer->host;
    struct successor next;
    if (importer->job) {
        error_set(err, 0, "another import is under way");
        return NULL;
    }
    if (!describe_successor(host->store, &next, err) || !fit_check_name(name, &next, err) ||
        !retention_would_keep(host->retention, next.header.time, err))
        return NULL;
    next.header.opening = gtid_set_copy(next.header.opening);
    importer->next = next;
    importer->timeline_folder = xstrdup(store_oldest_file(host->store)->timeline->folder);
    text_copy(importer->name, sizeof importer->name, name);
    importer->job = job_new(done, arg);
    retention_hold_for_import(host->retention, true);
    jobs_add(&importer->jobs, store_await_purge(host->store, on_purges_done, importer));
    if (!jobs_are_pending(&importer->jobs))
        on_purges_done(importer, NULL);
    return importer->job;
}

struct importer *importer_new(struct import_host host)
{
    struct importer *importer = xcalloc(1, sizeof *importer);
    importer->host = host;
    importer->staging_folder = staging_folder_of(host.data_dir);
    return importer;
}

static void importer_release(void *arg)
{
    struct importer *importer = arg;
    clear_import(importer);
    free(importer->staging_folder);
    free(importer);
}

void importer_free(struct importer *importer)
{
    if (!importer)
        return;
    importer->is_stopped = true;
    if (importer->job)
        job_finish(importer->job, &(struct error){.message = "the relay is stopping"});
    free_later(importer->host.loop, &importer->jobs, importer_release, importer);
}
