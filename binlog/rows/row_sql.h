/*
 * Cells as SQL, for a session in UTC with a lenient sql_mode. The column's sign and character set
 * must be known, as they are with its name.
 */
#pragma once

#include "binlog/rows/rows.h"
#include "common/scratch.h"

/* A longer string is compared by its digest, and can be set from a variable. */
#define SQL_SHORT_VALUE_MAX 4096
#define SQL_JSON_MAX (6 * MIB)

/* Whether cell_bytes gives its values. */
bool column_holds_bytes(const struct row_column *column);
/* Whether its type can have ON UPDATE CURRENT_TIMESTAMP. */
bool column_may_be_stamped(const struct row_column *column);

/* An expression that stores exactly this value. It fails for some JSON values. */
MUST_CHECK bool cell_put_sql(struct buf *sql, const struct row_column *column,
                             const struct cell *cell, struct scratch *room, struct error *err);

struct cell_match {
    const char *name; /* of the column, quoted */
    const struct row_column *column;
    const struct cell *cell;
    const struct cell *before; /* what a cell's JSON changes apply to */
    bool is_key;               /* the condition should let a server use its index */
};
/* A condition that only this very value meets, whatever the collation. */
MUST_CHECK bool cell_put_match(struct buf *sql, const struct cell_match *match,
                               struct scratch *room, struct error *err);
