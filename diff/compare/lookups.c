/*
 * Looks up keys on both sides, batch by batch, and has what differs decided like any suspect.
 * The keys of earlier findings are suspects from the start.
 */
#include "diff/compare/lookups.h"

#include "common/mem.h"

/* MariaDB turns a list of 1000 values into a subquery, which costs more. */
#define BATCH_KEYS 900
#define BATCH_TEXT_BYTES (128 * KIB)
#define READ_BYTES_MAX (2 * MIB) /* of each side */
#define BATCHES_PER_SECOND 10    /* under rows_per_second */
#define SUSPECTED_BYTES_MAX (2 * MIB)

struct looked_up_side {
    struct lookups *lookups;
    struct chunk rows; /* a mark says that the other side has the key too */
};

struct lookups {
    struct table_comparison *comparison;
    step_fn *done;
    void *arg;

    const struct chunk *keys;
    size_t first, count; /* the batch */
    size_t most;         /* keys of a batch */
    struct looked_up_side sides[SIDE_COUNT];
    unsigned pending;
    bool is_overfull;
    /* Two keys that a collation takes for the same find one row, which must count once. */
    struct chunk suspected;
};

static void next_batch(void *arg);

static void finish(struct lookups *lookups)
{
    struct table_comparison *comparison = lookups->comparison;
    comparison->table->is_cut_short |= lookups->first < lookups->keys->count;
    comparison_begin_part(comparison);
    comparison_end(comparison, DIFF_COMPLETED);
    comparison_apply_part(comparison);
    lookups->done(lookups->arg);
}

static void apply_batch(void *arg)
{
    struct lookups *lookups = arg;
    struct table_comparison *comparison = lookups->comparison;
    comparison_apply_part(comparison);
    lookups->first += lookups->count;
    pace_throttle(comparison->pace, lookups->count, next_batch, lookups);
}

/* DDL that made no query fail may have faked a difference. */
static void on_decided(void *arg)
{
    struct table_comparison *comparison = ((struct lookups *)arg)->comparison;
    if (comparison_part_differs(comparison))
        inspection_confirm(&comparison->inspection, comparison->shape, apply_batch, arg);
    else
        apply_batch(arg);
}

/* Keys from the log. */

static void suspect(struct lookups *lookups, enum side side, struct slice row)
{
    size_t key_count = lookups->comparison->shape->key_count;
    struct slice key = row_key(row, key_count);
    if (chunk_find(&lookups->suspected, key))
        return;
    if (lookups->suspected.bytes.len < SUSPECTED_BYTES_MAX)
        chunk_add(&lookups->suspected, key, key_count);
    suspects_add(lookups->comparison->suspects, side, row);
}

static void compare_sides(struct lookups *lookups)
{
    struct chunk *ours = &lookups->sides[SIDE_SOURCE].rows;
    struct chunk *theirs = &lookups->sides[SIDE_TARGET].rows;
    for (size_t i = 0; i < ours->count; i++) {
        struct slice row = chunk_whole(ours, &ours->rows[i]);
        struct chunk_row *other = chunk_find(theirs, chunk_key(ours, &ours->rows[i]));
        if (other)
            other->mark = true;
        if (slice_equal(row, chunk_whole(theirs, other)))
            lookups->comparison->tally.counts.rows[VERDICT_MATCHING]++;
        else
            suspect(lookups, SIDE_SOURCE, row);
    }
    for (size_t i = 0; i < theirs->count; i++) {
        if (!theirs->rows[i].mark)
            suspect(lookups, SIDE_TARGET, chunk_whole(theirs, &theirs->rows[i]));
    }
}

static void on_row(void *arg, const struct sql_row *row)
{
    struct looked_up_side *side = arg;
    struct lookups *lookups = side->lookups;
    lookups->is_overfull |= side->rows.bytes.len > READ_BYTES_MAX;
    if (!lookups->is_overfull)
        chunk_add(&side->rows, row_of(row), lookups->comparison->shape->key_count);
}

