/*
 * The cache of all segment readers, which has two levels.
 *
 *   block   A range of an object's stored bytes, as one request gives it, or is about to.
 *   frame   Plain bytes that a worker has decoded from a block. The loop only copies them.
 */
#include "store/archive/reader_private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <assert.h>
#include <inttypes.h>

#define BLOCK_BYTES MIB
#define BLOCK_FRAMES_MAX 64
/* A reader that has waited this often for frames of one block is taken to be reading on. */
#define WAITS_BEFORE_READ_AHEAD 4
#define BLOCKS_AHEAD_MAX 8
/* A block that nobody has used for this long has lost its reader. */
#define ABANDONED_MS 3000

enum read_status segment_name_damage(const struct segment_reader *reader, struct error *err)
{
    error_set(err, 0, "the archive's object %s/%s is unusable: %s",
              remote_url(reader->cache->remote), reader->segment.key, err->message);
    return READ_DAMAGED;
}

enum read_status segment_await_range(const struct segment_reader *reader, struct remote_call *call,
                                     size_t size, const uint8_t **bytes, struct error *err)
{
    const struct object_result *result = remote_wait(call);
    *bytes = result->bytes.data;
    if (result->status == OBJECT_MISSING) {
        error_set(err, 0, "it is missing");
        return segment_name_damage(reader, err);
    }
    if (result->status != OBJECT_OK) {
        *err = result->error;
        err->sys_errno = 0; /* callers would take it for one of the local file */
        return READ_UNAVAILABLE;
    }
    if (result->object_size == reader->segment.stored_size && result->bytes.len == size)
        return READ_OK;
    error_set(err, 0, "it has %" PRIu64 " bytes and should have %" PRIu64, result->object_size,
              reader->segment.stored_size);
    return segment_name_damage(reader, err);
}

/* Blocks. The static functions here expect the cache to be locked. */

static void leave_block(struct cached_block *block)
{
    if (--block->users)
        return;
    remote_release(block->call);
    free(block);
}

static struct cached_block *unlist_block(struct read_cache *cache, size_t at)
{
    struct cached_block *block = cache->blocks[at];
    memmove(cache->blocks + at, cache->blocks + at + 1,
            (--cache->block_count - at) * sizeof(struct cached_block *));
    return block;
}

static struct cached_block *find_block(const struct segment_reader *reader, uint64_t offset,
                                       size_t size)
{
    struct read_cache *cache = reader->cache;
    for (size_t at = cache->block_count; at-- > 0;) {
        struct cached_block *block = cache->blocks[at];
        if (block->reader == reader && block->offset <= offset &&
            offset + size <= block->offset + block->size) {
            unlist_block(cache, at);
            block->used_at_ms = steady_ms();
            return cache->blocks[cache->block_count++] = block;
        }
    }
    return NULL;
}

static bool is_idle(const struct cached_block *block)
{
    return block->is_spent || steady_ms() - block->used_at_ms > ABANDONED_MS;
}

/* Makes room for a block, unless that would take one that a reader needs. */
static bool make_room(struct read_cache *cache)
{
    for (size_t at = 0; cache->block_count == CACHE_BLOCKS_MAX && at < CACHE_BLOCKS_MAX; at++) {
        if (is_idle(cache->blocks[at]))
            leave_block(unlist_block(cache, at));
    }
    return cache->block_count < CACHE_BLOCKS_MAX;
}

/* For a block that a reader waits for: the one that was last asked for ahead can best be spared. */
static void force_room(struct read_cache *cache)
{
    if (make_room(cache))
        return;
    size_t at = CACHE_BLOCKS_MAX - 1;
    while (at > 0 && !(cache->blocks[at]->is_ahead && !cache->blocks[at]->decoded))
        at--;
    leave_block(unlist_block(cache, at));
}

static struct cached_block *request_block(const struct segment_reader *reader, uint64_t offset,
                                          size_t size)
{
    struct read_cache *cache = reader->cache;
    force_room(cache);
    struct cached_block *block = xmalloc(sizeof *block);
    *block = (struct cached_block){
        .reader = reader,
        .offset = offset,
        .size = size,
        .call = remote_read(cache->remote, reader->segment.key, offset, size),
        .users = 1,
        .used_at_ms = steady_ms(),
    };
    return cache->blocks[cache->block_count++] = block;
}

static struct packed_span span_of_frame(const struct segment_reader *reader, uint64_t number)
{
    return packed_map_span(reader->map, number);
}

