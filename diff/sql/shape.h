/*
 * How a table is compared: by which key, and in which form each value is exact. No I/O.
 *
 * A table without a usable key is compared as a multiset. Its key is then a digest of the row and
 * its value the number of such rows, so that all the code above sees only keyed rows.
 */
#pragma once

#include "diff/servers/chunk.h"
#include "diff/sql/column.h"

/* The places of a multiset's two made-up columns, and of its first real one. */
enum { MULTISET_DIGEST, MULTISET_COUNT, MULTISET_COLUMNS };

struct shape {
    char *table;                  /* as SQL */
    char *index[SIDE_COUNT];      /* the key's, or NULL if it cannot be read in order */
    struct shape_column *columns; /* the key's first */
    size_t key_count;
    size_t compared_count; /* of a multiset, the made-up two */
    size_t column_count;
    char *kept_on_update; /* ", `c` = `c`" for each column that an UPDATE would stamp */
    bool is_multiset, has_snapshots, has_parents;
    bool is_sequence;    /* it has one row, and a key of no columns */
    bool finds_by_bytes; /* keys are looked up by their bytes, which trusts no index or collation */
    uint64_t fingerprint; /* changes with anything that gives rows or keys another meaning */
};

/* NULL if the sides cannot be compared, which `err` then explains as a finding. */
MUST_CHECK struct shape *shape_new(const struct diff_table *table,
                                   const struct definition sides[SIDE_COUNT],
                                   const struct diff_options *options, struct error *err);
void shape_free(struct shape *shape); /* NULL is fine */

/* Gives up the key's index. The columns, the key and the fingerprint stay as they are. */
void shape_use_scans(struct shape *shape);
/* Adds what a comparison of these sides leaves out. */
void shape_list_omissions(const struct diff_table *table, const struct definition sides[SIDE_COUNT],
                          const struct diff_options *options, struct omissions *omissions);

/* Whether every read of it costs a pass over the whole table. */
static inline bool shape_is_scanned(const struct shape *shape)
{
    return !shape->index[SIDE_SOURCE];
}

static inline size_t shape_first_real_column(const struct shape *shape)
{
    return shape->is_multiset ? MULTISET_COLUMNS : 0;
}

/* How many rows of the table a row that was read stands for; 0 if it has no bytes. */
static inline uint64_t row_copies(const struct shape *shape, struct slice row)
{
    return shape->is_multiset ? row_number_at(row, MULTISET_COUNT) : row.bytes != NULL;
}

/* SQL for a text that differs between any two rows, but for a collision of the hash on strings. */
void shape_put_row_text(struct buf *sql, const struct shape *shape, enum row_hash hash);
/* SQL for the first bytes of that text's SHA-256. */
#define ROW_DIGEST_SIZE 16
void shape_put_digest(struct buf *sql, const struct shape *shape);