static void on_side_read(void *arg)
{
    struct lookups *lookups = ((struct looked_up_side *)arg)->lookups;
    if (--lookups->pending > 0)
        return;
    if (!lookups->is_overfull) {
        compare_sides(lookups);
        decider_run(lookups->comparison->decider, 0, on_decided, lookups);
    } else if (lookups->count > 1) {
        lookups->most = lookups->count / 2;
        next_batch(lookups);
    } else {
        link_fail(lookups->comparison->link, FAULT_TABLE, "one key finds too many rows");
    }
}

static void read_sides(struct lookups *lookups)
{
    struct table_comparison *comparison = lookups->comparison;
    lookups->pending = SIDE_COUNT;
    lookups->is_overfull = false;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        chunk_clear(&lookups->sides[side].rows);
        server_stream(link_server(comparison->link, side),
                      query_logged_keys(comparison->shape, comparison->plan.changed, lookups->first,
                                        lookups->count),
                      on_row, on_side_read, &lookups->sides[side]);
    }
}

/* Keys of findings. */

static void decide_found_keys(struct lookups *lookups)
{
    const struct chunk *keys = lookups->keys;
    for (size_t i = lookups->first; i < lookups->first + lookups->count; i++) {
        struct slice row = chunk_whole(keys, &keys->rows[i]);
        suspects_add_key(lookups->comparison->suspects, row_next_field(&row));
    }
    decider_run(lookups->comparison->decider, 0, on_decided, lookups);
}

/* Batches. */

static size_t size_batch(const struct lookups *lookups)
{
    const struct table_comparison *comparison = lookups->comparison;
    const struct found_keys *found = comparison->plan.found;
    uint64_t most = MIN(lookups->most, lookups->keys->count - lookups->first);
    uint64_t limit = comparison->options->row_limit;
    if (limit)
        most = MIN(most, limit - MIN(limit, diff_rows_compared(&comparison->table->counts)));
    if (found)
        return found->fingerprint == comparison->shape->fingerprint ? most : 0;
    size_t count = 0;
    for (size_t bytes = 0; count < most && bytes < BATCH_TEXT_BYTES; count++)
        bytes += lookups->keys->rows[lookups->first + count].size;
    return count;
}

static void next_batch(void *arg)
{
    struct lookups *lookups = arg;
    if (!(lookups->count = size_batch(lookups))) {
        finish(lookups);
        return;
    }
    comparison_begin_part(lookups->comparison);
    if (lookups->comparison->plan.found)
        decide_found_keys(lookups);
    else
        read_sides(lookups);
}

static void await_calm(void *arg)
{
    pace_throttle(((struct lookups *)arg)->comparison->pace, 0, next_batch, arg);
}

struct lookups *lookups_start(struct table_comparison *comparison, step_fn *done, void *arg)
{
    const struct walk_plan *plan = &comparison->plan;
    const struct diff_options *options = comparison->options;
    bool is_scanned = shape_is_scanned(comparison->shape);
    struct lookups *lookups = xmalloc(sizeof *lookups);
    *lookups = (struct lookups){
        .comparison = comparison,
        .done = done,
        .arg = arg,
        .keys = plan->found ? &plan->found->keys : &plan->changed->texts,
        .most = MIN(BATCH_KEYS, options->chunk_rows),
        .sides = {{.lookups = lookups}, {.lookups = lookups}},
    };
    if (options->rows_per_second)
        lookups->most = MIN(lookups->most, MAX(options->rows_per_second / BATCHES_PER_SECOND, 1));
    if (is_scanned) { /* so each batch costs the same, whatever its size */
        lookups->most = SIZE_MAX;
        comparison->link->timeout_ms = SCAN_TIMEOUT_MS;
    }
    pace_sleep(comparison->pace, 0, await_calm, lookups);
    return lookups;
}

void lookups_free(struct lookups *lookups)
{
    if (!lookups)
        return;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        chunk_free(&lookups->sides[side].rows);
    chunk_free(&lookups->suspected);
    free(lookups);
}
