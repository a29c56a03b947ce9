/* Runs the writer's tasks when they are due, completes flushes, and reports how far it has come. */
#include "store/archive/writer.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"

#include <event2/event.h>

/* Most commits of the state concern nothing that is archived, so they are not looked at singly. */
#define COMPARE_STATE_AFTER_MS 500

void writer_wake_at(struct archive_writer *writer, uint64_t at_ms)
{
    if (at_ms >= writer->wake_at_ms)
        return;
    writer->wake_at_ms = at_ms;
    timer_start(writer->timer, at_ms - MIN(at_ms, steady_ms()));
}

bool writer_may_start(struct archive_writer *writer, const struct archive_task *task)
{
    if (task_is_ready(task))
        return true;
    if (!task->is_running)
        writer_wake_at(writer, task->retry_at_ms);
    return false;
}

/* Flushes */

static void fail_flushes(struct archive_writer *writer, const struct error *failure)
{
    /* A `done` may begin the next flush, which gets an attempt of its own. */
    STAILQ_HEAD(, archive_flush) failed = STAILQ_HEAD_INITIALIZER(failed);
    STAILQ_CONCAT(&failed, &writer->flushes);
    for (struct archive_flush *flush; (flush = STAILQ_FIRST(&failed));) {
        STAILQ_REMOVE_HEAD(&failed, link);
        job_finish(flush->job, failure);
        free(flush);
    }
}

static bool is_flushed(const struct archive_writer *writer, const struct archive_flush *flush)
{
    const struct archive *archive = writer->archive;
    const struct binlog_file *oldest = store_oldest_file(writer->store);
    if (!flush->goal.timeline)
        return true;
    const struct binlog_file *not_whole =
        store_file_from(writer->store, archive->extent.last_whole);
    if (not_whole && archive_has(archive, not_whole))
        not_whole = store_file_after(writer->store, not_whole);
    return log_position_compare(archive->end, flush->goal) >= 0 &&
           compare_files(archive->extent.first, binlog_file_position(oldest, 0)) <= 0 &&
           (!not_whole || compare_files(binlog_file_position(not_whole, 0), flush->goal) >= 0) &&
           writer->manifest.committed >= flush->changes;
}

static void complete_flushes(struct archive_writer *writer)
{
    struct archive_flush *flush;
    STAILQ_FOREACH (flush, &writer->flushes, link) {
        if (flush->changes == UINT64_MAX && !whole_to_store_again(writer))
            flush->changes = writer->manifest.staged;
    }
    while ((flush = STAILQ_FIRST(&writer->flushes)) && is_flushed(writer, flush)) {
        STAILQ_REMOVE_HEAD(&writer->flushes, link);
        job_finish(flush->job, NULL);
        free(flush);
    }
}

void writer_retry_now(struct archive_writer *writer)
{
    writer->claim.task.retry_at_ms = writer->manifest.task.retry_at_ms = 0;
    writer->piece.task.retry_at_ms = writer->whole.task.retry_at_ms = 0;
    writer_wake_at(writer, 0);
}

struct job *writer_flush(struct archive_writer *writer, done_fn *done, void *arg, struct error *err)
{
    if (writer->state == WRITER_REFUSED) {
        *err = writer->refusal;
        return NULL;
    }
    store_sync(writer->store);
    struct archive_flush *flush = xmalloc(sizeof *flush);
    *flush = (struct archive_flush){
        .job = job_new(done, arg), .goal = store_written(writer->store), .changes = UINT64_MAX};
    STAILQ_INSERT_TAIL(&writer->flushes, flush, link);
    writer_retry_now(writer);
    return flush->job;
}

bool writer_is_hurried(const struct archive_writer *writer)
{
    return writer->is_stopping || !STAILQ_EMPTY(&writer->flushes);
}

/* What runs next */

bool writer_end_task(struct archive_writer *writer, struct archive_task *task)
{
    if (writer->is_stopping && !task->ok) {
        task->is_running = false;
        task->retry_at_ms = UINT64_MAX;
        return false;
    }
    if (task_end(task))
        return true;
    fail_flushes(writer, &task->failure);
    return false;
}

