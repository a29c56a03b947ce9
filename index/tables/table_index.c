/*
 * Summarises a new file as its events arrive, which spares reading it again, and the rest on a
 * worker, the newest first. The summary of the newest file stays in memory, and that of a finished
 * one goes to a file of its own.
 */
#include "index/tables/table_index.h"

#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* A search reads this much in a few milliseconds. Less is not worth a summary, nor a job. */
#define WORTHWHILE_BYTES (2 * MIB)
#define JOB_BYTES (4 * MIB)

/* A file without a saved summary. */
struct unsummed_file {
    struct binlog_file *file; /* NULL once it is of no use, while a job still has this */
    struct buf stretches;
    uint64_t end;
    TAILQ_ENTRY(unsummed_file) link;
};

struct table_index {
    struct store *store;
    struct lane *lane;
    char *folder;
    struct store_observer observer;
    TAILQ_HEAD(unsummed_files, unsummed_file) files; /* in log order */
    struct jobs jobs;

    /* NULL, or the newest file while its events are taken as they come. */
    struct unsummed_file *live;
    struct summary_builder live_builder;

    /* The range that is being read. A worker owns these during a job. */
    struct unsummed_file *current; /* or NULL */
    struct binlog_handle *handle;
    struct summary_builder builder;
    struct event_stream stream;
    char *path; /* if the range ends a finished file */
    enum log_status status;
    struct error err;
};

/* The nonce keeps the summaries of another history apart. */
struct summary_name {
    char text[32];
};

static struct summary_name name_of(const struct binlog_file *file)
{
    struct summary_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRIu32, file->timeline->nonce,
             file->number);
    return name;
}

static char *path_of(const struct table_index *index, const struct binlog_file *file)
{
    return xasprintf("%s/%s", index->folder, name_of(file).text);
}

/* The list */

static struct unsummed_file *find(const struct table_index *index, const struct binlog_file *file)
{
    struct unsummed_file *entry;
    TAILQ_FOREACH (entry, &index->files, link) {
        if (entry->file == file)
            break;
    }
    return entry;
}

static struct unsummed_file *new_entry(struct binlog_file *file)
{
    struct unsummed_file *entry = xmalloc(sizeof *entry);
    *entry = (struct unsummed_file){file, .end = file->header.end};
    return entry;
}

static void forget(struct table_index *index, struct unsummed_file *entry)
{
    if (!entry)
        return;
    entry->file = NULL;
    if (entry == index->live)
        index->live = NULL;
    if (entry == index->current)
        return;
    TAILQ_REMOVE(&index->files, entry, link);
    buf_free(&entry->stretches);
    free(entry);
}

static bool is_finished(const struct table_index *index, const struct binlog_file *file)
{
    return file != store_newest_file(index->store);
}

static bool is_too_small(const struct table_index *index, const struct binlog_file *file)
{
    return is_finished(index, file) && file->size < WORTHWHILE_BYTES;
}

/* Reading */

static void start_next(struct table_index *index);

static void run_job(void *arg)
{
    struct table_index *index = arg;
    struct event_stream *stream = &index->stream;
    index->status =
        summary_build(&index->builder, stream, stream->read_bytes + JOB_BYTES, &index->err);
    if (index->status == LOG_END && index->path &&
        !(disk_make_folder(index->folder, &index->err) &&
          summary_save(index->path, &index->builder.stretches, &index->err)))
        index->status = LOG_UNAVAILABLE;
}

static void end_range(struct table_index *index)
{
    summary_builder_free(&index->builder);
    event_stream_free(&index->stream);
    binlog_close(index->handle);
    free(index->path);
    index->current = NULL;
}

/* A file that cannot be read gets no summary. A search that needs it then says what is wrong. */
static void finish_job(void *arg)
{
    struct table_index *index = arg;
    struct unsummed_file *entry = index->current;
    if (entry->file && index->status == LOG_OK) {
        jobs_add(&index->jobs, lane_submit(index->lane, run_job, finish_job, index));
        return;
    }
    if (entry->file && index->status != LOG_END)
        log_debug("no table summary until the next start: %s", index->err.message);
    bool goes_on = entry->file && index->status == LOG_END && !index->path;
    entry->end = index->builder.end;
    entry->stretches.len = 0;
    buf_put(&entry->stretches, index->builder.stretches.data, index->builder.stretches.len);
    end_range(index);
    if (!goes_on)
        forget(index, entry);
    start_next(index);
}

static void start_range(struct table_index *index, struct unsummed_file *entry)
{
    struct binlog_file *file = entry->file;
    index->current = entry;
    index->handle = binlog_open(file);
    index->path = is_finished(index, file) ? path_of(index, file) : NULL;
    index->builder = (struct summary_builder){.end = entry->end};
    buf_put(&index->builder.stretches, entry->stretches.data, entry->stretches.len);
    index->stream = event_stream_new((struct scratch_disk){.folder = file->timeline->folder});
    event_stream_seek(&index->stream, index->handle, entry->end,
                      store_durable_size(index->store, file));
    jobs_add(&index->jobs, lane_submit(index->lane, run_job, finish_job, index));
}

static void start_next(struct table_index *index)
{
    struct unsummed_file *entry = TAILQ_LAST(&index->files, unsummed_files);
    if (index->current || !entry)
        return;
    if (entry == index->live ||
        (!is_finished(index, entry->file) &&
         store_durable_size(index->store, entry->file) < entry->end + WORTHWHILE_BYTES))
        entry = TAILQ_PREV(entry, unsummed_files, link);
    if (entry)
        start_range(index, entry);
}

