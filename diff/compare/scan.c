/*
 * Compares a table by scans.
 *
 * Both sides open a snapshot at the same point in the log, and send a digest of each row. The relay
 * sorts the digests into buckets, adding the source's and subtracting the target's. If every bucket
 * comes to zero, the sides are equal. Otherwise a second scan fetches the rows of the other
 * buckets, and a join pairs them. What differs there is a finding at once.
 *
 * Where no common point can be had, the pairs are only suspects. Each recheck of them is one more
 * scan, so only the first few thousand get one, and the rest are unverified.
 */
#include "diff/compare/scan.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/compare/spill.h"
#include "diff/sql/query.h"

#include <string.h>

#define BUCKETS_MIN (1U << 12)
#define BUCKETS_MAX (1U << 20)
#define BUCKETS_PER_ROW 4
/* Beyond this the servers send all rows, and the relay chooses among them. */
#define LISTED_BUCKETS_MAX 32768
#define PAIRS_PER_PART 2048
#define SUSPECTS_MAX 8192
#define SUSPECT_BYTES_MAX (2 * MIB)

struct scanned_side {
    struct table_scan *scan;
    enum side side;
    uint64_t rows, fetched; /* in the first scan, and in the later one */
    struct range_checksum checksum;
};

struct table_scan {
    struct table_comparison *comparison;
    step_fn *done;
    void *arg;
    struct jobs jobs;

    struct scanned_side sides[SIDE_COUNT];
    unsigned pending;
    step_fn *after_both;
    struct log_position mark;
    bool is_at_one_point, has_bad_digest;
    uint64_t began_ms, read_ms;

    uint32_t bucket_count;
    uint64_t *sums;
    bool *is_fetched; /* for each bucket; NULL stands for all */

    struct spill *spill;
    struct reader pairs;
    bool is_last_portion;
    uint64_t matching, rows_left; /* not yet counted; and under row_limit */
    struct buf suspects;          /* pairs, as the join gives them */
    size_t suspect_count;
};

static void on_side_done(void *arg)
{
    struct table_scan *scan = ((struct scanned_side *)arg)->scan;
    if (--scan->pending == 0)
        scan->after_both(scan);
}

/* Takes the statement. */
static void ask_both(struct table_scan *scan, char *statement, sql_row_fn *each, step_fn *done)
{
    scan->pending = SIDE_COUNT;
    scan->after_both = done;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        server_stream(link_server(scan->comparison->link, side), xstrdup(statement), each,
                      on_side_done, &scan->sides[side]);
    free(statement);
}

/* Counting the result. */

/* How many of these rows the row limit still allows. */
static uint64_t allow_rows(struct table_scan *scan, uint64_t rows)
{
    uint64_t allowed = MIN(rows, scan->rows_left);
    scan->comparison->table->is_cut_short |= allowed < rows;
    scan->rows_left -= allowed;
    return allowed;
}

/* A scan that paused would keep its snapshots for longer, so it pays for its rows afterwards. */
static void finish(void *arg)
{
    struct table_scan *scan = arg;
    struct table_comparison *comparison = scan->comparison;
    comparison->tally.counts.rows[VERDICT_MATCHING] += allow_rows(scan, scan->matching);
    comparison_end(comparison, DIFF_COMPLETED);
    comparison_apply_part(comparison);
    comparison->link->timeout_ms = STATEMENT_TIMEOUT_MS;
    pace_owe(comparison->pace, scan->sides[SIDE_SOURCE].rows);
    scan->done(scan->arg);
}

static void finish_equal(void *arg)
{
    struct table_scan *scan = arg;
    scan->matching = scan->sides[SIDE_SOURCE].rows;
    comparison_begin_part(scan->comparison);
    finish(scan);
}

static void on_decided(void *arg)
{
    struct table_scan *scan = arg;
    struct table_comparison *comparison = scan->comparison;
    if (scan->suspect_count && comparison_part_differs(comparison))
        inspection_confirm(&comparison->inspection, comparison->shape, finish, scan);
    else
        finish(scan);
}

