/* The words for gaps and findings, which the log and the statements share. */
#pragma once

#include "index/gaps/gap.h"

/* A domain's number, or a uuid with its tag. */
struct gtid_text sequence_name(enum flavour flavour, const struct sequence *sequence);

/* "gap 7 (domain 0, numbers 12 to 99)" */
struct gap_text {
    char text[176];
};
struct gap_text gap_describe(enum flavour flavour, const struct gap *gap);
const char *gap_state_name(const struct gap *gap);
struct gap_text gap_note_text(const struct gap *gap);

const char *finding_name(enum finding_kind kind);
const char *finding_text(enum finding_kind kind);
struct gtid_text finding_gtid(enum flavour flavour, const struct sequence *sequence,
                              enum finding_kind kind);
