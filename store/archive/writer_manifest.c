/* Stages and commits changes to the manifest, and deletes the objects that it calls trash. */
#include "store/archive/writer.h"

#include "common/mem.h"
#include "store/timeline_record.h"

#define TRASH_BATCH 256

/* Staging */

void stage_put(struct archive_writer *writer, const char *key, const struct buf *value)
{
    writer->manifest.staged += manifest_put(&writer->manifest.records, key, value->data, value->len,
                                            &writer->manifest.changes);
}

void stage_delete(struct archive_writer *writer, const char *key)
{
    writer->manifest.staged +=
        manifest_delete(&writer->manifest.records, key, &writer->manifest.changes);
}

void stage_trash(struct archive_writer *writer, char *key, bool is_trash)
{
    char *record_key = xasprintf(TRASH_PREFIX "%s", key);
    if (is_trash)
        stage_put(writer, record_key, &(struct buf){0});
    else
        stage_delete(writer, record_key);
    writer->trash.has_any |= is_trash;
    free(record_key);
    free(key);
}

static bool stage_state_record(void *arg, const char *key, struct reader value)
{
    struct archive_writer *writer = arg;
    const struct archive *archive = writer->archive;
    /* The current timeline's checkpoint changes all the time, and only saves a start some work. */
    if (strncmp(key, CHECKPOINT_PREFIX, strlen(CHECKPOINT_PREFIX)) == 0 &&
        strtoul(key + strlen(CHECKPOINT_PREFIX), NULL, 10) >= store_timeline_count(writer->store)) {
        stage_delete(writer, key);
        return true;
    }
    struct buf record = {0};
    buf_put(&record, value.at, value.left);
    if (strcmp(key, CHOICE_PREFIX) == 0 && !remote_recipients(archive->remote)->count)
        archive->host.strip_account(&record);
    stage_put(writer, key, &record);
    buf_free(&record);
    return true;
}

static void stage_state_deletions(struct archive_writer *writer, const char *prefix)
{
    struct buf value = {0};
    const struct manifest_record *kept = NULL;
    for (const struct manifest_record *record;
         (record = manifest_next(&writer->manifest.records, prefix, kept)); value.len = 0) {
        if (state_get(writer->archive->host.state, record->key, &value))
            kept = record; /* a deletion moves only the records after it */
        else
            stage_delete(writer, record->key);
    }
    buf_free(&value);
}

void stage_state(struct archive_writer *writer)
{
    writer->manifest.compare_state_at_ms = 0;
    if (!store_current(writer->store))
        return;
    for (const char *const *prefix = archived_prefixes; *prefix; prefix++) {
        state_scan(writer->archive->host.state, *prefix, stage_state_record, writer);
        stage_state_deletions(writer, *prefix);
    }
}

bool staged_file(const struct archive_writer *writer, struct log_position file,
                 struct file_record *record)
{
    const struct manifest_record *found =
        manifest_find(&writer->manifest.records, file_record_key(file).text);
    struct error ignored; /* the load has checked every record */
    *record = (struct file_record){0};
    return found && manifest_read_file(found, record, &ignored);
}

void stage_file_removal(struct archive_writer *writer, struct log_position file, bool is_trash)
{
    struct archive_totals *totals = &writer->manifest.extent.whole;
    struct file_record record;
    if (staged_file(writer, file, &record)) {
        totals->files--;
        totals->log_bytes -= record.size;
        totals->stored_bytes -= record.archived->stored_size;
        struct segment_file place = {.timeline = file.timeline, .name = record.name};
        for (; is_trash && record.archived->version; record.archived->version--)
            stage_trash(writer, segment_of_whole(place, record.size, record.archived).key, true);
        stage_delete(writer, file_record_key(file).text);
    }
    file_record_clear(&record);
}

/* A kill may have kept an earlier deletion from the manifest, so this looks at every file. */
static void stage_deleted_history(struct archive_writer *writer)
{
    struct log_position through = writer->manifest.delete_through;
    struct buf files = {0};
    for (const struct manifest_record *record = NULL;
         (record = manifest_next(&writer->manifest.records, FILE_RECORD_PREFIX, record));) {
        struct log_position file = manifest_position(record);
        if (compare_files(file, through) <= 0)
            buf_put(&files, &file, sizeof file);
    }
    for (size_t at = 0; at < files.len; at += sizeof through)
        stage_file_removal(writer, *(struct log_position *)(files.data + at), true);
    buf_free(&files);
    through.file++;
    writer->manifest.extent.first =
        binlog_file_position(store_file_from(writer->store, through), 0);
    writer->manifest.delete_through = (struct log_position){0};
}

/* Committing */

static void run_commit(void *arg)
{
    struct archive_writer *writer = arg;
    struct archive_task *task = &writer->manifest.task;
    writer->manifest.status =
        manifest_store(writer->archive->remote, &writer->manifest.entry, &task->err);
    task->ok = writer->manifest.status == OBJECT_OK;
}

