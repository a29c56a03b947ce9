/* Builds, encodes and decodes the nodes of the sparse index. */
#include "index/sparse/sparse_node.h"

#include "common/mem.h"

#include <inttypes.h>

enum { KEY_NONCE_AT = 0, KEY_FILE_AT = 8, KEY_START_AT = NODE_PREFIX_SIZE, KEY_LEVEL_AT = 18 };
enum { HAS_OTHERS = 0x01, IS_PARTIAL = 0x02 };

struct node_key node_key(const struct binlog_file *file, uint64_t start, unsigned level)
{
    struct node_key key = {{0}};
    save_big_endian(key.bytes + KEY_NONCE_AT, file->timeline->nonce, KEY_FILE_AT - KEY_NONCE_AT);
    save_big_endian(key.bytes + KEY_FILE_AT, file->number, KEY_START_AT - KEY_FILE_AT);
    save_big_endian(key.bytes + KEY_START_AT, start, KEY_LEVEL_AT - KEY_START_AT);
    key.bytes[KEY_LEVEL_AT] = (uint8_t)(UINT8_MAX - level);
    return key;
}

uint64_t node_key_start(const uint8_t *key)
{
    uint64_t start = 0;
    for (size_t i = KEY_START_AT; i < KEY_LEVEL_AT; i++)
        start = start << 8 | key[i];
    return start;
}

unsigned node_key_level(const uint8_t *key)
{
    return UINT8_MAX - key[KEY_LEVEL_AT];
}

void node_add_txns(struct node *node, struct gtid_set *gtids, const struct txn *txns, size_t count)
{
    for (size_t i = 0, run; i < count; i += run) {
        run = txn_run_length(&txns[i], count - i);
        if (txns[i].has_gtid)
            gtid_set_add_range(gtids, &txns[i + run - 1].gtid, txns[i].gtid.number);
        else
            node->span.has_others = true;
    }
    for (size_t i = 0; i < count; i++)
        node->span.latest_time = MAX(node->span.latest_time, txns[i].time);
    const struct txn *last = &txns[count - 1];
    node->span.end = last->end;
    node->last_size = last->last_size;
    node->last_stamp = last->last_stamp;
}

void node_encode(const struct node *node, struct buf *value)
{
    buf_put_lenenc(value, node->span.end - node->span.start);
    buf_put_u8(value,
               (node->span.has_others ? HAS_OTHERS : 0) | (node->is_partial ? IS_PARTIAL : 0));
    buf_put_u32(value, node->span.latest_time);
    buf_put_lenenc(value, node->last_size);
    buf_put_u32(value, node->last_stamp);
    gtid_set_encode(node->span.gtids, value);
}

bool node_decode(const uint8_t *key, struct reader value, struct gtid_set *gtids, struct node *node,
                 struct error *err)
{
    uint64_t start = node_key_start(key);
    uint64_t length = read_lenenc(&value);
    uint8_t flags = read_u8(&value);
    *node = (struct node){
        .span = {.start = start,
                 .end = start + length,
                 .gtids = gtids,
                 .has_others = flags & HAS_OTHERS},
        .level = node_key_level(key),
        .is_partial = flags & IS_PARTIAL,
    };
    node->span.latest_time = read_u32(&value);
    node->last_size = (uint32_t)read_lenenc(&value);
    node->last_stamp = read_u32(&value);
    if (value.failed || node->level >= NODE_LEVELS || node->span.end <= start ||
        node->last_size < EVENT_HEADER_SIZE || node->last_size > length ||
        !gtid_set_decode(gtids, &value, err) || value.left)
        return fail(err, "the record at offset %" PRIu64 " is malformed", start);
    return true;
}

struct summary *summary_new(enum flavour flavour)
{
    return xmemdup(&(struct summary){.gtids = gtid_set_new(flavour)}, sizeof(struct summary));
}

void summary_free(struct summary *summary)
{
    if (summary)
        gtid_set_free(summary->gtids);
    free(summary);
}

void summary_add(struct summary *summary, const struct gtid_set *gtids, uint32_t latest_time)
{
    gtid_set_merge(summary->gtids, gtids);
    summary->latest_time = MAX(summary->latest_time, latest_time);
}