/* Following the store */

/* Leaves the rest to the worker, and all of it if the log no longer has what was summarised. */
static void end_live(struct table_index *index, uint64_t log_end)
{
    struct unsummed_file *entry = index->live;
    if (entry && entry->end > log_end) {
        entry->end = entry->file->header.end;
        entry->stretches.len = 0;
    }
    index->live = NULL;
    summary_builder_free(&index->live_builder);
    index->live_builder = (struct summary_builder){0};
}

static void on_tables_named(void *arg, const struct binlog_event *event, uint64_t txn_start)
{
    struct table_index *index = arg;
    struct summary_builder *builder = &index->live_builder;
    if (!index->live)
        return;
    if (txn_start < builder->txn_start || !summary_add_event(builder, event, txn_start)) {
        end_live(index, store_durable(index->store).offset);
    } else if (builder->stretches.len) {
        buf_put(&index->live->stretches, builder->stretches.data, builder->stretches.len);
        index->live->end = builder->end;
        builder->stretches.len = 0;
    }
}

static void on_durable_moved(void *index)
{
    start_next(index);
}

static void on_file_begun(void *arg, struct binlog_file *file)
{
    struct table_index *index = arg;
    struct unsummed_file *before = TAILQ_LAST(&index->files, unsummed_files),
                         *entry = new_entry(file);
    end_live(index, index->live ? index->live->file->size : 0);
    index->live = entry;
    index->live_builder.end = entry->end;
    if (before && before->file && is_too_small(index, before->file))
        forget(index, before);
    TAILQ_INSERT_TAIL(&index->files, entry, link);
    start_next(index);
}

static void on_file_imported(void *arg, struct binlog_file *file)
{
    struct table_index *index = arg;
    if (is_too_small(index, file))
        return;
    struct unsummed_file *entry = new_entry(file);
    TAILQ_INSERT_HEAD(&index->files, entry, link);
    start_next(index);
}

static void on_local_freed(void *index, struct binlog_file *file)
{
    forget(index, find(index, file));
}

static void delete_summary(void *path)
{
    unlink(path);
}

/* The lane runs its jobs in order, so this comes after a save that is under way. */
static void on_file_purged(void *arg, struct binlog_file *file)
{
    struct table_index *index = arg;
    forget(index, find(index, file));
    if (file->size >= WORTHWHILE_BYTES)
        lane_submit(index->lane, delete_summary, free, path_of(index, file));
}

/* For searches */

char *table_index_get(const struct table_index *index, const struct binlog_file *file,
                      struct buf *stretches)
{
    const struct unsummed_file *entry = find(index, file);
    if (entry && entry->end <= file->size)
        buf_put(stretches, entry->stretches.data, entry->stretches.len);
    return entry || !is_finished(index, file) || is_too_small(index, file) ? NULL
                                                                           : path_of(index, file);
}

uint64_t table_index_uncovered_bytes(const struct table_index *index)
{
    uint64_t bytes = 0;
    const struct unsummed_file *entry;
    TAILQ_FOREACH (entry, &index->files, link)
        bytes += entry->file ? entry->file->size - MIN(entry->end, entry->file->size) : 0;
    return bytes;
}

/* Opening and closing */

static bool is_of_finished_file(const struct table_index *index, const char *name)
{
    const char *dash = strchrnul(name, '-');
    uint32_t number = (uint32_t)strtoul(dash + (*dash != '\0'), NULL, 10);
    for (uint32_t timeline = store_timeline_count(index->store); timeline > 0; timeline--) {
        const struct binlog_file *file =
            timeline_find_number(store_timeline(index->store, timeline), number);
        if (file && strcmp(name_of(file).text, name) == 0)
            return is_finished(index, file);
    }
    return false;
}

static void list_unsummed_files(struct table_index *index)
{
    DIR *folder = opendir(index->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_name[0] != '.' && !is_of_finished_file(index, entry->d_name))
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    for (struct binlog_file *file = store_oldest_file(index->store); file;
         file = store_file_after(index->store, file)) {
        if (file->archived || file->defect || is_too_small(index, file) ||
            (folder && faccessat(dirfd(folder), name_of(file).text, F_OK, 0) == 0))
            continue;
        struct unsummed_file *entry = new_entry(file);
        TAILQ_INSERT_TAIL(&index->files, entry, link);
    }
    if (folder)
        closedir(folder);
}

struct table_index *table_index_open(const char *index_folder, struct store *store,
                                     struct lane *lane)
{
    struct table_index *index = xmalloc(sizeof *index);
    *index = (struct table_index){store, lane, xasprintf("%s/tables", index_folder),
                                  .observer = {.durable_moved = on_durable_moved,
                                               .file_begun = on_file_begun,
                                               .file_imported = on_file_imported,
                                               .local_freed = on_local_freed,
                                               .file_purged = on_file_purged,
                                               .arg = index}};
    TAILQ_INIT(&index->files);
    list_unsummed_files(index);
    store_observe(store, &index->observer);
    store_listen_for_tables(store, on_tables_named, index);
    start_next(index);
    return index;
}

void table_index_close(struct table_index *index)
{
    if (!index)
        return;
    store_unobserve(index->store, &index->observer);
    store_listen_for_tables(index->store, NULL, NULL);
    end_live(index, 0);
    for (struct unsummed_file *entry = TAILQ_FIRST(&index->files), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        forget(index, entry);
    }
    lane_await(index->lane, &index->jobs);
    free(index->folder);
    free(index);
}