static void decide_suspects(struct table_scan *scan)
{
    struct table_comparison *comparison = scan->comparison;
    struct slice rows[SIDE_COUNT];
    for (struct reader in = reader_over(scan->suspects.data, scan->suspects.len);
         join_next_pair(&in, rows);) {
        enum side side = rows[SIDE_SOURCE].bytes ? SIDE_SOURCE : SIDE_TARGET;
        suspects_add(comparison->suspects, side, rows[side]);
    }
    decider_run(comparison->decider, scan->read_ms, on_decided, scan);
}

static void count_pair(struct table_scan *scan, const struct slice rows[SIDE_COUNT],
                       struct slice encoded)
{
    struct table_comparison *comparison = scan->comparison;
    const struct shape *shape = comparison->shape;
    uint64_t copies =
        MAX(row_copies(shape, rows[SIDE_SOURCE]), row_copies(shape, rows[SIDE_TARGET]));
    struct slice key =
        row_key(rows[rows[SIDE_SOURCE].bytes ? SIDE_SOURCE : SIDE_TARGET], shape->key_count);
    if (copies > scan->rows_left) {
        comparison->table->is_cut_short = true;
        return;
    }
    scan->rows_left -= copies;
    if (scan->is_at_one_point) {
        suspects_count_difference(comparison->suspects, key, rows[SIDE_SOURCE], rows[SIDE_TARGET]);
    } else if (scan->suspect_count < SUSPECTS_MAX && scan->suspects.len < SUSPECT_BYTES_MAX) {
        buf_put(&scan->suspects, encoded.bytes, encoded.size);
        scan->suspect_count++;
    } else {
        if (!comparison->tally.counts.rows[VERDICT_UNVERIFIED])
            diff_log(comparison->link->job,
                     "%s.%s has unverified rows: it keeps changing, and too many differ",
                     comparison->table->database, comparison->table->name);
        tally_add(&comparison->tally,
                  &(struct finding){.verdict = VERDICT_UNVERIFIED, .key = key, .rows = copies});
    }
}

static void on_portion(void *arg, const struct join_portion *portion);
static void on_part_saved(void *arg, const struct error *failure);

static void count_next_part(void *arg)
{
    struct table_scan *scan = arg;
    struct table_comparison *comparison = scan->comparison;
    if (!scan->pairs.left && !scan->is_last_portion) {
        spill_next(scan->spill, on_portion, scan);
        return;
    }
    comparison_begin_part(comparison);
    if (!scan->pairs.left) {
        decide_suspects(scan);
        return;
    }
    struct slice rows[SIDE_COUNT];
    const uint8_t *start = scan->pairs.at;
    for (size_t i = 0; i < PAIRS_PER_PART && join_next_pair(&scan->pairs, rows); i++) {
        count_pair(scan, rows, (struct slice){start, (size_t)(scan->pairs.at - start)});
        start = scan->pairs.at;
    }
    comparison_apply_part(comparison);
    /* Commits complete in order, so waiting for an empty one keeps findings from piling up. */
    jobs_add(&scan->jobs,
             state_commit(comparison->link->host->state, state_batch_new(), on_part_saved, scan));
}

static void on_part_saved(void *arg, const struct error *failure)
{
    struct table_scan *scan = arg;
    if (failure)
        link_fail(scan->comparison->link, FAULT_TABLE, "%s", failure->message);
    else
        count_next_part(scan);
}

static void on_portion(void *arg, const struct join_portion *portion)
{
    struct table_scan *scan = arg;
    scan->matching += portion->matching;
    scan->pairs = reader_over(portion->pairs.data, portion->pairs.len);
    scan->is_last_portion = portion->is_last;
    count_next_part(scan);
}

/* After the scans. */

static void confirm_definition(struct table_scan *scan)
{
    struct table_comparison *comparison = scan->comparison;
    inspection_confirm(&comparison->inspection, comparison->shape, count_next_part, scan);
}

