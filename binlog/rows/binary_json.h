/* MySQL's binary JSON, and the changes to it that a partial update logs. */
#pragma once

#include "common/buf.h"
#include "common/error.h"
#include "common/reader.h"

/* Appends UTF-8 as a JSON string. */
void json_put_string(struct buf *out, const void *text, size_t size);

/* Both append at most about `limit` bytes, and fail if that is not enough. */

/* As the server prints it. */
MUST_CHECK bool binary_json_put_text(struct reader value, size_t limit, struct buf *out,
                                     struct error *err);
/*
 * An SQL expression that gives the same value. Text alone would turn a date into a string, and a
 * decimal into a double. It fails for a type that no expression can put there.
 */
MUST_CHECK bool binary_json_put_sql(struct reader value, size_t limit, struct buf *out,
                                    struct error *err);

enum json_operation { JSON_DIFF_REPLACE, JSON_DIFF_INSERT, JSON_DIFF_REMOVE };

struct json_diff {
    enum json_operation operation;
    struct reader path, value; /* the value is binary JSON, and empty for a removal */
};

/* Takes the next one, while `diffs` has bytes left. */
MUST_CHECK bool json_diff_next(struct reader *diffs, struct json_diff *diff, struct error *err);
