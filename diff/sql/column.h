/* How one column is read, so that equal values give equal bytes on both sides. No I/O. */
#pragma once

#include "diff/servers/definition.h"

enum column_kind {
    COLUMN_NUMBER,
    COLUMN_REAL,
    COLUMN_LABEL,  /* ENUM and SET, read as "number:label" */
    COLUMN_QUOTED, /* times and addresses, which are written as ASCII in quotes */
    COLUMN_TEXT,
    COLUMN_BYTES,
};

/* A value of a column that `is_large` starts with one of these. */
#define LARGE_WHOLE '='
#define LARGE_DIGEST '#'
/* MySQL JSON is followed by its `json_types`, which end so unless they are empty. */
#define JSON_TYPES_END "*/"

struct shape_column {
    char *name;
    enum column_kind kind;
    char *charset;  /* of text as it is read */
    char *exact;    /* SQL for the whole value */
    char *selected; /* SQL for what is read of it */
    char *ordered;  /* SQL by which a key's column is sorted and found */
    /* MySQL JSON only, else NULL: SQL for the types that the text hides, which is '' for none. */
    char *json_types;
    unsigned labels; /* of an ENUM that is small enough to list, at most; or 0 */
    bool is_large, is_nullable, is_generated, is_unique, is_in_time_zone;
    bool is_integer, is_descending;
    bool is_wide_set;    /* a SET whose last member is the sign bit to MariaDB */
    bool is_unbounded;   /* of a large type, even if it is in the key and so is read whole */
    bool sorts_as_bytes; /* the sides' collations differ, so neither is used */
    /* FLOAT(m, d) or DOUBLE(m, d), which a server rounds or clamps when it compares the column */
    bool has_fixed_scale;
};

/*
 * From the source's definition and the target's. `part` is NULL unless the column is in the key.
 * It leaves `is_unique` to the caller, and `selected` to shape_column_select.
 */
struct shape_column shape_column_of(const struct defined_column *ours,
                                    const struct defined_column *theirs,
                                    const struct key_part *part);
/* A large value of more than `whole_max` bytes is then read as its SHA-256. */
void shape_column_select(struct shape_column *column, size_t whole_max);
void shape_column_free(struct shape_column *column);

/* SQL for the bytes in which a server sends the column, unless it is NULL. */
void shape_column_put_as_sent(struct buf *sql, const struct shape_column *column);

enum row_hash { ROW_HASH_CRC32, ROW_HASH_SHA256 };
/*
 * SQL for a text that stands for the value. It holds no comma, and is short, since a text above
 * max_allowed_packet would turn into NULL.
 */
void shape_column_put_hashed(struct buf *sql, const struct shape_column *column,
                             enum row_hash hash);
