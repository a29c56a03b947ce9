/* Writes and reads packs of nodes. docs/index.md has the format. */
#include "index/sparse/sparse_pack.h"

/* A lookup passes over half a pack on each level, and each pack names its sources in full. */
#define PACK_NODES_MAX 64
/* LMDB gives a long value whole pages. This fills two, with their header and the checksum. */
#define PACK_BYTES_MAX (8 * KIB - 32)

#define KEY_MARK 0xff /* no offset begins with it */
#define KEY_OFFSET_SIZE 6
#define OFFSET_MAX (((uint64_t)1 << 8 * KEY_OFFSET_SIZE) - 1)

enum { KEY_MARK_AT = NODE_PREFIX_SIZE, KEY_LEVEL_AT, KEY_OFFSET_AT };
enum { HAS_OTHERS = 0x01, IS_PARTIAL = 0x02, HAS_NEW_LAST_SIZE = 0x04, FLAG_BITS = 3 };

struct pack_key pack_key(const uint8_t *prefix, unsigned level, uint64_t last_start)
{
    struct pack_key key;
    memcpy(key.bytes, prefix, NODE_PREFIX_SIZE);
    key.bytes[KEY_MARK_AT] = KEY_MARK;
    key.bytes[KEY_LEVEL_AT] = (uint8_t)(UINT8_MAX - level);
    save_big_endian(key.bytes + KEY_OFFSET_AT, last_start, KEY_OFFSET_SIZE);
    return key;
}

unsigned pack_key_level(const uint8_t *key)
{
    return UINT8_MAX - key[KEY_LEVEL_AT];
}

uint64_t pack_key_last_start(const uint8_t *key)
{
    struct reader offset = reader_over(key + KEY_OFFSET_AT, KEY_OFFSET_SIZE);
    return read_big_endian(&offset, KEY_OFFSET_SIZE);
}

/* Twice the distance, plus 1 if it goes backwards. */
static uint64_t difference(uint64_t from, uint64_t to)
{
    return to >= from ? (to - from) << 1 : (from - to) << 1 | 1;
}

static uint64_t apply_difference(uint64_t from, uint64_t coded)
{
    return coded & 1 ? from - (coded >> 1) : from + (coded >> 1);
}

static uint64_t length_of(const struct node *node)
{
    return node->span.end - node->span.start;
}

static void put_fields(struct buf *out, const struct node *last, const struct node *node)
{
    unsigned flags = (node->span.has_others ? HAS_OTHERS : 0) |
                     (node->is_partial ? IS_PARTIAL : 0) |
                     (node->last_size != last->last_size ? HAS_NEW_LAST_SIZE : 0);
    buf_put_varint(out, difference(length_of(last), length_of(node)) << FLAG_BITS | flags);
    buf_put_varint(out, difference(last->span.latest_time, node->span.latest_time));
    if (flags & HAS_NEW_LAST_SIZE)
        buf_put_varint(out, node->last_size);
    buf_put_u32(out, node->last_stamp);
}

/* A partial node stays alone, so that it can be deleted if its file grows after all. */
static bool may_follow(const struct node *last, const struct node *node)
{
    return node->level == last->level && node->span.start == last->span.end && !node->is_partial &&
           !last->is_partial;
}

bool pack_add(struct pack_writer *pack, const struct node *node)
{
    struct buf *value = &pack->value;
    size_t size_before = value->len;
    if (size_before == 0) {
        gtid_series_restart(pack->series);
        pack->last = (struct node){0};
        buf_put_u8(value, 0);
        buf_put_varint(value, node->span.start);
    } else if (value->data[0] == PACK_NODES_MAX || !may_follow(&pack->last, node)) {
        return false;
    }
    put_fields(value, &pack->last, node);
    gtid_series_put(pack->series, node->span.gtids, value);
    if (size_before && value->len > PACK_BYTES_MAX) {
        value->len = size_before;
        return false;
    }
    value->data[0]++;
    pack->last = *node;
    pack->last.span.gtids = NULL;
    return true;
}

unsigned pack_node_count(struct reader value)
{
    return read_u8(&value);
}

static bool read_next(struct pack_reader *pack)
{
    struct node *node = &pack->next;
    uint64_t flags = read_varint(&pack->in);
    uint64_t length = apply_difference(length_of(node), flags >> FLAG_BITS);
    node->span.start = node->span.end;
    node->span.end += length;
    node->span.has_others = flags & HAS_OTHERS;
    node->is_partial = flags & IS_PARTIAL;
    node->span.latest_time =
        (uint32_t)apply_difference(node->span.latest_time, read_varint(&pack->in));
    if (flags & HAS_NEW_LAST_SIZE)
        node->last_size = (uint32_t)read_varint(&pack->in);
    node->last_stamp = read_u32(&pack->in);
    return !pack->in.failed && node->span.start <= OFFSET_MAX && length <= OFFSET_MAX &&
           node->last_size >= EVENT_HEADER_SIZE && node->last_size <= length;
}

bool pack_open(struct pack_reader *pack, const uint8_t *key, struct reader value)
{
    gtid_series_restart(pack->series);
    pack->in = value;
    pack->left = read_u8(&pack->in);
    uint64_t start = read_varint(&pack->in);
    pack->next =
        (struct node){.span = {.start = start, .end = start}, .level = pack_key_level(key)};
    return pack->left > 0 && pack->next.level < NODE_LEVELS && read_next(pack);
}

bool pack_advance(struct pack_reader *pack, struct gtid_set *gtids)
{
    if (!gtid_series_read(pack->series, &pack->in, gtids))
        return false;
    return --pack->left ? read_next(pack) : pack->in.left == 0;
}
