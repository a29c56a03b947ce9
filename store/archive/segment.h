/*
 * A segment is one object that holds bytes of a binlog: a whole finished file, or a piece of a file
 * that was still growing. This says how segments are named. No I/O.
 *
 *     binlog/<timeline>/<name>[.v<version>].zst[.age]
 *     pieces/<timeline>/<name>/<start>-<end>.zst[.age]
 */
#pragma once

#include "store/binlog_file.h"

#define WHOLE_FOLDER "binlog/"
#define PIECES_FOLDER "pieces/"

struct segment {
    char *key;
    uint64_t nonce;      /* of its timeline */
    uint64_t start, end; /* offsets in the file */
    uint64_t stored_size;
    bool is_encrypted;

    /* Only a whole file has these. */
    bool is_whole;
    uint32_t outline_size;
    uint8_t fingerprint[ARCHIVED_FINGERPRINT_SIZE];
};

/* Which file a segment is of. */
struct segment_file {
    uint32_t timeline;
    uint64_t nonce;
    const char *name;
};
struct segment_file segment_file_of(const struct binlog_file *file);

/* The caller frees `key`, and each text below. */

struct segment segment_of_whole(struct segment_file file, uint64_t size,
                                const struct archived_copy *copy);
struct segment segment_of_piece(struct segment_file file, uint64_t start, uint64_t end,
                                bool is_encrypted);
/* For a key in the file's folder of pieces. False if it is no piece's. */
MUST_CHECK bool segment_parse_piece(struct segment_file file, const char *key, uint64_t stored_size,
                                    struct segment *piece);
MUST_CHECK char *segment_pieces_folder(struct segment_file file);
/* What the object says of itself, by which one that was moved or swapped is noticed. */
MUST_CHECK char *segment_label(const struct segment *segment);
