/* Names and values in SQL text, in forms that mean the same under every sql_mode. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>

/* `name`, in backticks. */
void sql_put_name(struct buf *sql, const char *name);
/* UTF-8 text: 'plain' where no mode could read it otherwise, or else _utf8mb4 X'...'. */
void sql_put_string(struct buf *sql, const char *text);
/* X'...'. */
void sql_put_hex(struct buf *sql, const void *bytes, size_t size);
/* A literal for a binary string, and one for text in that character set. Readable if they can be.
 */
void sql_put_bytes(struct buf *sql, const void *bytes, size_t size);
void sql_put_text(struct buf *sql, const char *charset, const void *bytes, size_t size);

/* A value from a server that must be a whole decimal number. False for NULL and anything else. */
MUST_CHECK bool sql_parse_uint(const char *value, uint64_t *number);
