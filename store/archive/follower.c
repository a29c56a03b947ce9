/*
 * With archive.read_only: looks at the archive once in each interval, and appends what its writer
 * has added to the store, as the link to a primary would. So streams follow as they always do.
 */
#include "store/archive/archive_private.h"

#include "common/clock.h"
#include "common/mem.h"
#include "store/archive/download.h"
#include "store/archive/rebuild.h"
#include "store/timeline_record.h"

#include <event2/event.h>
#include <inttypes.h>

/* What one turn of the loop appends. */
#define CHUNK_BYTES (512 * KIB)

struct archive_follower {
    struct archive *archive;
    struct store *store;
    struct event *timer;
    struct archive_task task;
    struct jobs jobs; /* on the store and the state */
    bool has_just_failed;
    bool is_stopping;

    /* A worker owns these while the task runs. */
    struct archive_contents contents;
    struct download download;
    struct buf bytes; /* those before download.offset that the store has not been given */

    uint64_t large_event_left;
    uint64_t saved_manifest; /* the entry whose records are in the state */
    struct rebuild_mark saved_mark;
    struct archive_totals totals;
    uint64_t behind_since_ms; /* since when it has not been level with the archive, or 0 */
};

static void advance(struct archive_follower *follower);

/* Ends a round, as the task says it went. */
static void rest(struct archive_follower *follower)
{
    download_free(&follower->download);
    buf_free(&follower->bytes);
    follower->large_event_left = 0;
    if (follower->is_stopping)
        return;
    if (store_current(follower->store))
        store_rollback(follower->store);
    /* A piece may be gone because its file is whole now, so a first failure is not reported. */
    if (!follower->task.ok && !follower->has_just_failed) {
        follower->has_just_failed = true;
        timer_start(follower->timer, 0);
        return;
    }
    follower->has_just_failed = !task_end(&follower->task);
    timer_start(follower->timer, MAX(follower->archive->interval_ms, follower->task.pause_ms));
}

static void on_stored(void *arg, const struct error *failure)
{
    struct archive_follower *follower = arg;
    if (failure) {
        follower->task.ok = false;
        follower->task.err = *failure;
    }
    advance(follower);
}

/* Appending */

/* The store takes whole events, and the start of one only if that is large. */
static size_t appendable_size(struct archive_follower *follower)
{
    const struct buf *bytes = &follower->bytes;
    size_t size = MIN(follower->large_event_left, bytes->len);
    follower->large_event_left -= size;
    while (bytes->len - size >= EVENT_HEADER_SIZE) {
        size_t left = bytes->len - size, next = event_size(bytes->data + size);
        if (next < EVENT_HEADER_SIZE)
            return bytes->len; /* the store names the damage */
        if (next > left && left < EVENT_WHOLE_MAX)
            break;
        follower->large_event_left = next - MIN(next, left);
        size += MIN(next, left);
    }
    return size;
}

static bool append(struct archive_follower *follower, struct error *err)
{
    size_t size = appendable_size(follower);
    bool ok = !size || store_append(follower->store, follower->bytes.data, size, err);
    buf_consume(&follower->bytes, size);
    return ok;
}

static bool begin_timeline(struct archive_follower *follower, uint32_t number,
                           struct file_start file, struct error *err)
{
    const struct manifest *manifest = &follower->contents.manifest;
    if (number != store_timeline_count(follower->store) + 1)
        return fail(err,
                    "timeline %" PRIu32 " has no file any more; start with an empty data folder",
                    number - 1);
    struct timeline *next = manifest_read_timeline(manifest, number);
    struct timeline *ended = manifest_read_timeline(manifest, number - 1);
    struct timeline_start start = {.origin = next->origin,
                                   .nonce = next->nonce,
                                   .base = next->base,
                                   .hole = next->hole,
                                   .kept = ended ? ended->kept : NULL};
    jobs_add(&follower->jobs,
             store_begin_timeline(follower->store, &start, file, on_stored, follower));
    timeline_free(ended);
    timeline_free(next);
    return true;
}

