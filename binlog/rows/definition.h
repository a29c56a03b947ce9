/* A table as a server's catalogue describes it, and whether that is the table of a map. */
#pragma once

#include "binlog/rows/table.h"

/* A row of information_schema.COLUMNS. No text is NULL. */
struct catalogued_column {
    char *name;
    char *data_type, *type; /* "int", and "int unsigned" */
    char *charset;
    uint64_t longest, digits, scale; /* the scale is that of the seconds too */
    bool is_generated, is_row_end;
    unsigned key_place; /* from 1, in the first unique index that has no NULL; or 0 */
};

/* A zeroed one is that of a table which does not exist. */
struct catalogued_table {
    struct catalogued_column *columns;
    size_t column_count;
    /* MariaDB logs columns that its catalogue hides: a period, and a hash for each such index. */
    bool is_versioned;
    unsigned hashed_indexes;
};
void catalogued_table_free(struct catalogued_table *definition);

/*
 * Gives the table its names, signs, character sets, labels and key. It fails, and leaves the table
 * half changed, unless the columns agree in number, type and size, and in any name that is logged.
 */
MUST_CHECK bool row_table_define(struct row_table *table, const struct catalogued_table *definition,
                                 struct error *err);
