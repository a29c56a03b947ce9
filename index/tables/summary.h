/*
 * The table summary of one file: a row of stretches from the end of its header on, each with a key
 * for every table that it changes. A key is a hash, so a stretch may be read in vain, but none that
 * has the table is passed over. docs/index.md has the layout.
 */
#pragma once

#include "store/events/event_stream.h"

/* The key of a stretch with a statement that is no change of rows. */
#define SUMMARY_KEY_OF_DDL 1U

/* A stretch is wanted if it has any of these. Without keys, all are. */
struct summary_keys {
    uint32_t *items;
    size_t count, capacity;
};
bool summary_keys_have(const struct summary_keys *keys, uint32_t key);
/* Adds it unless it is there. The keys stay sorted. */
void summary_keys_add(struct summary_keys *keys, uint32_t key);
/* Adds those of a pattern such as "shop.orders" or "shop.*". False if no keys can stand for it. */
MUST_CHECK bool summary_keys_add_pattern(struct summary_keys *keys, const char *pattern);

/* Reading */

struct wanted_stretch {
    uint64_t start, end; /* past the summary, the end is UINT64_MAX */
};
/* The first at or after `offset`. It moves `stretches` on, so offsets must not go back. */
struct wanted_stretch summary_find(struct reader *stretches, const struct summary_keys *keys,
                                   uint64_t offset);

/* Building */

/* Start it with `end` at the end of the file's header. */
struct summary_builder {
    struct buf stretches;
    uint64_t end;             /* of the last stretch */
    struct summary_keys keys; /* of the next one */
    struct buf last_map;      /* the names of the last table that was added to them */
    uint64_t txn_start;       /* of the last event that summary_add_event has taken */
};

/*
 * For each event that may name a table, as it arrives. False for one that would be slow to read,
 * such as a compressed one; summary_build must then go on from `end`.
 */
MUST_CHECK bool summary_add_event(struct summary_builder *builder, const struct binlog_event *event,
                                  uint64_t txn_start);
/* Blocks until the stream has read `until_bytes`. At LOG_END the stretches cover its range. */
MUST_CHECK enum log_status summary_build(struct summary_builder *builder,
                                         struct event_stream *stream, uint64_t until_bytes,
                                         struct error *err);
void summary_builder_free(struct summary_builder *builder);

MUST_CHECK bool summary_save(const char *path, const struct buf *stretches, struct error *err);
/* Leaves `stretches` empty unless the file is there and sound. */
void summary_load(const char *path, struct buf *stretches);
