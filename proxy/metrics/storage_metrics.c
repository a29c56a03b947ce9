/* The metrics of the stored binlogs and of their index. */
#include "proxy/metrics/metric.h"

#include "index/sparse/sparse.h"

#include <sys/statvfs.h>

static void read_files(const struct metrics_host *host, struct samples *out)
{
    size_t count = 0;
    for (uint32_t number = 1; number <= store_timeline_count(host->store); number++)
        count += store_timeline(host->store, number)->file_count;
    sample(out, (double)count);
}

static void read_sync_time(const struct metrics_host *host, struct samples *out)
{
    sample_histogram(out, &store_stats(host->store)->sync_time);
}

static void read_disk_free(const struct metrics_host *host, struct samples *out)
{
    struct statvfs disk;
    if (fstatvfs(host->data_disk_fd, &disk) == 0)
        sample(out, (double)disk.f_bavail * (double)disk.f_frsize);
}

static void read_disk_size(const struct metrics_host *host, struct samples *out)
{
    struct statvfs disk;
    if (fstatvfs(host->data_disk_fd, &disk) == 0)
        sample(out, (double)disk.f_blocks * (double)disk.f_frsize);
}

static void read_oldest_event(const struct metrics_host *host, struct samples *out)
{
    const struct binlog_file *oldest = store_oldest_file(host->store);
    if (oldest && !oldest->has_bad_header)
        sample(out, oldest->header.time);
}

METRIC_READER(read_timeline, store_timeline_count(host->store))
METRIC_READER(read_unsynced, store_bytes_after(host->store, store_durable(host->store)))
METRIC_READER(read_last_event, store_last_event_time(host->store))
METRIC_READER(read_appended_bytes, store_stats(host->store)->appended_bytes)
METRIC_READER(read_appended_txns, store_stats(host->store)->appended_txns)
METRIC_READER(read_index_failing, *sparse_status(host->index).trouble != '\0')

#define INDEX_READER(member) METRIC_READER(read_##member, sparse_status(host->index).member)

INDEX_READER(log_bytes)
INDEX_READER(index_bytes)
INDEX_READER(records)
INDEX_READER(uncovered_bytes)
INDEX_READER(lookups)
INDEX_READER(fallback_scans)

const struct metric storage_metrics[] = {
    {"timeline", METRIC_GAUGE, read_timeline, "The number of the current timeline."},
    {"binlog_files", METRIC_GAUGE, read_files, "Stored binlog files."},
    {"binlog_bytes", METRIC_GAUGE, read_log_bytes, "Their size."},
    {"binlog_unsynced_bytes", METRIC_GAUGE, read_unsynced, "Bytes written and not yet durable."},
    {"binlog_oldest_event_timestamp_seconds", METRIC_GAUGE, read_oldest_event,
     "The time of the oldest stored event, since 1970."},
    {"binlog_last_event_timestamp_seconds", METRIC_GAUGE, read_last_event,
     "The time of the newest event, since 1970."},
    {"binlog_appended_bytes_total", METRIC_COUNTER, read_appended_bytes, "Bytes stored."},
    {"binlog_appended_transactions_total", METRIC_COUNTER, read_appended_txns,
     "Transactions stored."},
    {"binlog_sync_seconds", METRIC_HISTOGRAM, read_sync_time, "The time of each sync."},
    {"disk_free_bytes", METRIC_GAUGE, read_disk_free, "Room left on the data folder's disk."},
    {"disk_size_bytes", METRIC_GAUGE, read_disk_size, "The size of that disk."},
    {"index_bytes", METRIC_GAUGE, read_index_bytes, "The size of the index."},
    {"index_records", METRIC_GAUGE, read_records, "Its records."},
    {"index_uncovered_bytes", METRIC_GAUGE, read_uncovered_bytes,
     "Bytes of log that it does not cover yet."},
    {"index_failing", METRIC_GAUGE, read_index_failing, "1 while it cannot be built."},
    {"index_lookups_total", METRIC_COUNTER, read_lookups, "Lookups in it."},
    {"index_fallback_scans_total", METRIC_COUNTER, read_fallback_scans,
     "Lookups that had to scan, because it was missing or wrong."},
    {0},
};
