/*
 * Loads the archive, and decides whether this relay may write to it.
 *
 * It may if the archive is empty, or if it made the newest entry itself. A relay that was rebuilt
 * from the archive may take over, but the first writer might still be running: an idle one sends
 * nothing. So it waits until it has something to write, which a running writer would have too, and
 * takes over only if the archive then stays as it was at the rebuild.
 */
#include "store/archive/writer.h"

#include "common/clock.h"
#include "common/log.h"

#include <inttypes.h>

/* A running writer adds a piece within its interval, after the store's sync, and over a network. */
#define WATCH_MARGIN_MS 2000
#define WATCH_MAX_MS 10000

static const char *url_of(const struct archive_writer *writer)
{
    return remote_url(writer->archive->remote);
}

/* Checks */

bool claim_check_continues(const struct archive_writer *writer, struct error *err)
{
    struct log_position end = writer->archive->end, written = store_written(writer->store);
    const struct binlog_file *oldest = store_oldest_file(writer->store);
    const struct binlog_file *file = file_at_position(writer->store, end);
    if (!end.timeline || (file && file->size >= end.offset))
        return true;
    /* A data folder from a backup is behind, and the primary sends it the rest again. */
    if (written.timeline == end.timeline && compare_files(written, end) <= 0 &&
        compare_files(written, writer->manifest.extent.first) >= 0)
        return true;
    if (oldest && oldest->timeline->number == end.timeline && oldest->number == end.file + 1 &&
        log_position_compare(end, writer->manifest.extent.last_whole) == 0)
        return true;
    return fail(err,
                "%s ends at offset %" PRIu64 " of file %" PRIu32 " in timeline %" PRIu32
                ", and the data folder does not go on from there; set a new prefix, or start with "
                "an empty data folder to go on from the archive",
                url_of(writer), end.offset, end.file, end.timeline);
}

/* A kill can leave the records of files that archive.max_age has deleted. */
static bool check_has_archived_files(struct archive_writer *writer, struct error *err)
{
    struct store *store = writer->store;
    struct binlog_file *file;
    while ((file = store_oldest_file(store)) && file->archived &&
           compare_files(binlog_file_position(file, 0), writer->manifest.extent.first) < 0)
        store_purge_oldest(store);
    for (; file; file = store_file_after(store, file)) {
        struct file_key key = file_record_key(binlog_file_position(file, 0));
        if (file->archived && !manifest_find(&writer->manifest.records, key.text))
            return fail(err,
                        "%s does not have %s, which the relay has archived and freed; check "
                        "archive.url",
                        url_of(writer), file->name);
    }
    return true;
}

static bool refuse_second_writer(const struct archive_writer *writer, struct error *err)
{
    return fail(err,
                "another relay, with the uuid %s, is the writer of %s; give this one a prefix of "
                "its own or archive.read_only. If that relay is gone for good, start with an empty "
                "data folder",
                uuid_format(writer->claim.contents.manifest.writer).text, url_of(writer));
}

static bool choose_state(struct archive_writer *writer, enum writer_state *state, struct error *err)
{
    const struct archive_contents *contents = &writer->claim.contents;
    const struct archive_host *host = &writer->archive->host;
    struct rebuild_mark mark = rebuild_mark_of(contents);
    if (writer->claim.has_unnamed_files)
        return fail(err, "%s has binlogs but no manifest; put that back, or set a new prefix",
                    url_of(writer));
    if (!archive_check_timelines(writer->archive, contents, err))
        return false;
    *state = WRITER_WRITING;
    if (!mark.manifest_number || memcmp(contents->manifest.writer, host->uuid, UUID_SIZE) == 0)
        return true;
    if (writer->state == WRITER_WATCHING)
        return rebuild_marks_equal(mark, writer->claim.seen) || refuse_second_writer(writer, err);
    *state = WRITER_STANDBY;
    writer->claim.seen = mark;
    bool holds_nothing = !contents->count && !contents->gap.message[0];
    return holds_nothing || rebuild_marks_equal(mark, rebuild_mark_get(host->state)) ||
           refuse_second_writer(writer, err);
}

/* Taking over what was loaded */

/* A file that was announced, got no piece, and may never exist here would later look like a gap. */
static void drop_void_announcements(struct archive_writer *writer)
{
    for (const struct manifest_record *record = NULL;
         (record = manifest_next(&writer->manifest.records, OPEN_PREFIX, record));) {
        struct log_position file = manifest_position(record);
        if (compare_files(file, writer->archive->end) > 0 &&
            !file_at_position(writer->store, file)) {
            manifest_delete(&writer->manifest.records, record->key, &writer->manifest.changes);
            record = NULL;
        }
    }
}

