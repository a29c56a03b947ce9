/* The metrics of the sessions that are forwarded to the primary. */
#include "proxy/metrics/metric.h"

#include "proxy/forward/forward.h"

METRIC_READER(read_connected, forwards_stats(*host->forwards).connected)
METRIC_READER(read_without_primary, forwards_stats(*host->forwards).without_primary)
METRIC_READER(read_logins, forwards_stats(*host->forwards).logins)
METRIC_READER(read_failed_logins, forwards_stats(*host->forwards).failed_logins)
METRIC_READER(read_commands, forwards_stats(*host->forwards).commands)
METRIC_READER(read_sent, forwards_stats(*host->forwards).bytes_to_primary)
METRIC_READER(read_received, forwards_stats(*host->forwards).bytes_from_primary)
METRIC_READER(read_kills, forwards_stats(*host->forwards).kills)
METRIC_READER(read_failed_kills, forwards_stats(*host->forwards).failed_kills)

const struct metric forward_metrics[] = {
    {"forwarded_sessions", METRIC_GAUGE, read_connected,
     "Sessions that have a connection to the primary."},
    {"forwarded_sessions_without_primary", METRIC_GAUGE, read_without_primary,
     "Sessions that the relay answers itself, as the primary was away."},
    {"forwarded_logins_total", METRIC_COUNTER, read_logins,
     "Logins to the primary for those sessions."},
    {"forwarded_logins_failed_total", METRIC_COUNTER, read_failed_logins,
     "Such logins that failed."},
    {"forwarded_commands_total", METRIC_COUNTER, read_commands, "Commands passed to the primary."},
    {"forwarded_request_bytes_total", METRIC_COUNTER, read_sent, "Bytes of those commands."},
    {"forwarded_answer_bytes_total", METRIC_COUNTER, read_received, "Bytes of their answers."},
    {"forwarded_kills_total", METRIC_COUNTER, read_kills,
     "Statements ended because their session had closed."},
    {"forwarded_kills_failed_total", METRIC_COUNTER, read_failed_kills,
     "Such statements that the relay could not kill."},
    {0},
};
