/* The saved form of a diff's options, and the tables and columns that they select. No I/O. */
#pragma once

#include "common/buf.h"
#include "common/reader.h"
#include "config/diff_options.h"

void diff_options_encode(const struct diff_options *options, struct buf *out);
/* Onto the defaults. */
MUST_CHECK bool diff_options_decode(struct diff_options *options, struct reader *in,
                                    struct error *err);

/* A system schema is selected only by a pattern that begins with its name. */
bool diff_pattern_selects(const char *pattern, const char *database, const char *table);
bool diff_includes_table(const struct diff_options *options, const char *database,
                         const char *table);
bool diff_ignores_column(const struct diff_options *options, const char *database,
                         const char *table, const char *column);
