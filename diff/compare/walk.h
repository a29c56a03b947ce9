/* Compares one table from its last key to its end, and keeps its record up to date and saved. */
#pragma once

#include "diff/compare/tally.h"
#include "diff/servers/pace.h"
#include "diff/sql/query.h"

/* The keys of findings, and what they rest on. */
struct found_keys {
    struct chunk keys; /* each is a row of one field, which holds the key's bytes */
    uint64_t fingerprint;
    bool finds_by_bytes;
};

/* Only the first three are needed. What it points to is borrowed until the walk is freed. */
struct walk_plan {
    step_fn *advanced; /* follows each chunk */
    step_fn *done;     /* finds the table completed or in error, and may free the walk */
    void *arg;

    /* Only these rows, unless the table has no index to find them by. */
    const struct logged_keys *changed;
    /* Or only these. If the table has another fingerprint by now, it is cut short instead. */
    const struct found_keys *found;
    /* Or a slice, after which `done` finds the table still started. A scan has no slices. */
    uint64_t most_rows, until_ms; /* each 0 for no limit */

    finding_fn *tap;                /* is given each finding, and takes over from the job's log */
    bool only_counts;               /* nothing is saved */
    struct definition *definitions; /* of both sides: they carry over from walk to walk */
};

struct table_walk;

MUST_CHECK struct table_walk *walk_start(struct link *link, struct pace *pace,
                                         struct diff_table *table, const struct walk_plan *plan);
/* Before the end, only together with the link and the pace. NULL is fine. */
void walk_free(struct table_walk *walk);
