/* SHOW DIFFS, and each view of SHOW DIFF. */
#include "common/mem.h"
#include "common/protocol/packet.h"
#include "diff/repair/listing.h"
#include "diff/report/json.h"
#include "diff/report/report.h"
#include "proxy/admin/diff/diffs.h"

/* A job may be deleted while it is listed, so it is found anew for each row. */
struct diff_listing {
    uint64_t id;
    const struct view *view;
    struct report_cursor cursor;
    struct script_listing script;
    bool may_see_rows;
};

struct view {
    const char *word;
    const struct heading *columns;
    size_t column_count;
    bool (*add_row)(struct statement *, const struct diff_job *, struct diff_listing *);
    bool shows_rows; /* of the user's tables, which a monitor may not read */
    bool has_details;
};

static void add_job(struct statement *statement, const struct diff_job *job)
{
    struct diff_summary summary = diff_summarise(job);
    result_uint(statement, job->id);
    result_text(statement, address_format(&job->target).text);
    result_text(statement, diff_state_name(diff_job_state(job)));
    result_uint(statement, summary.has_mismatch);
    result_real(statement, summary.percentage, 1);
    result_time_if(statement, summary.eta != 0, summary.eta);
    result_uint(statement, diff_rows_compared(&summary.counts));
    result_uint(statement, summary.is_verified);
    result_time_if(statement, job->started_at != 0, job->started_at);
    result_time_if(statement, job->ended_at != 0, job->ended_at);
    result_text(statement, job->waits_for);
    result_text(statement, diff_job_error(job) ? diff_job_error(job) : "");
    result_take(statement, omissions_describe(summary.omitted));
    result_text(statement, job->repair.is_asked ? diff_state_name(job->repair.state) : "");
    result_uint(statement, summary.repaired_rows);
    result_uint(statement, summary.unrepaired_rows);
}

static bool add_next_job(struct statement *statement, void *cursor)
{
    uint64_t *last_id = cursor;
    const struct diff_job *job = TAILQ_FIRST(diff_engine_jobs(statement_diffs(statement)));
    while (job && job->id <= *last_id)
        job = TAILQ_NEXT(job, link);
    if (!job)
        return false;
    *last_id = job->id;
    add_job(statement, job);
    return true;
}

bool show_diffs(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Id", VALUE_UINT},
        {"Target", VALUE_TEXT},
        {"State", VALUE_TEXT},
        {"Has_Mismatch", VALUE_UINT},
        {"Progress", VALUE_REAL},
        {"ETA", VALUE_TIME},
        {"Rows_Compared", VALUE_UINT},
        {"Verified", VALUE_UINT},
        {"Started_At", VALUE_TIME},
        {"Ended_At", VALUE_TIME},
        {"Paused_While", VALUE_TEXT},
        {"Error", VALUE_TEXT},
        {"Omitted", VALUE_TEXT},
        {"Repair_State", VALUE_TEXT},
        {"Repaired_Rows", VALUE_UINT},
        {"Unrepaired_Rows", VALUE_UINT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, add_next_job, free, xcalloc(1, sizeof(uint64_t)));
    return true;
}

static const struct heading table_columns[] = {
    {"Table", VALUE_TEXT},
    {"State", VALUE_TEXT},
    {"Rows_Compared", VALUE_UINT},
    {"Matching_Rows", VALUE_UINT},
    {"Mismatched_Rows", VALUE_UINT},
    {"Extra_Rows_Source", VALUE_UINT},
    {"Extra_Rows_Target", VALUE_UINT},
    {"Unverified_Rows", VALUE_UINT},
    {"Error", VALUE_TEXT},
    {"Repaired_Rows", VALUE_UINT},
    {"Unrepaired_Rows", VALUE_UINT},
    {"Repair_Error", VALUE_TEXT},
};

static bool add_table(struct statement *statement, const struct diff_job *job,
                      struct diff_listing *listing)
{
    if (listing->cursor.table >= job->table_count)
        return false;
    const struct diff_table *table = &job->tables[listing->cursor.table++];
    result_printf(statement, "%s.%s", table->database, table->name);
    result_text(statement, diff_state_name(table->state));
    result_uint(statement, diff_rows_compared(&table->counts));
    for (size_t verdict = 0; verdict < VERDICT_COUNT; verdict++)
        result_uint(statement, table->counts.rows[verdict]);
    /* The fault that has halted the job is shown beside the table at which it did. */
    const char *error = table->state == DIFF_STOPPED ? job->error : table->error;
    result_text(statement, error ? error : "");
    result_uint(statement, table->repair.repaired_rows);
    result_uint(statement, obstacles_sum(table->repair.left));
    result_take(statement, obstacles_describe(table->repair.left));
    return true;
}

