/* The servers' character sets, and their text as UTF-8. */
#pragma once

#include "common/buf.h"
#include "common/reader.h"

struct charset {
    const char *name;
    const char *encoding; /* iconv's name for it, or NULL if it has none */
    bool extends_ascii;
};

/* Both give NULL for one that the relay does not know. */
const struct charset *charset_named(const char *name);
const struct charset *charset_of_collation(uint64_t id);
bool charset_is_binary(const struct charset *charset);

/*
 * Appends the text as UTF-8. False, with nothing appended, for bytes that are no valid text. With a
 * NULL charset it takes only ASCII without NUL, which reads the same in all that could have it.
 */
MUST_CHECK bool charset_to_utf8(const struct charset *charset, struct reader text, struct buf *out);
