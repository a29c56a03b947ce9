/* When and where a replica was last seen, and the record in which that survives a restart. */
#pragma once

#include "binlog/gtid/gtid.h"

/* Times are in milliseconds since 1970. */
struct sighting {
    uint32_t server_id;        /* 0 if it is not known */
    bool has_connected;        /* ever */
    int64_t seen_at_ms;        /* when it last had a stream, or else when it was first expected */
    int64_t pinned_until_ms;   /* of the pin made for this absence, even if deleted since; or 0 */
    struct gtid_set *position; /* NULL if it is not known */
};

void sighting_encode(const struct sighting *sighting, struct buf *out);
/* The caller frees the position. A failure leaves the sighting zeroed. */
MUST_CHECK bool sighting_decode(struct sighting *sighting, struct reader in, struct error *err);
