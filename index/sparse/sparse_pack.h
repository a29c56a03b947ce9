/*
 * A pack: nodes of one level that follow each other, each written as its difference from the one
 * before. It is what LMDB holds, since an entry of its own would cost more than the node. No I/O.
 */
#pragma once

#include "binlog/gtid/gtid_series.h"
#include "index/sparse/sparse_node.h"

/* A file's packs sort behind its keys of format 1, by level, the highest first, and by offset. */
#define PACK_KEY_SIZE 20

struct pack_key {
    uint8_t bytes[PACK_KEY_SIZE];
};
/* It names the pack's last node, so a seek finds the pack of any. `prefix` names the file. */
struct pack_key pack_key(const uint8_t *prefix, unsigned level, uint64_t last_start);
unsigned pack_key_level(const uint8_t *key);
uint64_t pack_key_last_start(const uint8_t *key);

/* It is empty while `value` is. */
struct pack_writer {
    struct buf value;
    struct gtid_series *series;
    struct node last; /* without its GTIDs */
};
/* An empty pack takes any node. One that has refused a node takes no more. */
MUST_CHECK bool pack_add(struct pack_writer *pack, const struct node *node);

struct pack_reader {
    struct reader in;
    struct gtid_series *series;
    unsigned left;    /* how many nodes, with `next` */
    struct node next; /* without its GTIDs */
};
unsigned pack_node_count(struct reader value);
/* These two give false for a malformed pack. The reader keeps its series, and borrows `value`. */
MUST_CHECK bool pack_open(struct pack_reader *pack, const uint8_t *key, struct reader value);
/* Moves past `next`, whose GTIDs replace the content of `gtids` unless that is NULL. */
MUST_CHECK bool pack_advance(struct pack_reader *pack, struct gtid_set *gtids);
