/* Archives the durable end of the log as pieces, one in each interval in which it has grown. */
#include "store/archive/writer.h"

#include "common/clock.h"
#include "common/mem.h"

/*
 * A quiet primary may take days to fill a file, and a rebuild needs a request for each piece. So a
 * long run of small pieces is replaced by one.
 */
#define MERGE_COUNT 128
#define MERGE_BYTES_MAX (8 * MIB)

/* The files that are in pieces */

static struct pieced_file *last_pieced(const struct archive_writer *writer)
{
    return TAILQ_LAST(&writer->piece.files, pieced_files);
}

static void add_piece(struct archive_writer *writer, struct log_position end,
                      struct piece_size piece)
{
    struct pieced_file *file = last_pieced(writer);
    if (!file || compare_files(file->end, end) != 0) {
        file = xcalloc(1, sizeof *file);
        TAILQ_INSERT_TAIL(&writer->piece.files, file, link);
    }
    while (file->count && file->pieces[file->count - 1].start >= piece.start)
        file->count--;
    file->pieces = array_grow(file->pieces, &file->capacity, file->count + 1, sizeof piece);
    file->pieces[file->count++] = piece;
    file->end = end;
}

void pieces_forget_through(struct archive_writer *writer, struct log_position end)
{
    for (struct pieced_file *file = TAILQ_FIRST(&writer->piece.files), *next;
         file && log_position_compare(file->end, end) <= 0; file = next) {
        next = TAILQ_NEXT(file, link);
        TAILQ_REMOVE(&writer->piece.files, file, link);
        spool_release(file->spool);
        free(file->pieces);
        free(file);
    }
}

void pieces_load(struct archive_writer *writer, const struct archive_contents *contents)
{
    pieces_forget_through(writer, (struct log_position){UINT32_MAX, UINT32_MAX, 0});
    for (const struct archived_file *file = contents->files;
         contents->count && file < contents->files + contents->count; file++) {
        for (size_t i = 0; i < file->segment_count; i++) {
            const struct segment *segment = &file->segments[i];
            if (!segment->is_whole)
                add_piece(writer, file->end,
                          (struct piece_size){segment->start, segment->stored_size});
        }
    }
}

static struct pieced_file *find_pieced(const struct archive_writer *writer,
                                       const struct binlog_file *file)
{
    struct pieced_file *pieced;
    TAILQ_FOREACH (pieced, &writer->piece.files, link) {
        if (compare_files(pieced->end, binlog_file_position(file, 0)) == 0)
            break;
    }
    return pieced;
}

struct spool *pieces_take_spool(struct archive_writer *writer, const struct binlog_file *file)
{
    struct pieced_file *pieced = find_pieced(writer, file);
    struct spool *spool = pieced ? pieced->spool : NULL;
    if (pieced)
        pieced->spool = NULL;
    return spool;
}

/* The next piece */

/* Where the archive ends once all that is staged is committed. */
static struct log_position staged_end(const struct archive_writer *writer)
{
    struct log_position end = writer->archive->end, whole = writer->manifest.extent.last_whole;
    return log_position_compare(whole, end) > 0 ? whole : end;
}

struct binlog_file *pieces_next(const struct archive_writer *writer, uint64_t *offset)
{
    struct log_position end = staged_end(writer);
    struct binlog_file *file = store_file_from(writer->store, end);
    *offset = file && compare_files(binlog_file_position(file, 0), end) == 0 ? end.offset : 0;
    if (!file || *offset < store_durable_size(writer->store, file))
        return file;
    *offset = 0;
    return store_file_after(writer->store, file);
}

/* The first of the run must be small too, or a merged piece would be merged again and again. */
static uint64_t start_after_merging(const struct archive_writer *writer,
                                    const struct binlog_file *file, uint64_t start, uint64_t end)
{
    const struct pieced_file *pieced = find_pieced(writer, file);
    if (!pieced || pieced->count < MERGE_COUNT || writer_is_hurried(writer))
        return start;
    const struct piece_size *run = &pieced->pieces[pieced->count - MERGE_COUNT];
    uint64_t bytes = end - run[0].start;
    return bytes <= MERGE_BYTES_MAX && run[1].start - run[0].start < bytes / 4 ? run[0].start
                                                                               : start;
}

/* What this leaves behind does no harm, and goes with the file's other pieces. */
static void delete_merged(const struct upload_source *source)
{
    struct segment_file file = segment_file_of(binlog_handle_file(source->handle));
    struct object_listing listing;
    struct error ignored;
    char *folder = segment_pieces_folder(file);
    bool is_listed = remote_list_now(source->remote, folder, &listing, &ignored);
    free(folder);
    for (struct object_entry *entry = listing.items;
         is_listed && entry < listing.items + listing.count; entry++) {
        struct segment piece;
        bool is_piece = segment_parse_piece(file, entry->key, entry->size, &piece);
        if (is_piece)
            free(piece.key);
        if (is_piece && piece.start >= source->start && piece.end < source->end)
            continue;
        free(entry->key);
        entry->key = NULL;
    }
    UNUSED bool are_deleted = is_listed && remote_delete_all(source->remote, &listing, &ignored);
    object_listing_free(&listing);
}

