/* The metrics of the process itself and of its loop. */
#include "proxy/metrics/metric.h"

#include "common/log.h"
#include "common/version.h"

#include <time.h>

static void read_build(UNUSED const struct metrics_host *host, struct samples *out)
{
    sample_label(out, "version", BINRELAY_VERSION);
    sample(out, 1);
}

static void read_info(const struct metrics_host *host, struct samples *out)
{
    const struct config *config = *host->config;
    sample_label(out, "cluster", config->cluster ? config->cluster : "");
    sample_label_number(out, "server_id", config->server_id);
    sample(out, 1);
}

static void read_turn_time(const struct metrics_host *host, struct samples *out)
{
    sample_histogram(out, host->turn_time);
}

METRIC_READER(read_start_time, (double)host->started_at_ms / 1e3)
METRIC_READER(read_cpu_time, (double)clock() / CLOCKS_PER_SEC)
METRIC_READER(read_longest_turn, (double)host->turn_time->max_us / 1e6)
METRIC_READER(read_reload_failed, *host->last_reload_failed)
METRIC_READER(read_left_out, log_lines_left_out())

const struct metric process_metrics[] = {
    {"build_info", METRIC_GAUGE, read_build, "Always 1, labelled with the version."},
    {"info", METRIC_GAUGE, read_info, "Always 1, labelled with the cluster and the server id."},
    {"start_time_seconds", METRIC_GAUGE, read_start_time, "When the process started, since 1970."},
    {"cpu_seconds_total", METRIC_COUNTER, read_cpu_time, "CPU time of all threads."},
    {"loop_turn_seconds", METRIC_HISTOGRAM, read_turn_time, "CPU time of each turn of the loop."},
    {"loop_longest_turn_seconds", METRIC_GAUGE, read_longest_turn,
     "The most CPU time that one turn has taken."},
    {"reload_failed", METRIC_GAUGE, read_reload_failed, "1 if the last reload was refused."},
    {"log_lines_left_out_total", METRIC_COUNTER, read_left_out,
     "Log lines left out as repeats, or because standard error stalled."},
    {0},
};
