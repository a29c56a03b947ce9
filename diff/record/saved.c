/*
 * Saves and loads the records of diffs. Numbers in keys are padded, so that keys sort in their
 * order:
 *
 *     diff/next                                      the next job's id
 *     diff/job/<job>/                                options, state and log
 *     diff/table/<job>/<table>/                      state, last key and counts
 *     diff/detail/<job>/<table>/<kind>/<number>/     a sample, findings, or statements
 */
#include "diff/record/record.h"

#include "common/log.h"
#include "common/mem.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define RECORD_VERSION 1
#define REPAIR_PART_VERSION 1 /* of what a record of version 0.1.0 lacks, at its end */
#define FIRST_DETAIL_COUNT (DETAIL_UNGUARDED_WRITE + 1) /* the kinds that version 0.1.0 had */
#define NEXT_ID_KEY "diff/next"

struct state_key {
    char text[96];
};

static struct state_key job_key(const char *area, uint64_t job)
{
    struct state_key key;
    snprintf(key.text, sizeof key.text, "diff/%s/%012" PRIu64 "/", area, job);
    return key;
}

static struct state_key subkey(struct state_key key, uint64_t number)
{
    size_t used = strlen(key.text);
    snprintf(key.text + used, sizeof key.text - used, "%07" PRIu64 "/", number);
    return key;
}

static struct state_key detail_key(struct detail_id id)
{
    return subkey(subkey(subkey(job_key("detail", id.job), id.table), id.kind), id.number);
}

static void put_text(struct buf *out, const char *text)
{
    buf_put_lenenc_bytes(out, text ? text : "", text ? strlen(text) : 0);
}

static char *read_optional_text(struct reader *in)
{
    char *text = read_lenenc_text(in);
    if (*text)
        return text;
    free(text);
    return NULL;
}

static enum diff_state read_state(struct reader *in)
{
    uint8_t state = read_u8(in);
    in->failed |= state >= DIFF_STATE_COUNT;
    return in->failed ? DIFF_ERROR : (enum diff_state)state;
}

static void put_numbers(struct buf *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buf_put_lenenc(out, numbers[i]);
}

static void read_numbers(struct reader *in, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        numbers[i] = read_lenenc(in);
}

static void put_record(struct state_batch *batch, struct state_key key, struct buf *record)
{
    state_put(batch, key.text, record->data, record->len);
    buf_free(record);
}

/* With its length, so that it can grow. */
static void put_list(struct buf *out, const uint64_t *numbers, size_t count)
{
    buf_put_lenenc(out, count);
    put_numbers(out, numbers, count);
}

static void read_list(struct reader *in, uint64_t *numbers, size_t room)
{
    uint64_t count = read_lenenc(in);
    in->failed |= count > room;
    read_numbers(in, numbers, MIN(count, room));
}

static void put_repair_part(struct buf *out, const struct diff_table *table)
{
    const struct table_repair *repair = &table->repair;
    buf_put_u8(out, REPAIR_PART_VERSION);
    put_list(out, table->counts.details, DETAIL_COUNT);
    buf_put_lenenc(out, table->counts.unguarded_rows);
    buf_put_u8(out, table->finds_by_bytes);
    buf_put_u8(out, table->script.is_made);
    buf_put_u8(out, table->script.may_be_refused);
    buf_put_u8(out, table->script.has_unseen_triggers);
    put_list(out, table->script.left, OBSTACLE_COUNT);
    buf_put_lenenc(out, repair->pass);
    buf_put_lenenc(out, repair->next.block);
    buf_put_lenenc(out, repair->next.offset);
    buf_put_lenenc(out, repair->end_block);
    buf_put_lenenc(out, repair->settled_rows);
    buf_put_lenenc(out, repair->repaired_rows);
    put_list(out, repair->left, OBSTACLE_COUNT);
    buf_put_u8(out, repair->has_advanced);
    buf_put_u8(out, repair->is_last_pass);
    buf_put_u8(out, repair->has_left_missing_row);
    buf_put_u8(out, repair->is_finished);
}

static void read_repair_part(struct reader *in, struct diff_table *table)
{
    struct table_repair *repair = &table->repair;
    in->failed |= read_u8(in) != REPAIR_PART_VERSION;
    read_list(in, table->counts.details, DETAIL_COUNT);
    table->counts.unguarded_rows = read_lenenc(in);
    table->finds_by_bytes = read_u8(in);
    table->script.is_made = read_u8(in);
    table->script.may_be_refused = read_u8(in);
    table->script.has_unseen_triggers = read_u8(in);
    read_list(in, table->script.left, OBSTACLE_COUNT);
    repair->pass = read_lenenc(in);
    repair->next.block = read_lenenc(in);
    repair->next.offset = read_lenenc(in);
    repair->end_block = read_lenenc(in);
    repair->settled_rows = read_lenenc(in);
    repair->repaired_rows = read_lenenc(in);
    read_list(in, repair->left, OBSTACLE_COUNT);
    repair->has_advanced = read_u8(in);
    repair->is_last_pass = read_u8(in);
    repair->has_left_missing_row = read_u8(in);
    repair->is_finished = read_u8(in);
}

