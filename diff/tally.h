/* What one chunk has found. It joins the table's record whole, or not at all. */
#pragma once

#include "diff/chunk.h"
#include "diff/shape.h"

/* A row on which the sides do not agree. A side that lacks it has no bytes. */
struct finding {
    enum verdict verdict;
    struct slice key, source, target; /* only the key if it is unverified */
    uint64_t rows;                    /* 1, but in a multiset */
};

struct tally {
    const struct diff_job *job;
    struct diff_table *table;
    const struct shape *shape;
    struct diff_counts counts; /* the table's, with this chunk */
    uint64_t others_sample_bytes, others_repair_bytes;
    struct buf details; /* each a byte for its kind, a text and a NUL */
};

/* Again before each chunk. A tally starts zeroed, and is freed with buf_free of `details`. */
void tally_begin(struct tally *tally, const struct diff_job *job, struct diff_table *table,
                 const struct shape *shape);
void tally_add(struct tally *tally, const struct finding *finding);
/* Moves the counts to the table, and the details to the batch, which may be NULL without any. */
void tally_apply(struct tally *tally, struct state_batch *batch);

/* In sample.c: JSON with the key, the columns that differ, and a query that shows the row. */
MUST_CHECK char *sample_describe(const struct shape *shape, const struct finding *finding,
                                 bool only_key);

/* In repair.c: the statements that mend the target's row. False if its values are not all known. */
struct repair {
    struct buf delete, write; /* each may stay empty */
};
MUST_CHECK bool repair_write(const struct shape *shape, const struct finding *finding,
                             struct repair *repair);