static void on_window(void *arg, struct window window, const struct error *failure)
{
    struct table_scan *scan = arg;
    scan->is_at_one_point &= !failure && !window_touches(&window);
    free(window.txns);
    confirm_definition(scan);
}

/* Without snapshots, the scans were at one point only if nothing changed the table meanwhile. */
static void on_snapshots_closed(void *arg)
{
    struct table_scan *scan = arg;
    const struct table_comparison *comparison = scan->comparison;
    struct window_request since_mark = {.from = scan->mark,
                                        .table = comparison->table,
                                        .has_parents = comparison->shape->has_parents};
    if (scan->is_at_one_point && !comparison->shape->has_snapshots)
        pace_read_window(comparison->pace, since_mark, on_window, scan);
    else
        confirm_definition(scan);
}

/* The scans. */

/* The bucket of a row that starts with its digest, and what the row adds to that. */
static uint32_t weigh_row(struct scanned_side *side, struct slice *row, uint64_t *weight)
{
    struct slice digest = row_next_field(row);
    *weight = 0;
    if (digest.size != ROW_DIGEST_SIZE) {
        side->scan->has_bad_digest = true;
        return 0;
    }
    memcpy(weight, digest.bytes + ROW_DIGEST_SIZE - sizeof *weight, sizeof *weight);
    *weight = side->side == SIDE_SOURCE ? *weight : 0 - *weight;
    return digest_bucket(digest.bytes, side->scan->bucket_count);
}

static void on_fetched_row(void *arg, const struct sql_row *row)
{
    struct scanned_side *side = arg;
    struct table_scan *scan = side->scan;
    struct slice columns = row_of(row);
    uint64_t weight;
    uint32_t bucket = weigh_row(side, &columns, &weight);
    if (scan->is_fetched && !scan->is_fetched[bucket])
        return;
    scan->sums[bucket] -= weight;
    side->fetched++;
    spill_add(scan->spill, side->side,
              scan->comparison->shape->is_multiset ? row_of(row) : columns);
}

static size_t count_uneven_buckets(const struct table_scan *scan)
{
    size_t count = 0;
    for (uint32_t i = 0; i < scan->bucket_count; i++)
        count += scan->sums[i] != 0;
    return count;
}

static void on_fetched(void *arg);

static void fetch_rows(struct table_scan *scan, struct bucket_list list)
{
    const struct shape *shape = scan->comparison->shape;
    spill_free(scan->spill);
    scan->spill = spill_new(scan->comparison->link, shape);
    ask_both(scan, query_buckets(shape, list), on_fetched_row, on_fetched);
}

/*
 * The fetched rows must account for every bucket's sum. They do not if the table has no snapshots
 * and has changed, or if a virtual column depends on chance. One scan of all rows is then compared.
 */
static void on_fetched(void *arg)
{
    struct table_scan *scan = arg;
    const struct scanned_side *source = &scan->sides[SIDE_SOURCE];
    if (scan->is_fetched && count_uneven_buckets(scan)) {
        free(scan->is_fetched);
        scan->is_fetched = NULL;
        fetch_rows(scan, (struct bucket_list){0});
        return;
    }
    if (scan->is_fetched && source->rows > source->fetched)
        scan->matching = source->rows - source->fetched;
    ask_both(scan, xstrdup("COMMIT"), NULL, on_snapshots_closed);
}

static void fetch_uneven_buckets(struct table_scan *scan, size_t count)
{
    uint32_t *numbers = xcalloc(MIN(count, LISTED_BUCKETS_MAX), sizeof *numbers);
    struct bucket_list list = {numbers, 0, scan->bucket_count};
    scan->is_fetched = xcalloc(scan->bucket_count, sizeof *scan->is_fetched);
    for (uint32_t i = 0; i < scan->bucket_count; i++) {
        scan->is_fetched[i] = scan->sums[i] != 0;
        if (scan->is_fetched[i] && count <= LISTED_BUCKETS_MAX)
            numbers[list.count++] = i;
    }
    fetch_rows(scan, list);
    free(numbers);
}

