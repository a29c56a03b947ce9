/*
 * Compares all tables once in each period, to find what was written on the target behind the log's
 * back. It goes on whenever it has done a smaller share of the rows than has passed of the period.
 */
#include "diff/watch/watch.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/search.h"

#define TABLE_ROWS 1000 /* what it costs to begin a table, or a slice */

static uint64_t weight_of(const struct table_watch *table)
{
    return table->named.estimate + TABLE_ROWS;
}

static bool comes_before(const void *table, const void *named)
{
    return diff_compare_tables(table, named) < 0;
}

static size_t find_current(const struct watch *watch)
{
    const struct sweep *sweep = &watch->progress.sweep;
    struct diff_table named = {.database = sweep->database, .name = sweep->name};
    return sweep->name ? lower_bound(watch->tables, watch->table_count, sizeof *watch->tables,
                                     &named, comes_before)
                       : 0;
}

static void move_to(struct watch *watch, size_t index)
{
    struct sweep *sweep = &watch->progress.sweep;
    const struct diff_table *named =
        index < watch->table_count ? &watch->tables[index].named : NULL;
    if (named && sweep->name && strcmp(sweep->name, named->name) == 0 &&
        strcmp(sweep->database, named->database) == 0)
        return;
    free(sweep->database);
    free(sweep->name);
    sweep->database = named ? xstrdup(named->database) : NULL;
    sweep->name = named ? xstrdup(named->name) : NULL;
    pass_place_free(&sweep->place);
    sweep->is_complete = !named;
    watch->is_unsaved = true;
}

static void pass_table(struct watch *watch, size_t index)
{
    watch->progress.sweep.done_rows += weight_of(&watch->tables[index]);
    move_to(watch, index + 1);
}

/* Estimates may be far too low, so after the period's end there is no limit. */
static uint64_t rows_due(const struct watch *watch, size_t index, uint64_t period_ms)
{
    const struct sweep *sweep = &watch->progress.sweep;
    double share = (double)(wall_ms() - sweep->began_at_ms) / (double)period_ms;
    double done = (double)sweep->done_rows + (double)sweep->place.rows;
    double all = (double)sweep->done_rows;
    for (size_t i = index; i < watch->table_count; i++)
        all += (double)weight_of(&watch->tables[i]);
    if (share >= 1)
        return INT64_MAX;
    return all * share > done ? MAX((uint64_t)(all * share - done), TABLE_ROWS) : 0;
}

static void on_slice(void *arg)
{
    struct watch *watch = arg;
    if (!watch->progress.sweep.place.last_key.len)
        pass_table(watch, find_current(watch));
    watch->is_unsaved = true;
    backlog_go_on(watch);
}

static void begin_if_due(struct watch *watch, uint64_t period_ms)
{
    struct sweep *sweep = &watch->progress.sweep;
    int64_t now = wall_ms();
    bool is_over = sweep->is_complete && now - sweep->began_at_ms >= (int64_t)period_ms;
    if (sweep->began_at_ms && sweep->began_at_ms <= now && !is_over)
        return;
    sweep_free(sweep);
    sweep->began_at_ms = now;
    watch->is_unsaved = true;
}

bool sweep_start_slice(struct watch *watch, uint64_t until_ms)
{
    struct sweep *sweep = &watch->progress.sweep;
    uint64_t period_ms = watch_config(watch)->sweep_ms;
    if (!period_ms || !watch->table_count)
        return false;
    begin_if_due(watch, period_ms);
    while (!sweep->is_complete) {
        size_t index = find_current(watch);
        move_to(watch, index);
        if (sweep->is_complete)
            break;
        struct table_watch *table = &watch->tables[index];
        if (table_is_failing(table) || findings_are_full(watch, table)) {
            pass_table(watch, index); /* it is compared whole in any case */
            continue;
        }
        uint64_t rows = rows_due(watch, index, period_ms);
        if (rows)
            check_slice(watch, table, &sweep->place, rows, until_ms, on_slice);
        return rows > 0;
    }
    return false;
}
