/*
 * Rebuilds a data folder.
 *
 *   1. Download into the folder "binlog.new".
 *   2. Commit all records. From here on the history exists.
 *   3. Rename the folder to "binlog".
 *
 * After a crash, "binlog.new" is renamed if the state has a timeline, and removed if it has none.
 */
#include "store/archive/rebuild.h"

#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/archive/download.h"
#include "store/timeline_record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define MARK_KEY "archive/rebuilt"
#define MARK_FORMAT 1
/* A writer that is running deletes the pieces of a file once that is whole. */
#define ATTEMPTS 5

const char *const archived_prefixes[] = {
    TIMELINE_PREFIX, CHECKPOINT_PREFIX, HOLE_PREFIX, HOLES_RECORDED_PREFIX,
    "pin/",          CHOICE_PREFIX,     NULL};

/* The mark */

struct rebuild_mark rebuild_mark_of(const struct archive_contents *contents)
{
    return (struct rebuild_mark){contents->manifest.number, contents_end(contents)};
}

bool rebuild_marks_equal(struct rebuild_mark a, struct rebuild_mark b)
{
    return a.manifest_number == b.manifest_number && log_position_compare(a.end, b.end) == 0;
}

void rebuild_mark_put(struct state_batch *batch, struct rebuild_mark mark)
{
    struct buf value = {0};
    buf_put_u8(&value, MARK_FORMAT);
    buf_put_u64(&value, mark.manifest_number);
    buf_put_u32(&value, mark.end.timeline);
    buf_put_u32(&value, mark.end.file);
    buf_put_u64(&value, mark.end.offset);
    state_put(batch, MARK_KEY, value.data, value.len);
    buf_free(&value);
}

struct rebuild_mark rebuild_mark_get(struct state *state)
{
    struct buf value = {0};
    struct rebuild_mark mark = {0};
    if (state_get(state, MARK_KEY, &value) && value.len && value.data[0] == MARK_FORMAT) {
        struct reader in = reader_over(value.data + 1, value.len - 1);
        mark.manifest_number = read_u64(&in);
        mark.end.timeline = read_u32(&in);
        mark.end.file = read_u32(&in);
        mark.end.offset = read_u64(&in);
    }
    buf_free(&value);
    return mark;
}

/* Step 1 */

static bool is_downloaded(const struct archive_contents *contents, size_t index)
{
    return contents->files[index].is_open || index + 1 == contents->count;
}

static enum read_status write_file(struct download *download, int fd, const char *path,
                                   struct error *err)
{
    struct buf bytes = {0};
    enum read_status status = READ_OK;
    while (status == READ_OK && download->offset < download->file->end.offset) {
        uint64_t offset = download->offset;
        bytes.len = 0;
        status = download_read(download, MIB, &bytes, err);
        if (status == READ_OK && !disk_write(fd, path, bytes.data, bytes.len, offset, err))
            status = READ_UNAVAILABLE;
    }
    buf_free(&bytes);
    if (status == READ_OK && !(disk_sync(fd, path, err) && disk_sync_parent(path, err)))
        status = READ_UNAVAILABLE;
    return status;
}

static enum read_status download_file(struct read_cache *cache, const struct archived_file *file,
                                      const char *staging, struct error *err)
{
    char *folder = xasprintf("%s/%" PRIu32, staging, file->end.timeline);
    char *path = xasprintf("%s/%s", folder, file->name);
    struct download download = {.cache = cache, .file = file};
    int fd = -1;
    bool is_created = disk_make_folder(folder, err) &&
                      ((fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) >= 0 ||
                       fail_errno(err, "cannot create %s", path));
    enum read_status status = is_created ? write_file(&download, fd, path, err) : READ_UNAVAILABLE;
    if (fd >= 0)
        close(fd);
    download_free(&download);
    free(path);
    free(folder);
    return status;
}

/* Step 2 */

/* The manifest may tell of timelines and holes that lie past the last archived file. */
static bool is_within(const struct manifest_record *record, const char *prefix,
                      struct log_position end)
{
    struct log_position position = manifest_position(record);
    if (strcmp(prefix, CHECKPOINT_PREFIX) == 0)
        return position.timeline < end.timeline;
    if (strcmp(prefix, HOLE_PREFIX) == 0)
        return log_position_compare(position, (struct log_position){end.timeline, end.file, 0}) < 0;
    return strcmp(prefix, "pin/") == 0 || position.timeline <= end.timeline;
}

