/*
 * Takes a table's saved keys through the decider and the writer, a batch at a time.
 *
 * The first pass reads the keys that the diff has saved. A row that cannot be written yet is put
 * off: its key is appended to a second list, and each later pass reads what the one before has
 * appended. After a pass that settles nothing comes a last one, which puts nothing off.
 *
 * The place in the list is saved after each batch. A batch that is repeated after a kill does no
 * harm, since it writes only what it has just found to differ.
 */
#include "diff/repair/mender.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/compare/decider.h"
#include "diff/repair/batch.h"

#define FIRST_BATCH_KEYS 32
#define BATCH_KEYS 512
/* For tables where each read is a scan, and for rows that may have to move together. */
#define LARGE_BATCH_KEYS 4096
#define BATCH_BYTES MIB
#define HOLD_SHARE 8 /* a batch grows only while it takes less than this part of max_hold */

struct mender {
    struct target_table table;
    struct table_repair *record;
    step_fn *advanced, *done;
    void *arg;

    struct finding_reader keys;
    struct diff_tally tally;
    struct suspects *suspects;
    struct decider *decider;
    struct repair_batch *batch;

    uint64_t batch_keys;
    bool may_grow; /* not once a later pass has lost a hold, or the passes might never end */
    uint64_t began_ms;
    /* What the keys that are being worked on add to the record, all at once. */
    struct table_repair pending;
    struct buf put_off;
    uint64_t taken_rows, put_off_rows;
};

static void take_keys(void *arg);

bool mender_is_due(const struct diff_table *table)
{
    return table->counts.details[DETAIL_KEYS] && !table->repair.is_finished;
}

void mender_give_up(struct diff_table *table, enum obstacle obstacle)
{
    uint64_t rows = diff_rows_listed(&table->counts);
    table->repair.left[obstacle] += MAX(rows - MIN(rows, table->repair.settled_rows), 1);
    table->repair.is_finished = true;
}

static void save(struct mender *mender, struct state_batch *batch, step_fn *done, void *arg)
{
    diff_put_table(batch, mender->table.link->job, mender->table.record);
    link_save(mender->table.link, batch, done, arg);
}

static void end_table(struct mender *mender, enum obstacle obstacle)
{
    struct diff_table *table = mender->table.record;
    if (obstacle)
        mender_give_up(table, obstacle);
    table->repair.is_finished = true;
    struct state_batch *batch = state_batch_new();
    diff_erase_details_of_kind(batch, mender->table.link->job, table, DETAIL_PUT_OFF_KEYS);
    save(mender, batch, mender->done, mender->arg);
}

/* Passes. */

static void read_pass(struct mender *mender)
{
    const struct diff_table *table = mender->table.record;
    const struct link *link = mender->table.link;
    bool is_first = mender->record->pass == 0;
    buf_free(&mender->keys.block);
    mender->keys = (struct finding_reader){
        link->host->state,
        {link->job->id, table->number, is_first ? DETAIL_KEYS : DETAIL_PUT_OFF_KEYS, 0},
        is_first ? table->counts.details[DETAIL_KEYS] : mender->record->end_block,
        .next = mender->record->next,
    };
}

static bool wants_large_batches(const struct mender *mender)
{
    return mender->record->pass > 0 || shape_is_scanned(mender->table.shape);
}

static void next_pass(struct mender *mender)
{
    struct table_repair *record = mender->record;
    uint64_t blocks = mender->table.record->counts.details[DETAIL_PUT_OFF_KEYS];
    if (record->end_block == blocks) {
        end_table(mender, OBSTACLE_NONE);
        return;
    }
    record->is_last_pass = record->pass > 0 && !record->has_advanced;
    record->has_advanced = false;
    record->next = (struct finding_place){record->end_block, 0};
    record->end_block = blocks;
    if (record->pass++ == 0 && mender->batch_keys >= FIRST_BATCH_KEYS)
        mender->batch_keys = LARGE_BATCH_KEYS;
    read_pass(mender);
    take_keys(mender);
}

/* After a batch. */

static void throttle(void *arg)
{
    struct mender *mender = arg;
    mender->advanced(mender->arg);
    pace_throttle(mender->table.pace, mender->taken_rows, take_keys, mender);
}

static void save_outcome(struct mender *mender)
{
    struct diff_table *table = mender->table.record;
    struct state_batch *batch = state_batch_new();
    if (mender->put_off.len) {
        struct detail_id id = {mender->table.link->job->id, table->number, DETAIL_PUT_OFF_KEYS,
                               table->counts.details[DETAIL_PUT_OFF_KEYS]++};
        diff_put_detail(batch, id, mender->put_off.data, mender->put_off.len);
    }
    uint64_t settled = mender->taken_rows - MIN(mender->taken_rows, mender->put_off_rows);
    mender->pending.next = mender->keys.next;
    mender->pending.settled_rows += settled;
    mender->pending.has_advanced |= settled > 0;
    mender->pending.repaired_rows = mender->record->repaired_rows;
    *mender->record = mender->pending;
    save(mender, batch, throttle, mender);
}

static bool is_put_off(const struct mender *mender, const struct batch_row *row)
{
    if (row->obstacle == OBSTACLE_PAIRED)
        return mender->record->pass == 0;
    /* The decider has tried such a row several times already. */
    if (row->change.finding.verdict == VERDICT_UNVERIFIED)
        return false;
    return (row->obstacle == OBSTACLE_CONFLICT || row->obstacle == OBSTACLE_UNDECIDED) &&
           !mender->record->is_last_pass;
}

