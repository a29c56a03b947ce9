/* What a repair must know of a table on the target, and the SQL that asks for it. */
#pragma once

#include "diff/compare/inspection.h"

/* The kinds of statement, as bits. Each has its own triggers. */
enum { WRITE_INSERT = 1, WRITE_UPDATE = 2, WRITE_DELETE = 4 };

/* What the target's column can hold, where that is less than the source's. */
struct column_room {
    bool refuses_null;
    char charset[64];   /* the target's, or "" unless its character set or its length differs */
    uint64_t max_bytes; /* with `charset` */
};

/* Fill in the first three, zero the rest, and keep it for as long as the link. */
struct target_table {
    struct link *link;
    struct pace *pace;
    struct diff_table *record;

    /* If this is set, no row can be written, and the members after it are not valid. */
    enum obstacle obstacle;
    struct shape *shape;
    const struct definition *definition;
    struct column_room *rooms; /* for each of the shape's columns */
    /* A missing row and an extra one may be the same row, with another key or without any. */
    bool pairs_rows;
    bool has_hidden_unique; /* an index on an expression or an ignored column */
    bool is_stricter;       /* a unique index or a CHECK may refuse what the source's let in */
    bool generates_differently;
    bool source_logs_rows;
    bool has_transactions;
    bool says_replica; /* in the names of its variables, in place of "slave" */
    bool sees_triggers;
    uint64_t triggers; /* WRITE_ bits */
    uint64_t definition_sum, max_packet;

    /* Private to target.c. */
    struct inspection inspection;
    struct server *asked;
    uint64_t source_generated_sum;
    step_fn *done;
    void *arg;
};

/* `asked` is the connection to the target whose account looks for triggers. */
void target_table_open(struct target_table *table, struct server *asked, step_fn *done, void *arg);
/* Fails the link unless the table is still defined as it was. */
void target_table_confirm(struct target_table *table, step_fn *done, void *arg);
void target_table_free(struct target_table *table);
/* Whether such statements would fire a trigger that the diff's options do not allow. */
bool target_table_forbids(const struct target_table *table, unsigned writes);

/* Whether a row can be deleted and inserted again from its compared columns, and rolled back. */
bool target_table_can_replace(const struct target_table *table);

/* SQL expressions for the present values of `definition_sum` and `triggers`. */
void put_definition_sum(struct buf *sql, const struct diff_table *table);
void put_triggers(struct buf *sql, const struct diff_table *table);
/* An SQL condition: a foreign key lets another table's changes act on this one. */
void put_has_cascade(struct buf *sql, const struct diff_table *table);
