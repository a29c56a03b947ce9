/* What a QUERY event's statement is, and which tables it names. No I/O. */
#pragma once

#include "common/compiler.h"
#include "common/reader.h"

#define NAME_BYTES_MAX 256

struct logged_query {
    uint32_t thread_id;
    uint16_t collation; /* of the client, and so of the text; 0 if the event does not say */
    struct reader database, text;
};

/* For the body of a QUERY event, also a compressed one, or of an EXECUTE_LOAD_QUERY event. */
MUST_CHECK bool query_parse(uint8_t type, struct reader body, struct logged_query *query);

enum query_kind {
    QUERY_FRAME,    /* BEGIN, COMMIT, SAVEPOINT, XA START, or only a comment */
    QUERY_ROLLBACK, /* also to a savepoint: the rows before it may not have lasted */
    QUERY_XA_END,
    QUERY_XA_COMMIT,
    QUERY_XA_ROLLBACK,
    QUERY_DML, /* a change of rows in statement format */
    QUERY_DDL, /* anything else, GRANT and FLUSH too */
};
enum query_kind query_kind_of(struct reader text);

struct named_table {
    char database[NAME_BYTES_MAX], name[NAME_BYTES_MAX]; /* the name is "*" for a whole database */
    bool is_reshaped; /* the statement may have changed what its columns or its key are */
    bool may_change_rows;
};

/* Those that it changes by name: not what a view, a trigger or a function does for it. */
void query_each_table(const struct logged_query *query,
                      void (*visit)(void *arg, const struct named_table *table), void *arg);

/*
 * The same for names that some server takes for the same. With an empty `name` it stands for any
 * table of the database.
 */
uint32_t table_name_hash(struct reader database, struct reader name);
uint32_t table_text_hash(const char *database, const char *name);
