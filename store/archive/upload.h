/*
 * Packs bytes of a local binlog and stores them as one segment. An object that is already there is
 * used if it holds the same bytes, and is never overwritten. Both functions block.
 */
#pragma once

#include "store/archive/reader.h"
#include "store/archive/spool.h"

struct upload_source {
    struct remote *remote;
    struct read_cache *cache;
    const struct binlog_handle *handle;
    uint64_t start, end;
    struct spool *spool; /* or NULL */
};

MUST_CHECK bool upload_piece(const struct upload_source *source, uint64_t *stored_size,
                             struct error *err);
/*
 * Verifies every event on the way. It takes the first version, from `version` on, whose key is free
 * or has these bytes. NULL on failure.
 */
MUST_CHECK struct archived_copy *upload_whole(const struct upload_source *source, unsigned version,
                                              struct error *err);
