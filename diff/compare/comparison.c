/* Adds the parts of a table's comparison to its record, and saves that. */
#include "diff/compare/comparison.h"

#include "common/clock.h"

#define SAVE_EVERY_MS 500

void comparison_begin_part(struct table_comparison *comparison)
{
    tally_begin(&comparison->tally, comparison->link->job, comparison->table, comparison->shape);
    suspects_clear(comparison->suspects);
}

bool comparison_part_differs(const struct table_comparison *comparison)
{
    return diff_rows_differing(&comparison->tally.counts) >
           diff_rows_differing(&comparison->table->counts);
}

void comparison_apply_part(struct table_comparison *comparison)
{
    struct diff_table *table = comparison->table;
    if (!comparison->plan.tap && !diff_rows_differing(&table->counts) &&
        comparison_part_differs(comparison))
        diff_warn(comparison->link->job, "%s.%s has rows that differ", table->database,
                  table->name);

    bool saves = diff_table_is_finished(table) || comparison->tally.details.len > 0 ||
                 steady_ms() - comparison->saved_ms >= SAVE_EVERY_MS;
    struct state_batch *batch = saves ? state_batch_new() : NULL;
    tally_apply(&comparison->tally, batch);
    comparison->plan.advanced(comparison->plan.arg);
    if (saves)
        comparison_save(comparison, batch);
}

void comparison_end(struct table_comparison *comparison, enum diff_state state)
{
    comparison->table->state = state;
    buf_free(&comparison->table->last_key);
    buf_free(&comparison->table->borders);
}

void comparison_save(struct table_comparison *comparison, struct state_batch *batch)
{
    comparison->table->updated_at = wall_ms() / 1000;
    comparison->saved_ms = steady_ms();
    if (comparison->plan.only_counts) {
        state_batch_free(batch);
        return;
    }
    diff_put_table(batch, comparison->link->job, comparison->table);
    state_commit(comparison->link->host->state, batch, NULL, NULL);
}
