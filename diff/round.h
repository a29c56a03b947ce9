/* Decides suspects, by reading them at the same point in the log on both sides. */
#pragma once

#include "diff/pace.h"
#include "diff/suspects.h"

struct round;

/* It borrows all that it is given. */
MUST_CHECK struct round *round_new(struct link *link, struct pace *pace,
                                   const struct diff_table *table, const struct shape *shape,
                                   struct suspects *suspects);
/* Ends its holds. NULL is fine. */
void round_free(struct round *round);

/*
 * Gives every suspect a verdict. `read_ms` is how long one read of them will take at most. Both
 * servers must be idle. `done` may be called from inside.
 */
void round_decide(struct round *round, uint64_t read_ms, step_fn *done, void *arg);
