/* The values of expressions and of result cells, and the columns that hold them. No I/O. */
#pragma once

#include "common/compiler.h"

#include <stdbool.h>
#include <stdint.h>

enum value_type {
    VALUE_NULL,
    VALUE_TEXT,
    VALUE_INT,
    VALUE_UINT,
    VALUE_REAL,
    VALUE_TIME, /* DATETIME, in UTC */
};

/* A column of a result. */
struct heading {
    const char *name;
    enum value_type type;
};
