/*
 * A node of the sparse index, and its form as a record. No I/O.
 *
 * A node states a fact about a stretch of one file, and stays true whatever the tree around it
 * looks like. So a lookup may use any node that it finds, and a missing one only costs time.
 */
#pragma once

#include "index/sparse/sparse.h"

#define NODE_FANOUT 8
/* Level 0 holds the leaves. Even one-byte leaves would not fill the top level in a real file. */
#define NODE_LEVELS 14

struct node {
    struct span span;
    unsigned level;
    bool is_partial; /* it has fewer than NODE_FANOUT children, or is an unfinished leaf */
    /* Of the stretch's last event, by which a jump recognises its landing place. */
    uint32_t last_size, last_stamp;
};

/* Lengthens the node by the transactions that follow it. `gtids` is what the node points to. */
void node_add_txns(struct node *node, struct gtid_set *gtids, const struct txn *txns, size_t count);

/* What some stretches hold together, wherever they lie. */
struct summary {
    struct gtid_set *gtids;
    uint32_t latest_time;
};
MUST_CHECK struct summary *summary_new(enum flavour flavour);
void summary_free(struct summary *summary); /* NULL is fine */
void summary_add(struct summary *summary, const struct gtid_set *gtids, uint32_t latest_time);

/* Keys sort by file and start, and of the nodes that start together the widest comes first. */
#define NODE_PREFIX_SIZE 12 /* the part that names the file */
#define NODE_KEY_SIZE 19

static inline void save_big_endian(uint8_t *at, uint64_t value, size_t width)
{
    for (size_t i = width; i-- > 0; value >>= 8)
        at[i] = (uint8_t)value;
}

struct node_key {
    uint8_t bytes[NODE_KEY_SIZE];
};
struct node_key node_key(const struct binlog_file *file, uint64_t start, unsigned level);
uint64_t node_key_start(const uint8_t *key);
unsigned node_key_level(const uint8_t *key);

/* A node by itself: as it waits in memory, and as format 1 saved it. */
void node_encode(const struct node *node, struct buf *value);
/* The node's GTIDs replace the content of `gtids`, which it then points to. */
MUST_CHECK bool node_decode(const uint8_t *key, struct reader value, struct gtid_set *gtids,
                            struct node *node, struct error *err);
