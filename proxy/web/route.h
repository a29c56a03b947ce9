/* The statement that a URL under /api/v1/ stands for. No I/O. */
#pragma once

#include "common/buf.h"
#include "common/error.h"
#include "proxy/sql/value.h"

#define ROUTE_VALUES_MAX 32

/* Texts from the URL are bound to its question marks, and never become part of the statement. */
struct api_route {
    struct buf statement;
    struct value values[ROUTE_VALUES_MAX];
    size_t value_count;
};

/*
 * Fills a zeroed route, which is to be freed also after a failure. `query` may be NULL. If the
 * path is not known, the error's code is ERROR_NO_SUCH_TABLE.
 */
MUST_CHECK bool route_parse(struct api_route *route, const char *path, const char *query,
                            struct error *err);
void route_free(struct api_route *route);
