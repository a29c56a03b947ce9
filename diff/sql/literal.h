/* Values in SQL text. Each stays data, whatever it holds. No I/O. */
#pragma once

#include "diff/sql/shape.h"

/* A field as it was read, as a literal. It must be neither of the next two. */
void put_literal(struct buf *sql, const struct shape_column *column, struct slice field);
/* Whether only a digest of the value was read. */
bool field_is_digest(const struct shape_column *column, struct slice field);
/*
 * Whether it is MySQL JSON with a date, a decimal or another value that its text would not bring
 * back. A digest tells that too.
 */
bool field_is_typed_json(const struct shape_column *column, struct slice field);
