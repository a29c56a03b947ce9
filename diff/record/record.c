/* Answers questions about a diff's record, and keeps its log. */
#include "diff/record/record.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *diff_state_name(enum diff_state state)
{
    static const char *const names[DIFF_STATE_COUNT] = {"pending", "started", "stopped",
                                                        "completed", "error"};
    return names[state];
}

const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICT_COUNT] = {"matching", "mismatched", "extra_source",
                                                     "extra_target", "unverified"};
    return names[verdict];
}

uint64_t diff_rows_differing(const struct diff_counts *counts)
{
    return counts->rows[VERDICT_MISMATCHED] + counts->rows[VERDICT_EXTRA_SOURCE] +
           counts->rows[VERDICT_EXTRA_TARGET];
}

uint64_t diff_rows_listed(const struct diff_counts *counts)
{
    return diff_rows_differing(counts) + counts->rows[VERDICT_UNVERIFIED];
}

uint64_t diff_rows_compared(const struct diff_counts *counts)
{
    return counts->rows[VERDICT_MATCHING] + diff_rows_listed(counts);
}

char *obstacles_describe(const uint64_t rows[OBSTACLE_COUNT])
{
    static const char *const reasons[OBSTACLE_COUNT] = {
        [OBSTACLE_NOT_KEPT] = "the values were not kept, because of only_keys or max_script; "
                              "REPAIR DIFF does not need them",
        [OBSTACLE_TRIGGER] = "a trigger would fire; the option fire_triggers allows that",
        [OBSTACLE_GENERATED] = "the target computes a generated column differently",
        [OBSTACLE_TYPED_JSON] = "a JSON value holds a date, a decimal or another type that its "
                                "text would not bring back",
        [OBSTACLE_DOES_NOT_FIT] = "the target cannot hold the source's value exactly",
        [OBSTACLE_TOO_LONG] = "a value is too long for max_allowed_packet",
        [OBSTACLE_CHANGED] = "the row or the table's definition has changed since it was compared",
        [OBSTACLE_PAIRED] = "the extra row may be the target's only copy of a missing row that "
                            "cannot be written",
        [OBSTACLE_SEQUENCE] = "it is a sequence; set it with SETVAL or ALTER SEQUENCE",
        [OBSTACLE_UNSEEN_COLUMNS] = "the diff's account may not see all of the table's columns",
        [OBSTACLE_UNSEEN_TRIGGERS] = "diff.repair.user cannot see whether the table has triggers; "
                                     "grant it TRIGGER, or set the option fire_triggers",
        [OBSTACLE_CONFLICT] = "a unique index of the target refuses the row",
        [OBSTACLE_UNDECIDED] =
            "the row could not be read and written within one hold; a larger max_hold may help",
        [OBSTACLE_LOST] = "the diff's findings could not be saved; run a new diff",
        [OBSTACLE_FAULT] = "a statement failed; SHOW DIFF LOG has its error",
    };
    struct buf text = {0};
    for (size_t i = OBSTACLE_NONE + 1; i < OBSTACLE_COUNT; i++) {
        if (rows[i])
            buf_printf(&text, "%s%" PRIu64 " row%s left: %s.", text.len ? " " : "", rows[i],
                       rows[i] == 1 ? "" : "s", reasons[i]);
    }
    return buf_take_text(&text);
}

uint64_t obstacles_sum(const uint64_t rows[OBSTACLE_COUNT])
{
    uint64_t sum = 0;
    for (size_t i = 0; i < OBSTACLE_COUNT; i++)
        sum += rows[i];
    return sum;
}

bool diff_job_is_repairing(const struct diff_job *job)
{
    return job->repair.is_asked && job->repair.state != DIFF_COMPLETED;
}

enum diff_state diff_job_state(const struct diff_job *job)
{
    return diff_job_is_repairing(job) ? job->repair.state : job->state;
}

const char *diff_job_error(const struct diff_job *job)
{
    return diff_job_is_repairing(job) || job->repair.error ? job->repair.error : job->error;
}

void diff_job_set_state(struct diff_job *job, enum diff_state state)
{
    *(diff_job_is_repairing(job) ? &job->repair.state : &job->state) = state;
}

void diff_job_set_error(struct diff_job *job, const char *text)
{
    diff_set_error(diff_job_is_repairing(job) ? &job->repair.error : &job->error, text);
}

bool diff_job_is_unfinished(const struct diff_job *job)
{
    return diff_job_state(job) == DIFF_PENDING || diff_job_state(job) == DIFF_STARTED;
}

bool diff_table_is_finished(const struct diff_table *table)
{
    return table->state == DIFF_COMPLETED || table->state == DIFF_ERROR;
}

bool diff_table_differs(const struct diff_table *table)
{
    return table->differs_in_shape || diff_rows_differing(&table->counts) > 0;
}

bool diff_table_has_findings(const struct diff_table *table)
{
    return diff_table_differs(table) || table->is_cut_short ||
           table->counts.rows[VERDICT_UNVERIFIED];
}

bool diff_table_is_verified(const struct diff_table *table)
{
    return table->state == DIFF_COMPLETED && !table->is_cut_short &&
           table->counts.rows[VERDICT_UNVERIFIED] == 0 && !omissions_have_unseen(&table->omissions);
}

