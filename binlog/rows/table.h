/*
 * A table as a TABLE_MAP event describes it. Most servers log only the columns' types. What else is
 * known comes from the event's optional metadata, or from the table's definition (definition.h).
 */
#pragma once

#include "binlog/charset.h"
#include "common/error.h"
#include "common/flavour.h"

#define TABLE_COLUMNS_MAX 4096

/* The log's own numbers. */
enum logged_type {
    LOGGED_TINY = 1,
    LOGGED_SHORT = 2,
    LOGGED_LONG = 3,
    LOGGED_FLOAT = 4,
    LOGGED_DOUBLE = 5,
    LOGGED_OLD_TIMESTAMP = 7,
    LOGGED_LONGLONG = 8,
    LOGGED_INT24 = 9,
    LOGGED_DATE = 10,
    LOGGED_OLD_TIME = 11,
    LOGGED_OLD_DATETIME = 12,
    LOGGED_YEAR = 13,
    LOGGED_VARCHAR = 15,
    LOGGED_BIT = 16,
    LOGGED_TIMESTAMP = 17,
    LOGGED_DATETIME = 18,
    LOGGED_TIME = 19,
    LOGGED_COMPRESSED_BLOB = 140,
    LOGGED_COMPRESSED_VARCHAR = 141,
    LOGGED_VECTOR = 242,
    LOGGED_JSON = 245,
    LOGGED_DECIMAL = 246,
    LOGGED_ENUM = 247,
    LOGGED_SET = 248,
    LOGGED_BLOB = 252,
    LOGGED_CHAR = 254,
    LOGGED_GEOMETRY = 255,
};

enum signedness { SIGN_UNKNOWN, SIGN_SIGNED, SIGN_UNSIGNED };
/* MariaDB logs these as BINARY(n). */
enum binary_form { FORM_BYTES, FORM_INET, FORM_UUID };

struct row_column {
    uint8_t type;     /* an enum logged_type */
    bool has_length;  /* a value has its length in front */
    uint8_t width;    /* of that length, or else of the value; 0 if the form is not known */
    uint8_t digits;   /* of a DECIMAL; a BIT's bits */
    uint8_t scale;    /* of a DECIMAL, or of the seconds */
    uint32_t longest; /* of a CHAR or a VARCHAR, in bytes */

    /* Each of these is zero unless it is known. */
    char *name;
    enum signedness sign;
    const struct charset *charset;
    char **labels; /* of an ENUM or a SET, in UTF-8 */
    size_t label_count;
    enum binary_form form;
    bool is_generated; /* the server computes it, so no statement can set it */
    bool is_rounded;   /* FLOAT(m, d) or DOUBLE(m, d) */
    bool is_row_end;   /* of a system-versioned table */
};

struct row_table {
    enum flavour flavour;
    char *database, *name;
    struct row_column *columns;
    size_t column_count;
    uint16_t *key; /* the columns that identify a row, if they are known */
    size_t key_count;
    bool has_json, has_compressed; /* columns of those types */
    bool has_names;
    bool is_versioned;
    bool is_defined;   /* the definition has been applied */
    bool has_triggers; /* as MariaDB logs it */
    char *obstacle;    /* NULL, or why its rows cannot be read */
};

/* `map` is the event's body after the table id. An unknown type is no failure, but an obstacle. */
MUST_CHECK struct row_table *row_table_parse(enum flavour flavour, struct reader map,
                                             struct error *err);
void row_table_free(struct row_table *table); /* NULL is fine */

/* For this folder */

void column_add_label(struct row_column *column, const struct charset *charset,
                      struct reader label);
/* False if it is malformed. */
MUST_CHECK bool table_read_metadata(struct row_table *table, struct reader metadata);
/* The bytes of a DECIMAL. */
size_t decimal_width(unsigned digits, unsigned scale);
bool column_is_old_temporal(const struct row_column *column);
