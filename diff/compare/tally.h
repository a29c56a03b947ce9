/*
 * What one chunk has found. It joins the table's record whole, or not at all: details that outgrow
 * memory are saved early, but under numbers that the record does not count until tally_apply.
 */
#pragma once

#include "diff/report/finding.h"
#include "diff/sql/shape.h"

typedef void finding_fn(void *arg, const struct finding *finding);

struct diff_tally {
    struct diff_job *job;
    struct diff_table *table;
    const struct shape *shape;
    struct diff_counts counts; /* the table's, with this chunk */
    uint64_t others_sample_bytes, others_script_bytes;
    struct buf details; /* each a byte for its kind, and its bytes with their length */

    /* Each finding also goes to `tap`, if that is set. With `only_counts` it has no details. */
    finding_fn *tap;
    void *tap_arg;
    bool only_counts;

    /* If this is set, tally_add only passes each finding on, and tally_begin is not needed. */
    finding_fn *divert;
    void *divert_arg;
};

/* Again before each chunk. A tally starts zeroed, and is freed with buf_free of `details`. */
void tally_begin(struct diff_tally *tally, struct diff_job *job, struct diff_table *table,
                 const struct shape *shape);
void tally_add(struct diff_tally *tally, const struct finding *finding);
/* Moves the counts to the table, and the details to the batch, which may be NULL without any. */
void tally_apply(struct diff_tally *tally, struct state_batch *batch);