/* Does nothing while the header is not all there. */
static bool begin_file(struct archive_follower *follower, struct error *err)
{
    const struct archived_file *file = follower->download.file;
    struct binlog_header header;
    enum parse_status status =
        binlog_header_parse(follower->bytes.data, follower->bytes.len, &header, err);
    if (status != PARSE_OK)
        return status == PARSE_NEED_MORE || fail_wrap(err, "refused the header of %s", file->name);
    gtid_set_free(header.opening);
    struct file_start start = {file->name, follower->bytes.data, header.end};
    bool ok = true;
    if (file->end.timeline == store_timeline_count(follower->store))
        jobs_add(&follower->jobs, store_begin_file(follower->store, start, on_stored, follower));
    else
        ok = begin_timeline(follower, file->end.timeline, start, err);
    buf_consume(&follower->bytes, header.end);
    return ok;
}

/* Downloading */

static void run_download(void *arg)
{
    struct archive_follower *follower = arg;
    follower->task.ok = download_read(&follower->download, CHUNK_BYTES, &follower->bytes,
                                      &follower->task.err) == READ_OK;
}

static void finish_download(void *arg)
{
    advance(arg);
}

/* Moves the download on to the next file with news. False if there is none, or on a failure. */
static bool find_news(struct archive_follower *follower)
{
    const struct archive_contents *contents = &follower->contents;
    struct log_position written = store_written(follower->store);
    struct read_cache *cache = follower->archive->cache;
    size_t at = contents->count;
    while (at > 0 && compare_files(contents->files[at - 1].end, written) > 0)
        at--;
    const struct archived_file *own = at ? &contents->files[at - 1] : NULL;
    bool has_later = at < contents->count;
    download_free(&follower->download);
    if (follower->bytes.len ||
        (written.timeline && (!own || compare_files(own->end, written) != 0 ||
                              (has_later && own->end.offset < written.offset))))
        return follower->task.ok = fail(&follower->task.err,
                                        "%s does not go on where the data folder ends; check "
                                        "archive.url, or start with an empty data folder",
                                        remote_url(follower->archive->remote));
    if (own && own->end.offset > written.offset)
        follower->download = (struct download){cache, own, .offset = written.offset};
    else if (has_later)
        follower->download = (struct download){cache, &contents->files[at], .offset = 0};
    return follower->download.file;
}

/* With this mark the relay may become the writer, if the present one is lost. */
static void note_level(struct archive_follower *follower)
{
    struct archive *archive = follower->archive;
    struct rebuild_mark mark = rebuild_mark_of(&follower->contents);
    archive_note_end(archive, mark.end, NULL);
    follower->behind_since_ms = 0;
    if (rebuild_marks_equal(mark, follower->saved_mark))
        return;
    struct state_batch *batch = state_batch_new();
    rebuild_mark_put(batch, mark);
    state_commit(archive->host.state, batch, NULL, NULL);
    follower->saved_mark = mark;
}

static void advance(struct archive_follower *follower)
{
    struct archive_task *task = &follower->task;
    const struct download *download = &follower->download;
    if (task->ok && !follower->is_stopping && follower->bytes.len) {
        bool is_begun = compare_files(download->file->end, store_written(follower->store)) == 0;
        task->ok = is_begun ? append(follower, &task->err) : begin_file(follower, &task->err);
    }
    if (jobs_are_pending(&follower->jobs))
        return;
    if (task->ok && !follower->is_stopping &&
        ((download->file && download->offset < download->file->end.offset) ||
         find_news(follower))) {
        lane_submit(follower->archive->prompt, run_download, finish_download, follower);
        return;
    }
    if (task->ok && !follower->is_stopping)
        note_level(follower);
    rest(follower);
}

/* What the manifest says */

static void follow_timelines(struct archive_follower *follower)
{
    struct store *store = follower->store;
    for (uint32_t number = 1; number <= store_timeline_count(store); number++) {
        struct timeline *own = store_timeline(store, number);
        struct timeline *archived = manifest_read_timeline(&follower->contents.manifest, number);
        if (archived && archived->nonce == own->nonce && own == store_current(store))
            store_describe_origin(store, &archived->origin, archived->base);
        else if (archived && archived->nonce == own->nonce &&
                 !gtid_set_equal(own->base, archived->base))
            store_set_base(store, own, archived->base);
        timeline_free(archived);
    }
}

