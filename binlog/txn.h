/* Finds where transactions begin and end in a file's events. No I/O. */
#pragma once

#include "binlog/event.h"

/* A whole transaction, or one event between transactions (ROTATE, BINLOG_CHECKPOINT, ...). */
struct txn {
    uint64_t start, end;
    struct gtid gtid;
    uint32_t time;       /* of its first event */
    uint32_t last_size;  /* of its last event */
    uint32_t last_stamp; /* event_stamp of its last event */
    uint8_t first_type;  /* see txn_is_lone_event */
    bool has_gtid;       /* false for a lone event and for an anonymous transaction */
};

/* In a file from before GTIDs, a transaction begins with a QUERY event. */
static inline bool txn_is_lone_event(const struct txn *txn)
{
    return !event_is_gtid(txn->first_type) && txn->first_type != EVENT_QUERY;
}

/* A digest of an event's header, by which a stored position is recognised in the log. */
static inline uint32_t event_stamp(const uint8_t *header)
{
    uint64_t mixed = (load_u64(header) * 0x9e3779b97f4a7c15U) ^ load_u64(header + 8);
    mixed = ((mixed ^ mixed >> 29) + load_u32(header + 15)) * 0xbf58476d1ce4e5b9U;
    return (uint32_t)(mixed >> 32);
}

/* How many transactions, from the first on, have consecutive GTIDs of one source. At least 1. */
static inline size_t txn_run_length(const struct txn *txns, size_t count)
{
    size_t length = 1;
    while (length < count && txns[0].has_gtid && txns[length].has_gtid &&
           gtid_is_next(&txns[length - 1].gtid, &txns[length].gtid))
        length++;
    return length;
}

/* A zeroed one is empty. Free `items`. */
struct txn_list {
    struct txn *items;
    size_t count, capacity;
};
void txn_list_append(struct txn_list *list, const struct txn *txns, size_t count);

struct txn_tracker {
    uint64_t offset; /* of the next event */
    struct txn txn;  /* the open one, or the one that has just ended */
    bool is_open;
    bool is_standalone;     /* the open transaction is one statement, with no COMMIT */
    uint64_t announced_end; /* 0 unless the GTID event states a length */
};

static inline struct txn_tracker txn_tracker_at(uint64_t boundary)
{
    return (struct txn_tracker){.offset = boundary};
}

/* Takes the next event. If is_open is false afterwards, it has completed `tracker->txn`. */
MUST_CHECK bool txn_track(struct txn_tracker *tracker, const struct binlog_event *event,
                          struct error *err);
