/* What the relay knows of a finished file's object in the archive, without asking the archive. */
#pragma once

#include "binlog/gtid/gtid.h"

#define ARCHIVED_FINGERPRINT_SIZE 32

struct archived_copy {
    uint8_t version; /* from 1; a file is stored again, under the next, if its object is unusable */
    bool is_encrypted;
    uint64_t stored_size;
    uint32_t outline_size; /* see store/archived/outline.h */
    uint8_t fingerprint[ARCHIVED_FINGERPRINT_SIZE];

    /* Of the file's transactions, so that a lookup can pass over it. */
    struct gtid_set *gtids;
    uint32_t latest_time;
};

void archived_copy_encode(const struct archived_copy *copy, struct buf *out);
/* NULL if it is malformed. */
MUST_CHECK struct archived_copy *archived_copy_decode(struct reader *in, enum flavour flavour);
void archived_copy_free(struct archived_copy *copy); /* NULL is fine */