static void on_digest(void *arg, const struct sql_row *row)
{
    struct scanned_side *side = arg;
    struct slice fields = row_of(row);
    uint64_t weight;
    uint32_t bucket = weigh_row(side, &fields, &weight);
    side->scan->sums[bucket] += weight;
    side->rows++;
}

static void on_digests(void *arg)
{
    struct table_scan *scan = arg;
    size_t uneven = count_uneven_buckets(scan);
    scan->read_ms = steady_ms() - scan->began_ms;
    if (scan->has_bad_digest)
        link_fail(scan->comparison->link, FAULT_TABLE,
                  "a server gave no digest of a row; raise its max_allowed_packet");
    else if (uneven)
        fetch_uneven_buckets(scan, uneven);
    else
        ask_both(scan, xstrdup("COMMIT"), NULL, finish_equal);
}

static void read_digests(void *arg)
{
    struct table_scan *scan = arg;
    uint64_t wanted = scan->comparison->table->estimate * BUCKETS_PER_ROW;
    scan->bucket_count = (uint32_t)MIN(MAX(wanted, BUCKETS_MIN), BUCKETS_MAX);
    scan->sums = xcalloc(scan->bucket_count, sizeof *scan->sums);
    scan->began_ms = steady_ms();
    ask_both(scan, query_digests(scan->comparison->shape), on_digest, on_digests);
}

static void on_opened(void *arg, bool is_at_one_point)
{
    struct table_scan *scan = arg;
    scan->is_at_one_point = is_at_one_point;
    if (is_at_one_point)
        read_digests(scan);
    else
        ask_both(scan, xstrdup(START_SNAPSHOT), NULL, read_digests);
}

static void open_snapshots(struct table_scan *scan)
{
    scan->mark = store_written(scan->comparison->link->host->store);
    decider_open_snapshots(scan->comparison->decider, on_opened, scan);
}

/* With method = checksum, an equal table sends no digests at all. */

static void on_checksum_row(void *arg, const struct sql_row *row)
{
    ((struct scanned_side *)arg)->checksum = range_checksum_of(row_of(row));
}

static void on_checksums(void *arg)
{
    struct table_scan *scan = arg;
    struct scanned_side *source = &scan->sides[SIDE_SOURCE];
    if (range_checksums_equal(&source->checksum, &scan->sides[SIDE_TARGET].checksum)) {
        source->rows = source->checksum.keys.count;
        finish_equal(scan);
    } else {
        open_snapshots(scan);
    }
}

static void ask_checksums(void *arg)
{
    struct table_scan *scan = arg;
    ask_both(scan,
             query_checksum(scan->comparison->shape, SIDE_SOURCE, (struct key_range){0}, false),
             on_checksum_row, on_checksums);
}

static void on_calm(void *arg)
{
    struct table_scan *scan = arg;
    if (scan->comparison->options->by_checksum)
        pace_await_target(scan->comparison->pace, ask_checksums, scan);
    else
        open_snapshots(scan);
}

static void await_calm(void *arg)
{
    struct table_scan *scan = arg;
    pace_throttle(scan->comparison->pace, 0, on_calm, scan);
}

struct table_scan *table_scan_start(struct table_comparison *comparison, step_fn *done, void *arg)
{
    struct table_scan *scan = xmalloc(sizeof *scan);
    uint64_t row_limit = comparison->options->row_limit;
    *scan = (struct table_scan){
        .comparison = comparison,
        .done = done,
        .arg = arg,
        .sides = {{.scan = scan, .side = SIDE_SOURCE}, {.scan = scan, .side = SIDE_TARGET}},
        .rows_left = row_limit ? row_limit : UINT64_MAX,
    };
    comparison->link->timeout_ms = SCAN_TIMEOUT_MS;
    pace_sleep(comparison->pace, 0, await_calm, scan);
    return scan;
}

void table_scan_free(struct table_scan *scan)
{
    if (!scan)
        return;
    jobs_cancel(&scan->jobs);
    spill_free(scan->spill);
    buf_free(&scan->suspects);
    free(scan->sums);
    free(scan->is_fetched);
    free(scan);
}
