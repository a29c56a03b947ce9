/* A row on which the sides disagree, and its saved form. Samples and repairs are made from it. */
#pragma once

#include "diff/record/record.h"
#include "diff/servers/chunk.h"

/* A side that lacks the row has no bytes. */
struct finding {
    enum verdict verdict;
    struct slice key, source, target; /* only the key if it is unverified */
    uint64_t rows;                    /* 1, but in a multiset */
};

/* The first byte of each block of findings. */
#define FINDINGS_VERSION 1
void finding_encode(struct buf *out, const struct finding *finding);
/* The finding borrows the reader's bytes. */
MUST_CHECK bool finding_decode(struct reader *in, struct finding *finding);

/* Reads one kind of a table's details. Fill in the first four, zero the rest, and free `block`. */
struct finding_reader {
    struct state *state;
    struct detail_id details; /* its number is not used */
    uint64_t block_count;
    struct finding_place next;

    struct buf block;
    bool has_lost; /* a block was not saved, or is malformed */
};
/* False at the end. The finding is valid until the next call. */
MUST_CHECK bool finding_next(struct finding_reader *reader, struct finding *finding);
