/* Writes the tables of metrics in Prometheus's text format. */
#include "proxy/metrics/metric.h"

#include "common/utf8.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct metric *const tables[] = {
    process_metrics, upstream_metrics, failover_metrics, serving_metrics,
    forward_metrics, storage_metrics,  upkeep_metrics,   archive_metrics,
    gap_metrics,     diff_metrics,     health_metrics,
};

struct samples {
    const struct metric *metric;
    struct buf *text;
    struct buf labels; /* of the next sample, without braces */

    sample_fn *take; /* if set, it gets the samples, and `labels` is only the last one's value */
    void *arg;
};

static void put_label(struct buf *labels, const char *name, const char *value)
{
    buf_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    while (*value) {
        uint32_t character;
        size_t size = utf8_decode(value, &character);
        if (!size)
            buf_printf(labels, "\\\\x%02x", character); /* one bad byte would void the scrape */
        else if (character == '\n')
            buf_put_text(labels, "\\n");
        else if (character == '"' || character == '\\')
            buf_printf(labels, "\\%c", *value);
        else
            buf_put(labels, value, size);
        value += MAX(size, 1U);
    }
    buf_put_u8(labels, '"');
}

void sample_label(struct samples *out, const char *name, const char *value)
{
    if (out->take) {
        out->labels.len = 0;
        buf_put_text(&out->labels, value);
    } else {
        put_label(&out->labels, name, value);
    }
}

void sample_label_number(struct samples *out, const char *name, uint32_t number)
{
    char text[16];
    snprintf(text, sizeof text, "%" PRIu32, number);
    sample_label(out, name, text);
}

static void put_line(struct samples *out, const char *suffix, double value)
{
    buf_printf(out->text, out->labels.len ? "binrelay_%s%s{%s}" : "binrelay_%s%s%s",
               out->metric->name, suffix, buf_text(&out->labels));
    buf_printf(out->text, " %.15g\n", value);
}

void sample(struct samples *out, double value)
{
    if (out->take)
        out->take(out->arg, buf_text(&out->labels), value);
    else
        put_line(out, "", value);
    out->labels.len = 0;
}

void sample_histogram(struct samples *out, const struct histogram *histogram)
{
    size_t given_labels = out->labels.len;
    uint64_t so_far = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char bound[32] = "+Inf";
        if (i < HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof bound, "%g", (double)histogram_bounds_us[i] / 1e6);
        so_far += histogram->counts[i];
        put_label(&out->labels, "le", bound);
        put_line(out, "_bucket", (double)so_far);
        out->labels.len = given_labels;
    }
    put_line(out, "_sum", (double)histogram->sum_us / 1e6);
    put_line(out, "_count", (double)histogram->count);
    out->labels.len = 0;
}

static void write_table(const struct metrics_host *host, const struct metric *table,
                        struct buf *text)
{
    static const char *const type_names[] = {"gauge", "counter", "histogram"};
    struct samples out = {.text = text};
    for (out.metric = table; out.metric->name; out.metric++) {
        const struct metric *metric = out.metric;
        buf_printf(text, "# HELP binrelay_%s %s\n# TYPE binrelay_%s %s\n", metric->name,
                   metric->help, metric->name, type_names[metric->type]);
        metric->read(host, &out);
    }
    buf_free(&out.labels);
}

void metrics_write(const struct metrics_host *host, struct buf *text)
{
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        write_table(host, tables[i], text);
}

static const struct metric *find_metric(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(tables); i++) {
        for (const struct metric *metric = tables[i]; metric->name; metric++) {
            if (strcmp(metric->name, name) == 0)
                return metric;
        }
    }
    return NULL;
}

void metric_each_sample(const struct metrics_host *host, const char *name, sample_fn *take,
                        void *arg)
{
    struct samples out = {.metric = find_metric(name), .take = take, .arg = arg};
    assert(out.metric && out.metric->type != METRIC_HISTOGRAM);
    out.metric->read(host, &out);
    buf_free(&out.labels);
}
