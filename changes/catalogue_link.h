/* Asks the primary's catalogue about tables, one at a time, on the loop. */
#pragma once

#include "binlog/gtid/gtid.h"
#include "binlog/rows/definition.h"
#include "binlog/rows/rows.h"
#include "common/client/sql_client.h"
#include "common/job.h"

/* One column of a foreign key that refers to a table. */
struct table_reference {
    char *child, *column;
    bool cascades[ROW_ACTION_COUNT]; /* also if the account cannot see the rule */
};

struct described_table {
    char *database, *name;
    enum flavour flavour; /* of the server that describes it */
    struct catalogued_table definition;
    char *failure; /* NULL, or why there is no definition */
    bool is_sequence;
    bool lacks_transactions; /* its engine does */

    /* What a write to it sets off. These are known only if they were asked for. */
    struct table_reference *references;
    size_t reference_count;
    bool has_trigger[ROW_ACTION_COUNT];
    bool sees_triggers;
};
void described_table_free(struct described_table *table);
/* Orders two of them by their names, for tsearch. */
int described_table_compare(const void *a, const void *b);

/* For a caller with its own connection: these first questions, in turn, give the definition. */
#define DEFINITION_QUESTIONS 3
MUST_CHECK char *catalogue_question(const struct described_table *table, size_t number);
void catalogue_take_answer(struct described_table *table, size_t number,
                           const struct sql_result *result);

struct catalogue_link;

/* Copies `login`. After one failure of the connection, every table gets that as its own. */
MUST_CHECK struct catalogue_link *catalogue_link_open(struct event_base *loop, struct lane *lane,
                                                      const struct sql_login *login,
                                                      bool asks_effects);
void catalogue_link_close(struct catalogue_link *link); /* at any time; NULL is fine */

/* Fills the table, which has its two names, and then calls `done`, later. */
void catalogue_link_describe(struct catalogue_link *link, struct described_table *table,
                             void (*done)(void *arg), void *arg);
/*
 * Whether a log that has reached `executed` has all that the primary had after the last answer, and
 * so any DDL that has led to it.
 */
bool catalogue_link_is_within(const struct catalogue_link *link, const struct gtid_set *executed);

/* The two columns in which a view of information_schema names a table. */
struct name_columns {
    const char *schema, *table;
};
#define BY_TABLE_NAME ((struct name_columns){"TABLE_SCHEMA", "TABLE_NAME"})

/* " WHERE ...", which selects that table's rows of such a view. */
void catalogue_put_where(struct buf *sql, struct name_columns columns, const char *database,
                         const char *table);
/* An SQL condition: the account may see the table's triggers. */
void catalogue_put_sees_triggers(struct buf *sql, const char *database, const char *table);
