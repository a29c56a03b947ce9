/* The key of a logged row, as SQL for query_logged_keys. The table must be defined. No I/O. */
#pragma once

#include "binlog/rows/rows.h"
#include "common/scratch.h"

/* The quoted name of its one key column, if a list of values can find its rows; or NULL. */
MUST_CHECK char *key_list_column(const struct row_table *table);

/*
 * Appends the key of that image, which the row must have: a value if there is such a column, and
 * else a condition. False if the log has left out a part of the key.
 */
MUST_CHECK bool key_put_text(struct buf *sql, const struct row_table *table,
                             const struct decoded_row *row, enum image_side side,
                             struct scratch *room);
