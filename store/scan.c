/* Drives a log reader on a worker, one slice at a time. */
#include "store/scan.h"

#include "common/mem.h"
#include "store/log_reader.h"

#include <assert.h>

#define SLICE_TXNS_MAX 4096
/* Inside a larger transaction the worker gives way to the lane's other jobs, and to a cancel. */
#define JOB_BYTES_MAX (2 * SCAN_SLICE_BYTES)

struct scan {
    struct scan_plan plan;
    struct jobs jobs;
    release_fn *release;
    struct binlog_handle *handle; /* or NULL */

    /* The worker owns the rest while it reads. */
    struct log_reader reader;
    struct txn_tracker tracker;
    uint64_t slice_start, slice_full_at;
    bool is_slice_over;
    enum scan_status status;
    struct txn_list txns;
    struct error failure;
};

/* The worker's side */

static enum scan_status status_of(enum log_status status)
{
    switch (status) {
    case LOG_OK:
        return SCAN_MORE;
    case LOG_END:
        return SCAN_END;
    case LOG_UNAVAILABLE:
        return SCAN_UNAVAILABLE;
    default:
        return SCAN_DAMAGED;
    }
}

static enum scan_status pass_header(struct scan *scan)
{
    struct binlog_header header;
    enum log_status status = log_read_header(scan->handle, &header, &scan->failure);
    if (status == LOG_OK) {
        scan->reader.offset = header.end;
        scan->reader.has_checksums = header.has_checksums;
        scan->tracker = txn_tracker_at(header.end);
        gtid_set_free(header.opening);
    }
    return status_of(status);
}

static enum scan_status take_event(struct scan *scan)
{
    const struct scan_plan *plan = &scan->plan;
    struct log_reader *reader = &scan->reader;
    struct scan_item item = {.offset = reader->offset};
    enum log_status status =
        plan->unit == SCAN_TXNS
            ? log_read_tracked(reader, &scan->tracker, &item.event, &scan->failure)
            : log_read_event(reader, &item.event, &scan->failure);
    if (status != LOG_OK)
        return status_of(status);
    if (plan->unit == SCAN_TXNS && !scan->tracker.is_open)
        item.completed = &scan->tracker.txn;
    if (plan->visit)
        return plan->visit(plan->arg, &item) ? SCAN_MORE : SCAN_STOPPED;
    if (item.completed)
        txn_list_append(&scan->txns, item.completed, 1);
    return SCAN_MORE;
}

/* At the end of the range one more read is made, so that this slice already says SCAN_END. */
static bool is_slice_full(const struct scan *scan)
{
    uint64_t offset = scan->reader.offset;
    return (offset >= scan->slice_full_at || scan->txns.count == SLICE_TXNS_MAX) &&
           !scan->tracker.is_open && offset < scan->reader.limit;
}

static void read_slice(void *arg)
{
    struct scan *scan = arg;
    uint64_t give_way_at = scan->reader.offset + JOB_BYTES_MAX;
    enum scan_status status = scan->reader.offset == 0 ? pass_header(scan) : SCAN_MORE;
    while (status == SCAN_MORE && !is_slice_full(scan) && scan->reader.offset < give_way_at)
        status = take_event(scan);
    scan->status = status;
    scan->is_slice_over = status != SCAN_MORE || is_slice_full(scan);
}

/* The loop's side */

static struct lane *lane_of(const struct scan *scan)
{
    return binlog_lane(scan->handle, scan->plan.lane);
}

static void finish_slice(void *arg)
{
    struct scan *scan = arg;
    if (!scan->is_slice_over) {
        jobs_add(&scan->jobs, lane_submit(lane_of(scan), read_slice, finish_slice, scan));
        return;
    }
    bool has_failed = scan->status == SCAN_DAMAGED || scan->status == SCAN_UNAVAILABLE;
    bool ends_in_txn = has_failed && scan->tracker.is_open;
    struct scan_slice slice = {
        .status = scan->status,
        .file = binlog_handle_file(scan->handle),
        .start = scan->slice_start,
        .end = ends_in_txn ? scan->tracker.txn.start : scan->reader.offset,
        .txns = scan->txns.items,
        .txn_count = scan->txns.count,
        .failure = has_failed ? &scan->failure : NULL,
    };
    scan->plan.on_slice(scan->plan.arg, &slice);
}

void scan_read(struct scan *scan, uint64_t bytes)
{
    assert(scan->handle && !scan_is_reading(scan));
    scan->slice_start = scan->reader.offset;
    scan->slice_full_at = scan->slice_start + MIN(MAX(bytes, 1), UINT64_MAX - scan->slice_start);
    scan->txns.count = 0;
    jobs_add(&scan->jobs, lane_submit(lane_of(scan), read_slice, finish_slice, scan));
}

void scan_seek(struct scan *scan, struct binlog_file *file, uint64_t from, uint64_t to)
{
    assert(!scan_is_reading(scan));
    log_reader_free(&scan->reader);
    if (!scan->handle || binlog_handle_file(scan->handle) != file) {
        binlog_close(scan->handle);
        scan->handle = file ? binlog_open(file) : NULL;
    }
    if (file)
        scan->reader = log_reader_over(scan->handle, from, MIN(to, file->size));
    scan->tracker = txn_tracker_at(from);
}

bool scan_is_reading(const struct scan *scan)
{
    return jobs_are_pending(&scan->jobs);
}

struct binlog_handle *scan_handle(const struct scan *scan)
{
    return scan->handle;
}

struct scan *scan_new(struct scan_plan plan)
{
    struct scan *scan = xcalloc(1, sizeof *scan);
    scan->plan = plan;
    return scan;
}

static void scan_release(void *arg)
{
    struct scan *scan = arg;
    log_reader_free(&scan->reader);
    binlog_close(scan->handle);
    free(scan->txns.items);
    if (scan->release)
        scan->release(scan->plan.arg);
    free(scan);
}

void scan_free(struct scan *scan, release_fn *release)
{
    if (!scan)
        return;
    if (scan->handle)
        binlog_cancel_fetch(scan->handle);
    scan->release = release;
    free_later(lane_loop(scan->plan.lane), &scan->jobs, scan_release, scan);
}