void diff_put_table(struct state_batch *batch, const struct diff_job *job,
                    const struct diff_table *table)
{
    if (job->is_scratch)
        return;
    struct buf out = {0};
    put_text(&out, table->database);
    put_text(&out, table->name);
    put_text(&out, table->error);
    buf_put_u8(&out, table->state);
    buf_put_u8(&out, table->differs_in_shape);
    buf_put_u8(&out, table->is_cut_short);
    buf_put_lenenc(&out, table->estimate);
    buf_put_lenenc(&out, (uint64_t)table->updated_at);
    buf_put_u64(&out, table->fingerprint);
    buf_put_lenenc_bytes(&out, table->last_key.data, table->last_key.len);
    put_numbers(&out, table->counts.rows, VERDICT_COUNT);
    put_numbers(&out, table->counts.samples, VERDICT_COUNT);
    put_numbers(&out, table->counts.details, FIRST_DETAIL_COUNT);
    buf_put_lenenc(&out, table->counts.sample_bytes);
    buf_put_lenenc(&out, table->counts.script_bytes);
    buf_put_lenenc(&out, table->counts.unkept_rows);
    buf_put_lenenc_bytes(&out, table->borders.data, table->borders.len);
    omissions_encode(&table->omissions, &out);
    put_repair_part(&out, table);
    put_record(batch, subkey(job_key("table", job->id), table->number), &out);
}

static void read_table(struct reader *in, struct diff_table *table)
{
    table->database = read_lenenc_text(in);
    table->name = read_lenenc_text(in);
    table->error = read_optional_text(in);
    table->state = read_state(in);
    table->differs_in_shape = read_u8(in);
    table->is_cut_short = read_u8(in);
    table->estimate = read_lenenc(in);
    table->updated_at = (int64_t)read_lenenc(in);
    table->fingerprint = read_u64(in);
    read_lenenc_into(in, &table->last_key);
    read_numbers(in, table->counts.rows, VERDICT_COUNT);
    read_numbers(in, table->counts.samples, VERDICT_COUNT);
    read_numbers(in, table->counts.details, FIRST_DETAIL_COUNT);
    table->counts.sample_bytes = read_lenenc(in);
    table->counts.script_bytes = read_lenenc(in);
    table->counts.unkept_rows = read_lenenc(in);
    if (in->left == 0) { /* a record of version 0.1.0 ends here */
        table->counts.unguarded_rows = diff_rows_differing(&table->counts);
        return;
    }
    read_lenenc_into(in, &table->borders);
    omissions_decode(&table->omissions, in);
    read_repair_part(in, table);
}

void diff_put_job(struct state_batch *batch, const struct diff_job *job)
{
    struct buf out = {0};
    buf_put_u8(&out, RECORD_VERSION);
    buf_put_lenenc(&out, job->id);
    put_text(&out, address_format(&job->target).text);
    put_text(&out, job->error);
    buf_put_u8(&out, job->state);
    buf_put_u8(&out, job->is_scheduled);
    buf_put_lenenc(&out, (uint64_t)job->created_at);
    buf_put_lenenc(&out, (uint64_t)job->started_at);
    buf_put_lenenc(&out, (uint64_t)job->ended_at);
    buf_put_lenenc(&out, job->log_count);
    for (size_t i = 0; i < job->log_count; i++) {
        buf_put_lenenc(&out, (uint64_t)job->log[i].time);
        put_text(&out, job->log[i].text);
    }
    diff_options_encode(&job->options, &out);
    omissions_encode(&job->omissions, &out);
    buf_put_u8(&out, REPAIR_PART_VERSION);
    buf_put_lenenc(&out, (uint64_t)job->first_created_at);
    buf_put_u8(&out, job->repair.is_asked);
    buf_put_u8(&out, job->repair.state);
    put_text(&out, job->repair.error);
    buf_put_u8(&out, job->is_from_watch);
    put_record(batch, job_key("job", job->id), &out);
}

static void read_later_parts(struct reader *in, struct diff_job *job)
{
    omissions_decode(&job->omissions, in);
    in->failed |= read_u8(in) != REPAIR_PART_VERSION;
    job->first_created_at = (int64_t)read_lenenc(in);
    job->repair.is_asked = read_u8(in);
    job->repair.state = read_state(in);
    job->repair.error = read_optional_text(in);
    job->is_from_watch = in->left && read_u8(in);
}

