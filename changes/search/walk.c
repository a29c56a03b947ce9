/* Takes turns between the loop, which chooses files and jumps, and a worker, which reads. */
#include "changes/search/walk.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>

#define JOB_BYTES (8 * MIB)

struct history_walk {
    struct history_host host;
    struct history_plan plan;
    struct jobs jobs;
    struct event *next_turn;
    release_fn *release;
    struct binlog_handle *handle; /* NULL before the first file */

    /* A worker owns the rest during a job. */
    struct change_reader reader;
    uint64_t offset, file_end;
    uint64_t ask_again_at; /* where the sparse index may help next */
    char *summary_path;    /* until the summary has been loaded */
    struct buf summary;
    struct reader stretches;
    uint64_t stretch_end;
    enum visit_result result;
    struct error failure;
};

/* The worker's side */

static void move_to(struct history_walk *walk, uint64_t offset)
{
    walk->offset = offset;
    change_reader_seek(&walk->reader, walk->handle, offset, binlog_handle_file(walk->handle)->size);
}

/* Between transactions: whether to read the next one in this job. */
static bool finds_next_txn(struct history_walk *walk)
{
    struct log_reader *log = &walk->reader.stream.reader;
    walk->offset = log->offset;
    if (walk->offset >= walk->stretch_end) {
        struct wanted_stretch next = summary_find(&walk->stretches, walk->plan.keys, walk->offset);
        walk->stretch_end = next.end;
        if (next.start > walk->offset)
            change_reader_seek(&walk->reader, walk->handle, next.start, log->limit);
        walk->offset = next.start;
    }
    return walk->offset < MIN(walk->file_end, walk->ask_again_at);
}

static enum visit_result read_item(struct history_walk *walk)
{
    struct change_reader *reader = &walk->reader;
    if (walk->result != VISIT_PAUSE_AGAIN && change_reader_next(reader, &walk->failure) != LOG_OK)
        return VISIT_FAILED;
    if (reader->item == ITEM_NOTHING && !reader->ends_txn)
        return VISIT_GO_ON;
    return walk->plan.visit(walk->plan.arg, reader, &walk->failure);
}

static bool is_between_txns(const struct history_walk *walk)
{
    return walk->result != VISIT_PAUSE_AGAIN && event_stream_is_between_txns(&walk->reader.stream);
}

static void run_job(void *arg)
{
    struct history_walk *walk = arg;
    lane_lower_priority();
    if (walk->summary_path) {
        summary_load(walk->summary_path, &walk->summary);
        walk->stretches = reader_over(walk->summary.data, walk->summary.len);
        free(walk->summary_path);
        walk->summary_path = NULL;
    }
    if (walk->result == VISIT_PAUSE)
        walk->result = VISIT_GO_ON;
    uint64_t enough = walk->reader.stream.read_bytes + JOB_BYTES;
    do {
        if (is_between_txns(walk) && !finds_next_txn(walk))
            return;
        walk->result = read_item(walk);
    } while (walk->result == VISIT_GO_ON && walk->reader.stream.read_bytes < enough);
}

/* The loop's side */

static void finish_job(void *arg)
{
    struct history_walk *walk = arg;
    if (is_between_txns(walk))
        walk->offset = walk->reader.stream.reader.offset;
    walk->plan.on_pause(walk->plan.arg, false,
                        walk->result == VISIT_FAILED ? &walk->failure : NULL);
}

static bool can_pass(void *arg, const struct span *span)
{
    return change_filter_passes_over(&((struct history_walk *)arg)->plan.filter, span->gtids);
}

static void set_file_end(struct history_walk *walk)
{
    const struct binlog_file *file = binlog_handle_file(walk->handle);
    struct log_position to = walk->plan.to;
    bool is_last = to.timeline == file->timeline->number && to.file == file->number;
    walk->file_end = is_last ? MIN(to.offset, file->size) : file->size;
}

static void enter_file(struct history_walk *walk, struct binlog_file *file, uint64_t offset)
{
    binlog_close(walk->handle);
    walk->handle = binlog_open(file);
    change_filter_enter(&walk->plan.filter, file->timeline);
    walk->summary.len = walk->stretch_end = walk->ask_again_at = 0;
    free(walk->summary_path);
    walk->summary_path =
        walk->plan.keys->count ? table_index_get(walk->host.tables, file, &walk->summary) : NULL;
    walk->stretches = reader_over(walk->summary.data, walk->summary.len);
    set_file_end(walk);
    move_to(walk, MAX(offset, file->header.end));
}

