/* The metrics of expected and watched replicas, and of the watch on each. */
#include "proxy/metrics/metric.h"

#include "diff/watch/watches.h"
#include "proxy/health/health.h"

/* Before its first check nothing is known of a replica, so it has no samples. */
static bool next_tracked(const struct metrics_host *host, struct replica_health *row)
{
    while (health_next(host->health, row)) {
        if (row->is_tracked && row->is_checked)
            return true;
    }
    return false;
}

static void sample_replica(struct samples *out, const struct replica_health *row, double value)
{
    sample_label(out, "target", address_format(&row->key.address).text);
    sample(out, value);
}

static void read_states(const struct metrics_host *host, struct samples *out)
{
    for (struct replica_health row = {0}; next_tracked(host, &row);) {
        for (enum replica_state state = 0; state < REPLICA_STATE_COUNT; state++) {
            sample_label(out, "state", replica_state_name(state));
            sample_replica(out, &row, row.state == state);
        }
    }
}

static void read_behind(const struct metrics_host *host, struct samples *out)
{
    for (struct replica_health row = {0}; next_tracked(host, &row);) {
        if (row.has_lag)
            sample_replica(out, &row, (double)row.seconds_behind);
    }
}

static void read_answering(const struct metrics_host *host, struct samples *out)
{
    for (struct replica_health row = {0}; next_tracked(host, &row);)
        sample_replica(out, &row, row.is_answering);
}

#define WATCH_READER(function, expression)                                     \
    static void function##_of(void *out, const struct watch_status *watch)     \
    {                                                                          \
        sample_label(out, "target", address_format(watch->target).text);       \
        sample(out, (double)(expression));                                     \
    }                                                                          \
    static void function(const struct metrics_host *host, struct samples *out) \
    {                                                                          \
        watches_each(host->watches, function##_of, out);                       \
    }

WATCH_READER(read_watch_lag, (double)watch->lag_ms / 1000)
WATCH_READER(read_drifted_rows, watch->drifted_rows)
WATCH_READER(read_held_up, watch->error != NULL)

const struct metric health_metrics[] = {
    {"replica_state", METRIC_GAUGE, read_states,
     "1 for the state that each expected or watched replica is in, and 0 for the others."},
    {"replica_behind_seconds", METRIC_GAUGE, read_behind,
     "The age of the first stored transaction that it has not applied, or 0."},
    {"replica_answering", METRIC_GAUGE, read_answering,
     "1 if it answers the relay's checks, and 0 if only its stream tells of it."},
    {"watch_lag_seconds", METRIC_GAUGE, read_watch_lag,
     "How long the oldest change that the watch has not checked on that target has waited."},
    {"watch_drifted_rows", METRIC_GAUGE, read_drifted_rows,
     "Rows that the watch has found to differ there, and that are not equal again yet."},
    {"watch_held_up", METRIC_GAUGE, read_held_up,
     "1 while something keeps the watch from checking that target."},
    {0},
};
