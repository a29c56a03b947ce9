/* Archives each finished file as one object, in an order that leaves the archive without a gap. */
#include "store/archive/writer.h"

#include "common/log.h"

#include <inttypes.h>

/* Imported files lie before the archive's first, and go up from the newest to the oldest. */
static struct binlog_file *file_before_first(const struct archive_writer *writer)
{
    struct binlog_file *before = NULL;
    for (struct binlog_file *file = store_oldest_file(writer->store);
         file && compare_files(binlog_file_position(file, 0), writer->manifest.extent.first) < 0;
         file = store_file_after(writer->store, file))
        before = file;
    return before;
}

struct binlog_file *whole_to_store_again(const struct archive_writer *writer)
{
    struct binlog_file *file = file_at_position(writer->store, writer->whole.again);
    return file && !file->archived ? file : NULL;
}

struct binlog_file *whole_next(const struct archive_writer *writer)
{
    const struct archive_extent *extent = &writer->manifest.extent;
    const struct binlog_file *newest = store_newest_file(writer->store);
    struct binlog_file *file = whole_to_store_again(writer);
    if (file)
        return file;
    file = store_file_from(writer->store,
                           extent->last_whole.timeline ? extent->last_whole : extent->first);
    if (file &&
        log_position_compare(binlog_file_position(file, file->size), extent->last_whole) <= 0)
        file = store_file_after(writer->store, file);
    if (!file || file == newest)
        file = file_before_first(writer);
    return file == newest ? NULL : file;
}

static void stage_whole(struct archive_writer *writer, const struct binlog_file *file,
                        const struct archived_copy *copy)
{
    struct archive_extent *extent = &writer->manifest.extent;
    struct log_position end = binlog_file_position(file, file->size);
    struct segment_file place = segment_file_of(file);
    stage_file_removal(writer, end, false);
    struct buf record = {0};
    file_record_encode_archived(file, copy, &record);
    stage_put(writer, file_record_key(end).text, &record);
    buf_free(&record);
    stage_trash(writer, segment_of_whole(place, file->size, copy).key, false);
    if (manifest_find(&writer->manifest.records, open_record_key(end).text)) {
        stage_delete(writer, open_record_key(end).text);
        stage_trash(writer, segment_pieces_folder(place), true);
    }

    extent->whole.files++;
    extent->whole.log_bytes += file->size;
    extent->whole.stored_bytes += copy->stored_size;
    if (!extent->first.timeline || compare_files(end, extent->first) < 0)
        extent->first = end;
    if (log_position_compare(end, extent->last_whole) > 0)
        extent->last_whole = end;
    if (compare_files(end, writer->whole.again) == 0)
        writer->whole.again = (struct log_position){0};
    log_debug("archived %s: %" PRIu64 " bytes as %" PRIu64, file->name, file->size,
              copy->stored_size);
}

static void run_whole(void *arg)
{
    struct archive_writer *writer = arg;
    struct archive_task *task = &writer->whole.task;
    lane_lower_priority();
    writer->whole.copy = upload_whole(&writer->whole.source, writer->whole.version, &task->err);
    task->ok = writer->whole.copy != NULL;
    spool_release(writer->whole.source.spool);
}

static void finish_whole(void *arg)
{
    struct archive_writer *writer = arg;
    const struct binlog_file *file = binlog_handle_file(writer->whole.handle);
    if (writer_end_task(writer, &writer->whole.task) && !file->is_purged)
        stage_whole(writer, file, writer->whole.copy);
    archived_copy_free(writer->whole.copy);
    binlog_close(writer->whole.handle);
    writer->whole.handle = NULL;
    writer_advance(writer);
}

void whole_advance(struct archive_writer *writer)
{
    if (!writer_may_start(writer, &writer->whole.task))
        return;
    struct archive *archive = writer->archive;
    struct binlog_file *file = whole_next(writer);
    /* The frames of a file's last piece would come too late. */
    if (!file || (writer->piece.handle && binlog_handle_file(writer->piece.handle) == file))
        return;
    struct log_position position = binlog_file_position(file, 0);
    if (compare_files(position, writer->manifest.extent.first) < 0 && writer->trash.task.is_running)
        return;
    struct file_record earlier;
    writer->whole.version =
        staged_file(writer, position, &earlier) ? earlier.archived->version + 1 : 1;
    file_record_clear(&earlier);
    writer->whole.handle = binlog_open(file);
    writer->whole.source =
        (struct upload_source){archive->remote,      archive->cache,
                               writer->whole.handle, 0,
                               file->size,           pieces_take_spool(writer, file)};
    task_start(&writer->whole.task, archive->bulk, run_whole, finish_whole, writer);
}