void writer_refuse(struct archive_writer *writer, const struct error *cause)
{
    writer->state = WRITER_REFUSED;
    writer->refusal = *cause;
    writer->archive->extent = (struct archive_extent){0}; /* so that no local file is freed */
    error_wrap(&writer->refusal, "the relay archives nothing");
    log_error("%s", writer->refusal.message);
    fail_flushes(writer, &writer->refusal);
}

static void compare_state_if_due(struct archive_writer *writer)
{
    uint64_t at_ms = writer->manifest.compare_state_at_ms;
    if (at_ms && (steady_ms() >= at_ms || writer_is_hurried(writer)))
        stage_state(writer);
    else if (at_ms)
        writer_wake_at(writer, at_ms);
}

void writer_advance(struct archive_writer *writer)
{
    if (writer->state == WRITER_STANDBY || writer->state == WRITER_WRITING) {
        compare_state_if_due(writer);
        complete_flushes(writer);
    }
    claim_advance(writer);
    if (writer->state != WRITER_WRITING)
        return;
    pieces_advance(writer);
    commit_advance(writer);
    /* Until the first commit, another relay may turn out to be the writer. */
    if (writer->is_stopping || !writer->manifest.is_ours)
        return;
    trash_advance(writer);
    whole_advance(writer);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct archive_writer *writer = arg;
    writer->wake_at_ms = UINT64_MAX;
    writer_advance(writer);
}

/* These run in the path of an acknowledgement, so they only take a note. */

static void on_durable_moved(void *arg)
{
    struct archive_writer *writer = arg;
    if (writer->behind_since_ms && writer->piece.later_since_ms && !writer_is_hurried(writer))
        return;
    uint64_t now_ms = steady_ms();
    if (!writer->behind_since_ms)
        writer->behind_since_ms = now_ms;
    if (!writer->piece.later_since_ms)
        writer->piece.later_since_ms = now_ms;
    writer_wake_at(writer, 0);
}

static void on_file_begun(void *arg, struct binlog_file *file UNUSED)
{
    struct archive_writer *writer = arg;
    struct error err;
    bool is_loaded = writer->state != WRITER_LOADING && writer->state != WRITER_REFUSED;
    if (is_loaded && !claim_check_continues(writer, &err))
        writer_refuse(writer, &err);
    writer_wake_at(writer, 0);
}

static void on_file_imported(void *arg, struct binlog_file *file UNUSED)
{
    writer_wake_at(arg, 0);
}

static void on_state_changed(void *arg)
{
    struct archive_writer *writer = arg;
    if (!writer->manifest.compare_state_at_ms)
        writer->manifest.compare_state_at_ms = steady_ms() + COMPARE_STATE_AFTER_MS;
    writer_wake_at(writer, writer->manifest.compare_state_at_ms);
}

bool writer_is_writing(const struct archive_writer *writer)
{
    return writer->state == WRITER_WRITING;
}

void writer_store_again(struct archive_writer *writer, struct log_position file, unsigned version)
{
    struct file_record record;
    if (staged_file(writer, file, &record) && record.archived->version == version)
        writer->whole.again = file;
    file_record_clear(&record);
    writer_wake_at(writer, 0);
}

void writer_delete_through(struct archive_writer *writer, struct log_position file)
{
    writer->manifest.delete_through = file;
    writer->manifest.staged++;
    writer_wake_at(writer, 0);
}

/* The status */

static const char *first_failure(const struct archive_writer *writer)
{
    const struct archive_task *tasks[] = {&writer->claim.task, &writer->manifest.task,
                                          &writer->piece.task, &writer->whole.task,
                                          &writer->trash.task};
    for (size_t i = 0; i < ARRAY_LEN(tasks); i++) {
        if (tasks[i]->failure.message[0])
            return tasks[i]->failure.message;
    }
    return NULL;
}

static struct archive_totals totals_of(const struct archive_writer *writer)
{
    const struct archive_extent *extent = &writer->archive->extent;
    struct archive_totals totals = extent->whole;
    const struct pieced_file *file;
    TAILQ_FOREACH (file, &writer->piece.files, link) {
        bool has_whole_start = compare_files(file->end, extent->last_whole) == 0;
        totals.files += !has_whole_start;
        totals.log_bytes += file->end.offset - (has_whole_start ? extent->last_whole.offset : 0);
        for (size_t i = 0; i < file->count; i++)
            totals.stored_bytes += file->pieces[i].stored_size;
    }
    return totals;
}