/* It stays within the timeline, since the filter changes with the next. */
static struct binlog_file *skip_files(struct history_walk *walk, struct binlog_file *file)
{
    change_filter_enter(&walk->plan.filter, file->timeline);
    if (walk->plan.file_done || !change_filter_picks_txns(&walk->plan.filter))
        return file;
    struct binlog_file *wanted = sparse_skip_files(walk->host.index, file, can_pass, walk);
    return wanted->timeline == file->timeline ? wanted : timeline_last_file(file->timeline);
}

static bool is_past_end(const struct history_walk *walk, struct log_position position)
{
    return log_position_compare(position, walk->plan.to) >= 0;
}

/* False at the end of the walk, or on a failure. */
static bool enter_next_file(struct history_walk *walk)
{
    const struct binlog_file *last = walk->handle ? binlog_handle_file(walk->handle) : NULL;
    struct log_position from = last ? binlog_file_position(last, walk->offset) : walk->plan.from;
    if (is_past_end(walk, from))
        return false;
    if (last && walk->plan.file_done)
        walk->plan.file_done(walk->plan.arg, last);
    if (last)
        from = (struct log_position){from.timeline, from.file + 1, 0};
    struct binlog_file *next = store_file_from(walk->host.store, from);
    bool follows_on = next && next->timeline->number == from.timeline && next->number == from.file;
    if (!follows_on && from.timeline && (!last || last->is_purged)) {
        walk->result = VISIT_FAILED;
        return fail(&walk->failure, "retention has purged files that the search had yet to read");
    }
    struct binlog_file *file = next ? skip_files(walk, next) : NULL;
    if (!file || is_past_end(walk, binlog_file_position(file, 0)))
        return false;
    enter_file(walk, file, file == next && follows_on ? from.offset : 0);
    return true;
}

static void take_turn(void *arg);

/* False while it waits for a read. */
static bool jump(struct history_walk *walk)
{
    walk->ask_again_at = UINT64_MAX;
    if (!change_filter_picks_txns(&walk->plan.filter))
        return true;
    struct jump jump =
        sparse_find_jump(walk->host.index, walk->handle, walk->offset, can_pass, walk);
    gtid_set_free(jump.passed);
    walk->ask_again_at = jump.is_cold ? 0 : MAX(jump.ask_again_at, jump.to + 1);
    if (jump.is_cold)
        binlog_fetch(walk->handle, jump.cold_at, EVENT_HEADER_SIZE, take_turn, walk);
    else if (jump.to > walk->offset)
        move_to(walk, jump.to);
    return !jump.is_cold;
}

static void take_turn(void *arg)
{
    struct history_walk *walk = arg;
    if (is_between_txns(walk)) {
        if (walk->offset >= walk->file_end && !enter_next_file(walk)) {
            bool has_failed = walk->result == VISIT_FAILED;
            walk->plan.on_pause(walk->plan.arg, !has_failed, has_failed ? &walk->failure : NULL);
            return;
        }
        if (walk->offset >= walk->ask_again_at && !jump(walk))
            return;
    }
    jobs_add(&walk->jobs, lane_submit(walk->host.lane, run_job, finish_job, walk));
}

static void on_next_turn(evutil_socket_t fd UNUSED, short what UNUSED, void *walk)
{
    take_turn(walk);
}

void history_walk_continue(struct history_walk *walk)
{
    timer_start(walk->next_turn, 0);
}

void history_walk_extend(struct history_walk *walk, struct log_position to)
{
    walk->plan.to = to;
    if (!walk->handle)
        return;
    set_file_end(walk);
    move_to(walk, walk->offset);
}

struct history_walk *history_walk_new(const struct history_host *host, struct history_plan plan)
{
    struct history_walk *walk = xmalloc(sizeof *walk);
    *walk = (struct history_walk){.host = *host, .plan = plan};
    walk->next_turn = must_exist(evtimer_new(lane_loop(host->lane), on_next_turn, walk));
    walk->reader = change_reader_new(&walk->plan.filter, host->disk);
    return walk;
}

static void walk_release(void *arg)
{
    struct history_walk *walk = arg;
    change_reader_free(&walk->reader);
    change_filter_free(&walk->plan.filter);
    binlog_close(walk->handle);
    buf_free(&walk->summary);
    free(walk->summary_path);
    walk->release(walk->plan.arg);
    free(walk);
}

void history_walk_free(struct history_walk *walk, release_fn *release)
{
    if (walk->handle)
        binlog_cancel_fetch(walk->handle);
    event_free(walk->next_turn);
    walk->release = release;
    free_later(lane_loop(walk->host.lane), &walk->jobs, walk_release, walk);
}
