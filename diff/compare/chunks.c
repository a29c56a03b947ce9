/*
 * Compares a table chunk by chunk, in the order of its key.
 *
 * The source's answer to "the next n rows" fixes a chunk's range, so no query is spent on bounds.
 * While the target's rows of that range stream past the stored ones, the source already sends the
 * next chunk. When both are done, what differed is decided, the chunk is audited, and it joins the
 * table's record.
 *
 * The target is not awaited first. One that keeps up is there anyway, and one that lags would cost
 * every chunk that lag. Only a chunk with suspects waits for it.
 */
#include "diff/compare/chunks.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/compare/audit.h"

#define FIRST_ROWS 1000
#define GROWTH_MAX 4
#define CHUNK_BYTES (3 * MIB / 2) /* what chunks aim at */
#define CHUNK_BYTES_MAX (7 * MIB / 2)
#define EXTRA_ROWS_MAX 4096
#define EXTRA_BYTES_MAX MIB
#define SHORTENINGS_MAX 64   /* of one chunk; each halves the target's extra rows */
#define CHUNKS_PER_SECOND 10 /* under rows_per_second */
#define NARROWING 8          /* of a range whose checksums differ */

#define NO_PROGRESS "a walk in the order of its key makes no progress"

/* What the target has shown of one of the source's rows. */
enum { ROW_UNSEEN, ROW_DIFFERENT, ROW_EQUAL };

/* The source's rows of one range. */
struct source_range {
    struct chunk_walk *walk;
    struct chunk rows;
    struct buf until; /* empty if the range has no end */
    uint64_t asked, began_us, read_us;
    bool is_read, is_cut;
    step_fn *done;
};

struct checksum_read {
    struct chunk_walk *walk;
    struct range_checksum checksum;
};

struct chunk_walk {
    struct table_comparison *comparison;
    struct link *link;
    struct diff_table *table;
    const struct diff_options *options;
    const struct shape *shape;
    chunks_end_fn *ended;
    void *arg;

    struct audit *audit;
    bool sums_keys;
    struct source_range ranges[2], *now, *ahead;
    struct key_sum keys[SIDE_COUNT];
    struct checksum_read checksums[SIDE_COUNT];
    unsigned pending; /* reads under way */
    unsigned shortenings;
    uint64_t chunk_rows;
    uint64_t slice_end; /* the count of compared rows at which the plan ends the walk, or 0 */
};

static void next_chunk(void *arg);

static struct key_range current_range(const struct chunk_walk *walk)
{
    return (struct key_range){slice_of(&walk->table->last_key), slice_of(&walk->now->until)};
}

/* Sizing chunks. */

static uint64_t rows_allowed(const struct chunk_walk *walk, uint64_t in_flight)
{
    const struct diff_options *options = walk->options;
    uint64_t rows = MIN(walk->chunk_rows, options->chunk_rows);
    if (options->rows_per_second)
        rows = MIN(rows, MAX(options->rows_per_second / CHUNKS_PER_SECOND, 1));
    uint64_t used = diff_rows_compared(&walk->table->counts) + in_flight;
    if (options->row_limit)
        rows = used < options->row_limit ? MIN(rows, options->row_limit - used) : 0;
    if (walk->slice_end)
        rows = used < walk->slice_end ? MIN(rows, walk->slice_end - used) : 0;
    return rows;
}

static void resize(struct source_range *range, uint64_t rows, uint64_t bytes)
{
    struct chunk_walk *walk = range->walk;
    range->read_us = steady_us() - range->began_us;
    uint64_t by_bytes = rows * CHUNK_BYTES / MAX(bytes, 1);
    uint64_t by_time = rows * walk->options->chunk_time_ms * 1000 / MAX(range->read_us, 1);
    /* Part of the time is the network's, which no smaller chunk would save. */
    by_time = MIN(MAX(by_time, MIN(rows, FIRST_ROWS / 10)), rows * GROWTH_MAX);
    if (rows)
        walk->chunk_rows = MAX(MIN(by_bytes, by_time), 1);
}

