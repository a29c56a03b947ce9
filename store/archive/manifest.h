/*
 * The manifest: all that the archive knows besides the binlogs' bytes, as records with the keys and
 * values of the relay's state. It is a numbered series of objects. Each holds either every record,
 * or the changes since the one before, so a load takes a few requests however many files there are.
 *
 * An entry is created only if its number is free. That is what keeps a second writer out.
 */
#pragma once

#include "binlog/gtid/gtid.h"
#include "store/archive/remote.h"

#define MANIFEST_FOLDER "manifest/"

struct manifest_record {
    char *key;
    uint8_t *value;
    size_t size;
};

/* A zeroed one is that of an empty archive. */
struct manifest {
    uint64_t number;                 /* of its newest entry */
    uint64_t base;                   /* of the newest one that holds every record */
    uint8_t writer[UUID_SIZE];       /* the uuid of the relay that made the newest */
    struct manifest_record *records; /* by key */
    size_t count, capacity;
};
void manifest_free(struct manifest *manifest);

/* NULL if there is none. A record is valid until the next change. */
const struct manifest_record *manifest_find(const struct manifest *manifest, const char *key);
/* The record after `previous`, or with NULL the first, among those whose keys have this prefix. */
const struct manifest_record *manifest_next(const struct manifest *manifest, const char *prefix,
                                            const struct manifest_record *previous);

static inline struct reader manifest_value(const struct manifest_record *record)
{
    return reader_over(record->value, record->size);
}

/* Both append the change to `changes`, for the next entry. They say whether there was any. */
bool manifest_put(struct manifest *manifest, const char *key, const void *value, size_t size,
                  struct buf *changes);
bool manifest_delete(struct manifest *manifest, const char *key, struct buf *changes);

struct manifest_entry {
    uint64_t number, base;
    struct buf plain;
};
/* Numbers and encodes the next entry, and empties `changes`. */
struct manifest_entry manifest_seal(struct manifest *manifest, const uint8_t writer[UUID_SIZE],
                                    struct buf *changes);
/* Applies the entry that comes next, or one that holds every record. */
MUST_CHECK bool manifest_apply(struct manifest *manifest, uint64_t number, struct reader entry,
                               struct error *err);

/* These two block. */

/* Loads the entries that are newer than `manifest`. */
MUST_CHECK bool manifest_refresh(struct manifest *manifest, struct remote *remote,
                                 struct error *err);
/* It may be repeated after a failure. OBJECT_CONFLICT means that another relay is writing. */
MUST_CHECK enum object_status manifest_store(struct remote *remote,
                                             const struct manifest_entry *entry, struct error *err);
