/* Counts a chunk's findings, and keeps their samples, keys and values for the table's record. */
#include "diff/compare/tally.h"

#include "common/mem.h"
#include "diff/report/sample.h"

#define SAMPLE_BYTES_MAX MIB /* for a whole job */
#define SPILL_BYTES (512 * KIB)

void tally_begin(struct diff_tally *tally, struct diff_job *job, struct diff_table *table,
                 const struct shape *shape)
{
    if (tally->table != table) {
        struct diff_counts all = diff_summarise(job).counts;
        tally->others_sample_bytes = all.sample_bytes - table->counts.sample_bytes;
        tally->others_script_bytes = all.script_bytes - table->counts.script_bytes;
    }
    tally->job = job;
    tally->table = table;
    tally->shape = shape;
    tally->counts = table->counts;
    tally->details.len = 0;
}

/* Saving. */

static void put_detail(struct diff_tally *tally, struct state_batch *batch, enum detail kind,
                       const void *bytes, size_t size)
{
    struct detail_id id = {tally->job->id, tally->table->number, kind,
                           tally->counts.details[kind]++};
    diff_put_detail(batch, id, bytes, size);
}

/* Each sample is a detail of its own. The findings of one kind make one block. */
static void put_details(struct diff_tally *tally, struct state_batch *batch)
{
    struct buf blocks[DETAIL_COUNT] = {0};
    for (struct reader in = reader_over(tally->details.data, tally->details.len); in.left;) {
        size_t size;
        enum detail kind = read_u8(&in);
        const uint8_t *bytes = read_lenenc_bytes(&in, &size);
        if (kind == DETAIL_SAMPLE) {
            put_detail(tally, batch, kind, bytes, size);
            continue;
        }
        if (!blocks[kind].len)
            buf_put_u8(&blocks[kind], FINDINGS_VERSION);
        buf_put(&blocks[kind], bytes, size);
    }
    for (enum detail kind = 0; kind < DETAIL_COUNT; kind++) {
        if (blocks[kind].len)
            put_detail(tally, batch, kind, blocks[kind].data, blocks[kind].len);
        buf_free(&blocks[kind]);
    }
    tally->details.len = 0;
}

static void on_spilled(void *arg, const struct error *failure)
{
    if (failure)
        diff_warn(arg, "cannot save findings, so no repair will be complete: %s", failure->message);
}

static void spill(struct diff_tally *tally)
{
    struct diff_job *job = tally->job;
    struct state_batch *batch = state_batch_new();
    put_details(tally, batch);
    jobs_add(&job->spills, state_commit(job->spill_to, batch, on_spilled, job));
}

void tally_apply(struct diff_tally *tally, struct state_batch *batch)
{
    put_details(tally, batch);
    tally->table->counts = tally->counts;
    tally->table->finds_by_bytes = tally->shape->finds_by_bytes;
}

/* Adding. */

static void add_detail(struct diff_tally *tally, enum detail kind, const void *bytes, size_t size)
{
    buf_put_u8(&tally->details, kind);
    buf_put_lenenc_bytes(&tally->details, bytes, size);
}

static void add_sample(struct diff_tally *tally, const struct finding *finding)
{
    const struct diff_options *options = &tally->job->options;
    struct diff_counts *counts = &tally->counts;
    if (counts->samples[finding->verdict] >= options->samples ||
        tally->others_sample_bytes + counts->sample_bytes >= SAMPLE_BYTES_MAX)
        return;
    char *sample = sample_describe(tally->shape, finding, options->only_keys);
    add_detail(tally, DETAIL_SAMPLE, sample, strlen(sample));
    counts->samples[finding->verdict]++;
    counts->sample_bytes += strlen(sample);
    free(sample);
}

/* Returns the size that it takes. */
static size_t add_finding(struct diff_tally *tally, enum detail kind, const struct finding *finding)
{
    struct buf encoded = {0};
    finding_encode(&encoded, finding);
    add_detail(tally, kind, encoded.data, encoded.len);
    size_t size = encoded.len;
    buf_free(&encoded);
    return size;
}

static void add_values(struct diff_tally *tally, const struct finding *finding)
{
    const struct diff_options *options = &tally->job->options;
    struct diff_counts *counts = &tally->counts;
    if (options->only_keys ||
        tally->others_script_bytes + counts->script_bytes >= options->max_script)
        counts->unkept_rows += finding->rows;
    else
        counts->script_bytes += add_finding(tally, DETAIL_ROWS, finding);
}

void tally_add(struct diff_tally *tally, const struct finding *finding)
{
    if (tally->divert) {
        tally->divert(tally->divert_arg, finding);
        return;
    }
    tally->counts.rows[finding->verdict] += finding->rows;
    if (tally->tap)
        tally->tap(tally->tap_arg, finding);
    if (tally->only_counts)
        return;
    if (tally->details.len >= SPILL_BYTES)
        spill(tally);
    add_sample(tally, finding);
    add_finding(tally, DETAIL_KEYS,
                &(struct finding){finding->verdict, finding->key, .rows = finding->rows});
    if (finding->verdict != VERDICT_UNVERIFIED)
        add_values(tally, finding);
}