/* Ending a chunk. */

static bool is_slice_over(const struct chunk_walk *walk)
{
    uint64_t until_ms = walk->comparison->plan.until_ms;
    return (until_ms && steady_ms() >= until_ms) ||
           (walk->slice_end && diff_rows_compared(&walk->table->counts) >= walk->slice_end);
}

static void apply_chunk(struct chunk_walk *walk)
{
    struct table_comparison *comparison = walk->comparison;
    struct diff_table *table = walk->table;
    uint64_t rows =
        diff_rows_compared(&comparison->tally.counts) - diff_rows_compared(&table->counts);
    if (walk->now->until.len == 0) {
        comparison_end(comparison, DIFF_COMPLETED);
        comparison_apply_part(comparison);
        walk->ended(walk->arg, NULL);
        return;
    }
    audit_record_chunk(walk->audit);
    slice_copy(&table->last_key, slice_of(&walk->now->until));
    comparison_apply_part(comparison);

    struct source_range *spent = walk->now;
    spent->is_read = false;
    walk->now = walk->ahead;
    walk->ahead = spent;
    walk->shortenings = 0;
    pace_owe(comparison->pace, rows);
    if (is_slice_over(walk))
        walk->ended(walk->arg, NULL);
    else
        pace_throttle(comparison->pace, 0, next_chunk, walk);
}

static void on_audited(void *arg, const char *flaw)
{
    struct chunk_walk *walk = arg;
    if (flaw)
        walk->ended(walk->arg, flaw);
    else
        apply_chunk(walk);
}

static void start_audit(void *arg)
{
    struct chunk_walk *walk = arg;
    audit_chunk(walk->audit,
                &(struct audited_chunk){current_range(walk),
                                        {walk->keys[SIDE_SOURCE], walk->keys[SIDE_TARGET]},
                                        walk->now->read_us});
}

/* DDL that made no query fail may have faked a difference, or changed the order of keys. */
static void end_chunk(void *arg)
{
    struct chunk_walk *walk = arg;
    struct table_comparison *comparison = walk->comparison;
    if (comparison_part_differs(comparison) ||
        (walk->now->until.len == 0 && walk->table->last_key.len > 0))
        inspection_confirm(&comparison->inspection, walk->shape, start_audit, walk);
    else
        start_audit(walk);
}

/* Streaming rows. */

static void on_source_row(void *arg, const struct sql_row *row)
{
    struct source_range *range = arg;
    if (range->rows.bytes.len < CHUNK_BYTES_MAX)
        chunk_add(&range->rows, row_of(row), range->walk->shape->key_count);
    else
        range->is_cut = true;
}

static void on_source_read(void *arg)
{
    struct source_range *range = arg;
    struct chunk *rows = &range->rows;
    if (range->is_cut || rows->count >= range->asked)
        slice_copy(&range->until, chunk_key(rows, &rows->rows[rows->count - 1]));
    range->is_read = true;
    resize(range, rows->count, rows->bytes.len);
    range->done(range->walk);
}

/* The range ends at range->until, or sooner. */
static void read_source(struct source_range *range, const struct buf *after, uint64_t rows,
                        step_fn *done)
{
    struct chunk_walk *walk = range->walk;
    chunk_clear(&range->rows);
    range->asked = rows;
    range->began_us = steady_us();
    range->is_cut = false;
    range->done = done;
    struct key_range keys = {slice_of(after), slice_of(&range->until)};
    server_stream(&walk->link->source, query_rows(walk->shape, SIDE_SOURCE, keys, rows),
                  on_source_row, on_source_read, range);
}

static bool has_too_many_extras(const struct suspects *suspects)
{
    size_t count = suspects_count(suspects);
    return count > EXTRA_ROWS_MAX || (count > 2 && suspects_bytes(suspects) > EXTRA_BYTES_MAX);
}

