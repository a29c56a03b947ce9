/* Handles to stored binlogs: how long a file lives, and how its reads stay off the loop. */
#include "store/storage.h"

#include "common/mem.h"

#include <assert.h>
#include <inttypes.h>
#include <stdatomic.h>

struct stored_file {
    struct binlog_file file;
    const struct storage *storage;
    struct open_files *open_files; /* or NULL */
    char *label;
    atomic_bool is_retired; /* file.is_purged, for workers */

    /* While it has handles. */
    size_t handle_count;
    void *source;
    LIST_ENTRY(stored_file) link;
};

struct binlog_handle {
    struct stored_file *stored;
    struct cold_read *cold_read; /* or NULL */
};

/* The worker's bytes are handed out as they are, so a reader advances even if nothing is cached. */
struct cold_read {
    struct event_base *loop;
    struct jobs jobs;
    void (*done)(void *arg);
    void *arg;

    struct binlog_handle *handle; /* its own, since it may outlive the reader's */
    uint64_t offset;
    size_t size;
    uint8_t *bytes;
    enum read_status status;
    struct error failure;
};

/* Files */

static struct stored_file *stored_file_of(const struct binlog_file *file)
{
    return CONTAINER_OF(file, struct stored_file, file);
}

struct binlog_file *binlog_file_new(const struct storage *storage, struct open_files *open_files,
                                    char *label, const char *name)
{
    struct stored_file *stored = xmalloc(sizeof *stored);
    *stored = (struct stored_file){
        .file = {.name = label + strlen(label) - strlen(name), .label = label},
        .storage = storage,
        .open_files = open_files,
        .label = label,
    };
    return &stored->file;
}

static void free_if_unused(struct stored_file *stored)
{
    if (!stored->file.is_purged || stored->handle_count)
        return;
    gtid_set_free(stored->file.header.opening);
    archived_copy_free(stored->file.archived);
    free(stored->file.defect);
    free(stored->label);
    free(stored);
}

void binlog_file_retire(struct binlog_file *file)
{
    struct stored_file *stored = stored_file_of(file);
    stored->is_retired = file->is_purged = true;
    free_if_unused(stored);
}

bool binlog_file_is_open(const struct binlog_file *file)
{
    return stored_file_of(file)->handle_count > 0;
}

/* The storage of archived files while no archive is set up. Its source is the file's label. */

static void *unreachable_open(const struct binlog_file *file)
{
    return xstrdup(file->label);
}

static enum read_status unreachable_read_cached(void *label UNUSED, uint64_t offset UNUSED,
                                                void *bytes UNUSED, size_t size UNUSED, size_t *got)
{
    *got = 0;
    return READ_COLD;
}

static enum read_status unreachable_read(void *label, uint64_t offset UNUSED, void *bytes UNUSED,
                                         size_t size UNUSED, size_t *got, struct error *err)
{
    *got = 0;
    error_set(err, 0, "%s is only in the archive, and archive.url is not set", (char *)label);
    return READ_UNAVAILABLE;
}

static const struct storage unreachable_storage = {
    .open = unreachable_open,
    .close = free,
    .read_cached = unreachable_read_cached,
    .read = unreachable_read,
};

/* Handles */

struct binlog_handle *binlog_open(struct binlog_file *file)
{
    struct stored_file *stored = stored_file_of(file);
    if (stored->handle_count++ == 0) {
        const struct storage *archive = stored->open_files ? stored->open_files->archive : NULL;
        if (file->archived)
            stored->storage = archive ? archive : &unreachable_storage;
        stored->source = stored->storage->open(file);
        if (stored->open_files)
            LIST_INSERT_HEAD(&stored->open_files->members, stored, link);
    }
    return xmemdup(&(struct binlog_handle){.stored = stored}, sizeof(struct binlog_handle));
}

static void close_source(struct stored_file *stored)
{
    const struct lanes *lanes = stored->open_files ? stored->open_files->lanes : NULL;
    if (stored->open_files)
        LIST_REMOVE(stored, link);
    /* Closing a purged file frees its blocks, which takes too long for the lane of the clients. */
    if (lanes)
        lane_submit(stored->file.is_purged ? lanes->background : lanes->read,
                    stored->storage->close, NULL, stored->source);
    else
        stored->storage->close(stored->source);
    stored->source = NULL;
}

static void cold_read_release(void *arg)
{
    struct cold_read *read = arg;
    binlog_close(read->handle);
    free(read->bytes);
    free(read);
}

void binlog_cancel_fetch(struct binlog_handle *handle)
{
    struct cold_read *read = handle->cold_read;
    handle->cold_read = NULL;
    if (read)
        free_later(read->loop, &read->jobs, cold_read_release, read);
}

