/*
 * The form in which the archive stores bytes: seekable zstd, inside age if there are recipients.
 * `age -d | zstd -d` gives the plain bytes back.
 *
 * Each packed object carries a label, which says what it is: for example its timeline's nonce and
 * its key. A reader states the label that it expects, so it notices a swapped object as well
 * as a changed or cut one. Nothing here does I/O or uses shared state, so it runs on any thread.
 */
#pragma once

#include "common/buf.h"
#include "common/reader.h"
#include "store/archive/codec/age.h"

/* The plain bytes in each zstd frame but the first and the last: the unit of random access. */
#define PACKED_FRAME_SIZE (256 * KIB)
#define PACKED_LABEL_MAX 1024
#define PACKED_ATTACHMENT_MAX (64 * MIB)
#define PACKED_FINGERPRINT_SIZE 32

struct packed_summary {
    uint64_t plain_size, stored_size;
    /*
     * SHA-256 over the size and the zstd checksum of each frame. It depends only on the plain
     * bytes, so two packings of one file have the same, whatever their keys.
     */
    uint8_t fingerprint[PACKED_FINGERPRINT_SIZE];
};

/* Writing. Every call appends what is ready to `stored`. */

struct packer;

/* Without recipients, nothing is encrypted. Each packer encrypts under a new file key. */
MUST_CHECK struct packer *packer_new(const struct age_recipients *recipients, const char *label);

/* Full frames that a packer may hand to a later one. Either function may be NULL. */
struct frame_cache {
    void (*keep)(void *arg, uint64_t number, const uint8_t *plain, const uint8_t *compressed,
                 size_t size);
    /* Gives what `keep` got for these plain bytes, and its size; or 0. */
    size_t (*recall)(void *arg, uint64_t number, const uint8_t *plain, uint8_t *compressed);
    void *arg;
};
/* Before the first byte: says where that lies in a file, so that the frames are the file's own. */
void packer_start_at(struct packer *packer, uint64_t offset, struct frame_cache cache);
void packer_put(struct packer *packer, const void *plain, size_t size, struct buf *stored);
/* Adds bytes that come with the map. zstd skips them, and the fingerprint leaves them out. */
void packer_attach(struct packer *packer, const void *bytes, size_t size);
struct packed_summary packer_finish(struct packer *packer, struct buf *stored);
void packer_free(struct packer *packer); /* NULL is fine */

/* The same for bytes that are all in memory. */
void pack_whole(const struct age_recipients *recipients, const char *label, const void *plain,
                size_t size, struct buf *stored);

/* Reading. `identities` is NULL for an object that is not encrypted. */

/* Appends at most `limit` plain bytes. */
MUST_CHECK enum unpack_status unpack_whole(const struct age_identities *identities,
                                           const char *label, const void *stored, size_t size,
                                           size_t limit, struct buf *plain, struct error *err);

/*
 * Random access. Two range reads, which can run at once, give an object's map. After that, any
 * range of plain bytes takes one. Decoding all of an object's spans checks all of its bytes.
 */

/* How many of the first bytes the map needs. It needs none of an object that is not encrypted. */
#define PACKED_HEAD_SIZE (8 * KIB)
/* How many of the last bytes it needs at most, besides the size of the attachment. */
size_t packed_tail_size(uint64_t plain_size);

struct packed_ends {
    uint64_t stored_size;
    const uint8_t *head, *tail;
    size_t head_size, tail_size;
};

/* It holds the attachment, and 48 KiB for each GiB of plain bytes. Threads may share it. */
struct packed_map;

MUST_CHECK enum unpack_status packed_map_open(const struct age_identities *identities,
                                              const char *label, const struct packed_ends *ends,
                                              struct packed_map **map, struct error *err);
void packed_map_free(struct packed_map *map); /* NULL is fine */
const struct packed_summary *packed_map_summary(const struct packed_map *map);
/* Valid for as long as the map. */
struct reader packed_map_attachment(const struct packed_map *map);

/* One frame, and the stored bytes that hold it. */
struct packed_span {
    uint64_t frame;
    uint64_t plain_offset, stored_offset;
    size_t plain_size, stored_size;
};

uint64_t packed_map_frame_count(const struct packed_map *map);
/* The number of the frame that has this plain byte. */
uint64_t packed_map_frame_at(const struct packed_map *map, uint64_t offset);
struct packed_span packed_map_span(const struct packed_map *map, uint64_t frame);
/* Decodes the span's stored bytes into its plain ones. False means damage. */
MUST_CHECK bool packed_map_decode(const struct packed_map *map, const struct packed_span *span,
                                  const uint8_t *stored, uint8_t *plain, struct error *err);
