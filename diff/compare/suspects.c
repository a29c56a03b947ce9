/* Keeps the keys at which two reads differed, and gives each a verdict from later reads. */
#include "diff/compare/suspects.h"

#include "common/mem.h"
#include "diff/sql/query.h"

#define SCANNED_BATCH_KEYS 4096
#define BATCH_BYTES MIB
#define READ_BYTES_MAX (8 * MIB)
#define ABSENT_DISTANCE (UINT64_MAX - 1)

struct suspect {
    size_t row_size;
    uint64_t rows;                                  /* that it stands for, as first seen */
    bool was_on[SIDE_COUNT], has_moved[SIDE_COUNT]; /* when first read; and since then */
    bool is_settled, is_in_this_read;
    /* The read of the target that came closest to the source's, which makes the best sample. */
    uint64_t distance;
    size_t closest; /* its row in `target` plus one, or 0 if it had none */
};

struct suspects {
    const struct shape *shape;
    struct diff_tally *tally;
    struct chunk keys;
    struct suspect *items; /* one for each key */
    size_t capacity;
    size_t first, end, open; /* the batch */
    bool uses_one_batch;

    struct chunk source, target;
    bool is_overfull;
};

struct suspects *suspects_new(const struct shape *shape, struct diff_tally *tally)
{
    struct suspects *suspects = xcalloc(1, sizeof *suspects);
    suspects->shape = shape;
    suspects->tally = tally;
    return suspects;
}

void suspects_free(struct suspects *suspects)
{
    if (!suspects)
        return;
    chunk_free(&suspects->keys);
    chunk_free(&suspects->source);
    chunk_free(&suspects->target);
    free(suspects->items);
    free(suspects);
}

void suspects_clear(struct suspects *suspects)
{
    chunk_clear(&suspects->keys);
    suspects->first = suspects->end = suspects->open = 0;
}

void suspects_add(struct suspects *suspects, enum side side, struct slice row)
{
    size_t number = suspects->keys.count, key_count = suspects->shape->key_count;
    chunk_add(&suspects->keys, row_key(row, key_count), key_count);
    suspects->items =
        array_grow(suspects->items, &suspects->capacity, number + 1, sizeof *suspects->items);
    suspects->items[number] =
        (struct suspect){.row_size = row.size,
                         .rows = row_copies(suspects->shape, row),
                         .was_on = {side == SIDE_SOURCE, side == SIDE_TARGET}};
}

void suspects_add_different(struct suspects *suspects, struct slice row)
{
    suspects_add(suspects, SIDE_SOURCE, row);
    suspects->items[suspects->keys.count - 1].was_on[SIDE_TARGET] = true;
}

void suspects_add_key(struct suspects *suspects, struct slice key)
{
    suspects_add(suspects, SIDE_TARGET, key);
    suspects->items[suspects->keys.count - 1].rows = 1;
}

size_t suspects_count(const struct suspects *suspects)
{
    return suspects->keys.count;
}

size_t suspects_bytes(const struct suspects *suspects)
{
    return suspects->keys.bytes.len;
}

struct slice suspects_key(const struct suspects *suspects, size_t number)
{
    return chunk_key(&suspects->keys, &suspects->keys.rows[number]);
}

void suspects_use_one_batch(struct suspects *suspects)
{
    suspects->uses_one_batch = true;
}

bool suspects_next_batch(struct suspects *suspects)
{
    size_t most = shape_is_scanned(suspects->shape) ? SCANNED_BATCH_KEYS : SUSPECTS_BATCH_KEYS,
           bytes = 0;
    if (suspects->uses_one_batch)
        most = suspects->keys.count;
    suspects->first = suspects->end;
    while (suspects->end < MIN(suspects->keys.count, suspects->first + most) && bytes < BATCH_BYTES)
        bytes += suspects->items[suspects->end++].row_size;
    return suspects->end > suspects->first;
}

size_t suspects_open(const struct suspects *suspects)
{
    return suspects->open;
}

/* Moves *number to the batch's next open suspect, from itself on. */
static bool find_open(const struct suspects *suspects, size_t *number)
{
    while (*number < suspects->end && suspects->items[*number].is_settled)
        ++*number;
    return *number < suspects->end;
}

/* What did not fit last time is left to later batches. */
static void halve_batch(struct suspects *suspects)
{
    suspects->end = suspects->first + (suspects->end - suspects->first + 1) / 2;
}

void suspects_begin_recheck(struct suspects *suspects)
{
    if (suspects->is_overfull)
        halve_batch(suspects);
    suspects->is_overfull = false;
    suspects->open = 0;
    chunk_clear(&suspects->source);
    chunk_clear(&suspects->target);
    for (size_t i = suspects->first; find_open(suspects, &i); i++) {
        suspects->items[i].distance = UINT64_MAX;
        suspects->items[i].is_in_this_read = false;
        suspects->open++;
    }
}

char *suspects_query(const struct suspects *suspects, enum side side)
{
    struct slice *keys = xcalloc(suspects->open, sizeof *keys);
    size_t count = 0;
    for (size_t i = suspects->first; find_open(suspects, &i); i++)
        keys[count++] = suspects_key(suspects, i);
    char *query = query_keys(suspects->shape, side, keys, count);
    free(keys);
    return query;
}

static bool has_room(struct suspects *suspects)
{
    suspects->is_overfull |=
        suspects->source.bytes.len + suspects->target.bytes.len > READ_BYTES_MAX;
    return !suspects->is_overfull;
}