static bool has_frame(const struct segment_reader *reader, uint64_t number)
{
    return number < packed_map_frame_count(reader->map);
}

static uint64_t stored_end(struct packed_span span)
{
    return span.stored_offset + span.stored_size;
}

static struct cached_block *find_block_of(const struct segment_reader *reader, uint64_t frame)
{
    struct packed_span span = span_of_frame(reader, frame);
    return find_block(reader, span.stored_offset, span.stored_size);
}

static struct cached_block *request_block_from(const struct segment_reader *reader, uint64_t frame)
{
    uint64_t offset = span_of_frame(reader, frame).stored_offset, last = frame;
    while (last + 1 - frame < BLOCK_FRAMES_MAX && has_frame(reader, last + 1) &&
           stored_end(span_of_frame(reader, last + 1)) - offset <= BLOCK_BYTES)
        last++;
    return request_block(reader, offset, stored_end(span_of_frame(reader, last)) - offset);
}

/* The readers share the cache evenly, and each needs one block for where it is. */
static size_t blocks_ahead(const struct read_cache *cache)
{
    size_t readers = 0;
    for (size_t at = 0; at < cache->block_count; at++)
        readers += cache->blocks[at]->decoded && !is_idle(cache->blocks[at]);
    return MIN(CACHE_BLOCKS_MAX / MAX(readers, 1) - 1, BLOCKS_AHEAD_MAX);
}

static void request_blocks_after(const struct segment_reader *reader,
                                 const struct cached_block *block, uint64_t frame)
{
    for (size_t depth = blocks_ahead(reader->cache); depth > 0; depth--) {
        while (has_frame(reader, frame) &&
               stored_end(span_of_frame(reader, frame)) <= block->offset + block->size)
            frame++;
        if (!has_frame(reader, frame))
            return;
        struct cached_block *next = find_block_of(reader, frame);
        if (!next && !make_room(reader->cache))
            return;
        if (!next)
            (next = request_block_from(reader, frame))->is_ahead = true;
        block = next;
    }
}

static void forget_blocks(const struct segment_reader *reader)
{
    struct read_cache *cache = reader->cache;
    for (size_t at = cache->block_count; at-- > 0;) {
        if (cache->blocks[at]->reader == reader)
            leave_block(unlist_block(cache, at));
    }
}

void cache_finish_with_block(struct cached_block *block, enum read_status status)
{
    struct read_cache *cache = block->reader->cache;
    pthread_mutex_lock(&cache->lock);
    if (status != READ_OK)
        forget_blocks(block->reader);
    leave_block(block);
    pthread_mutex_unlock(&cache->lock);
}

struct cached_block *cache_use_first_block(const struct segment_reader *reader)
{
    size_t size = MIN(reader->segment.stored_size, BLOCK_BYTES);
    pthread_mutex_lock(&reader->cache->lock);
    struct cached_block *block = find_block(reader, 0, size);
    if (!block)
        block = request_block(reader, 0, size);
    block->users++;
    pthread_mutex_unlock(&reader->cache->lock);
    return block;
}

/* Frames */

/* The cache is locked. */
static struct cached_frame *find_frame(const struct segment_reader *reader, uint64_t number)
{
    struct read_cache *cache = reader->cache;
    for (struct cached_frame *frame = cache->frames; frame < cache->frames + CACHE_FRAMES_MAX;
         frame++) {
        if (frame->reader == reader && frame->number == number) {
            frame->used_at = ++cache->clock;
            return frame;
        }
    }
    return NULL;
}

/* The cache is locked. There are more frames than threads, so one is always to be had. */
static struct cached_frame *take_oldest_frame(struct read_cache *cache)
{
    struct cached_frame *oldest = NULL;
    for (struct cached_frame *frame = cache->frames; frame < cache->frames + CACHE_FRAMES_MAX;
         frame++) {
        if (!frame->is_being_filled && (!oldest || frame->used_at < oldest->used_at))
            oldest = frame;
    }
    assert(oldest);
    *oldest = (struct cached_frame){.bytes = oldest->bytes, .is_being_filled = true};
    return oldest;
}

size_t cache_copy_decoded(const struct segment_reader *reader, uint64_t offset, uint8_t *bytes,
                          size_t size)
{
    size_t copied = 0;
    pthread_mutex_lock(&reader->cache->lock);
    while (reader->map && copied < size) {
        const struct cached_frame *frame =
            find_frame(reader, packed_map_frame_at(reader->map, offset + copied));
        if (!frame || offset + copied - frame->offset >= frame->size)
            break;
        size_t at = offset + copied - frame->offset;
        size_t count = MIN(size - copied, frame->size - at);
        memcpy(bytes + copied, frame->bytes + at, count);
        copied += count;
    }
    pthread_mutex_unlock(&reader->cache->lock);
    return copied;
}

