/* The archive. Without one, these have no samples. */
#include "proxy/metrics/metric.h"

#include "config/config.h"
#include "store/archive/archive.h"

/* Defines a reader of one sample, which is an expression in `status`. */
#define ARCHIVE_READER(function, expression)                                   \
    static void function(const struct metrics_host *host, struct samples *out) \
    {                                                                          \
        if (!host->archive)                                                    \
            return;                                                            \
        struct archive_status status = archive_status(host->archive);          \
        sample(out, (double)(expression));                                     \
    }

static void read_read_only(const struct metrics_host *host, struct samples *out)
{
    if (host->archive)
        sample(out, (*host->config)->archive.read_only);
}

ARCHIVE_READER(read_failing, status.is_failing)
ARCHIVE_READER(read_behind, (double)status.behind_ms / 1000)
ARCHIVE_READER(read_oldest_time, status.oldest_time)
ARCHIVE_READER(read_files, status.totals.files)
ARCHIVE_READER(read_log_bytes, status.totals.log_bytes)
ARCHIVE_READER(read_stored_bytes, status.totals.stored_bytes)
ARCHIVE_READER(read_requests, status.requests)
ARCHIVE_READER(read_failed_requests, status.failed_requests)
ARCHIVE_READER(read_bytes_sent, status.bytes_sent)
ARCHIVE_READER(read_bytes_received, status.bytes_received)
ARCHIVE_READER(read_damaged_reads, status.damaged_reads)

const struct metric archive_metrics[] = {
    {"archive_read_only", METRIC_GAUGE, read_read_only,
     "1 if the relay follows the archive, and no primary."},
    {"archive_failing", METRIC_GAUGE, read_failing,
     "1 while the relay cannot write or follow the archive, or is refused as its writer."},
    {"archive_behind_seconds", METRIC_GAUGE, read_behind,
     "The age of the oldest durable byte that is not archived."},
    {"archive_oldest_timestamp_seconds", METRIC_GAUGE, read_oldest_time,
     "When the oldest archived file begins."},
    {"archive_files", METRIC_GAUGE, read_files, "Binlog files in the archive, whole or in pieces."},
    {"archive_log_bytes", METRIC_GAUGE, read_log_bytes, "Their size as binlogs."},
    {"archive_stored_bytes", METRIC_GAUGE, read_stored_bytes, "Their size as objects."},
    {"archive_requests_total", METRIC_COUNTER, read_requests, "Requests to the archive's store."},
    {"archive_failed_requests_total", METRIC_COUNTER, read_failed_requests,
     "Those that failed, whether or not a repeat then succeeded."},
    {"archive_sent_bytes_total", METRIC_COUNTER, read_bytes_sent, "Bytes uploaded."},
    {"archive_received_bytes_total", METRIC_COUNTER, read_bytes_received, "Bytes downloaded."},
    {"archive_damaged_reads_total", METRIC_COUNTER, read_damaged_reads,
     "Reads that met a changed, cut, swapped or missing object."},
    {0},
};
