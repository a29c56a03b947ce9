/*
 * Reads segments at any offset, by range requests. All readers share one cache of bounded size, and
 * one that reads on has its next ranges requested ahead. Nothing is handed out that has not passed
 * the object's checks. Any thread may use a reader, and several at once.
 */
#pragma once

#include "store/archive/remote.h"
#include "store/archive/segment.h"

struct read_cache;

MUST_CHECK struct read_cache *read_cache_new(struct remote *remote);
/* After its readers. NULL is fine. */
void read_cache_free(struct read_cache *cache);
/* How binlog_file reads archived files. */
const struct storage *read_cache_storage(const struct read_cache *cache);
/* How many reads have met a changed, cut, swapped or missing object, and what the last one met. */
uint64_t read_cache_damage(struct read_cache *cache, struct error *last);

struct segment_reader;

/* It copies the segment, and sends no request. */
MUST_CHECK struct segment_reader *segment_open(struct read_cache *cache,
                                               const struct segment *segment);
void segment_close(struct segment_reader *reader); /* NULL is fine */
/* Sends the first request now, for a reader whose turn comes soon. */
void segment_prefetch(struct segment_reader *reader);

/* These block. READ_DAMAGED names the object, and READ_UNAVAILABLE says nothing about it. */

/* The range is in offsets of the binlog, and lies inside the segment. */
MUST_CHECK enum read_status segment_read(struct segment_reader *reader, uint64_t offset,
                                         void *bytes, size_t size, struct error *err);
/* Checks that the object is the segment, by its size and both of its ends. */
MUST_CHECK enum read_status segment_identify(struct read_cache *cache,
                                             const struct segment *segment, struct error *err);
/* Reads all of it back. `progress` may be NULL, and is given the bytes since its last call. */
MUST_CHECK enum read_status segment_check(struct read_cache *cache, const struct segment *segment,
                                          void (*progress)(void *arg, uint64_t bytes), void *arg,
                                          struct error *err);
