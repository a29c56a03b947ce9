/*
 * What the ways of comparing a table share: chunks.h reads it in key order, scan.h reads it whole,
 * and lookups.h reads given rows. All work in parts. A part's counts and details join the table's
 * record together.
 */
#pragma once

#include "diff/compare/decider.h"
#include "diff/compare/inspection.h"
#include "diff/compare/walk.h"

struct table_comparison {
    struct link *link;
    struct pace *pace;
    struct diff_table *table;
    const struct diff_options *options;
    struct walk_plan plan;

    struct inspection inspection;
    struct shape *shape;
    struct diff_tally tally;
    struct suspects *suspects;
    struct decider *decider;
    uint64_t saved_ms;
};

void comparison_begin_part(struct table_comparison *comparison);
/* Whether the part that has begun has found a difference. */
bool comparison_part_differs(const struct table_comparison *comparison);
/* Set the table's last key, or end it, before this: they are saved with the part. */
void comparison_apply_part(struct table_comparison *comparison);
/* Marks the table as finished, without saving it. */
void comparison_end(struct table_comparison *comparison, enum diff_state state);
/* Saves the table's record with the batch, which it takes. */
void comparison_save(struct table_comparison *comparison, struct state_batch *batch);