void diff_table_free(struct diff_table *table)
{
    free(table->database);
    free(table->name);
    free(table->error);
    buf_free(&table->last_key);
    buf_free(&table->borders);
    omissions_free(&table->omissions);
}

int diff_compare_tables(const void *left, const void *right)
{
    const struct diff_table *a = left, *b = right;
    int order = strcmp(a->database, b->database);
    return order ? order : strcmp(a->name, b->name);
}

bool diff_job_is_partial(const struct diff_job *job)
{
    return job->is_from_watch || job->options.changed_since;
}

struct diff_table *diff_job_find_table(const struct diff_job *job, const struct diff_table *named)
{
    return job->table_count ? bsearch(named, job->tables, job->table_count, sizeof *job->tables,
                                      diff_compare_tables)
                            : NULL;
}

void diff_job_free(struct diff_job *job)
{
    for (size_t i = 0; i < job->table_count; i++)
        diff_table_free(&job->tables[i]);
    for (size_t i = 0; i < job->log_count; i++)
        free(job->log[i].text);
    diff_options_free(&job->options);
    omissions_free(&job->omissions);
    free(job->tables);
    free(job->error);
    free(job->repair.error);
    jobs_cancel(&job->spills);
    free(job);
}

void diff_set_error(char **error, const char *text)
{
    char *copy = text ? xstrdup(text) : NULL;
    free(*error);
    *error = copy;
}

void diff_log_at(enum log_level level, struct diff_job *job, const char *format, ...)
{
    char text[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (job->is_scratch) {
        log_write(level, "the watch on %s: %s", address_format(&job->target).text, text);
        return;
    }
    log_write(level, "diff %" PRIu64 " on %s: %s", job->id, address_format(&job->target).text,
              text);

    if (job->log_count == DIFF_LOG_MAX) {
        free(job->log[0].text);
        memmove(job->log, job->log + 1, --job->log_count * sizeof *job->log);
    }
    job->log[job->log_count++] = (struct diff_event){wall_ms() / 1000, xstrdup(text)};
}

static void add_counts(struct diff_counts *sum, const struct diff_counts *counts)
{
    for (size_t i = 0; i < VERDICT_COUNT; i++) {
        sum->rows[i] += counts->rows[i];
        sum->samples[i] += counts->samples[i];
    }
    for (size_t i = 0; i < DETAIL_COUNT; i++)
        sum->details[i] += counts->details[i];
    sum->sample_bytes += counts->sample_bytes;
    sum->script_bytes += counts->script_bytes;
    sum->unkept_rows += counts->unkept_rows;
    sum->unguarded_rows += counts->unguarded_rows;
}

static void add_omissions(struct diff_summary *summary, const struct omissions *omissions)
{
    for (size_t kind = 0; kind < OMITTED_KIND_COUNT; kind++)
        summary->omitted[kind] += omissions->counts[kind];
    summary->is_verified &= !omissions_have_unseen(omissions);
}

static uint64_t rows_left(const struct diff_job *job, const struct diff_table *table)
{
    if (diff_table_is_finished(table))
        return 0;
    uint64_t expected = table->estimate, done = diff_rows_compared(&table->counts);
    if (job->options.row_limit)
        expected = MIN(expected, job->options.row_limit);
    return expected > done ? expected - done : 1;
}

static double repair_percentage(const struct diff_job *job, const struct diff_counts *counts)
{
    uint64_t visited = 0, all = diff_rows_listed(counts);
    for (size_t i = 0; i < job->table_count; i++)
        visited += job->tables[i].repair.settled_rows;
    return MIN(99.9, 100 * (double)visited / (double)MAX(all, 1));
}

struct diff_summary diff_summarise(const struct diff_job *job)
{
    struct diff_summary summary = {.is_verified = job->state == DIFF_COMPLETED};
    add_omissions(&summary, &job->omissions);
    double left = 0;
    for (size_t i = 0; i < job->table_count; i++) {
        const struct diff_table *table = &job->tables[i];
        add_counts(&summary.counts, &table->counts);
        add_omissions(&summary, &table->omissions);
        left += (double)rows_left(job, table);
        summary.repaired_rows += table->repair.repaired_rows;
        summary.unrepaired_rows += obstacles_sum(table->repair.left);
        summary.has_mismatch |= diff_table_differs(table);
        summary.misshapen_tables += table->differs_in_shape;
        summary.failed_tables += table->state == DIFF_ERROR && !table->differs_in_shape;
        summary.is_verified &= diff_table_is_verified(table);
    }

    uint64_t done = diff_rows_compared(&summary.counts);
    if (diff_job_is_repairing(job))
        summary.percentage = repair_percentage(job, &summary.counts);
    else if (job->state == DIFF_COMPLETED)
        summary.percentage = 100;
    else if (done)
        summary.percentage = MIN(99.9, 100 * (double)done / ((double)done + left));
    if (job->runner && !diff_job_is_repairing(job) && done > job->rows_before_run) {
        double ms_per_row =
            (double)(steady_ms() - job->run_began_ms) / (double)(done - job->rows_before_run);
        summary.eta = (wall_ms() + (int64_t)MIN(left * ms_per_row, 1e13)) / 1000;
    }
    return summary;
}