static const struct heading sample_columns[] = {
    {"Table", VALUE_TEXT},  {"Kind", VALUE_TEXT},   {"Key", VALUE_JSON},   {"Columns", VALUE_JSON},
    {"Source", VALUE_JSON}, {"Target", VALUE_JSON}, {"Query", VALUE_TEXT},
};

static bool add_sample(struct statement *statement, const struct diff_job *job,
                       struct diff_listing *listing)
{
    json_t *sample = report_next_sample(statement_host(statement)->state, job, &listing->cursor);
    if (!sample)
        return false;
    const struct diff_table *table = &job->tables[listing->cursor.table];
    result_printf(statement, "%s.%s", table->database, table->name);
    for (size_t i = 1; i < ARRAY_LEN(sample_columns); i++) {
        json_t *cell = json_object_get(sample, sample_columns[i].name);
        if (json_is_object(cell) || json_is_array(cell))
            result_take(statement, json_take_line(json_incref(cell)));
        else
            result_text(statement, json_string_value(cell));
    }
    json_decref(sample);
    return true;
}

static const struct heading event_columns[] = {{"Time", VALUE_TIME}, {"Message", VALUE_TEXT}};

static bool add_event(struct statement *statement, const struct diff_job *job,
                      struct diff_listing *listing)
{
    if (listing->cursor.number >= job->log_count)
        return false;
    const struct diff_event *event = &job->log[listing->cursor.number++];
    result_time(statement, event->time);
    result_text(statement, event->text);
    return true;
}

static const struct heading omission_columns[] = {
    {"Kind", VALUE_TEXT}, {"Name", VALUE_TEXT}, {"Reason", VALUE_TEXT}};

static bool add_omission(struct statement *statement, const struct diff_job *job,
                         struct diff_listing *listing)
{
    struct omission omission;
    if (!report_next_omission(job, &listing->cursor, &omission))
        return false;
    result_text(statement, omission_kind_name(omission.kind));
    result_text(statement, omission.name);
    result_text(statement, omission_reason(omission.kind));
    return true;
}

static const struct heading repair_columns[] = {{"Statement", VALUE_TEXT}};

static bool add_repair(struct statement *statement, const struct diff_job *job,
                       struct diff_listing *listing)
{
    char *line = script_next_line(statement_host(statement)->state, job, &listing->script);
    if (line)
        result_take(statement, line);
    return line != NULL;
}

static const struct heading report_columns[] = {{"Report", VALUE_JSON}};

static bool add_report(struct statement *statement, const struct diff_job *job,
                       struct diff_listing *listing)
{
    result_take(statement,
                report_json(statement_host(statement)->state, job, listing->may_see_rows));
    return false;
}

static const struct view views[] = {
    {"ROWS", sample_columns, ARRAY_LEN(sample_columns), add_sample, true, true},
    {"LOG", event_columns, ARRAY_LEN(event_columns), add_event, false, false},
    {"OMITTED", omission_columns, ARRAY_LEN(omission_columns), add_omission, false, false},
    {"REPAIR", repair_columns, ARRAY_LEN(repair_columns), add_repair, true, true},
    {"JSON", report_columns, ARRAY_LEN(report_columns), add_report, false, true},
    {NULL, table_columns, ARRAY_LEN(table_columns), add_table, false, false},
};

static bool add_next_row(struct statement *statement, void *cursor)
{
    struct diff_listing *listing = cursor;
    const struct diff_job *job = diff_engine_find(statement_diffs(statement), listing->id);
    return job && listing->view->add_row(statement, job, listing);
}

static void free_listing(void *cursor)
{
    struct diff_listing *listing = cursor;
    buf_free(&listing->script.block);
    free(listing);
}

bool show_diff(struct statement *statement, struct error *err)
{
    struct diff_job *job;
    if (!expect_diff(statement, &job, err))
        return false;
    const struct view *view = views;
    while (view->word && !accept_words(statement, view->word))
        view++;
    if (!expect_filter(statement, err))
        return false;
    bool may_see_rows = statement_caller(statement)->role == ROLE_ADMIN;
    if (view->shows_rows && !may_see_rows)
        return fail_code(err, ERROR_PRIVILEGE_NEEDED,
                         "SHOW DIFF %s shows the tables' data, and needs the admin role",
                         view->word);

    result_begin(statement, view->columns, view->column_count);
    struct diff_listing listing = {.id = job->id, .view = view, .may_see_rows = may_see_rows};
    result_continue(statement, add_next_row, free_listing, xmemdup(&listing, sizeof listing));
    /* Commits complete in order, so after an empty one every counted detail can be read. */
    if (view->has_details)
        state_commit(statement_host(statement)->state, state_batch_new(), statement_done,
                     statement_defer(statement));
    return true;
}
