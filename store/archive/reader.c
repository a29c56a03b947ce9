/*
 * Opens a segment by its map, and reads it through the cache.
 *
 * A start in the middle of a file takes three requests: the object's first block, which has the
 * binlog's header; its end, with the seek table and the outline; and a block at the start.
 */
#include "store/archive/reader_private.h"

#include "common/mem.h"

#include <assert.h>

_Static_assert(ARCHIVED_FINGERPRINT_SIZE == PACKED_FINGERPRINT_SIZE, "records hold the codec's");

/* The map */

static size_t tail_size_of(const struct segment_reader *reader)
{
    return MIN(packed_tail_size(segment_size(reader)) + reader->segment.outline_size,
               reader->segment.stored_size);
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
        return segment_name_damage(reader, err);
    const struct packed_summary *summary = packed_map_summary(map);
    if (summary->plain_size != segment_size(reader) ||
        (segment->is_whole &&
         memcmp(summary->fingerprint, segment->fingerprint, sizeof segment->fingerprint) != 0)) {
        packed_map_free(map);
        error_set(err, 0, "it holds other bytes than those that were archived");
        return segment_name_damage(reader, err);
    }
    reader->map = map;
    return READ_OK;
}

static enum read_status fetch_map(struct segment_reader *reader, struct error *err)
{
    const struct segment *segment = &reader->segment;
    if (segment->stored_size == 0 || tail_size_of(reader) > OBJECT_READ_MAX) {
        error_set(err, 0, "it has an impossible size");
        return segment_name_damage(reader, err);
    }
    struct cached_block *first = cache_use_first_block(reader);
    struct packed_ends ends = {.stored_size = segment->stored_size,
                               .head_size = MIN(first->size, PACKED_HEAD_SIZE),
                               .tail_size = tail_size_of(reader)};
    uint64_t tail_at = ends.stored_size - ends.tail_size;
    struct remote_call *tail =
        first->size < ends.stored_size
            ? remote_read(reader->cache->remote, segment->key, tail_at, ends.tail_size)
            : NULL;
    enum read_status status =
        segment_await_range(reader, first->call, first->size, &ends.head, err);
    if (status == READ_OK && tail)
        status = segment_await_range(reader, tail, ends.tail_size, &ends.tail, err);
    else if (status == READ_OK)
        ends.tail = ends.head + tail_at;
    if (status == READ_OK)
        status = open_map(reader, &ends, err);
    remote_release(tail);
    cache_finish_with_block(first, status);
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

/* Reading */

static enum read_status try_read(struct segment_reader *reader, uint64_t offset, uint8_t *bytes,
                                 size_t size, struct error *err)
{
    enum read_status status = fetch_map_once(reader, err);
    for (size_t done = 0; status == READ_OK;) {
        done += cache_copy_decoded(reader, offset + done, bytes + done, size - done);
        if (done == size)
            break;
        status =
            cache_load_frame(reader, packed_map_frame_at(reader->map, offset + done), true, err);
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
    if (status == READ_DAMAGED)
        cache_note_damage(reader->cache, err);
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
        size_t size = status == READ_OK ? packed_map_span(reader->map, frame).plain_size : 0;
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
        cache_finish_with_block(cache_use_first_block(reader), READ_OK);
}

void segment_close(struct segment_reader *reader)
{
    if (!reader)
        return;
    cache_forget_reader(reader);
    packed_map_free(reader->map);
    pthread_mutex_destroy(&reader->opening);
    free(reader->segment.key);
    free(reader);
}
