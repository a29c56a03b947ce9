/* Where in the store a dump starts, or why it cannot. No I/O. */
#pragma once

#include "proxy/stream/filter.h"
#include "proxy/upstream/upstream.h"

struct start {
    struct binlog_file *file;
    uint64_t offset;
    /* An earlier timeline held something that the replica lacks, and could not serve it. */
    bool skips_original;
};

/* Refusals have the code ERROR_BINLOG_FATAL, unless connecting again may help. */

/*
 * Judges the replica's position against the store and, if it is known, the primary's own word.
 * Without that word, GTIDs that a forced switch has lost count against it only if `is_final`.
 */
enum standing admission_judge(const struct store *store, struct filter *filter,
                              struct primary_view view, bool has_started, bool is_final,
                              struct error *err);

/* Searches the timelines from `first` on. */
MUST_CHECK bool admission_find_gtids(const struct store *store, const struct filter *filter,
                                     uint32_t first, struct start *start, struct error *err);

/*
 * For a request that names a file, or has no GTIDs. STANDING_AHEAD means that the place lies past
 * the end of the current timeline; `err` is then filled too, in case the wait is in vain.
 */
enum standing admission_find_file(const struct store *store, const struct dump_request *request,
                                  bool assumes_current, struct start *start, struct error *err);
