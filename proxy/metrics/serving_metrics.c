/* The metrics of clients' connections and of their binlog streams. */
#include "proxy/metrics/metric.h"

#include "proxy/stream/stream.h"
#include "proxy/wire/listener.h"
#include "proxy/wire/session.h"

/* Binlog tools share a server id, so only the connection's id keeps their samples apart. */
static void sample_streams(const struct metrics_host *host, struct samples *out, bool in_seconds)
{
    for (struct stream *stream = NULL; (stream = streams_next(host->streams, stream));) {
        struct stream_status status = stream_status(stream);
        sample_label_number(out, "server_id", status.server_id);
        sample_label(out, "host", status.session->peer.host);
        sample_label(out, "user", status.session->user);
        sample_label_number(out, "id", status.session->id);
        sample(out, (double)(in_seconds ? status.seconds_behind : status.bytes_behind));
    }
}

static void read_bytes_behind(const struct metrics_host *host, struct samples *out)
{
    sample_streams(host, out, false);
}

static void read_seconds_behind(const struct metrics_host *host, struct samples *out)
{
    sample_streams(host, out, true);
}

static void read_throttled(const struct metrics_host *host, struct samples *out)
{
    size_t count = 0;
    for (struct stream *stream = NULL; (stream = streams_next(host->streams, stream));)
        count += stream_is_throttled(stream);
    sample(out, (double)count);
}

METRIC_READER(read_streams, streams_count(host->streams))

static void read_lookup_time(const struct metrics_host *host, struct samples *out)
{
    sample_histogram(out, &streams_stats(host->streams)->lookup_time);
}

METRIC_READER(read_started, streams_stats(host->streams)->started)
METRIC_READER(read_streams_refused, streams_stats(host->streams)->refused)
METRIC_READER(read_sent, streams_stats(host->streams)->bytes_sent)
METRIC_READER(read_link_bytes, streams_stats(host->streams)->link_bytes)
METRIC_READER(read_open, listener_stats(*host->listener)->open)
METRIC_READER(read_limit, (*host->config)->limits.max_connections)
METRIC_READER(read_accepted, listener_stats(*host->listener)->accepted)
METRIC_READER(read_refused, listener_stats(*host->listener)->refused)
METRIC_READER(read_held, listener_stats(*host->listener)->held_bytes)
METRIC_READER(read_evicted, listener_stats(*host->listener)->evicted)
METRIC_READER(read_failed_logins, listener_stats(*host->listener)->failed_logins)
METRIC_READER(read_certificate_expiry, listener_certificate_expiry(*host->listener))

const struct metric serving_metrics[] = {
    {"streams", METRIC_GAUGE, read_streams, "Binlog dumps that are open."},
    {"stream_behind_bytes", METRIC_GAUGE, read_bytes_behind,
     "Stored bytes that each stream has not been sent."},
    {"stream_behind_seconds", METRIC_GAUGE, read_seconds_behind,
     "How far each stream is behind the mirror."},
    {"stream_lookup_seconds", METRIC_HISTOGRAM, read_lookup_time,
     "From a dump request until its first transaction is found."},
    {"streams_started_total", METRIC_COUNTER, read_started, "Dumps started."},
    {"streams_refused_total", METRIC_COUNTER, read_streams_refused, "Dump requests refused."},
    {"streams_sent_bytes_total", METRIC_COUNTER, read_sent, "Bytes sent by all dumps."},
    {"streams_link_bytes_total", METRIC_COUNTER, read_link_bytes,
     "What all dumps have put on their links, after compression."},
    {"streams_throttled", METRIC_GAUGE, read_throttled,
     "Dumps that wait for their user's max_rate."},
    {"connections", METRIC_GAUGE, read_open, "Clients that are connected."},
    {"connections_limit", METRIC_GAUGE, read_limit, "The value of limits.max_connections."},
    {"connections_accepted_total", METRIC_COUNTER, read_accepted, "Connections accepted."},
    {"connections_refused_total", METRIC_COUNTER, read_refused,
     "Connections refused at the limit, or for lack of descriptors."},
    {"connections_memory_bytes", METRIC_GAUGE, read_held,
     "What clients hold in requests, statements, variables and unread answers."},
    {"connections_evicted_total", METRIC_COUNTER, read_evicted,
     "Connections closed to keep that memory within its limit."},
    {"logins_failed_total", METRIC_COUNTER, read_failed_logins,
     "Logins that were denied, malformed, abandoned or too slow."},
    {"tls_certificate_expiry_timestamp_seconds", METRIC_GAUGE, read_certificate_expiry,
     "When the certificate that the relay shows to clients expires, since 1970."},
    {0},
};
