/* Any bytes as one line of valid UTF-8 that cannot steer a terminal. */
#pragma once

#include "common/buf.h"

#include <stdbool.h>

/* With \\, \t, \n and \r, and \xNN for other controls and for bytes that are not UTF-8. */
void escape_as_cell(struct buf *out, const char *bytes, size_t size);
/* As a JSON string with its quotes. A byte that is not UTF-8 becomes U+FFFD. */
void escape_as_json(struct buf *out, const char *bytes, size_t size);
/* The line {"error": {"code": N, "message": "..."}} of the admin socket and of the API. */
void put_json_error(struct buf *out, int code, const char *message);
/* Whether it is a plain decimal that fits int64_t, beyond which JSON parsers give up. */
bool is_json_number(const char *at, size_t size);
