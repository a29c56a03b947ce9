/* Reads a table's definition on both sides, and confirms a difference between the two. */
#include "diff/compare/inspection.h"

#include <stdlib.h>

#define TRIES_MAX 8
#define FIRST_BACKOFF_MS 10

static void describe_sides(struct inspection *inspection, void (*describe)(struct describer *),
                           step_fn *each_done)
{
    inspection->pending = SIDE_COUNT;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        inspection->describers[side] =
            (struct describer){link_server(inspection->link, side), inspection->table,
                               &inspection->sides[side], each_done, inspection};
        describe(&inspection->describers[side]);
    }
}

static struct shape *make_shape(struct inspection *inspection)
{
    return shape_new(inspection->table, inspection->sides, &inspection->link->job->options,
                     &inspection->finding);
}

static void on_described(void *arg);

static void describe_again(void *arg)
{
    describe_sides(arg, describe_table, on_described);
}

static void catch_up(void *arg)
{
    struct inspection *inspection = arg;
    inspection->mark = store_written(inspection->link->host->store);
    pace_catch_up(inspection->pace, describe_again, inspection);
}

static void try_again(struct inspection *inspection, const char *why)
{
    if (++inspection->tries > TRIES_MAX)
        link_fail(inspection->link, FAULT_TABLE, "%s, which cannot be confirmed: %s",
                  inspection->finding.message, why);
    else
        pace_sleep(inspection->pace, (uint64_t)FIRST_BACKOFF_MS << inspection->tries >> 1, catch_up,
                   inspection);
}

/* Both sides had passed the mark. Without DDL since, they were described at the same point. */
static void on_window(void *arg, struct window window, const struct error *failure)
{
    struct inspection *inspection = arg;
    bool has_ddl = false;
    for (size_t i = 0; i < window.count; i++)
        has_ddl = has_ddl || window.txns[i].effect.is_ddl;
    free(window.txns);
    if (failure || has_ddl)
        try_again(inspection, failure ? failure->message : "DDL keeps coming");
    else
        inspection->inspected(inspection->arg, NULL, inspection->finding.message);
}

static void on_described(void *arg)
{
    struct inspection *inspection = arg;
    if (--inspection->pending > 0)
        return;
    struct shape *shape = make_shape(inspection);
    if (shape || !(inspection->sides[SIDE_SOURCE].exists || inspection->sides[SIDE_TARGET].exists))
        inspection->inspected(inspection->arg, shape, NULL);
    else if (inspection->tries == 0)
        try_again(inspection, "");
    else
        pace_read_window(inspection->pace, (struct window_request){.from = inspection->mark},
                         on_window, inspection);
}

void inspection_start(struct inspection *inspection, inspected_fn *done, void *arg)
{
    inspection->inspected = done;
    inspection->arg = arg;
    describe_sides(inspection, describe_if_changed, on_described);
}

static void on_described_again(void *arg)
{
    struct inspection *inspection = arg;
    if (--inspection->pending > 0)
        return;
    struct shape *shape = make_shape(inspection);
    const struct shape *expected = inspection->expected;
    /* The engine and the foreign keys leave the rows as they are, but verdicts rest on them. */
    bool is_same = shape && shape->fingerprint == expected->fingerprint &&
                   shape->has_snapshots == expected->has_snapshots &&
                   shape->has_parents == expected->has_parents;
    shape_free(shape);
    if (is_same)
        inspection->unchanged(inspection->arg);
    else
        link_fail(inspection->link, FAULT_TABLE, "its definition changed during the diff");
}

void inspection_confirm(struct inspection *inspection, const struct shape *shape, step_fn *done,
                        void *arg)
{
    inspection->expected = shape;
    inspection->unchanged = done;
    inspection->arg = arg;
    describe_sides(inspection, describe_if_changed, on_described_again);
}

void inspection_free(struct inspection *inspection)
{
    for (size_t side = 0; side < SIDE_COUNT; side++)
        definition_free(&inspection->sides[side]);
}
