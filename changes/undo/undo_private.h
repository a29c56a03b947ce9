/*
 * What the steps of an undo share.
 *
 *   survey.c       finds the transactions, their tables, and the DDL since
 *   describe.c     asks the primary about those tables
 *   collect.c      copies their rows to the spool, and notes the rows that were changed later
 *   review.c       says what will not come out exactly
 *   as_sql.c       writes the spool out backwards,
 *   as_binlog.c    in one form or the other
 */
#pragma once

#include "changes/naming.h"
#include "changes/undo/row_spool.h"
#include "changes/undo/undo.h"
#include "store/catalogue.h"

/* A table that the chosen transactions have changed. */
struct undone_table {
    char *full_name;
    struct described_table *described;
    bool has_action[ROW_ACTION_COUNT];
    bool has_logged_triggers;
    bool *has_cascaded; /* for each of its references */
    bool has_later_statement;
    struct gtid later_statement;
    uint64_t later_rows; /* of those to undo, how many were changed again */
};

/* Whether any of its rows has been spooled. */
static inline bool undone_table_has_rows(const struct undone_table *table)
{
    return table->has_action[ROW_INSERT] || table->has_action[ROW_UPDATE] ||
           table->has_action[ROW_DELETE];
}

/* How the rows of some events are laid out. */
struct row_shape {
    struct undone_table *undone;
    const struct mapped_table *mapped;
    const struct row_table *table;
    struct rows_event event; /* without rows; its bitmaps are the shape's own */
    char **names;            /* as SQL, if the table has names */
    char *table_name;
};

/* A chosen transaction that was prepared for XA, and what became of it. */
struct prepared_txn {
    struct gtid gtid;
    char *xid;
    enum { XA_PENDING, XA_COMMITTED, XA_ROLLED_BACK } outcome;
    struct gtid ended_by;
};

/* For each row that another transaction has changed, the number of the last one. */
struct later_rows {
    struct later_row *slots;
    size_t count, capacity;
    bool is_overfull;
};

struct undo {
    const struct undo_request *request;
    struct undo_result *result;
    struct catalogue catalogue;
    enum flavour flavour;
    struct gtid_list *chosen, *found;
    struct change_filter filter;
    struct change_reader reader;
    struct naming naming;
    struct decoded_row row;
    struct scratch room;
    struct buf remarks, text;
    size_t remark_count;

    struct log_position first, surveyed; /* the first chosen transaction; how far DDL is known */
    struct undone_table **tables;
    size_t table_count, table_capacity;
    struct prepared_txn *prepared;
    size_t prepared_count, prepared_capacity;

    struct row_shape **shapes;
    size_t shape_count, shape_capacity;
    struct row_spool spool;
    struct later_rows later;
};

/* undo.c */
/* Tells the user, and keeps the text for the head of the script. */
void undo_note(struct undo *undo, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same for what makes the undo incomplete. */
#define undo_shortfall(undo, ...) \
    ((undo)->result->is_complete = false, undo_note(undo, __VA_ARGS__))
MUST_CHECK bool undo_load_catalogue(struct undo *undo, struct error *err);
/* Visits each item of undo->reader, and each end of a transaction, up to the end of the log. */
typedef bool undo_visit_fn(struct undo *undo, void *arg, struct error *err);
MUST_CHECK bool undo_walk(struct undo *undo, struct log_position from, undo_visit_fn *visit,
                          void *arg, struct error *err);
/* The comment in front of the rows of one transaction. */
void undo_put_heading(struct undo *undo, const struct spooled_txn *txn);
/* Writes undo->text out, if it has that many bytes. */
void undo_flush(struct undo *undo, size_t least);

/* A spooled row, in the order of the undo. `cells` holds it as it was logged. */
struct undone_row {
    const struct row_shape *shape; /* NULL in front of the rows of each transaction */
    struct spooled_txn txn;
    const struct decoded_row *cells;
};
typedef bool undone_row_fn(struct undo *undo, const struct undone_row *row, void *arg,
                           struct error *err);
MUST_CHECK bool undo_each_row(struct undo *undo, undone_row_fn *visit, void *arg,
                              struct error *err);

struct row_writer {
    undone_row_fn *write_row;
    bool (*flush)(void *arg, struct error *err); /* writes the rows that it has held back */
    void *arg;
};
/* Writes one transaction, and then the rows of tables that cannot be part of one. */
MUST_CHECK bool undo_write_rows(struct undo *undo, const struct row_writer *writer,
                                struct error *err);

/* survey.c */
MUST_CHECK bool undo_survey(struct undo *undo, struct error *err);
/* Reads the DDL that a newer catalogue has added. */
MUST_CHECK bool undo_survey_on(struct undo *undo, struct error *err);
/* NULL if the chosen transactions have not changed it. */
struct undone_table *undo_table_of(const struct undo *undo, struct mapped_table *mapped);

MUST_CHECK bool undo_describe(struct undo *undo, struct error *err);
MUST_CHECK bool undo_collect(struct undo *undo, struct error *err);
MUST_CHECK bool undo_review(struct undo *undo, struct error *err);

/* later_rows.c. A row is known by its key, or without one by all of its values. */
void later_rows_add(struct later_rows *later, const struct row_table *table,
                    const struct decoded_row *row, uint64_t txn);
bool later_rows_have(const struct later_rows *later, const struct undone_row *row);

/* The two forms. A check fails, with the cause, for a row that the form cannot reverse. */
struct undo_form {
    bool (*check_table)(const struct row_shape *shape, struct error *err);
    bool (*check_row)(struct undo *undo, const struct row_shape *shape,
                      struct error *err); /* or NULL */
    bool (*write)(struct undo *undo, struct error *err);
};
extern const struct undo_form sql_form, binlog_form;

static inline const struct undo_form *undo_form_of(const struct undo *undo)
{
    return undo->request->format == UNDO_AS_SQL ? &sql_form : &binlog_form;
}
