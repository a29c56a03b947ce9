/* The metrics of the link to the primary. */
#include "proxy/metrics/metric.h"

#include "proxy/upstream/upstream.h"

static void read_state(const struct metrics_host *host, struct samples *out)
{
    struct upstream_status status = upstream_status(host->upstream);
    sample_label(out, "primary", address_format(&status.address).text);
    sample_label(out, "state", status.state);
    sample(out, 1);
}

static void read_lag(const struct metrics_host *host, struct samples *out)
{
    struct upstream_status status = upstream_status(host->upstream);
    if (status.is_mirroring)
        sample(out, (double)status.lag_seconds);
}

static void read_compression(const struct metrics_host *host, struct samples *out)
{
    struct upstream_status status = upstream_status(host->upstream);
    if (!status.is_mirroring)
        return;
    sample_label(out, "method", status.compression);
    sample(out, 1);
}

#define STATUS_READER(member) METRIC_READER(read_##member, upstream_status(host->upstream).member)

STATUS_READER(is_mirroring)
STATUS_READER(is_refused)
STATUS_READER(has_disk_fault)
STATUS_READER(reconnects)
STATUS_READER(bytes_received)
STATUS_READER(link_bytes)
STATUS_READER(wants_semi_sync)
STATUS_READER(is_acknowledging)
STATUS_READER(is_semi_sync_missed)
STATUS_READER(acks)

const struct metric upstream_metrics[] = {
    {"upstream_state", METRIC_GAUGE, read_state,
     "Always 1, labelled with the primary and the state of the link."},
    {"upstream_mirroring", METRIC_GAUGE, read_is_mirroring, "1 while the link mirrors."},
    {"upstream_refused", METRIC_GAUGE, read_is_refused,
     "1 if the primary has diverged, or lacks or has purged transactions."},
    {"upstream_disk_fault", METRIC_GAUGE, read_has_disk_fault,
     "1 if the mirror cannot be written or synced."},
    {"upstream_lag_seconds", METRIC_GAUGE, read_lag,
     "How far the mirror is behind the primary. Absent while that is unknown."},
    {"upstream_reconnects_total", METRIC_COUNTER, read_reconnects, "Reconnections to the primary."},
    {"upstream_received_bytes_total", METRIC_COUNTER, read_bytes_received,
     "Bytes received from the primary."},
    {"upstream_link_bytes_total", METRIC_COUNTER, read_link_bytes,
     "What the primary's dumps have put on the link, after compression."},
    {"upstream_compression", METRIC_GAUGE, read_compression,
     "Always 1, labelled with the link's method. Absent unless it mirrors."},
    {"semi_sync_enabled", METRIC_GAUGE, read_wants_semi_sync, "1 if primary.semi_sync is true."},
    {"semi_sync_acknowledging", METRIC_GAUGE, read_is_acknowledging,
     "1 while the relay acknowledges commits."},
    {"semi_sync_not_acknowledged", METRIC_GAUGE, read_is_semi_sync_missed,
     "1 if the primary has semi-sync on and the relay does not acknowledge."},
    {"semi_sync_acks_total", METRIC_COUNTER, read_acks, "Acknowledgements sent."},
    {0},
};
