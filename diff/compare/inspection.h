/* Finds out how a table is to be compared, or that it cannot be. DDL under way misleads neither. */
#pragma once

#include "diff/servers/pace.h"
#include "diff/sql/shape.h"

/* The callee owns the shape. Without one, `finding` says how the sides differ; or both lack it. */
typedef void inspected_fn(void *arg, struct shape *shape, const char *finding);

/* Fill in the first three, zero the rest, and keep it for as long as the link. */
struct inspection {
    struct link *link;
    struct pace *pace;
    const struct diff_table *table;

    struct definition sides[SIDE_COUNT]; /* may start as an earlier inspection has left them */
    struct describer describers[SIDE_COUNT];
    unsigned pending, tries;
    struct log_position mark;
    struct error finding;
    const struct shape *expected;
    inspected_fn *inspected;
    step_fn *unchanged;
    void *arg;
};

void inspection_start(struct inspection *inspection, inspected_fn *done, void *arg);
/* Fails the link unless the table still has that shape. */
void inspection_confirm(struct inspection *inspection, const struct shape *shape, step_fn *done,
                        void *arg);
void inspection_free(struct inspection *inspection);