void suspects_take_source(struct suspects *suspects, const struct sql_row *row)
{
    if (has_room(suspects))
        chunk_add(&suspects->source, row_of(row), suspects->shape->key_count);
}

static struct slice source_row(struct suspects *suspects, size_t number)
{
    return chunk_whole(&suspects->source,
                       chunk_find(&suspects->source, suspects_key(suspects, number)));
}

static uint64_t distance_between(const struct shape *shape, struct slice a, struct slice b)
{
    if (shape->is_multiset)
        return MAX(row_copies(shape, a), row_copies(shape, b)) -
               MIN(row_copies(shape, a), row_copies(shape, b));
    if (!a.bytes != !b.bytes)
        return ABSENT_DISTANCE;
    uint64_t distance = 0;
    for (size_t i = 0; i < shape->column_count; i++)
        distance += !slice_equal(row_next_field(&a), row_next_field(&b));
    return distance;
}

static void settle(struct suspects *suspects, size_t number)
{
    suspects->items[number].is_settled = true;
    suspects->open--;
}

static void count_as_unverified(struct suspects *suspects, size_t number)
{
    tally_add(suspects->tally, &(struct finding){.verdict = VERDICT_UNVERIFIED,
                                                 .key = suspects_key(suspects, number),
                                                 .rows = suspects->items[number].rows});
}

static void compare_reads(struct suspects *suspects, size_t number, struct slice target)
{
    struct suspect *suspect = &suspects->items[number];
    struct slice source = source_row(suspects, number);
    uint64_t distance = distance_between(suspects->shape, source, target);
    suspect->has_moved[SIDE_SOURCE] |= suspect->was_on[SIDE_SOURCE] != (source.bytes != NULL);
    suspect->has_moved[SIDE_TARGET] |= suspect->was_on[SIDE_TARGET] != (target.bytes != NULL);
    if (distance == 0) {
        settle(suspects, number);
        suspects->tally->counts.rows[VERDICT_MATCHING] += row_copies(suspects->shape, source);
    } else if (distance < suspect->distance) {
        suspect->distance = distance;
        if (target.bytes)
            chunk_add(&suspects->target, target, suspects->shape->key_count);
        suspect->closest = target.bytes ? suspects->target.count : 0;
    }
    /* A row without a key that is gone from both sides may live on, changed, and never be seen. */
    if (distance == 0 && !source.bytes && suspects->shape->is_multiset &&
        suspect->was_on[SIDE_SOURCE])
        count_as_unverified(suspects, number);
}

void suspects_take_target(struct suspects *suspects, const struct sql_row *row)
{
    struct chunk_row *key =
        chunk_find(&suspects->keys, row_key(row_of(row), suspects->shape->key_count));
    size_t number = key ? (size_t)(key - suspects->keys.rows) : SIZE_MAX;
    if (number < suspects->first || number >= suspects->end || suspects->items[number].is_settled ||
        !has_room(suspects))
        return;
    suspects->items[number].is_in_this_read = true;
    compare_reads(suspects, number, row_of(row));
}

bool suspects_end_read(struct suspects *suspects)
{
    for (size_t i = suspects->first; !suspects->is_overfull && find_open(suspects, &i); i++) {
        if (!suspects->items[i].is_in_this_read)
            compare_reads(suspects, i, (struct slice){0});
        suspects->items[i].is_in_this_read = false;
    }
    return !suspects->is_overfull;
}

void suspects_count_difference(struct suspects *suspects, struct slice key, struct slice source,
                               struct slice target)
{
    struct finding finding = {.key = key, .source = source, .target = target};
    uint64_t ours = row_copies(suspects->shape, source),
             theirs = row_copies(suspects->shape, target);
    finding.verdict = ours == theirs  ? VERDICT_MISMATCHED
                      : ours > theirs ? VERDICT_EXTRA_SOURCE
                                      : VERDICT_EXTRA_TARGET;
    finding.rows = ours == theirs ? 1 : MAX(ours, theirs) - MIN(ours, theirs);
    if (ours != theirs)
        suspects->tally->counts.rows[VERDICT_MATCHING] += MIN(ours, theirs);
    tally_add(suspects->tally, &finding);
}

static void confirm_mismatch(struct suspects *suspects, size_t number)
{
    size_t closest = suspects->items[number].closest;
    suspects_count_difference(
        suspects, suspects_key(suspects, number), source_row(suspects, number),
        chunk_whole(&suspects->target, closest ? &suspects->target.rows[closest - 1] : NULL));
}

void suspects_confirm(struct suspects *suspects)
{
    for (size_t i = suspects->first; find_open(suspects, &i); i++) {
        confirm_mismatch(suspects, i);
        settle(suspects, i);
    }
}

void suspects_give_up(struct suspects *suspects)
{
    for (size_t i = suspects->first; find_open(suspects, &i); i++) {
        count_as_unverified(suspects, i);
        settle(suspects, i);
    }
}

size_t suspects_next_moved(const struct suspects *suspects, enum side side, size_t *next,
                           struct slice keys[SUSPECTS_BATCH_KEYS])
{
    while (*next < suspects->keys.count) {
        size_t count = 0, bytes = 0;
        bool has_moved = false;
        for (; *next < suspects->keys.count && count < SUSPECTS_BATCH_KEYS && bytes < BATCH_BYTES;
             ++*next) {
            has_moved |= suspects->items[*next].has_moved[side];
            bytes += suspects->items[*next].row_size;
            keys[count++] = suspects_key(suspects, *next);
        }
        if (has_moved)
            return count;
    }
    return 0;
}
