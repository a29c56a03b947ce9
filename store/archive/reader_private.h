/*
 * What the files of the segment reader share.
 *
 *   reader.c           opening a segment, and reading it
 *   reader_cache.c     the blocks and frames that all readers share
 *   reader_storage.c   how binlog_file reads archived files
 */
#pragma once

#include "store/archive/codec/packed.h"
#include "store/archive/reader.h"
#include "store/storage.h"

#include <pthread.h>

#define CACHE_BLOCKS_MAX 36
#define CACHE_FRAMES_MAX 64

struct cached_block {
    const struct segment_reader *reader;
    uint64_t offset;
    size_t size;
    struct remote_call *call;
    unsigned users;   /* the cache while it lists the block, and each worker that is using it */
    unsigned decoded; /* how many frames have been */
    unsigned waits;   /* how many of them a reader has waited for */
    bool is_ahead;    /* it was requested before a reader needed it */
    bool has_led_on;  /* the blocks after it have been requested */
    bool is_spent;    /* its last frame has been decoded */
    uint64_t used_at_ms;
};

struct cached_frame {
    const struct segment_reader *reader; /* NULL if it is unused or being filled */
    uint64_t number;
    uint8_t *bytes;
    uint64_t offset;
    size_t size;
    uint64_t used_at;
    bool is_being_filled;
};

struct read_cache {
    struct storage storage;
    struct remote *remote;

    pthread_mutex_t lock;                          /* of the rest */
    struct cached_block *blocks[CACHE_BLOCKS_MAX]; /* the least recently used first */
    size_t block_count;
    struct cached_frame frames[CACHE_FRAMES_MAX];
    uint64_t clock;
    uint64_t damaged_reads;
    struct error damage;
};

struct segment_reader {
    struct read_cache *cache;
    struct segment segment;
    pthread_mutex_t opening;
    _Atomic(struct packed_map *) map; /* NULL until a read has got it */
};

static inline uint64_t segment_size(const struct segment_reader *reader)
{
    return reader->segment.end - reader->segment.start;
}

/* reader_cache.c */

/* Puts the object's name in front of the error, and gives READ_DAMAGED. */
enum read_status segment_name_damage(const struct segment_reader *reader, struct error *err);
/* Waits for a range of the stored bytes. `size` is what it must have. */
MUST_CHECK enum read_status segment_await_range(const struct segment_reader *reader,
                                                struct remote_call *call, size_t size,
                                                const uint8_t **bytes, struct error *err);

/* Each of the following locks the cache itself. */

/* Requests the block if need be, and keeps it until cache_finish_with_block. */
MUST_CHECK struct cached_block *cache_use_first_block(const struct segment_reader *reader);
/* After a failure the next read asks the store afresh. */
void cache_finish_with_block(struct cached_block *block, enum read_status status);
/* Decodes the frame unless it is there. Without `may_wait`, only if its block has come. */
MUST_CHECK enum read_status cache_load_frame(const struct segment_reader *reader, uint64_t frame,
                                             bool may_wait, struct error *err);
/* The offset is in the segment's plain bytes. It stops at the first frame that is not there. */
size_t cache_copy_decoded(const struct segment_reader *reader, uint64_t offset, uint8_t *bytes,
                          size_t size);
void cache_forget_reader(const struct segment_reader *reader);
void cache_note_damage(struct read_cache *cache, const struct error *damage);

/* reader_storage.c */
extern const struct storage archived_storage;
