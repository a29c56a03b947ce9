/*
 * The age v1 format (c2sp.org/age) with X25519 recipients: a text header that wraps a file key for
 * each recipient, a nonce, and then chunks of 64 KiB that are sealed one by one. A chunk's nonce
 * holds its number and whether it is the last, so no chunk can be moved and no end cut off.
 */
#pragma once

#include "common/buf.h"
#include "config/age_keys.h"

#define AGE_FIRST_LINE "age-encryption.org/v1\n"
#define AGE_CHUNK_SIZE (64 * KIB)
#define AGE_TAG_SIZE 16
#define AGE_SEALED_SIZE (AGE_CHUNK_SIZE + AGE_TAG_SIZE)

/* Every status but UNPACK_OK fills the error with the cause. The caller adds the object's name. */
enum unpack_status {
    UNPACK_OK,
    UNPACK_DAMAGED, /* changed, cut, swapped, or in no known format */
    UNPACK_NO_KEY,  /* none of the identities opens it */
};

/* What it takes to seal or open any chunk of one file. */
struct age_payload {
    uint8_t key[AGE_KEY_SIZE];
    size_t start; /* the offset of the first chunk */
};

/* Appends the header and the nonce of a new file, under a new file key. */
struct age_payload age_begin(const struct age_recipients *recipients, struct buf *stored);
/* Appends one chunk. Only the last may be short, and it is empty only if it is the first too. */
void age_seal(const struct age_payload *payload, uint64_t chunk, bool is_last, const void *plain,
              size_t size, struct buf *stored);

/* `head` is the first bytes of a file, up to its first chunk or further. */
MUST_CHECK enum unpack_status age_open(const struct age_identities *identities, const uint8_t *head,
                                       size_t size, struct age_payload *payload, struct error *err);
/* Appends the content of whole chunks, from `chunk` on, of a file that has `file_size` bytes. */
MUST_CHECK bool age_unseal(const struct age_payload *payload, uint64_t file_size, uint64_t chunk,
                           const uint8_t *sealed, size_t size, struct buf *plain,
                           struct error *err);

static inline uint64_t age_chunk_offset(const struct age_payload *payload, uint64_t chunk)
{
    return payload->start + chunk * AGE_SEALED_SIZE;
}
