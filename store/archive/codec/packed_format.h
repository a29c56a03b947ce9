/*
 * What the packer and the map agree on. Inside age, or without it, a packed object is:
 *
 *     frames       zstd frames with checksums, each of PACKED_FRAME_SIZE plain bytes; the first and
 *                  the last may be shorter
 *     trailer      a skippable frame: TRAILER_MARK, u32 format, the label and the attachment, each
 *                  after its u32 size, and a SHA-256 of all else in the trailer and the seek table
 *     seek table   as zstd's contrib/seekable_format defines it, with checksums; it also lists the
 *                  trailer
 *
 * So the trailer vouches for the table, the table for each frame's place and checksum, and that
 * checksum for the frame's bytes. Integers are little-endian.
 */
#pragma once

#include "store/archive/codec/packed.h"

#define SKIPPABLE_HEADER_SIZE 8
#define FRAME_CHECKSUM_SIZE 4

#define TRAILER_MAGIC 0x184D2A50
#define TRAILER_MARK "binrelay"
#define TRAILER_MARK_SIZE (sizeof TRAILER_MARK - 1)
#define TRAILER_FORMAT 1
#define TRAILER_DIGEST_SIZE 32
/* Without the label and the attachment. */
#define TRAILER_SIZE (SKIPPABLE_HEADER_SIZE + TRAILER_MARK_SIZE + 12 + TRAILER_DIGEST_SIZE)
/* The low half of the XXH64 of no bytes. */
#define TRAILER_CHECKSUM 0x51D8E999

#define SEEK_TABLE_MAGIC 0x184D2A5E
#define SEEK_FOOTER_MAGIC 0x8F92EAB1
#define SEEK_HAS_CHECKSUMS 0x80
/* An entry is the stored size, the plain size and the checksum. */
#define SEEK_ENTRY_SIZE ((size_t)12)
#define SEEK_FOOTER_SIZE 9

static inline uint64_t seek_table_size(uint64_t entries)
{
    return SKIPPABLE_HEADER_SIZE + entries * SEEK_ENTRY_SIZE + SEEK_FOOTER_SIZE;
}

/* `end` is the trailer and the seek table, and the digest's place in it is left out. */
void trailer_digest(const uint8_t *end, size_t trailer_size, size_t size,
                    uint8_t digest[TRAILER_DIGEST_SIZE]);
/* From the seek table's entries for the frames. */
void packed_fingerprint(const uint8_t *entries, size_t count,
                        uint8_t fingerprint[PACKED_FINGERPRINT_SIZE]);