static void run_piece(void *arg)
{
    struct archive_writer *writer = arg;
    struct archive_task *task = &writer->piece.task;
    task->ok = upload_piece(&writer->piece.source, &writer->piece.stored_size, &task->err);
    if (task->ok && writer->piece.is_merged)
        delete_merged(&writer->piece.source);
}

static void finish_piece(void *arg)
{
    struct archive_writer *writer = arg;
    struct archive *archive = writer->archive;
    const struct upload_source *source = &writer->piece.source;
    struct log_position end = binlog_file_position(binlog_handle_file(source->handle), source->end);
    if (writer_end_task(writer, &writer->piece.task)) {
        if (log_position_compare(end, archive->extent.last_whole) > 0) {
            add_piece(writer, end, (struct piece_size){source->start, writer->piece.stored_size});
            if (!last_pieced(writer)->spool)
                last_pieced(writer)->spool = spool_share(source->spool);
        }
        archive_note_end(archive, end, writer->piece.state);
        /* Without a state the file was finished, and the next one is due already. */
        if (writer->piece.state)
            writer->behind_since_ms = writer->piece.later_since_ms;
        else
            writer->piece.due_ms = 0;
    }
    spool_release(source->spool);
    gtid_set_free(writer->piece.state);
    binlog_close(writer->piece.handle);
    writer->piece.handle = NULL;
    writer_advance(writer);
}

static struct spool *spool_for(const struct archive_writer *writer, const struct binlog_file *file)
{
    const struct pieced_file *pieced = find_pieced(writer, file);
    return pieced && pieced->spool ? spool_share(pieced->spool) : spool_new(file->timeline->folder);
}

static void start_piece(struct archive_writer *writer, struct binlog_file *file, uint64_t offset)
{
    struct archive *archive = writer->archive;
    uint64_t end = store_durable_size(writer->store, file);
    uint64_t start = start_after_merging(writer, file, offset, end);
    bool is_newest = file == store_newest_file(writer->store);
    writer->piece.handle = binlog_open(file);
    writer->piece.source = (struct upload_source){
        archive->remote, archive->cache, writer->piece.handle, start, end, spool_for(writer, file)};
    writer->piece.is_merged = start < offset;
    writer->piece.state = is_newest ? gtid_set_copy(store_durable_state(writer->store)) : NULL;
    writer->piece.due_ms = steady_ms() + archive->interval_ms;
    writer->piece.later_since_ms = 0;
    task_start(&writer->piece.task, archive->prompt, run_piece, finish_piece, writer);
}

/* Whether the file's announcement is committed. If there is none, it stages one. */
static bool is_announced(struct archive_writer *writer, const struct binlog_file *file,
                         uint64_t offset)
{
    struct log_position position = binlog_file_position(file, 0);
    struct file_key key = open_record_key(position);
    if (!manifest_find(&writer->manifest.records, key.text)) {
        struct buf value = {0};
        buf_put(&value, file->name, strlen(file->name) + 1);
        buf_put_u64(&value, offset ? 0 : staged_end(writer).offset);
        stage_put(writer, key.text, &value);
        stage_trash(writer, segment_pieces_folder(segment_file_of(file)), false);
        buf_free(&value);
        writer->piece.announcement = writer->manifest.staged;
    }
    if (!writer->manifest.extent.first.timeline) {
        writer->manifest.extent.first = position;
        writer->piece.announcement = ++writer->manifest.staged;
    }
    return writer->manifest.is_ours && writer->manifest.committed >= writer->piece.announcement;
}

void pieces_advance(struct archive_writer *writer)
{
    uint64_t offset;
    struct binlog_file *file = pieces_next(writer, &offset);
    if (!file || !writer_may_start(writer, &writer->piece.task))
        return;
    /* A finished file without pieces goes up whole as soon, but a stop waits only for pieces. */
    if (offset == 0 && file != store_newest_file(writer->store) && !writer->is_stopping)
        return;
    /* A file that has grown since it was whole may have its old pieces in the trash. */
    if (compare_files(binlog_file_position(file, 0), writer->manifest.extent.last_whole) == 0 &&
        writer->trash.task.is_running)
        return;
    if (!is_announced(writer, file, offset))
        return;
    bool is_last_piece = file != store_newest_file(writer->store);
    if (steady_ms() < writer->piece.due_ms && !is_last_piece && !writer_is_hurried(writer))
        writer_wake_at(writer, writer->piece.due_ms);
    else
        start_piece(writer, file, offset);
}
