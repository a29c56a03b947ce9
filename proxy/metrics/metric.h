/*
 * Metrics in Prometheus's text format. A part declares a table of them in a file of its own, and
 * adds it to the list in exposition.c. Readers run on the loop, and only read.
 */
#pragma once

#include "common/buf.h"
#include "proxy/metrics/host.h"

/* Takes the samples of the one metric that is being read. */
struct samples;

enum metric_type { METRIC_GAUGE, METRIC_COUNTER, METRIC_HISTOGRAM };

struct metric {
    const char *name; /* without "binrelay_"; in seconds or bytes; a counter's ends in "_total" */
    enum metric_type type;
    void (*read)(const struct metrics_host *host,
                 struct samples *out); /* may give no sample at all */
    const char *help;
};

/* Each table ends with a row of zeros. */
extern const struct metric upstream_metrics[], failover_metrics[], serving_metrics[],
    forward_metrics[], storage_metrics[], upkeep_metrics[], archive_metrics[], process_metrics[],
    gap_metrics[], diff_metrics[], health_metrics[];

/* Labels the next sample. The value may be any text. No two samples may have the same labels. */
void sample_label(struct samples *out, const char *name, const char *value);
void sample_label_number(struct samples *out, const char *name, uint32_t number);
void sample(struct samples *out, double value);
void sample_histogram(struct samples *out, const struct histogram *histogram);

/* Defines a reader of one sample, which is an expression in `host`. */
#define METRIC_READER(function, expression)                                           \
    static void function(UNUSED const struct metrics_host *host, struct samples *out) \
    {                                                                                 \
        sample(out, (double)(expression));                                            \
    }

/* Hands over each sample of a gauge or counter. `label` is its last label's value, or "". */
typedef void sample_fn(void *arg, const char *label, double value);
void metric_each_sample(const struct metrics_host *host, const char *name, sample_fn *take,
                        void *arg);

/* Appends the metrics of every table. */
void metrics_write(const struct metrics_host *host, struct buf *text);
