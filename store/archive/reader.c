/*
 * Reads segments through a cache with two levels.
 *
 *   block   A range of an object's stored bytes, as one request gives it, or is about to.
 *   frame   Plain bytes that a worker has decoded from a block. The loop only copies them.
 *
 * A start in the middle of a file takes three requests: the object's first block, which has the
 * binlog's header; its end, with the seek table and the outline; and a block at the start.
 */
#include "store/archive/reader.h"

#include "common/clock.h"
#include "common/mem.h"
#include "store/archive/codec/packed.h"
#include "store/storage.h"
#include "store/timeline.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#define BLOCK_BYTES MIB
#define BLOCK_FRAMES_MAX 64
#define BLOCKS_MAX 36
#define FRAMES_MAX 64
/* A reader that has waited this often for frames of one block is taken to be reading on. */
#define WAITS_BEFORE_READ_AHEAD 4
#define BLOCKS_AHEAD_MAX 8
/* A block that nobody has used for this long has lost its reader. */
#define ABANDONED_MS 3000
#define FRAMES_DECODED_AHEAD 2

_Static_assert(ARCHIVED_FINGERPRINT_SIZE == PACKED_FINGERPRINT_SIZE, "records hold the codec's");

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

    pthread_mutex_t lock;                    /* of the rest */
    struct cached_block *blocks[BLOCKS_MAX]; /* the least recently used first */
    size_t block_count;
    struct cached_frame frames[FRAMES_MAX];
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

static uint64_t plain_size(const struct segment_reader *reader)
{
    return reader->segment.end - reader->segment.start;
}

static enum read_status name_damage(const struct segment_reader *reader, struct error *err)
{
    error_set(err, 0, "the archive's object %s/%s is unusable: %s",
              remote_url(reader->cache->remote), reader->segment.key, err->message);
    return READ_DAMAGED;
}

/* Waits for a range. `size` is what it must have. */
static enum read_status await_range(const struct segment_reader *reader, struct remote_call *call,
                                    size_t size, const uint8_t **bytes, struct error *err)
{
    const struct object_result *result = remote_wait(call);
    *bytes = result->bytes.data;
    if (result->status == OBJECT_MISSING) {
        error_set(err, 0, "it is missing");
        return name_damage(reader, err);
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
    return name_damage(reader, err);
}

/* Blocks. The cache is locked, unless a function locks it itself. */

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
    for (size_t at = 0; cache->block_count == BLOCKS_MAX && at < BLOCKS_MAX; at++) {
        if (is_idle(cache->blocks[at]))
            leave_block(unlist_block(cache, at));
    }
    return cache->block_count < BLOCKS_MAX;
}