/* No stream may cross a hole, so the files after one are appended only once it is known. */
static void on_records_saved(void *arg, const struct error *failure)
{
    struct archive_follower *follower = arg;
    struct archive_task *task = &follower->task;
    for (uint32_t number = 1;
         !failure && task->ok && number <= store_timeline_count(follower->store); number++)
        task->ok = file_holes_load(store_timeline(follower->store, number),
                                   follower->archive->host.state, &task->err);
    if (!failure && task->ok)
        follower->saved_manifest = follower->contents.manifest.number;
    on_stored(follower, failure);
}

/* The store keeps the records of timelines and checkpoints itself. */
static void save_records(struct archive_follower *follower)
{
    struct state_batch *batch = state_batch_new();
    for (const char *const *prefix = archived_prefixes; *prefix; prefix++) {
        if (strcmp(*prefix, TIMELINE_PREFIX) == 0 || strcmp(*prefix, CHECKPOINT_PREFIX) == 0)
            continue;
        state_delete_prefix(batch, *prefix);
        for (const struct manifest_record *record = NULL;
             (record = manifest_next(&follower->contents.manifest, *prefix, record));)
            state_put(batch, record->key, record->value, record->size);
    }
    jobs_add(&follower->jobs,
             state_commit(follower->archive->host.state, batch, on_records_saved, follower));
}

static void note_contents(struct archive_follower *follower)
{
    const struct archive_contents *contents = &follower->contents;
    struct archive *archive = follower->archive;
    archive->extent = extent_of(contents);
    follower->totals = (struct archive_totals){.files = contents->count};
    for (size_t i = 0; i < contents->count; i++) {
        follower->totals.log_bytes += contents->files[i].end.offset;
        for (size_t k = 0; k < contents->files[i].segment_count; k++)
            follower->totals.stored_bytes += contents->files[i].segments[k].stored_size;
    }
    for (const struct binlog_file *oldest;
         (oldest = store_oldest_file(follower->store)) != store_newest_file(follower->store) &&
         compare_files(binlog_file_position(oldest, 0), archive->extent.first) < 0;)
        store_purge_oldest(follower->store);
}

static void run_look(void *arg)
{
    struct archive_follower *follower = arg;
    struct archive_task *task = &follower->task;
    task->ok = contents_load(&follower->contents, follower->archive->remote, &task->err) &&
               (!follower->contents.gap.message[0] ||
                fail(&task->err, "%s", follower->contents.gap.message));
}

static void finish_look(void *arg)
{
    struct archive_follower *follower = arg;
    struct archive_task *task = &follower->task;
    task->ok = task->ok && !follower->is_stopping &&
               archive_check_timelines(follower->archive, &follower->contents, &task->err);
    if (task->ok)
        note_contents(follower);
    if (task->ok && follower->contents.manifest.number != follower->saved_manifest) {
        follow_timelines(follower);
        save_records(follower);
    }
    advance(follower);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct archive_follower *follower = arg;
    if (!follower->behind_since_ms)
        follower->behind_since_ms = steady_ms();
    task_start(&follower->task, follower->archive->prompt, run_look, finish_look, follower);
}

struct archive_follower *follower_start(struct archive *archive)
{
    struct archive_follower *follower = xcalloc(1, sizeof *follower);
    follower->archive = archive;
    follower->store = archive->host.store;
    follower->task.failure_text = "cannot follow the archive";
    follower->timer = must_exist(evtimer_new(archive->loop, on_timer, follower));
    timer_start(follower->timer, 0);
    return follower;
}

void follower_stop(struct archive_follower *follower)
{
    follower->is_stopping = true;
    jobs_cancel(&follower->jobs);
    lane_drain(follower->archive->prompt);
    rest(follower);
    event_free(follower->timer);
    contents_free(&follower->contents);
    free(follower);
}

void follower_report(const struct archive_follower *follower, struct archive_status *status)
{
    if (follower->task.failure.message[0])
        status->last_error = follower->task.failure.message;
    status->state = status->last_error ? "failing" : "following";
    status->totals = follower->totals;
    status->behind_ms = follower->behind_since_ms ? steady_ms() - follower->behind_since_ms : 0;
}