/* Of a backlog only the time at which each file ended is known. */
static uint64_t behind_ms_of(const struct archive_writer *writer)
{
    const struct archive *archive = writer->archive;
    if (log_position_compare(archive->end, store_durable(writer->store)) >= 0)
        return 0;
    uint64_t behind_ms = writer->behind_since_ms ? steady_ms() - writer->behind_since_ms : 0;
    uint64_t offset;
    const struct binlog_file *file =
        writer->state == WRITER_LOADING ? NULL : pieces_next(writer, &offset);
    int64_t since_closed_ms =
        file && file->closed_at ? wall_ms() - (file->closed_at + 1) * 1000 : 0;
    return MAX(behind_ms, (uint64_t)MAX(since_closed_ms, 0));
}

void writer_report(const struct archive_writer *writer, struct archive_status *status)
{
    static const char *const names[] = {
        [WRITER_LOADING] = "connecting", [WRITER_STANDBY] = "standby",
        [WRITER_WATCHING] = "standby",   [WRITER_WRITING] = "archiving",
        [WRITER_REFUSED] = "refused",
    };
    bool is_refused = writer->state == WRITER_REFUSED;
    status->last_error = is_refused ? writer->refusal.message : first_failure(writer);
    status->state = status->last_error && !is_refused ? "failing" : names[writer->state];
    status->behind_ms = behind_ms_of(writer);
    if (!is_refused)
        status->totals = totals_of(writer);
}

/* Starting and stopping */

struct archive_writer *writer_start(struct archive *archive)
{
    struct archive_writer *writer = xcalloc(1, sizeof *writer);
    writer->archive = archive;
    writer->store = archive->host.store;
    writer->observer = (struct store_observer){.durable_moved = on_durable_moved,
                                               .file_begun = on_file_begun,
                                               .file_imported = on_file_imported,
                                               .arg = writer};
    writer->timer = must_exist(evtimer_new(archive->loop, on_timer, writer));
    writer->wake_at_ms = UINT64_MAX;
    writer->behind_since_ms = store_current(writer->store) ? steady_ms() : 0;
    writer->claim.task.failure_text = "cannot read the archive";
    writer->manifest.task.failure_text = "cannot write the archive's manifest";
    writer->piece.task.failure_text = "cannot archive the end of the log";
    writer->whole.task.failure_text = "cannot archive a finished file";
    writer->trash.task.failure_text = "cannot delete from the archive";
    STAILQ_INIT(&writer->flushes);
    TAILQ_INIT(&writer->piece.files);
    store_observe(writer->store, &writer->observer);
    state_watch(archive->host.state, on_state_changed, writer);
    writer_wake_at(writer, 0);
    return writer;
}

void writer_stop(struct archive_writer *writer, uint64_t patience_ms)
{
    struct archive *archive = writer->archive;
    fail_flushes(writer, &(struct error){.message = "the relay is stopping"});
    writer->is_stopping = true;
    remote_stop_after(archive->remote, writer_is_writing(writer) ? patience_ms : 0);
    writer_retry_now(writer);
    writer_advance(writer);
    lane_drain(archive->prompt);
    remote_stop_after(archive->remote, 0);
    lane_drain(archive->bulk);
    lane_drain(archive->prompt);
    if (patience_ms && writer_is_writing(writer) &&
        log_position_compare(archive->end, store_durable(writer->store)) < 0)
        log_warning("the archive lacks the end of the log until the relay starts again");

    state_watch(archive->host.state, NULL, NULL);
    store_unobserve(writer->store, &writer->observer);
    event_free(writer->timer);
    pieces_forget_through(writer, (struct log_position){UINT32_MAX, UINT32_MAX, 0});
    contents_free(&writer->claim.contents);
    manifest_free(&writer->manifest.records);
    buf_free(&writer->manifest.changes);
    buf_free(&writer->manifest.entry.plain);
    free(writer);
}