static bool commit_records(const struct archive_contents *contents, struct state *state,
                           struct error *err)
{
    const struct manifest *manifest = &contents->manifest;
    struct state_batch *batch = state_batch_new();
    for (const char *const *prefix = archived_prefixes; *prefix; prefix++) {
        for (const struct manifest_record *record = NULL;
             (record = manifest_next(manifest, *prefix, record));) {
            if (is_within(record, *prefix, contents_end(contents)))
                state_put(batch, record->key, record->value, record->size);
        }
    }
    for (size_t i = 0; i < contents->count; i++) {
        const struct manifest_record *record =
            manifest_find(manifest, file_record_key(contents->files[i].end).text);
        if (record && !is_downloaded(contents, i))
            state_put(batch, record->key, record->value, record->size);
    }
    rebuild_mark_put(batch, rebuild_mark_of(contents));
    return state_commit_now(state, batch, err);
}

/* The whole */

static bool load_whole_history(struct archive_contents *contents, struct remote *remote,
                               struct error *err)
{
    return contents_load(contents, remote, err) &&
           (!contents->gap.message[0] ||
            fail(err, "%s; put it back, or move all later pieces away to go on without them",
                 contents->gap.message));
}

static enum read_status try_rebuild(struct archive_contents *contents, struct remote *remote,
                                    struct read_cache *cache, const char *staging,
                                    struct error *err)
{
    if (!disk_remove_tree(staging, err) || !load_whole_history(contents, remote, err))
        return READ_UNAVAILABLE;
    enum read_status status = READ_OK;
    for (size_t i = 0; status == READ_OK && i < contents->count; i++) {
        if (is_downloaded(contents, i))
            status = download_file(cache, &contents->files[i], staging, err);
    }
    return status;
}

static bool rebuild(struct remote *remote, struct read_cache *cache, const char *staging,
                    struct state *state, struct error *err)
{
    struct archive_contents contents = {0};
    enum read_status status = READ_DAMAGED;
    for (int attempt = 0; status == READ_DAMAGED && attempt < ATTEMPTS; attempt++)
        status = try_rebuild(&contents, remote, cache, staging, err);
    bool ok = status == READ_OK && (!contents.count || commit_records(&contents, state, err));
    if (ok && contents.count)
        log_info("rebuilt the data folder from %s, which has %zu file%s, up to %s:%" PRIu64,
                 remote_url(remote), contents.count, contents.count == 1 ? "" : "s",
                 contents.files[contents.count - 1].name, contents_end(&contents).offset);
    contents_free(&contents);
    return ok || fail_wrap(err, "the data folder is empty, and cannot be rebuilt from the archive");
}

/* A folder "N.new" without a record is only what a kill has left of a first timeline. */
static bool has_timeline_folder(const char *binlog_folder)
{
    DIR *folder = opendir(binlog_folder);
    if (!folder)
        return errno != ENOENT;
    bool has_one = false;
    for (struct dirent *entry; !has_one && (entry = readdir(folder));)
        has_one = entry->d_name[0] != '.' && strcmp(entry->d_name, "1" DISK_UNFINISHED_SUFFIX) != 0;
    closedir(folder);
    return has_one;
}

static bool install(const char *staging, const char *binlog_folder, struct error *err)
{
    if (access(staging, F_OK) != 0 || has_timeline_folder(binlog_folder))
        return true;
    return disk_remove_tree(binlog_folder, err) &&
           (rename(staging, binlog_folder) == 0 || fail_errno(err, "cannot rename %s", staging)) &&
           disk_sync_parent(binlog_folder, err);
}

bool rebuild_if_empty(struct remote *remote, struct read_cache *cache, const char *binlog_folder,
                      struct state *state, struct error *err)
{
    char *staging = xasprintf("%s" DISK_UNFINISHED_SUFFIX, binlog_folder);
    bool is_empty = !record_last_timeline(state) && !has_timeline_folder(binlog_folder);
    bool ok = (!is_empty || rebuild(remote, cache, staging, state, err)) &&
              install(staging, binlog_folder, err);
    free(staging);
    return ok;
}
