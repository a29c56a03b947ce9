/*
 * Asks a source what lies at an offset of one of its files. An error from a dump does not tell
 * that, so the relay decides nothing about a refused file without this answer.
 */
#pragma once

#include "proxy/upstream/server/peer.h"

enum next_event_kind {
    NEXT_EVENT_UNKNOWN, /* the source cannot list that place, or has no such file */
    NEXT_EVENT_HOLE,    /* what lies there is never sent */
    NEXT_EVENT_GTID,    /* a transaction with a GTID begins there */
    NEXT_EVENT_OTHER,   /* any other event, or the file's end */
};

struct next_event {
    enum next_event_kind kind;
    enum hole_cause cause; /* for NEXT_EVENT_HOLE */
};

/* MariaDB sends every transaction, and lists events only with a grant that is optional. */
static inline bool next_event_can_be_asked(const struct origin *origin)
{
    return origin->is_relay || origin->flavour == FLAVOUR_MYSQL;
}

/* The statement, for the caller to free. `relay_timeline` is 0 for a server. */
MUST_CHECK char *next_event_query(uint32_t relay_timeline, const char *file, uint64_t offset);
/* `result` is NULL if the statement has failed. The answer to next_event_query is in row 0. */
struct next_event next_event_read(const struct sql_result *result, size_t row);
