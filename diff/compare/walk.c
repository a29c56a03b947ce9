/*
 * Takes one table from its inspection to its end. It is read in chunks if its key allows that. If
 * it does not, or the chunks fail their audit, the table is compared by scans. Given keys are
 * looked up instead.
 */
#include "diff/compare/walk.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/compare/audit.h"
#include "diff/compare/chunks.h"
#include "diff/compare/lookups.h"
#include "diff/compare/scan.h"

struct table_walk {
    struct table_comparison comparison;
    struct chunk_walk *chunks;
    struct table_scan *scan;
    struct lookups *lookups;
};

static void swap_definitions(struct table_comparison *comparison)
{
    struct definition *known = comparison->plan.definitions;
    for (size_t side = 0; known && side < SIDE_COUNT; side++) {
        struct definition ours = comparison->inspection.sides[side];
        comparison->inspection.sides[side] = known[side];
        known[side] = ours;
    }
}

/* Only now are the definitions handed back, since a fault may leave them half read. */
static void finish(void *arg)
{
    struct table_comparison *comparison = &((struct table_walk *)arg)->comparison;
    swap_definitions(comparison);
    comparison->plan.done(comparison->plan.arg);
}

static bool has_begun(const struct diff_table *table)
{
    return table->last_key.len > 0 || diff_rows_compared(&table->counts) > 0;
}

static void start_over(struct table_comparison *comparison)
{
    struct diff_table *table = comparison->table;
    table->last_key.len = table->borders.len = 0;
    table->counts = (struct diff_counts){0};
    table->is_cut_short = false;
    struct state_batch *batch = state_batch_new();
    diff_erase_details(batch, comparison->link->job, table);
    comparison_save(comparison, batch);
}

static void start_scan(struct table_walk *walk)
{
    shape_use_scans(walk->comparison.shape);
    walk->scan = table_scan_start(&walk->comparison, finish, walk);
}

static void on_chunks_ended(void *arg, const char *flaw)
{
    struct table_walk *walk = arg;
    struct table_comparison *comparison = &walk->comparison;
    if (!flaw) {
        finish(walk);
        return;
    }
    diff_log(comparison->link->job, "%s.%s is compared by scans, since %s",
             comparison->table->database, comparison->table->name, flaw);
    start_over(comparison);
    start_scan(walk);
}

/* Why an earlier run's work on the table cannot be continued; or NULL. */
static const char *obstacle_to_resuming(const struct diff_table *table, const struct shape *shape)
{
    if (!shape || shape->fingerprint != table->fingerprint)
        return "has changed";
    if (shape_is_scanned(shape) || table->last_key.len == 0)
        return "was being scanned";
    return audit_can_resume(table, shape) ? NULL : "was begun by an older version";
}

static void end_without_shape(struct table_walk *walk, const char *finding)
{
    struct table_comparison *comparison = &walk->comparison;
    struct diff_table *table = comparison->table;
    if (!comparison->plan.tap)
        diff_log_at(finding ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, comparison->link->job,
                    "%s.%s: %s", table->database, table->name,
                    finding ? finding : "the table no longer exists");
    diff_set_error(&table->error, finding);
    table->differs_in_shape = finding != NULL;
    comparison_end(comparison, finding ? DIFF_ERROR : DIFF_COMPLETED);
    comparison_save(comparison, state_batch_new());
    finish(walk);
}

static void start_reading(struct table_walk *walk)
{
    struct table_comparison *comparison = &walk->comparison;
    const struct walk_plan *plan = &comparison->plan;
    if (plan->found && plan->found->finds_by_bytes)
        shape_use_scans(comparison->shape);
    if (plan->found ||
        (plan->changed && !(plan->changed->texts.count && shape_is_scanned(comparison->shape)))) {
        walk->lookups = lookups_start(comparison, finish, walk);
    } else if (shape_is_scanned(comparison->shape)) {
        start_scan(walk);
    } else {
        walk->chunks = chunk_walk_new(comparison, on_chunks_ended, walk);
        chunk_walk_start(walk->chunks);
    }
}

static void on_inspected(void *arg, struct shape *shape, const char *finding)
{
    struct table_walk *walk = arg;
    struct table_comparison *comparison = &walk->comparison;
    struct diff_table *table = comparison->table;
    comparison->shape = shape;
    const char *obstacle = has_begun(table) ? obstacle_to_resuming(table, shape) : NULL;
    if (has_begun(table) && comparison->plan.changed)
        obstacle = "is compared by its changed rows";
    if (obstacle && !comparison->plan.tap)
        diff_log(comparison->link->job, "%s.%s %s, so what was found in it is dropped",
                 table->database, table->name, obstacle);
    if (obstacle)
        start_over(comparison);
    omissions_free(&table->omissions);
    if (!shape) {
        end_without_shape(walk, finding);
        return;
    }
    shape_list_omissions(table, comparison->inspection.sides, comparison->options,
                         &table->omissions);
    table->fingerprint = shape->fingerprint;
    comparison->suspects = suspects_new(shape, &comparison->tally);
    comparison->decider =
        decider_new(comparison->link, comparison->pace, table, shape, comparison->suspects);
    start_reading(walk);
}

struct table_walk *walk_start(struct link *link, struct pace *pace, struct diff_table *table,
                              const struct walk_plan *plan)
{
    struct table_walk *walk = xcalloc(1, sizeof *walk);
    walk->comparison = (struct table_comparison){
        .link = link,
        .pace = pace,
        .table = table,
        .options = &link->job->options,
        .plan = *plan,
        .tally = {.tap = plan->tap, .tap_arg = plan->arg, .only_counts = plan->only_counts},
        .inspection = {.link = link, .pace = pace, .table = table},
        .saved_ms = steady_ms(),
    };
    swap_definitions(&walk->comparison);
    link->timeout_ms = STATEMENT_TIMEOUT_MS;
    table->state = DIFF_STARTED;
    inspection_start(&walk->comparison.inspection, on_inspected, walk);
    return walk;
}

void walk_free(struct table_walk *walk)
{
    if (!walk)
        return;
    struct table_comparison *comparison = &walk->comparison;
    chunk_walk_free(walk->chunks);
    table_scan_free(walk->scan);
    lookups_free(walk->lookups);
    decider_free(comparison->decider);
    suspects_free(comparison->suspects);
    shape_free(comparison->shape);
    inspection_free(&comparison->inspection);
    buf_free(&comparison->tally.details);
    free(walk);
}