void binlog_close(struct binlog_handle *handle)
{
    if (!handle)
        return;
    struct stored_file *stored = handle->stored;
    binlog_cancel_fetch(handle);
    free(handle);
    if (--stored->handle_count)
        return;
    close_source(stored);
    free_if_unused(stored);
}

void open_files_detach(struct open_files *open_files)
{
    for (struct stored_file *stored; (stored = LIST_FIRST(&open_files->members));) {
        LIST_REMOVE(stored, link);
        stored->open_files = NULL;
    }
}

struct binlog_file *binlog_handle_file(const struct binlog_handle *handle)
{
    return &handle->stored->file;
}

void *binlog_handle_source(const struct binlog_handle *handle)
{
    return handle->stored->source;
}

struct reader binlog_outline(const struct binlog_handle *handle)
{
    const struct stored_file *stored = handle->stored;
    return stored->storage->outline ? stored->storage->outline(stored->source) : (struct reader){0};
}

struct lane *binlog_lane(const struct binlog_handle *handle, struct lane *usual)
{
    const struct stored_file *stored = handle->stored;
    const struct lanes *lanes = stored->open_files ? stored->open_files->lanes : NULL;
    return stored->file.archived && lanes && lanes->archive ? lanes->archive : usual;
}

/* Reads that block */

enum read_status binlog_read_some(const struct binlog_handle *handle, uint64_t offset, void *bytes,
                                  size_t size, size_t *got, struct error *err)
{
    const struct stored_file *stored = handle->stored;
    *got = 0;
    enum read_status status = stored->storage->read(stored->source, offset, bytes, size, got, err);
    if (status != READ_DAMAGED || !stored->is_retired || !stored->file.timeline)
        return status;
    error_set(err, 0, "%s has been purged", stored->label);
    return READ_UNAVAILABLE;
}

enum read_status binlog_read(const struct binlog_handle *handle, uint64_t offset, void *bytes,
                             size_t size, struct error *err)
{
    size_t got;
    enum read_status status = binlog_read_some(handle, offset, bytes, size, &got, err);
    if (status != READ_OK || got == size)
        return status;
    error_set(err, 0, "%s is cut short at offset %" PRIu64, handle->stored->label, offset + got);
    return READ_DAMAGED;
}

/* Reads for the loop */

static void run_cold_read(void *arg)
{
    struct cold_read *read = arg;
    const struct stored_file *stored = read->handle->stored;
    read->bytes = xmalloc(read->size);
    read->status = binlog_read(read->handle, read->offset, read->bytes, read->size, &read->failure);
    /* Whoever asks for less only wants a look at one event. */
    if (read->status == READ_OK && read->size >= EVENT_WHOLE_MAX)
        stored->storage->read_ahead(stored->source, read->offset + read->size);
}

static void finish_cold_read(void *arg)
{
    const struct cold_read *read = arg;
    read->done(read->arg);
}

void binlog_fetch(struct binlog_handle *handle, uint64_t offset, size_t size,
                  void (*done)(void *arg), void *arg)
{
    assert(size > 0);
    binlog_cancel_fetch(handle);
    struct lane *lane = binlog_lane(handle, handle->stored->open_files->lanes->read);
    struct cold_read *read = handle->cold_read = xmalloc(sizeof *read);
    *read = (struct cold_read){.loop = lane_loop(lane),
                               .done = done,
                               .arg = arg,
                               .handle = binlog_open(&handle->stored->file),
                               .offset = offset,
                               .size = size};
    jobs_add(&read->jobs, lane_submit(lane, run_cold_read, finish_cold_read, read));
}

static enum read_status take_cold_read(struct binlog_handle *handle, void *bytes, size_t size,
                                       size_t *got, struct error *err)
{
    const struct cold_read *read = handle->cold_read;
    enum read_status status = read->status;
    *got = MIN(size, read->size);
    if (status == READ_OK)
        memcpy(bytes, read->bytes, *got);
    else
        *err = read->failure;
    binlog_cancel_fetch(handle);
    return status;
}

enum read_status binlog_read_cached(struct binlog_handle *handle, uint64_t offset, void *bytes,
                                    size_t size, size_t *got, struct error *err)
{
    const struct cold_read *read = handle->cold_read;
    if (unlikely(read)) {
        if (read->offset == offset && !jobs_are_pending(&read->jobs))
            return take_cold_read(handle, bytes, size, got, err);
        binlog_cancel_fetch(handle);
    }
    const struct stored_file *stored = handle->stored;
    enum read_status status =
        stored->storage->read_cached(stored->source, offset, bytes, size, got);
    return status == READ_OK && *got >= MIN(size, EVENT_WHOLE_MAX) ? READ_OK : READ_COLD;
}
