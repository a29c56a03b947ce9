/* The SQL with which a table is read. Every name and value in it stays data. No I/O. */
#pragma once

#include "diff/sql/literal.h"
#include "diff/sql/shape.h"

#define START_SNAPSHOT "START TRANSACTION WITH CONSISTENT SNAPSHOT"

/* The keys above `after` and up to `until`. An end that has no bytes is open. */
struct key_range {
    struct slice after, until;
};

struct key_list {
    const struct slice *keys;
    size_t count;
};

/*
 * Keys as the log names them, each a row of one field of SQL. That is a value of `column`, or if
 * there is no such column, a condition.
 */
struct logged_keys {
    char *column; /* quoted */
    struct chunk texts;
};

/* Stands for a set of keys. The relay and the servers work it out alike. */
struct key_sum {
    uint64_t count, hashes;
};
void key_sum_add(struct key_sum *sum, const struct shape *shape, struct slice row);

/* The answer to query_checksum. */
struct range_checksum {
    struct key_sum keys;
    char rows[48];
};
struct range_checksum range_checksum_of(struct slice row);
bool range_checksums_equal(const struct range_checksum *a, const struct range_checksum *b);

/* A scan sorts rows into buckets by their digest. There are at most 2^24. */
uint32_t digest_bucket(const uint8_t digest[ROW_DIGEST_SIZE], uint32_t bucket_count);
struct bucket_list {
    const uint32_t *numbers;
    size_t count;
    uint32_t bucket_count;
};

/* The caller frees each statement. */

/* The compared columns of the first rows in the range, in key order. */
MUST_CHECK char *query_rows(const struct shape *shape, enum side side, struct key_range range,
                            uint64_t limit);
/* The key of the `count`-th row after that key, on the source. */
MUST_CHECK char *query_bound(const struct shape *shape, struct slice after, uint64_t count);
/* The range's key_sum, whose hashes are 0 unless `sums_keys`, and a checksum of its rows. */
MUST_CHECK char *query_checksum(const struct shape *shape, enum side side, struct key_range range,
                                bool sums_keys);
/* All columns of the rows with these keys, and of any that the collation takes for them. */
MUST_CHECK char *query_keys(const struct shape *shape, enum side side, const struct slice *keys,
                            size_t count);
/* The compared columns of the rows that `count` of these keys find, from the `first` on. */
MUST_CHECK char *query_logged_keys(const struct shape *shape, const struct logged_keys *keys,
                                   size_t first, size_t count);

/* The key_sum of a range. */
MUST_CHECK char *query_key_sum(const struct shape *shape, enum side side, struct key_range range);
/*
 * The key_sum of a range that has `count` rows, read as a walk reads it: sorted, and on the source
 * as the next rows after its start. A third column is 1 if any of them follows the range's end.
 */
MUST_CHECK char *query_key_sum_in_order(const struct shape *shape, enum side side,
                                        struct key_range range, uint64_t count);
/* 1 if the table's last row is also the last of the two ranges that meet at this border. */
MUST_CHECK char *query_reaches_last_row(const struct shape *shape, enum side side,
                                        struct slice border);
/* 1 if query_keys finds just those of the keys that a read of the range finds. */
MUST_CHECK char *query_lookup_agrees(const struct shape *shape, enum side side,
                                     struct key_range range, struct key_list list);

/* The digest of every row, in any order. */
MUST_CHECK char *query_digests(const struct shape *shape);
/* The digest and the real columns of each row in these buckets; with an empty list, of all rows. */
MUST_CHECK char *query_buckets(const struct shape *shape, struct bucket_list list);

/* A condition that finds the row. `key` may be a whole row. */
void put_key_condition(struct buf *sql, const struct shape *shape, struct slice key);
/* The condition of query_keys. */
void put_keys_condition(struct buf *sql, const struct shape *shape, struct key_list list);
