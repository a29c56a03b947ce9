/* Collects a statement's answer as a JSON array of objects. No I/O. */
#pragma once

#include "common/buf.h"
#include "proxy/sql/sql.h"

#define LISTING_SIZE_MAX (4 * MIB)

enum json_listing_state {
    LISTING_WAITING, /* for the statement */
    LISTING_YIELDED, /* the statement needs sql_resume */
    LISTING_COMPLETE,
    LISTING_FAILED, /* the statement may still run, if the answer grew too large */
};

/* Start with a zeroed one that has `changed`, and give it to listing_sink as its argument. */
struct json_listing {
    enum json_listing_state state;
    struct buf json;
    struct error failure;
    /* The state is no longer LISTING_WAITING. It must not call into proxy/sql. */
    void (*changed)(void *arg);
    void *arg;

    struct heading *columns; /* each name as a JSON key, with its colon */
    size_t column_count, next_column;
};

extern const struct result_sink listing_sink;

void json_listing_free(struct json_listing *listing);