static bool read_job(struct reader *in, struct diff_job *job, struct error *err)
{
    if (read_u8(in) != RECORD_VERSION)
        return fail(err, "another version of binrelay wrote it");
    job->id = read_lenenc(in);
    char *target = read_lenenc_text(in);
    bool has_target = address_parse(target, 0, &job->target, err);
    free(target);
    job->error = read_optional_text(in);
    job->state = read_state(in);
    job->is_scheduled = read_u8(in);
    job->created_at = job->first_created_at = (int64_t)read_lenenc(in);
    job->started_at = (int64_t)read_lenenc(in);
    job->ended_at = (int64_t)read_lenenc(in);
    for (uint64_t count = read_lenenc(in); job->log_count < MIN(count, DIFF_LOG_MAX);) {
        struct diff_event *event = &job->log[job->log_count++];
        event->time = (int64_t)read_lenenc(in);
        event->text = read_lenenc_text(in);
    }
    if (!has_target || !diff_options_decode(&job->options, in, err))
        return false;
    if (in->left > 0) /* a record of version 0.1.0 ends before this */
        read_later_parts(in, job);
    return !in->failed || fail(err, "it is malformed");
}

void diff_put_next_id(struct state_batch *batch, uint64_t id)
{
    struct buf out = {0};
    buf_put_u64(&out, id);
    put_record(batch, (struct state_key){NEXT_ID_KEY}, &out);
}

void diff_erase_job(struct state_batch *batch, const struct diff_job *job)
{
    state_delete(batch, job_key("job", job->id).text);
    state_delete_prefix(batch, job_key("table", job->id).text);
    state_delete_prefix(batch, job_key("detail", job->id).text);
}

void diff_erase_table(struct state_batch *batch, const struct diff_job *job,
                      const struct diff_table *table)
{
    state_delete(batch, subkey(job_key("table", job->id), table->number).text);
    diff_erase_details(batch, job, table);
}

void diff_erase_details(struct state_batch *batch, const struct diff_job *job,
                        const struct diff_table *table)
{
    state_delete_prefix(batch, subkey(job_key("detail", job->id), table->number).text);
}

void diff_erase_details_of_kind(struct state_batch *batch, const struct diff_job *job,
                                const struct diff_table *table, enum detail kind)
{
    state_delete_prefix(batch,
                        subkey(subkey(job_key("detail", job->id), table->number), kind).text);
}

void diff_put_detail(struct state_batch *batch, struct detail_id id, const void *bytes, size_t size)
{
    state_put(batch, detail_key(id).text, bytes, size);
}

bool diff_get_detail(struct state *state, struct detail_id id, struct buf *value)
{
    value->len = 0;
    return state_get(state, detail_key(id).text, value);
}

static bool load_job(void *arg, const char *key, struct reader value)
{
    struct diff_job *job = xcalloc(1, sizeof *job);
    job->options = diff_options_default();
    struct error err;
    if (read_job(&value, job, &err)) {
        TAILQ_INSERT_TAIL((struct diff_jobs *)arg, job, link);
    } else {
        log_warning("leaving out the saved %s: %s", key, err.message);
        diff_job_free(job);
    }
    return true;
}

struct table_loader {
    struct diff_job *job;
    size_t prefix_length, capacity;
};

static bool load_table(void *arg, const char *key, struct reader value)
{
    struct table_loader *loader = arg;
    struct diff_job *job = loader->job;
    job->tables =
        array_grow(job->tables, &loader->capacity, job->table_count + 1, sizeof *job->tables);
    struct diff_table *table = &job->tables[job->table_count++];
    *table = (struct diff_table){(uint32_t)strtoul(key + loader->prefix_length, NULL, 10),
                                 .state = DIFF_PENDING};
    read_table(&value, table);
    if (value.failed) {
        table->state = DIFF_ERROR;
        diff_set_error(&table->error, "its saved state is malformed; run a new diff");
    }
    return true;
}

static void load_tables(struct state *state, struct diff_job *job)
{
    struct state_key prefix = job_key("table", job->id);
    state_scan(state, prefix.text, load_table, &(struct table_loader){job, strlen(prefix.text), 0});
    if (job->is_from_watch && job->table_count)
        qsort(job->tables, job->table_count, sizeof *job->tables, diff_compare_tables);
}

uint64_t diff_load_jobs(struct state *state, struct diff_jobs *jobs)
{
    state_scan(state, "diff/job/", load_job, jobs);
    for (struct diff_job *job = TAILQ_FIRST(jobs); job; job = TAILQ_NEXT(job, link))
        load_tables(state, job);

    struct buf value = {0};
    uint64_t next_id = 1;
    if (state_get(state, NEXT_ID_KEY, &value)) {
        struct reader in = reader_over(value.data, value.len);
        next_id = read_u64(&in);
    }
    buf_free(&value);
    return next_id;
}
