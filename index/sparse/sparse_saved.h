/*
 * The nodes that are in LMDB. They are written in packs. Format 1 had an entry for each node, and
 * those are still read, so that an upgrade needs no rebuild.
 */
#pragma once

#include "index/sparse/sparse_pack.h"
#include "store/state/lmdb_env.h"

/* The one entry that holds no node. It sorts before all others. */
struct saved_settings {
    uint64_t span_size;
    uint64_t node_count;
};
/* It fails for an unknown format. */
MUST_CHECK bool saved_read_settings(struct lmdb *db, struct saved_settings *settings,
                                    struct error *err);
/* Appends the key prefix of each file that has nodes. */
MUST_CHECK bool saved_list_files(struct lmdb *db, struct buf *prefixes, struct error *err);

/* Changes that wait for a commit. A zeroed batch is empty. */
struct saved_batch {
    struct buf forgotten; /* the key prefixes of files whose nodes go first */
    struct buf nodes;
};
/* `value` is from node_encode. The nodes come in key order. */
void saved_batch_add(struct saved_batch *batch, enum flavour flavour, const struct node_key *key,
                     struct reader value);
void saved_batch_free(struct saved_batch *batch);
/* It blocks, and keeps the count in `settings` up to date. After a failure it can be repeated. */
MUST_CHECK bool saved_commit(struct lmdb *db, struct saved_batch *batch,
                             struct saved_settings *settings, struct error *err);

/* Where a search is on one level: at the first node that starts at or after `from`. */
struct level_cursor {
    uint64_t from;
    bool is_past_last;
    uint64_t last_start; /* of the pack */
    struct buf value;
    struct pack_reader pack;
};

/* Searches in one snapshot of one file. It is quickest when the offsets rise. */
struct saved_search {
    const struct binlog_file *file;
    struct node_key prefix;
    struct lmdb_view view;
    struct gtid_set *gtids;
    size_t decoded_bytes; /* as if each node were written in full */
    uint64_t singles_end; /* no entry of format 1 starts at or after it */
    struct level_cursor levels[NODE_LEVELS];
};
/* A NULL `db` has no nodes. */
struct saved_search saved_search_in(struct lmdb *db, const struct binlog_file *file);
void saved_search_end(struct saved_search *search);

enum find_status {
    FIND_HERE,   /* the node is valid until the next call */
    FIND_LATER,  /* only node->span.start is set: where the next node starts */
    FIND_NONE,   /* none starts here or later */
    FIND_FAILED, /* `err` says why */
};
/* Finds the widest node that starts at `start` and whose level is at most `level`. */
MUST_CHECK enum find_status saved_find(struct saved_search *search, uint64_t start, unsigned level,
                                       struct node *node, struct error *err);
