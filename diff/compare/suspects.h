/*
 * The keys at which a chunk's two reads differed, and the verdicts on them. No I/O.
 *
 * They are rechecked in batches. A recheck reads the batch once on the source, and once or more on
 * the target. A suspect is cleared as soon as a read of the target agrees with the source's.
 */
#pragma once

#include "diff/compare/tally.h"

#define SUSPECTS_BATCH_KEYS 256 /* but more where each read is a scan */

struct suspects;

MUST_CHECK struct suspects *suspects_new(const struct shape *shape, struct diff_tally *tally);
void suspects_free(struct suspects *suspects); /* NULL is fine */
void suspects_clear(struct suspects *suspects);

/* `row` is what that side showed at the key. */
void suspects_add(struct suspects *suspects, enum side side, struct slice row);
/* For a key that both sides showed. `row` is the source's. */
void suspects_add_different(struct suspects *suspects, struct slice row);
/* For a key at which an earlier comparison has found a difference. */
void suspects_add_key(struct suspects *suspects, struct slice key);
size_t suspects_count(const struct suspects *suspects);
size_t suspects_bytes(const struct suspects *suspects);
struct slice suspects_key(const struct suspects *suspects, size_t number);

/* From now on, only their size limits how many suspects make a batch. */
void suspects_use_one_batch(struct suspects *suspects);
/* False when none is left. */
MUST_CHECK bool suspects_next_batch(struct suspects *suspects);
/* How many of the batch have no verdict yet, once a recheck has begun. */
size_t suspects_open(const struct suspects *suspects);

void suspects_begin_recheck(struct suspects *suspects);
/* Reads the open ones. The rows go to one of the next two. */
MUST_CHECK char *suspects_query(const struct suspects *suspects, enum side side);
void suspects_take_source(struct suspects *suspects, const struct sql_row *row);
void suspects_take_target(struct suspects *suspects, const struct sql_row *row);
/* Ends each read of the target. False if the rows were too large to keep, and prove nothing. */
MUST_CHECK bool suspects_end_read(struct suspects *suspects);

/* For when one of this recheck's reads of the target was at the same point as the source's. */
void suspects_confirm(struct suspects *suspects);
/* Counts the open ones as unverified. */
void suspects_give_up(struct suspects *suspects);
/* Counts two rows at one key that were read at the same point and differ. One may be absent. */
void suspects_count_difference(struct suspects *suspects, struct slice key, struct slice source,
                               struct slice target);

/*
 * After all verdicts: the keys of the next batch in which a row has appeared or vanished on that
 * side since it was first read. *next starts at 0. Returns their number, and 0 after the last.
 */
size_t suspects_next_moved(const struct suspects *suspects, enum side side, size_t *next,
                           struct slice keys[SUSPECTS_BATCH_KEYS]);
