/* A time as a statement's argument: any expression that gives one in UTC. */
#pragma once

#include "common/clock.h"
#include "proxy/sql/statement.h"

MUST_CHECK static inline bool expect_time(struct statement *statement, int64_t *seconds,
                                          struct error *err)
{
    const char *text;
    return expect_value(statement, "a time in UTC", &text, err) &&
           (utc_parse(text, seconds) ||
            fail(err, "'%.80s' is not a time; write it in UTC, as in '2026-01-31 23:59:59'", text));
}
