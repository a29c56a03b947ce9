/* A job's repair script, line by line. Its details come from commits that have completed. */
#pragma once

#include "diff/record/record.h"

/* Where a listing has come to. Start with a zeroed one, and free `block`. */
struct script_listing {
    unsigned part;
    uint32_t table;
    enum detail section;
    uint64_t number; /* of the next block, or of the next fixed line */
    struct buf block;
    size_t offset;
    bool has_statements;
    uint64_t revision; /* of the job, when the listing began */
};

/* The next line, a statement or a comment, for the caller to free; or NULL. */
MUST_CHECK char *script_next_line(struct state *state, const struct diff_job *job,
                                  struct script_listing *listing);
