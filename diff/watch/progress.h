/* How far the watch on a target has come, and the saved form of that. */
#pragma once

#include "diff/changed/collector.h"

/* The end of a round's stretch of the log. */
struct watch_point {
    struct log_border border;
    int64_t time_ms; /* at which that was the end of the stored log */
    uint64_t round;  /* not saved */
};
/* `to` may be zeroed. */
void watch_point_copy(struct watch_point *to, const struct watch_point *from);

/* How far a comparison of a whole table has come. A zeroed one is at the start. */
struct pass_place {
    uint64_t fingerprint, rows;
    struct buf last_key, borders;
};
/* Leaves it zeroed. */
void pass_place_free(struct pass_place *place);

struct sweep {
    int64_t began_at_ms; /* 0 before the first */
    uint64_t done_rows;  /* by the estimates of the tables that it has finished */
    bool is_complete;
    char *database, *name; /* it goes on with this table, or the next one; NULL for the first */
    struct pass_place place;
};
/* Leaves it zeroed. */
void sweep_free(struct sweep *sweep);

struct watch_progress {
    struct watch_point verified; /* or where the watch began */
    bool has_verified;
    struct sweep sweep;
};

void progress_encode(const struct watch_progress *progress, struct buf *out);
/* Into a zeroed one, which is to be freed also on failure. */
MUST_CHECK bool progress_decode(struct watch_progress *progress, struct reader in);
/* Leaves it zeroed. */
void progress_free(struct watch_progress *progress);

void progress_save(struct state *state, const struct address *target,
                   const struct watch_progress *progress);
/* False if there is none that can be read. */
MUST_CHECK bool progress_load(struct state *state, const struct address *target,
                              struct watch_progress *progress);
void progress_erase(struct state *state, const struct address *target);
/* Erases each that is not needed. */
typedef bool progress_test_fn(void *arg, const struct address *target, int64_t saved_at_ms);
void progress_tidy(struct state *state, progress_test_fn *is_needed, void *arg);
