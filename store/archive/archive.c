/* Starts and stops the archive's parts, proves objects for retention, and reports the status. */
#include "store/archive/archive_private.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/archive/rebuild.h"

#include <assert.h>
#include <inttypes.h>

#define READ_THREADS 8
/* One thread for each task of the lane, so that none waits for another. */
#define PROMPT_THREADS 2
#define BULK_THREADS 3
#define FIRST_PAUSE_MS 500
#define LONGEST_PAUSE_MS 15000

/* Tasks */

bool task_is_ready(const struct archive_task *task)
{
    return !task->is_running && steady_ms() >= task->retry_at_ms;
}

void task_start(struct archive_task *task, struct lane *lane, lane_fn *run, lane_fn *done,
                void *arg)
{
    task->is_running = true;
    lane_submit(lane, run, done, arg);
}

bool task_end(struct archive_task *task)
{
    task->is_running = false;
    if (task->ok) {
        if (task->failure.message[0])
            log_info("the archive works again, after: %s", task->failure.message);
        task->failure.message[0] = '\0';
        task->pause_ms = task->retry_at_ms = 0;
        return true;
    }
    error_wrap(&task->err, "%s", task->failure_text);
    if (strcmp(task->err.message, task->failure.message) != 0)
        log_error("%s; the relay keeps trying", task->err.message);
    task->failure = task->err;
    task->pause_ms = MIN(MAX(2 * task->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    task->retry_at_ms = steady_ms() + task->pause_ms;
    return false;
}

/* What is archived */

struct archive_extent extent_of(const struct archive_contents *contents)
{
    struct archive_extent extent = {0};
    if (contents->count)
        extent.first = contents->files[0].end;
    for (size_t i = 0; i < contents->count; i++) {
        const struct archived_file *file = &contents->files[i];
        const struct segment *segment = &file->segments[0];
        if (!segment->is_whole)
            continue;
        extent.last_whole = (struct log_position){file->end.timeline, file->end.file, segment->end};
        extent.whole.files++;
        extent.whole.log_bytes += segment->end;
        extent.whole.stored_bytes += segment->stored_size;
    }
    return extent;
}

/* Inside a file the store knows no state, and the file's opening set is what is certain. */
static const struct gtid_set *known_state_at(const struct store *store, struct log_position end)
{
    const struct binlog_file *file = file_at_position(store, end);
    if (!file)
        return NULL;
    if (log_position_compare(end, store_durable(store)) == 0)
        return store_durable_state(store);
    if (end.offset < file->size)
        return file->header.opening;
    const struct binlog_file *next = timeline_file_after(file->timeline, file->number);
    return next ? next->header.opening : file->timeline->state;
}

void archive_note_end(struct archive *archive, struct log_position end,
                      const struct gtid_set *state)
{
    const struct store *store = archive->host.store;
    if (log_position_compare(end, archive->end) < 0)
        return;
    archive->end = end;
    if (!state && !(state = known_state_at(store, end)))
        return;
    gtid_set_free(archive->gtids);
    archive->gtids = gtid_set_copy(state);
    history_add_missing(archive->gtids, store_timeline(store, end.timeline)->base);
    for (uint32_t number = end.timeline - 1; number >= 1; number--)
        history_add_reach(archive->gtids, store_timeline(store, number));
}

bool archive_check_timelines(const struct archive *archive, const struct archive_contents *contents,
                             struct error *err)
{
    for (size_t i = 0; i < contents->count; i++) {
        const struct archived_file *file = &contents->files[i];
        const struct timeline *timeline = store_timeline(archive->host.store, file->end.timeline);
        if (timeline && timeline->nonce != file->nonce)
            return fail(err,
                        "%s is the archive of another cluster or another relay: its timeline "
                        "%" PRIu32 " is not that of this data folder; give each relay a prefix of "
                        "its own",
                        remote_url(archive->remote), timeline->number);
    }
    return true;
}

/* For retention */

bool archive_has(const struct archive *archive, const struct binlog_file *file)
{
    return compare_files(binlog_file_position(file, 0), archive->extent.first) >= 0 &&
           log_position_compare(binlog_file_position(file, file->size),
                                archive->extent.last_whole) <= 0;
}

static bool load_stored_copy(struct archive *archive, const struct binlog_file *file)
{
    struct archive_proof *proof = &archive->proof;
    if (!manifest_refresh(&proof->manifest, archive->remote, &proof->err))
        return false;
    const struct manifest_record *record =
        manifest_find(&proof->manifest, file_record_key(binlog_file_position(file, 0)).text);
    if (!record)
        return fail(&proof->err, "the manifest of %s does not name %s", remote_url(archive->remote),
                    file->name);
    struct file_record stored;
    bool ok = manifest_read_file(record, &stored, &proof->err);
    if (ok) {
        proof->copy = stored.archived;
        stored.archived = NULL;
    }
    file_record_clear(&stored);
    return ok;
}

static void run_proof(void *arg)
{
    struct archive *archive = arg;
    struct archive_proof *proof = &archive->proof;
    const struct binlog_file *file = binlog_handle_file(proof->handle);
    lane_lower_priority();
    proof->status = READ_UNAVAILABLE;
    if (!load_stored_copy(archive, file))
        return;
    struct segment whole = segment_of_whole(segment_file_of(file), proof->size, proof->copy);
    proof->status = segment_check(archive->cache, &whole, NULL, NULL, &proof->err);
    free(whole.key);
}

static void finish_proof(void *arg)
{
    struct archive *archive = arg;
    struct archive_proof *proof = &archive->proof;
    if (proof->status == READ_DAMAGED && archive->writer) {
        log_error("%s; the relay stores the file again", proof->err.message);
        writer_store_again(archive->writer,
                           binlog_file_position(binlog_handle_file(proof->handle), 0),
                           proof->copy->version);
    }
    binlog_close(proof->handle);
    proof->handle = NULL;
    struct error failure = proof->err; /* `done` may start the next proof */
    job_finish(proof->job, proof->status == READ_OK ? NULL : &failure);
}

struct job *archive_prove(struct archive *archive, struct binlog_file *file, done_fn *done,
                          void *arg)
{
    struct archive_proof *proof = &archive->proof;
    assert(!proof->handle);
    archived_copy_free(archive_take_proven(archive));
    proof->job = job_new(done, arg);
    proof->handle = binlog_open(file);
    proof->size = file->size;
    lane_submit(archive->bulk, run_proof, finish_proof, archive);
    return proof->job;
}

struct archived_copy *archive_take_proven(struct archive *archive)
{
    struct archived_copy *copy = archive->proof.copy;
    archive->proof.copy = NULL;
    return copy;
}

bool archive_may_delete(const struct archive *archive, const struct binlog_file *file)
{
    return archive->writer && writer_is_writing(archive->writer) && archive_has(archive, file) &&
           compare_files(binlog_file_position(file, 0), archive->end) < 0;
}

void archive_delete(struct archive *archive, const struct binlog_file *file)
{
    writer_delete_through(archive->writer, binlog_file_position(file, 0));
}

/* For operators */

struct job *archive_flush(struct archive *archive, done_fn *done, void *arg, struct error *err)
{
    if (archive->writer)
        return writer_flush(archive->writer, done, arg, err);
    error_set(err, 0, "this relay writes nothing to the archive, since archive.read_only is set");
    return NULL;
}

struct archive_status archive_status(struct archive *archive)
{
    struct object_counters counters = remote_counters(archive->remote);
    const struct binlog_file *first = file_at_position(archive->host.store, archive->extent.first);
    struct archive_status status = {
        .gtids = archive->gtids,
        .oldest_time = first ? first->header.time : 0,
        .requests = counters.requests,
        .failed_requests = counters.failed_requests,
        .bytes_sent = counters.bytes_sent,
        .bytes_received = counters.bytes_received,
        .damaged_reads = read_cache_damage(archive->cache, &archive->damage),
    };
    if (archive->writer)
        writer_report(archive->writer, &status);
    else
        follower_report(archive->follower, &status);
    status.is_failing = status.last_error != NULL;
    if (!status.last_error)
        status.last_error = archive->damage.message;
    return status;
}

/* Starting and stopping */

struct archive *archive_new(struct event_base *loop, const struct archive_config *config,
                            struct lanes *lanes, struct error *err)
{
    struct archive *archive = xcalloc(1, sizeof *archive);
    archive->loop = loop;
    archive->interval_ms = config->interval_ms;
    archive->is_read_only = config->read_only;
    if (!(archive->remote = remote_new(config, err)) ||
        !(archive->reads = lane_new(loop, "archive-read", READ_THREADS, err)) ||
        !(archive->prompt = lane_new(loop, "archive-prompt", PROMPT_THREADS, err)) ||
        !(archive->bulk = lane_new(loop, "archive-bulk", BULK_THREADS, err))) {
        archive_stop(archive, 0);
        lane_free(archive->reads);
        archive_free(archive);
        return NULL;
    }
    archive->cache = read_cache_new(archive->remote);
    lanes->archive = archive->reads;
    return archive;
}

bool archive_rebuild(struct archive *archive, const char *binlog_folder, struct state *state,
                     struct error *err)
{
    return rebuild_if_empty(archive->remote, archive->cache, binlog_folder, state, err);
}

void archive_start(struct archive *archive, struct archive_host host)
{
    archive->host = host;
    store_read_archive_through(host.store, read_cache_storage(archive->cache));
    if (archive->is_read_only)
        archive->follower = follower_start(archive);
    else
        archive->writer = writer_start(archive);
}

void archive_reload(struct archive *archive, const struct archive_config *config)
{
    archive->interval_ms = config->interval_ms;
    remote_reconfigure(archive->remote, config);
    if (archive->writer)
        writer_retry_now(archive->writer);
}

void archive_stop(struct archive *archive, uint64_t patience_ms)
{
    if (!archive || !archive->remote)
        return;
    struct archive_writer *writer = archive->writer;
    archive->writer = NULL;
    if (writer)
        writer_stop(writer, patience_ms);
    remote_stop_after(archive->remote, 0);
    if (archive->follower)
        follower_stop(archive->follower);
    lane_free(archive->prompt);
    lane_free(archive->bulk);
    if (archive->reads)
        lane_drain(archive->reads);
}

void archive_free(struct archive *archive)
{
    if (!archive)
        return;
    read_cache_free(archive->cache);
    remote_free(archive->remote);
    manifest_free(&archive->proof.manifest);
    archived_copy_free(archive->proof.copy);
    gtid_set_free(archive->gtids);
    free(archive);
}
