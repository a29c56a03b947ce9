/* What the durable state remembers of timelines. docs/storage.md has the layout. */
#pragma once

#include "binlog/txn.h"
#include "store/state/state.h"
#include "store/timeline.h"

#define TIMELINE_PREFIX "timeline/"
#define CHECKPOINT_PREFIX "checkpoint/"

/* The end of a file's whole transactions, with enough to recognise the place again. */
struct tail {
    uint64_t end;
    uint64_t last_txn_start;
    uint32_t last_time;
    uint32_t last_size, last_stamp; /* of the event before `end`; 0 straight after the header */
    bool has_txn;
};

static inline struct tail tail_of_header(const struct binlog_header *header)
{
    return (struct tail){
        .end = header->end, .last_txn_start = BINLOG_MAGIC_SIZE, .last_time = header->time};
}

static inline void tail_advance(struct tail *tail, const struct txn *txn)
{
    bool is_txn = event_is_gtid(txn->first_type);
    if (is_txn || !tail->has_txn)
        tail->last_txn_start = txn->start;
    tail->has_txn |= is_txn;
    tail->end = txn->end;
    tail->last_time = txn->time;
    tail->last_size = txn->last_size;
    tail->last_stamp = txn->last_stamp;
}

/* A durable place and the GTID state there, from which a start need only read on. */
struct checkpoint {
    uint32_t file;
    struct tail tail;
    struct gtid_set *state;
};

/* The highest number that has a record, or 0. */
uint32_t record_last_timeline(struct state *state);

/* The nonce, origin, base, kept and hole. Reading gives false if there is no usable record. */
void record_put_timeline(struct state_batch *batch, const struct timeline *timeline);
MUST_CHECK bool record_get_timeline(struct state *state, struct timeline *timeline);
MUST_CHECK bool record_decode_timeline(struct reader value, struct timeline *timeline);
/* Whether these would be recorded the same. */
bool record_same_origin(const struct origin *a, const struct origin *b);

void record_put_checkpoint(struct state_batch *batch, const struct timeline *timeline,
                           const struct checkpoint *checkpoint);
/* The caller frees checkpoint->state. */
MUST_CHECK bool record_get_checkpoint(struct state *state, const struct timeline *timeline,
                                      struct checkpoint *checkpoint);