static void note_committed(struct archive_writer *writer)
{
    struct archive *archive = writer->archive;
    writer->manifest.is_ours = true;
    writer->manifest.committed = writer->manifest.entry_changes;
    archive->extent = writer->manifest.entry_extent;
    if (log_position_compare(archive->extent.last_whole, archive->end) > 0)
        archive_note_end(archive, archive->extent.last_whole, NULL);
    pieces_forget_through(writer, archive->extent.last_whole);
}

static void finish_commit(void *arg)
{
    struct archive_writer *writer = arg;
    struct archive_task *task = &writer->manifest.task;
    if (writer->manifest.status == OBJECT_CONFLICT) {
        task->is_running = false;
        error_set(&task->err, 0,
                  "another relay has begun to write to %s; give each a prefix of its own",
                  remote_url(writer->archive->remote));
        writer_refuse(writer, &task->err);
        return;
    }
    bool has_lost_base = writer->manifest.status == OBJECT_MISSING;
    if (has_lost_base)
        writer->manifest.records.base = 0; /* so the next entry holds every record */
    if (writer_end_task(writer, task) || has_lost_base)
        buf_free(&writer->manifest.entry.plain);
    if (task->ok && writer->state == WRITER_WRITING)
        note_committed(writer);
    writer_advance(writer);
}

void commit_advance(struct archive_writer *writer)
{
    if (writer->manifest.committed == writer->manifest.staged ||
        !writer_may_start(writer, &writer->manifest.task))
        return;
    if (!writer->manifest.entry.plain.len) {
        stage_state(writer);
        if (writer->manifest.delete_through.timeline)
            stage_deleted_history(writer);
        writer->manifest.entry = manifest_seal(
            &writer->manifest.records, writer->archive->host.uuid, &writer->manifest.changes);
        writer->manifest.entry_extent = writer->manifest.extent;
        writer->manifest.entry_changes = writer->manifest.staged;
    }
    task_start(&writer->manifest.task, writer->archive->prompt, run_commit, finish_commit, writer);
}

/* Trash */

static bool delete_folder(struct remote *remote, const char *folder, struct error *err)
{
    struct object_listing objects;
    bool ok =
        remote_list_now(remote, folder, &objects, err) && remote_delete_all(remote, &objects, err);
    object_listing_free(&objects);
    return ok;
}

static void run_trash(void *arg)
{
    struct archive_writer *writer = arg;
    struct archive_task *task = &writer->trash.task;
    struct remote *remote = writer->archive->remote;
    struct object_entry singles[TRASH_BATCH];
    struct object_listing objects = {.items = singles};
    lane_lower_priority();
    task->ok = true;
    for (size_t i = 0; task->ok && i < writer->trash.keys.count; i++) {
        char *key = writer->trash.keys.items[i] + strlen(TRASH_PREFIX);
        /* No part of a key begins with a dot, and ".." would lead out of a file:// archive. */
        if (strstr(key, "/."))
            continue;
        if (strncmp(key, PIECES_FOLDER, strlen(PIECES_FOLDER)) == 0)
            task->ok = delete_folder(remote, key, &task->err);
        else if (strncmp(key, WHOLE_FOLDER, strlen(WHOLE_FOLDER)) == 0)
            singles[objects.count++] = (struct object_entry){.key = key};
    }
    task->ok = task->ok && remote_delete_all(remote, &objects, &task->err);
}

/* That the trash is gone is worth no entry of its own, and goes with the next. */
static void finish_trash(void *arg)
{
    struct archive_writer *writer = arg;
    struct texts *keys = &writer->trash.keys;
    bool ok = writer->is_stopping ? writer->trash.task.ok : task_end(&writer->trash.task);
    for (size_t i = 0; i < keys->count; i++) {
        if (ok)
            manifest_delete(&writer->manifest.records, keys->items[i], &writer->manifest.changes);
        free(keys->items[i]);
    }
    free(keys->items);
    *keys = (struct texts){0};
    writer_advance(writer);
}

/* An upload that is under way may be of a key that is trash: a last piece, or an imported file. */
static bool may_upload_trash(const struct archive_writer *writer)
{
    const struct binlog_handle *piece = writer->piece.handle, *whole = writer->whole.handle;
    const struct archive_extent *extent = &writer->manifest.extent;
    return (piece && compare_files(binlog_file_position(binlog_handle_file(piece), 0),
                                   extent->last_whole) <= 0) ||
           (whole &&
            compare_files(binlog_file_position(binlog_handle_file(whole), 0), extent->first) < 0);
}

void trash_advance(struct archive_writer *writer)
{
    if (!writer->trash.has_any || writer->manifest.committed < writer->manifest.staged ||
        may_upload_trash(writer) || !writer_may_start(writer, &writer->trash.task))
        return;
    const struct manifest *records = &writer->manifest.records;
    const struct manifest_record *record = manifest_next(records, TRASH_PREFIX, NULL);
    if (!(writer->trash.has_any = record != NULL))
        return;
    struct texts *keys = &writer->trash.keys;
    keys->items = xcalloc(TRASH_BATCH, sizeof *keys->items);
    for (; record && keys->count < TRASH_BATCH;
         record = manifest_next(records, TRASH_PREFIX, record))
        keys->items[keys->count++] = xstrdup(record->key);
    task_start(&writer->trash.task, writer->archive->bulk, run_trash, finish_trash, writer);
}
