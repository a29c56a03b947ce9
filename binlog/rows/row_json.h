/* Rows as JSON, for people and scripts. docs/changes.md says how each type is shown. */
#pragma once

#include "binlog/rows/rows.h"
#include "common/scratch.h"

/* An object of the columns that the image has. Those without a name are "@1", "@2" and so on. */
void row_put_json(struct buf *out, const struct row_table *table, const struct cell *cells,
                  struct scratch *room);
/* An array of the key's values. False, with nothing appended, unless the image has a known key. */
bool row_put_key_json(struct buf *out, const struct row_table *table, const struct cell *cells,
                      struct scratch *room);
/* One value of either, with a text of any length. */
void cell_put_json(struct buf *out, const struct row_column *column, const struct cell *cell,
                   size_t longest, struct scratch *room);

/*
 * The bytes of a string, a geometry or a vector as the server has them. Those of a COMPRESSED
 * column, or of a BINARY(n) with its padding, are in `room`.
 */
MUST_CHECK bool cell_bytes(const struct row_column *column, const struct cell *cell,
                           struct scratch *room, struct reader *bytes, struct error *err);