static enum read_status decode_frame(const struct segment_reader *reader, uint64_t number,
                                     struct cached_block *block, struct error *err)
{
    struct read_cache *cache = reader->cache;
    const uint8_t *stored;
    enum read_status status = segment_await_range(reader, block->call, block->size, &stored, err);
    if (status != READ_OK)
        return status;
    pthread_mutex_lock(&cache->lock);
    struct cached_frame *frame = take_oldest_frame(cache);
    pthread_mutex_unlock(&cache->lock);

    struct packed_span span = span_of_frame(reader, number);
    uint8_t *plain = frame->bytes ? frame->bytes : xmalloc(PACKED_FRAME_SIZE);
    bool ok = packed_map_decode(reader->map, &span, stored + (span.stored_offset - block->offset),
                                plain, err);

    pthread_mutex_lock(&cache->lock);
    *frame = (struct cached_frame){ok ? reader : NULL, number,          plain,
                                   span.plain_offset,  span.plain_size, .used_at = ++cache->clock};
    block->is_spent = !has_frame(reader, number + 1) ||
                      stored_end(span_of_frame(reader, number + 1)) > block->offset + block->size;
    pthread_mutex_unlock(&cache->lock);
    return ok ? READ_OK : segment_name_damage(reader, err);
}

/* The cache is locked. */
static bool is_read_in_order(const struct cached_block *block, uint64_t frame)
{
    bool follows_on = block->decoded == 1 && frame > 0 && find_frame(block->reader, frame - 1);
    return block->is_ahead || follows_on || block->waits >= WAITS_BEFORE_READ_AHEAD;
}

/* The block to decode a frame from. NULL if the frame is there, or if that would take a wait. */
static struct cached_block *use_block_of(const struct segment_reader *reader, uint64_t frame,
                                         bool may_wait)
{
    pthread_mutex_lock(&reader->cache->lock);
    struct cached_block *block = NULL;
    if (!find_frame(reader, frame) && !(block = find_block_of(reader, frame)) && may_wait)
        block = request_block_from(reader, frame);
    if (block && !may_wait && !remote_is_done(block->call))
        block = NULL;
    if (block) {
        block->users++;
        block->decoded++;
        block->waits += may_wait;
    }
    if (block && !block->has_led_on && is_read_in_order(block, frame)) {
        block->has_led_on = true;
        request_blocks_after(reader, block, frame);
    }
    pthread_mutex_unlock(&reader->cache->lock);
    return block;
}

enum read_status cache_load_frame(const struct segment_reader *reader, uint64_t frame,
                                  bool may_wait, struct error *err)
{
    struct cached_block *block = use_block_of(reader, frame, may_wait);
    if (!block)
        return READ_OK;
    enum read_status status = decode_frame(reader, frame, block, err);
    cache_finish_with_block(block, status);
    return status;
}

/* The cache */

void cache_forget_reader(const struct segment_reader *reader)
{
    struct read_cache *cache = reader->cache;
    pthread_mutex_lock(&cache->lock);
    forget_blocks(reader);
    for (struct cached_frame *frame = cache->frames; frame < cache->frames + CACHE_FRAMES_MAX;
         frame++) {
        if (frame->reader != reader)
            continue;
        free(frame->bytes);
        *frame = (struct cached_frame){0};
    }
    pthread_mutex_unlock(&cache->lock);
}

struct read_cache *read_cache_new(struct remote *remote)
{
    struct read_cache *cache = xcalloc(1, sizeof *cache);
    cache->remote = remote;
    cache->storage = archived_storage;
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void read_cache_free(struct read_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < CACHE_FRAMES_MAX; i++)
        free(cache->frames[i].bytes);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

const struct storage *read_cache_storage(const struct read_cache *cache)
{
    return &cache->storage;
}

void cache_note_damage(struct read_cache *cache, const struct error *damage)
{
    pthread_mutex_lock(&cache->lock);
    cache->damaged_reads++;
    cache->damage = *damage;
    pthread_mutex_unlock(&cache->lock);
}

uint64_t read_cache_damage(struct read_cache *cache, struct error *last)
{
    pthread_mutex_lock(&cache->lock);
    uint64_t count = cache->damaged_reads;
    *last = cache->damage;
    pthread_mutex_unlock(&cache->lock);
    return count;
}