static void on_target_row(void *arg, const struct sql_row *row)
{
    struct chunk_walk *walk = arg;
    struct slice theirs = row_of(row), key = row_key(theirs, walk->shape->key_count);
    struct chunk_row *ours = chunk_find(&walk->now->rows, key);
    if (walk->sums_keys)
        key_sum_add(&walk->keys[SIDE_TARGET], walk->shape, key);
    if (ours)
        ours->mark =
            slice_equal(chunk_whole(&walk->now->rows, ours), theirs) ? ROW_EQUAL : ROW_DIFFERENT;
    else if (!has_too_many_extras(walk->comparison->suspects))
        suspects_add(walk->comparison->suspects, SIDE_TARGET, theirs);
}

static void compare_chunk(void *arg);

/* Only the server knows which of the source's rows lie before a key, so it is asked again. */
static void shorten_chunk(struct chunk_walk *walk)
{
    const struct suspects *extras = walk->comparison->suspects;
    struct source_range *now = walk->now;
    if (++walk->shortenings > SHORTENINGS_MAX) {
        walk->ended(walk->arg, NO_PROGRESS);
        return;
    }
    slice_copy(&now->until, suspects_key(extras, suspects_count(extras) / 2));
    walk->ahead->is_read = false;
    read_source(now, &walk->table->last_key, now->asked, compare_chunk);
}

static void on_side_read(void *arg)
{
    struct chunk_walk *walk = arg;
    struct table_comparison *comparison = walk->comparison;
    if (--walk->pending > 0)
        return;
    if (has_too_many_extras(comparison->suspects)) {
        shorten_chunk(walk);
        return;
    }
    const struct chunk *rows = &walk->now->rows;
    for (const struct chunk_row *row = rows->rows; row && row < rows->rows + rows->count; row++) {
        if (walk->sums_keys)
            key_sum_add(&walk->keys[SIDE_SOURCE], walk->shape, chunk_key(rows, row));
        if (row->mark == ROW_EQUAL)
            comparison->tally.counts.rows[VERDICT_MATCHING]++;
        else if (row->mark == ROW_DIFFERENT)
            suspects_add_different(comparison->suspects, chunk_whole(rows, row));
        else
            suspects_add(comparison->suspects, SIDE_SOURCE, chunk_whole(rows, row));
    }
    decider_run(comparison->decider, 0, end_chunk, walk);
}

/* False if the walk has ended. */
static bool begin_chunk(struct chunk_walk *walk)
{
    if (!audit_accepts_border(walk->audit, current_range(walk))) {
        walk->ended(walk->arg, NO_PROGRESS);
        return false;
    }
    comparison_begin_part(walk->comparison);
    walk->keys[SIDE_SOURCE] = walk->keys[SIDE_TARGET] = (struct key_sum){0};
    return true;
}

static void compare_chunk(void *arg)
{
    struct chunk_walk *walk = arg;
    struct source_range *now = walk->now;
    if (!begin_chunk(walk))
        return;
    walk->pending = 1;
    uint64_t rows = rows_allowed(walk, now->rows.count);
    if (now->until.len && rows && !walk->options->by_checksum) {
        walk->pending++;
        walk->ahead->until.len = 0;
        read_source(walk->ahead, &now->until, rows, on_side_read);
    }
    uint64_t most = now->rows.count + EXTRA_ROWS_MAX + 1;
    server_stream(&walk->link->target,
                  query_rows(walk->shape, SIDE_TARGET, current_range(walk), most), on_target_row,
                  on_side_read, walk);
}

/* Comparing checksums first. A range that differs is narrowed, and then streamed. */

static void accept_checksums(struct chunk_walk *walk)
{
    if (!begin_chunk(walk))
        return;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        walk->keys[side] = walk->checksums[side].checksum.keys;
    walk->comparison->tally.counts.rows[VERDICT_MATCHING] += walk->keys[SIDE_SOURCE].count;
    resize(walk->now, walk->keys[SIDE_SOURCE].count, 0);
    end_chunk(walk);
}