static void count_row(struct mender *mender, const struct batch_row *row)
{
    const struct finding *finding = &row->change.finding;
    if (!row->obstacle) {
        mender->record->repaired_rows += finding->rows;
        mender->table.link->job->repaired_since_start += finding->rows;
    } else if (is_put_off(mender, row)) {
        if (!mender->put_off.len)
            buf_put_u8(&mender->put_off, FINDINGS_VERSION);
        finding_encode(&mender->put_off,
                       &(struct finding){finding->verdict, finding->key, .rows = finding->rows});
        mender->put_off_rows += finding->rows;
    } else {
        mender->pending.left[row->obstacle] += finding->rows;
        mender->pending.has_left_missing_row |=
            batch_row_stays_missing(row) || finding->verdict == VERDICT_UNVERIFIED;
    }
}

static void adapt_batch_size(struct mender *mender)
{
    uint64_t most = wants_large_batches(mender) ? LARGE_BATCH_KEYS : BATCH_KEYS;
    uint64_t max_hold_ms = mender->table.link->job->options.max_hold_ms;
    size_t bytes = batch_bytes(mender->batch);
    if (batch_lost_hold(mender->batch) && mender->batch_keys > 1) {
        mender->batch_keys /= 2;
        mender->may_grow = mender->record->pass == 0;
        mender->pending.has_advanced = true; /* smaller batches deserve another pass */
    } else if (bytes > 4 * BATCH_BYTES) {
        mender->batch_keys = MAX(mender->batch_keys * BATCH_BYTES / bytes, 1);
    } else if (bytes < BATCH_BYTES && mender->may_grow &&
               steady_ms() - mender->began_ms < max_hold_ms / HOLD_SHARE) {
        mender->batch_keys = MIN(2 * mender->batch_keys, most);
    }
}

/* A batch. */

static void decide(struct mender *mender);

static void on_written(void *arg)
{
    struct mender *mender = arg;
    const struct batch_row *row;
    for (size_t i = 0; (row = batch_row(mender->batch, i)); i++)
        count_row(mender, row);
    adapt_batch_size(mender);
    decide(mender);
}

static void on_decided(void *arg)
{
    struct mender *mender = arg;
    bool is_first = mender->record->pass == 0;
    struct batch_plan plan = {
        .hold = decider_take_hold(mender->decider),
        .keeps_extra_rows =
            mender->table.pairs_rows && (is_first || mender->pending.has_left_missing_row),
        .moves_together = !is_first,
    };
    batch_write(mender->batch, plan, on_written, mender);
}

/* The keys that were taken make several batches if their rows turn out to be large. */
static void decide(struct mender *mender)
{
    batch_clear(mender->batch);
    mender->began_ms = steady_ms();
    if (suspects_next_batch(mender->suspects))
        decider_run_holding(mender->decider, on_decided, mender);
    else
        save_outcome(mender);
}

static void take_keys(void *arg)
{
    struct mender *mender = arg;
    uint64_t rate = mender->table.link->job->options.rows_per_second;
    uint64_t most = rate ? MIN(mender->batch_keys, rate) : mender->batch_keys;
    suspects_clear(mender->suspects);
    mender->pending = *mender->record;
    mender->taken_rows = mender->put_off_rows = mender->put_off.len = 0;
    struct finding finding;
    while (suspects_count(mender->suspects) < most &&
           suspects_bytes(mender->suspects) < BATCH_BYTES &&
           finding_next(&mender->keys, &finding)) {
        suspects_add(mender->suspects, SIDE_TARGET, finding.key);
        mender->taken_rows += finding.rows;
    }
    if (mender->keys.has_lost)
        end_table(mender, OBSTACLE_LOST);
    else if (suspects_count(mender->suspects))
        decide(mender);
    else
        next_pass(mender);
}

static void on_table_open(void *arg)
{
    struct mender *mender = arg;
    struct target_table *table = &mender->table;
    if (!table->obstacle && !table->sees_triggers && !table->link->job->options.fire_triggers)
        table->obstacle = OBSTACLE_UNSEEN_TRIGGERS;
    if (table->obstacle) {
        end_table(mender, table->obstacle);
        return;
    }
    mender->batch = batch_new(table);
    mender->tally = (struct diff_tally){.divert = batch_add, .divert_arg = mender->batch};
    mender->suspects = suspects_new(table->shape, &mender->tally);
    suspects_use_one_batch(mender->suspects);
    mender->decider =
        decider_new(table->link, table->pace, table->record, table->shape, mender->suspects);
    mender->batch_keys = wants_large_batches(mender) ? LARGE_BATCH_KEYS : FIRST_BATCH_KEYS;
    read_pass(mender);
    pace_throttle(table->pace, 0, take_keys, mender);
}

static void open_table(void *arg)
{
    struct mender *mender = arg;
    target_table_open(&mender->table, &mender->table.link->writer, on_table_open, mender);
}

struct mender *mender_start(struct link *link, struct pace *pace, struct diff_table *table,
                            step_fn *advanced, step_fn *done, void *arg)
{
    struct mender *mender = xmalloc(sizeof *mender);
    *mender = (struct mender){
        .table = {link, pace, table},
        .record = &table->repair,
        .may_grow = true,
        .advanced = advanced,
        .done = done,
        .arg = arg,
    };
    /* Commits complete in order, so after an empty one all of the keys can be read. */
    link_save(link, state_batch_new(), open_table, mender);
    return mender;
}

void mender_free(struct mender *mender)
{
    if (!mender)
        return;
    batch_free(mender->batch);
    decider_free(mender->decider);
    suspects_free(mender->suspects);
    target_table_free(&mender->table);
    buf_free(&mender->keys.block);
    buf_free(&mender->put_off);
    free(mender);
}
