/* What CREATE DIFF and a schedule can tell a diff. No I/O. */
#pragma once

#include "config/config.h"

struct diff_options {
    /* Patterns, in which * stands for any text and a backslash makes the next character plain. */
    struct texts tables, exclude, ignore_columns;
    struct address source; /* port 0 for the configured one */
    bool by_checksum, only_keys, fire_triggers;
    uint64_t row_limit, rows_per_second, max_threads_running; /* 0 for no limit */
    uint64_t max_duration_ms, max_lag_ms;                     /* the same */
    uint64_t samples, chunk_rows, chunk_time_ms, max_hold_ms, retry_for_ms;
    uint64_t max_script; /* bytes of values that are kept for the repair script */
    char *changed_since; /* NULL, or a time, a duration or a GTID position */

    struct texts given; /* the names and values that were set, in turn */
};

struct diff_options diff_options_default(void);
struct diff_options diff_options_copy(const struct diff_options *options);
void diff_options_free(struct diff_options *options);
/* Whether they were given in the same words. */
bool diff_options_equal(const struct diff_options *a, const struct diff_options *b);

MUST_CHECK bool diff_options_set(struct diff_options *options, const char *name, const char *value,
                                 struct error *err);
/* The same for "name=value". */
MUST_CHECK bool diff_options_apply(struct diff_options *options, const char *setting,
                                   struct error *err);
MUST_CHECK bool diff_options_add_table(struct diff_options *options, const char *pattern,
                                       struct error *err);
/* Takes the `tables` and the `with` of a schedule or of the watch. */
MUST_CHECK bool diff_options_fill(struct diff_options *options, const struct texts *tables,
                                  const struct texts *with, struct error *err);
