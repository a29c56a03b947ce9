/*
 * Decides whether the primary's present definition of a table is also the one that a row was logged
 * under. It is if the types agree, and the log has no DDL on the table from there up to the moment
 * at which the primary was asked. Values in the wrong columns are worse than columns without names.
 */
#pragma once

#include "changes/catalogue_link.h"
#include "changes/reader.h"

/* How long the relay's log may take to reach the position at which the primary has answered. */
#define NAMING_CATCH_UP_MS 3000
#define NAMING_BEHIND "the relay is behind the primary, so the table may have had DDL since"

/* A zeroed one knows nothing. */
struct naming {
    void *described, *reshaped; /* tsearch trees */
    size_t described_count, reshaped_count;
    struct log_position unsure_before; /* a hole, or DDL beyond what it has room for */
};
void naming_free(struct naming *naming);

/* NULL unless naming_add has made it. */
struct described_table *naming_find(const struct naming *naming, const struct row_table *table);
/* Makes an empty one. It has a failure already if there are too many. */
struct described_table *naming_add(struct naming *naming, const struct row_table *table);

/* Takes each item of the log, from the first row that needs a name to the log's end. */
void naming_note_item(struct naming *naming, const struct change_reader *reader);
/* The same for each file, once it has been read to its end. */
void naming_note_file(struct naming *naming, const struct binlog_file *file);

/*
 * The table for rows at that place, with all that is known of it. It must have been described.
 * Unless the result `is_defined`, mapped->why_undefined says why not.
 */
const struct row_table *naming_table_at(struct naming *naming, struct mapped_table *mapped,
                                        struct log_position place);
