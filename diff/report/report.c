/* Reads a job's saved samples, and writes its whole report as JSON. */
#include "diff/report/report.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/report/json.h"

#include <inttypes.h>
#include <string.h>

/* NULL if it was not saved. */
static json_t *load_sample(struct state *state, struct detail_id id)
{
    struct buf text = {0};
    json_t *sample =
        diff_get_detail(state, id, &text) ? json_loads(buf_text(&text), 0, NULL) : NULL;
    buf_free(&text);
    return sample;
}

json_t *report_next_sample(struct state *state, const struct diff_job *job,
                           struct report_cursor *cursor)
{
    for (; cursor->table < job->table_count; cursor->table++, cursor->number = 0) {
        const struct diff_table *table = &job->tables[cursor->table];
        while (cursor->number < table->counts.details[DETAIL_SAMPLE]) {
            json_t *sample = load_sample(
                state, (struct detail_id){job->id, table->number, DETAIL_SAMPLE, cursor->number++});
            if (sample)
                return sample;
        }
    }
    return NULL;
}

bool report_next_omission(const struct diff_job *job, struct report_cursor *cursor,
                          struct omission *omission)
{
    for (; cursor->table <= job->table_count; cursor->table++, cursor->number = 0) {
        const struct omissions *omissions =
            cursor->table ? &job->tables[cursor->table - 1].omissions : &job->omissions;
        if (omissions_next(omissions, &cursor->number, omission))
            return true;
    }
    return false;
}

/* JSON. */

static json_t *json_time(int64_t seconds)
{
    return json_text(seconds ? utc_format(seconds).text : "");
}

static void put_count(json_t *object, const char *name, uint64_t count)
{
    json_put(object, name, json_integer((json_int_t)count));
}

static json_t *table_counts(const struct diff_table *table, const char *name, const char *total)
{
    static const char *const names[VERDICT_COUNT] = {
        "MatchingRows", "MismatchedRows", "ExtraRowsSource", "ExtraRowsTarget", "UnverifiedRows"};
    json_t *object = must_exist(json_object());
    json_put(object, "TableName", json_text(name));
    put_count(object, total, diff_rows_compared(&table->counts));
    for (size_t i = 0; i < VERDICT_COUNT; i++)
        put_count(object, names[i], table->counts.rows[i]);
    return object;
}

/* One side of a sample, as VDiff shows a row. */
static json_t *sampled_row(json_t *sample, const char *side)
{
    json_t *row = must_exist(json_copy(json_object_get(sample, "Key")));
    json_object_update(row, json_object_get(sample, side));
    return json_pack("{s:o, s:O}", "Row", row, "Query", json_object_get(sample, "Query"));
}

static void add_sample(json_t *report, json_t *sample)
{
    static const char *const lists[VERDICT_COUNT] = {
        NULL, "MismatchedRowsSample", "ExtraRowsSourceSample", "ExtraRowsTargetSample",
        "UnverifiedRowsSample"};
    const char *kind = json_string_value(json_object_get(sample, "Kind"));
    for (enum verdict verdict = VERDICT_MISMATCHED; verdict < VERDICT_COUNT; verdict++) {
        if (!kind || strcmp(kind, verdict_name(verdict)) != 0)
            continue;
        if (!json_object_get(report, lists[verdict]))
            json_put(report, lists[verdict], json_array());
        json_array_append_new(
            json_object_get(report, lists[verdict]),
            verdict == VERDICT_MISMATCHED
                ? json_pack("{s:o, s:o, s:O}", "Source", sampled_row(sample, "Source"), "Target",
                            sampled_row(sample, "Target"), "Columns",
                            json_object_get(sample, "Columns"))
                : sampled_row(sample, verdict == VERDICT_EXTRA_SOURCE ? "Source" : "Target"));
    }
}

static json_t *table_report(struct state *state, const struct diff_job *job,
                            const struct diff_table *table, const char *name, bool with_samples)
{
    json_t *report = table_counts(table, name, "ProcessedRows");
    struct detail_id id = {job->id, table->number, DETAIL_SAMPLE, 0};
    for (; with_samples && id.number < table->counts.details[DETAIL_SAMPLE]; id.number++) {
        json_t *sample = load_sample(state, id);
        add_sample(report, sample);
        json_decref(sample);
    }
    return report;
}

static void put_tables(json_t *root, struct state *state, const struct diff_job *job,
                       bool with_samples)
{
    json_t *summaries = must_exist(json_object()), *reports = must_exist(json_object());
    json_t *errors = must_exist(json_object());
    if (diff_job_error(job))
        json_put(errors, address_format(&job->target).text, json_text(diff_job_error(job)));
    for (size_t i = 0; i < job->table_count; i++) {
        const struct diff_table *table = &job->tables[i];
        char *name = xasprintf("%s.%s", table->database, table->name);
        json_t *summary = table_counts(table, name, "RowsCompared");
        json_put(summary, "State", json_text(diff_state_name(table->state)));
        json_put(summary, "LastUpdated", json_time(table->updated_at));
        json_put(summary, "CutShort", json_boolean(table->is_cut_short));
        put_count(summary, "RepairedRows", table->repair.repaired_rows);
        put_count(summary, "UnrepairedRows", obstacles_sum(table->repair.left));
        json_put(summaries, name, summary);
        json_put(reports, name, table_report(state, job, table, name, with_samples));
        if (table->error)
            json_put(errors, name, json_text(table->error));
        free(name);
    }
    json_put(root, "Errors", errors);
    json_put(root, "TableSummary", summaries);
    json_put(root, "Reports", reports);
}

static json_t *list_omissions(const struct diff_job *job)
{
    json_t *list = must_exist(json_array());
    struct omission omission;
    for (struct report_cursor cursor = {0}; report_next_omission(job, &cursor, &omission);)
        json_array_append_new(list,
                              json_pack("{s:s, s:o}", "Kind", omission_kind_name(omission.kind),
                                        "Name", json_text(omission.name)));
    return list;
}

char *report_json(struct state *state, const struct diff_job *job, bool with_samples)
{
    struct diff_summary summary = diff_summarise(job);
    json_t *root = must_exist(json_object());
    json_put(root, "UUID", json_sprintf("%" PRIu64, job->id));
    json_put(root, "Target", json_text(address_format(&job->target).text));
    json_put(root, "State", json_text(diff_state_name(diff_job_state(job))));
    put_count(root, "RowsCompared", diff_rows_compared(&summary.counts));
    json_put(root, "HasMismatch", json_boolean(summary.has_mismatch));
    json_put(root, "Verified", json_boolean(summary.is_verified));
    json_put(root, "StartedAt", json_time(job->started_at));
    json_put(root, "CompletedAt", json_time(job->state == DIFF_COMPLETED ? job->ended_at : 0));
    json_put(
        root, "Progress",
        json_pack("{s:f, s:o}", "Percentage", summary.percentage, "ETA", json_time(summary.eta)));
    json_put(root, "Omitted", list_omissions(job));
    put_tables(root, state, job, with_samples);
    return json_take_line(root);
}