static void adopt_contents(struct archive_writer *writer)
{
    struct archive *archive = writer->archive;
    struct archive_contents *contents = &writer->claim.contents;
    manifest_free(&writer->manifest.records);
    buf_free(&writer->manifest.changes);
    writer->manifest.records = contents->manifest;
    contents->manifest = (struct manifest){0};
    writer->manifest.is_ours =
        memcmp(writer->manifest.records.writer, archive->host.uuid, UUID_SIZE) == 0;
    writer->manifest.extent = archive->extent = extent_of(contents);
    writer->manifest.committed = writer->manifest.staged;
    writer->trash.has_any = true;
    pieces_load(writer, contents);
    archive_note_end(archive, contents_end(contents), NULL);
    if (log_position_compare(archive->end, store_durable(writer->store)) >= 0)
        writer->behind_since_ms = 0;
    if (contents->gap.message[0])
        log_error("%s; the relay stores it again", contents->gap.message);
    drop_void_announcements(writer);
    stage_state(writer);
}

static void judge(struct archive_writer *writer)
{
    struct error err;
    enum writer_state state;
    bool ok = choose_state(writer, &state, &err);
    if (ok)
        adopt_contents(writer);
    if (!ok || !claim_check_continues(writer, &err) || !check_has_archived_files(writer, &err)) {
        writer_refuse(writer, &err);
        return;
    }
    if (writer->state == WRITER_WATCHING) {
        log_info("taking over the archive %s, since no other relay writes to it", url_of(writer));
        writer->manifest.staged++;
    } else if (state == WRITER_WRITING) {
        log_info("archiving to %s", url_of(writer));
    }
    writer->state = state;
    struct archive_flush *flush;
    STAILQ_FOREACH (flush, &writer->flushes, link) {
        flush->changes = UINT64_MAX;
    }
}

/* The uploads of another relay that is still writing must be left alone. */
static bool may_sweep(const struct archive_writer *writer)
{
    const struct archive_contents *contents = &writer->claim.contents;
    return memcmp(contents->manifest.writer, writer->archive->host.uuid, UUID_SIZE) == 0 ||
           (writer->claim.watch_until_ms &&
            rebuild_marks_equal(rebuild_mark_of(contents), writer->claim.seen));
}

static void sweep_uploads(struct remote *remote)
{
    struct error err;
    if (remote_finish(remote_sweep(remote), &err) != OBJECT_OK)
        log_warning("unfinished uploads may remain in the archive: %s", err.message);
}

static void run_load(void *arg)
{
    struct archive_writer *writer = arg;
    struct archive_task *task = &writer->claim.task;
    struct remote *remote = writer->archive->remote;
    struct object_listing files = {0};
    task->ok = contents_load(&writer->claim.contents, remote, &task->err) &&
               (writer->claim.contents.manifest.number ||
                remote_list_now(remote, WHOLE_FOLDER, &files, &task->err));
    writer->claim.has_unnamed_files = files.count > 0;
    object_listing_free(&files);
    if (task->ok && may_sweep(writer))
        sweep_uploads(remote);
}

static void finish_load(void *arg)
{
    struct archive_writer *writer = arg;
    if (writer_end_task(writer, &writer->claim.task) && writer->state != WRITER_REFUSED)
        judge(writer);
    contents_free(&writer->claim.contents);
    writer_advance(writer);
}

static bool has_something_to_write(const struct archive_writer *writer)
{
    uint64_t offset;
    return pieces_next(writer, &offset) || whole_next(writer) ||
           writer->manifest.staged > writer->manifest.committed;
}

void claim_advance(struct archive_writer *writer)
{
    if (writer->state == WRITER_STANDBY && has_something_to_write(writer)) {
        writer->state = WRITER_WATCHING;
        writer->claim.watch_until_ms =
            steady_ms() + MIN(writer->archive->interval_ms + WATCH_MARGIN_MS, WATCH_MAX_MS);
    }
    if (writer->is_stopping ||
        (writer->state != WRITER_LOADING && writer->state != WRITER_WATCHING))
        return;
    if (steady_ms() < writer->claim.watch_until_ms)
        writer_wake_at(writer, writer->claim.watch_until_ms);
    else if (writer_may_start(writer, &writer->claim.task))
        task_start(&writer->claim.task, writer->archive->prompt, run_load, finish_load, writer);
}