/* For a block that a reader waits for: the one that was last asked for ahead can best be spared. */
static void force_room(struct read_cache *cache)
{
    if (make_room(cache))
        return;
    size_t at = BLOCKS_MAX - 1;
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
    return MIN(BLOCKS_MAX / MAX(readers, 1) - 1, BLOCKS_AHEAD_MAX);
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

/* Locks the cache. After a failure the next read asks the store afresh. */
static void finish_with_block(struct cached_block *block, enum read_status status)
{
    struct read_cache *cache = block->reader->cache;
    pthread_mutex_lock(&cache->lock);
    if (status != READ_OK)
        forget_blocks(block->reader);
    leave_block(block);
    pthread_mutex_unlock(&cache->lock);
}

/* The map */

static size_t tail_size_of(const struct segment_reader *reader)
{
    return MIN(packed_tail_size(plain_size(reader)) + reader->segment.outline_size,
               reader->segment.stored_size);
}

/* Locks the cache. */
static struct cached_block *use_first_block(const struct segment_reader *reader)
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

static enum read_status open_map(struct segment_reader *reader, const struct packed_ends *ends,
                                 struct error *err)
{
    const struct segment *segment = &reader->segment;
    const struct remote *remote = reader->cache->remote;
    struct packed_map *map = NULL;
    char *label = segment_label(segment);
    enum unpack_status status = packed_map_open(
        segment->is_encrypted ? remote_identities(remote) : NULL, label, ends, &map, err);
    free(label);
    if (status == UNPACK_NO_KEY) {
        error_wrap(err, "cannot decrypt %s/%s", remote_url(remote), segment->key);
        return READ_UNAVAILABLE;
    }
    if (status != UNPACK_OK)
        return name_damage(reader, err);
    const struct packed_summary *summary = packed_map_summary(map);
    if (summary->plain_size != plain_size(reader) ||
        (segment->is_whole &&
         memcmp(summary->fingerprint, segment->fingerprint, sizeof segment->fingerprint) != 0)) {
        packed_map_free(map);
        error_set(err, 0, "it holds other bytes than those that were archived");
        return name_damage(reader, err);
    }
    reader->map = map;
    return READ_OK;
}

static enum read_status fetch_map(struct segment_reader *reader, struct error *err)
{
    const struct segment *segment = &reader->segment;
    if (segment->stored_size == 0 || tail_size_of(reader) > OBJECT_READ_MAX) {
        error_set(err, 0, "it has an impossible size");
        return name_damage(reader, err);
    }
    struct cached_block *first = use_first_block(reader);
    struct packed_ends ends = {.stored_size = segment->stored_size,
                               .head_size = MIN(first->size, PACKED_HEAD_SIZE),
                               .tail_size = tail_size_of(reader)};
    uint64_t tail_at = ends.stored_size - ends.tail_size;
    struct remote_call *tail =
        first->size < ends.stored_size
            ? remote_read(reader->cache->remote, segment->key, tail_at, ends.tail_size)
            : NULL;
    enum read_status status = await_range(reader, first->call, first->size, &ends.head, err);
    if (status == READ_OK && tail)
        status = await_range(reader, tail, ends.tail_size, &ends.tail, err);
    else if (status == READ_OK)
        ends.tail = ends.head + tail_at;
    if (status == READ_OK)
        status = open_map(reader, &ends, err);
    remote_release(tail);
    finish_with_block(first, status);
    return status;
}

static enum read_status fetch_map_once(struct segment_reader *reader, struct error *err)
{
    if (reader->map)
        return READ_OK;
    pthread_mutex_lock(&reader->opening);
    enum read_status status = reader->map ? READ_OK : fetch_map(reader, err);
    pthread_mutex_unlock(&reader->opening);
    return status;
}

/* Frames */

/* The cache is locked. */
static struct cached_frame *find_frame(const struct segment_reader *reader, uint64_t number)
{
    struct read_cache *cache = reader->cache;
    for (struct cached_frame *frame = cache->frames; frame < cache->frames + FRAMES_MAX; frame++) {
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
    for (struct cached_frame *frame = cache->frames; frame < cache->frames + FRAMES_MAX; frame++) {
        if (!frame->is_being_filled && (!oldest || frame->used_at < oldest->used_at))
            oldest = frame;
    }
    assert(oldest);
    *oldest = (struct cached_frame){.bytes = oldest->bytes, .is_being_filled = true};
    return oldest;
}

/* Offsets are in the segment's plain bytes. It stops at the first frame that is not there. */
static size_t copy_decoded(const struct segment_reader *reader, uint64_t offset, uint8_t *bytes,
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
    enum read_status status = await_range(reader, block->call, block->size, &stored, err);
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
    return ok ? READ_OK : name_damage(reader, err);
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

static enum read_status load_frame(const struct segment_reader *reader, uint64_t frame,
                                   bool may_wait, struct error *err)
{
    struct cached_block *block = use_block_of(reader, frame, may_wait);
    if (!block)
        return READ_OK;
    enum read_status status = decode_frame(reader, frame, block, err);
    finish_with_block(block, status);
    return status;
}

/* Reading */

static enum read_status try_read(struct segment_reader *reader, uint64_t offset, uint8_t *bytes,
                                 size_t size, struct error *err)
{
    enum read_status status = fetch_map_once(reader, err);
    for (size_t done = 0; status == READ_OK;) {
        done += copy_decoded(reader, offset + done, bytes + done, size - done);
        if (done == size)
            break;
        status = load_frame(reader, packed_map_frame_at(reader->map, offset + done), true, err);
    }
    return status;
}

/* One wrong answer may be the store's or the network's, so only a second one counts as damage. */
enum read_status segment_read(struct segment_reader *reader, uint64_t offset, void *bytes,
                              size_t size, struct error *err)
{
    assert(offset >= reader->segment.start && offset + size <= reader->segment.end);
    offset -= reader->segment.start;
    enum read_status status = try_read(reader, offset, bytes, size, err);
    if (status == READ_DAMAGED)
        status = try_read(reader, offset, bytes, size, err);
    if (status != READ_DAMAGED)
        return status;
    struct read_cache *cache = reader->cache;
    pthread_mutex_lock(&cache->lock);
    cache->damaged_reads++;
    cache->damage = *err;
    pthread_mutex_unlock(&cache->lock);
    return status;
}

enum read_status segment_identify(struct read_cache *cache, const struct segment *segment,
                                  struct error *err)
{
    struct segment_reader *reader = segment_open(cache, segment);
    enum read_status status = fetch_map(reader, err);
    if (status == READ_DAMAGED)
        status = fetch_map(reader, err);
    segment_close(reader);
    return status;
}

enum read_status segment_check(struct read_cache *cache, const struct segment *segment,
                               void (*progress)(void *arg, uint64_t bytes), void *arg,
                               struct error *err)
{
    struct segment_reader *reader = segment_open(cache, segment);
    enum read_status status = READ_OK;
    /* A frame is checked as a whole, so one byte of each is enough. */
    for (uint64_t frame = 0, at = segment->start; status == READ_OK && at < segment->end; frame++) {
        uint8_t byte;
        status = segment_read(reader, at, &byte, 1, err);
        size_t size = status == READ_OK ? span_of_frame(reader, frame).plain_size : 0;
        at += size;
        if (progress)
            progress(arg, size);
    }
    segment_close(reader);
    return status;
}

struct segment_reader *segment_open(struct read_cache *cache, const struct segment *segment)
{
    struct segment_reader *reader = xcalloc(1, sizeof *reader);
    reader->cache = cache;
    reader->segment = *segment;
    reader->segment.key = xstrdup(segment->key);
    pthread_mutex_init(&reader->opening, NULL);
    return reader;
}

void segment_prefetch(struct segment_reader *reader)
{
    if (reader->segment.stored_size)
        finish_with_block(use_first_block(reader), READ_OK);
}

void segment_close(struct segment_reader *reader)
{
    if (!reader)
        return;
    struct read_cache *cache = reader->cache;
    pthread_mutex_lock(&cache->lock);
    forget_blocks(reader);
    for (struct cached_frame *frame = cache->frames; frame < cache->frames + FRAMES_MAX; frame++) {
        if (frame->reader != reader)
            continue;
        free(frame->bytes);
        *frame = (struct cached_frame){0};
    }
    pthread_mutex_unlock(&cache->lock);
    packed_map_free(reader->map);
    pthread_mutex_destroy(&reader->opening);
    free(reader->segment.key);
    free(reader);
}

/* The storage of archived files. A source is the reader of the file's whole segment. */

static void *archived_open(const struct binlog_file *file)
{
    const struct storage *storage = file->timeline->open_files->archive;
    struct segment whole = segment_of_whole(segment_file_of(file), file->size, file->archived);
    struct segment_reader *reader =
        segment_open(CONTAINER_OF(storage, struct read_cache, storage), &whole);
    free(whole.key);
    return reader;
}

static void archived_close(void *reader)
{
    segment_close(reader);
}

static enum read_status archived_read_cached(void *reader, uint64_t offset, void *bytes,
                                             size_t size, size_t *got)
{
    *got = copy_decoded(reader, offset, bytes, size);
    return *got ? READ_OK : READ_COLD;
}

static enum read_status archived_read(void *reader, uint64_t offset, void *bytes, size_t size,
                                      size_t *got, struct error *err)
{
    uint64_t end = plain_size(reader);
    size = MIN(size, end - MIN(offset, end));
    enum read_status status = size ? segment_read(reader, offset, bytes, size, err) : READ_OK;
    *got = status == READ_OK ? size : 0;
    return status;
}

/* Each frame that is decoded now saves the loop a round trip to a worker. */
static void archived_read_ahead(void *source, uint64_t offset)
{
    const struct segment_reader *reader = source;
    if (!reader->map)
        return;
    uint64_t next = howmany(offset, PACKED_FRAME_SIZE);
    struct error ignored; /* the reader meets the failure itself, if it gets that far */
    for (uint64_t frame = next; frame < next + FRAMES_DECODED_AHEAD; frame++) {
        if (!has_frame(reader, frame) || load_frame(reader, frame, false, &ignored) != READ_OK)
            return;
    }
}

static struct reader archived_outline(void *source)
{
    const struct packed_map *map = ((struct segment_reader *)source)->map;
    return map ? packed_map_attachment(map) : (struct reader){0};
}

/* The cache */

struct read_cache *read_cache_new(struct remote *remote)
{
    struct read_cache *cache = xcalloc(1, sizeof *cache);
    cache->remote = remote;
    cache->storage = (struct storage){.open = archived_open,
                                      .close = archived_close,
                                      .read_cached = archived_read_cached,
                                      .read = archived_read,
                                      .read_ahead = archived_read_ahead,
                                      .outline = archived_outline};
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void read_cache_free(struct read_cache *cache)
{
    if (!cache)
        return;
    for (size_t i = 0; i < FRAMES_MAX; i++)
        free(cache->frames[i].bytes);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

const struct storage *read_cache_storage(const struct read_cache *cache)
{
    return &cache->storage;
}

uint64_t read_cache_damage(struct read_cache *cache, struct error *last)
{
    pthread_mutex_lock(&cache->lock);
    uint64_t count = cache->damaged_reads;
    *last = cache->damage;
    pthread_mutex_unlock(&cache->lock);
    return count;
}