static void on_checksum_row(void *arg, const struct sql_row *row)
{
    ((struct checksum_read *)arg)->checksum = range_checksum_of(row_of(row));
}

static void on_checksum(void *arg)
{
    struct chunk_walk *walk = ((struct checksum_read *)arg)->walk;
    if (--walk->pending > 0)
        return;
    const struct range_checksum *ours = &walk->checksums[SIDE_SOURCE].checksum;
    uint64_t rows = MIN(ours->keys.count, walk->now->asked);
    if (range_checksums_equal(ours, &walk->checksums[SIDE_TARGET].checksum)) {
        accept_checksums(walk);
    } else if (rows > FIRST_ROWS) {
        walk->chunk_rows = rows / NARROWING;
        next_chunk(walk);
    } else {
        read_source(walk->now, &walk->table->last_key, walk->now->asked, compare_chunk);
    }
}

static void ask_checksums(void *arg)
{
    struct chunk_walk *walk = arg;
    walk->pending = SIDE_COUNT;
    walk->now->began_us = steady_us();
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        walk->checksums[side] = (struct checksum_read){.walk = walk};
        server_stream(link_server(walk->link, side),
                      query_checksum(walk->shape, side, current_range(walk), walk->sums_keys),
                      on_checksum_row, on_checksum, &walk->checksums[side]);
    }
}

static void on_bound_row(void *arg, const struct sql_row *row)
{
    struct chunk_walk *walk = arg;
    slice_copy(&walk->now->until, row_of(row));
}

static void on_bound(void *arg)
{
    struct chunk_walk *walk = arg;
    pace_await_target(walk->comparison->pace, ask_checksums, walk);
}

static void next_chunk(void *arg)
{
    struct chunk_walk *walk = arg;
    struct source_range *now = walk->now;
    const struct buf *last_key = &walk->table->last_key;
    uint64_t rows = rows_allowed(walk, 0);
    if (rows == 0) {
        walk->table->is_cut_short = true;
        comparison_end(walk->comparison, DIFF_COMPLETED);
        comparison_save(walk->comparison, state_batch_new());
        walk->ended(walk->arg, NULL);
        return;
    }
    if (now->is_read) {
        compare_chunk(walk);
        return;
    }
    now->until.len = 0;
    now->asked = rows;
    if (walk->options->by_checksum)
        server_stream(&walk->link->source, query_bound(walk->shape, slice_of(last_key), rows),
                      on_bound_row, on_bound, walk);
    else
        read_source(now, last_key, rows, compare_chunk);
}

struct chunk_walk *chunk_walk_new(struct table_comparison *comparison, chunks_end_fn *ended,
                                  void *arg)
{
    struct chunk_walk *walk = xmalloc(sizeof *walk);
    *walk = (struct chunk_walk){
        .comparison = comparison,
        .link = comparison->link,
        .table = comparison->table,
        .options = comparison->options,
        .shape = comparison->shape,
        .ended = ended,
        .arg = arg,
        .audit = audit_new(comparison, on_audited, walk),
        .ranges = {{.walk = walk}, {.walk = walk}},
        .now = &walk->ranges[0],
        .ahead = &walk->ranges[1],
        .chunk_rows = FIRST_ROWS,
    };
    walk->sums_keys = audit_sums_keys(walk->audit);
    if (comparison->plan.most_rows)
        walk->slice_end = diff_rows_compared(&walk->table->counts) + comparison->plan.most_rows;
    return walk;
}

void chunk_walk_start(struct chunk_walk *walk)
{
    pace_throttle(walk->comparison->pace, 0, next_chunk, walk);
}

void chunk_walk_free(struct chunk_walk *walk)
{
    if (!walk)
        return;
    audit_free(walk->audit);
    for (size_t i = 0; i < ARRAY_LEN(walk->ranges); i++) {
        chunk_free(&walk->ranges[i].rows);
        buf_free(&walk->ranges[i].until);
    }
    free(walk);
}
