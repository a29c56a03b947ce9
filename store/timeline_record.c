/* Encodes and decodes the records of timelines and of their checkpoints. */
#include "store/timeline_record.h"

#include "common/mem.h"

#include <inttypes.h>
#include <stdio.h>

struct timeline_key {
    char text[48];
};

static struct timeline_key timeline_key(const char *prefix, uint32_t timeline)
{
    struct timeline_key key;
    snprintf(key.text, sizeof key.text, "%s%" PRIu32, prefix, timeline);
    return key;
}

static void put_and_free(struct state_batch *batch, struct timeline_key key, struct buf *value)
{
    state_put(batch, key.text, value->data, value->len);
    buf_free(value);
}

static bool note_highest(void *arg, const char *key, struct reader value UNUSED)
{
    uint32_t *highest = arg;
    *highest = MAX(*highest, (uint32_t)strtoul(key + strlen(TIMELINE_PREFIX), NULL, 10));
    return true;
}

uint32_t record_last_timeline(struct state *state)
{
    uint32_t highest = 0;
    state_scan(state, TIMELINE_PREFIX, note_highest, &highest);
    return highest;
}

static void put_origin(struct buf *out, const struct origin *origin)
{
    buf_put_u8(out, (uint8_t)origin->flavour);
    buf_put(out, origin->address.host, strlen(origin->address.host) + 1);
    buf_put_u16(out, origin->address.port);
    buf_put(out, origin->version, strlen(origin->version) + 1);
    buf_put_u32(out, origin->server_id);
    buf_put_u32(out, origin->domain_id);
    buf_put(out, origin->uuid, UUID_SIZE);
    buf_put_u8(out, origin->is_relay);
    buf_put_u32(out, origin->relay_timeline);
}

static void read_origin(struct reader *in, struct origin *origin)
{
    origin->flavour = read_u8(in) ? FLAVOUR_MYSQL : FLAVOUR_MARIADB;
    text_copy(origin->address.host, sizeof origin->address.host, read_cstring(in));
    origin->address.port = read_u16(in);
    text_copy(origin->version, sizeof origin->version, read_cstring(in));
    origin->server_id = read_u32(in);
    origin->domain_id = read_u32(in);
    for (size_t i = 0; i < UUID_SIZE; i++)
        origin->uuid[i] = read_u8(in);
    origin->is_relay = read_u8(in);
    origin->relay_timeline = read_u32(in);
}

bool record_same_origin(const struct origin *a, const struct origin *b)
{
    struct buf first = {0}, second = {0};
    put_origin(&first, a);
    put_origin(&second, b);
    bool same = first.len == second.len && memcmp(first.data, second.data, first.len) == 0;
    buf_free(&first);
    buf_free(&second);
    return same;
}

static void put_optional_set(struct buf *out, const struct gtid_set *set)
{
    buf_put_u8(out, set != NULL);
    if (set)
        gtid_set_encode(set, out);
}

static struct gtid_set *read_optional_set(struct reader *in, enum flavour flavour)
{
    if (!read_u8(in))
        return NULL;
    struct gtid_set *set = gtid_set_new(flavour);
    struct error ignored;
    in->failed |= !gtid_set_decode(set, in, &ignored);
    return set;
}

void record_put_timeline(struct state_batch *batch, const struct timeline *timeline)
{
    struct buf value = {0};
    buf_put_u64(&value, timeline->nonce);
    put_origin(&value, &timeline->origin);
    put_optional_set(&value, timeline->base);
    put_optional_set(&value, timeline->kept);
    put_optional_set(&value, timeline->hole);
    put_and_free(batch, timeline_key(TIMELINE_PREFIX, timeline->number), &value);
}

bool record_decode_timeline(struct reader in, struct timeline *timeline)
{
    timeline->nonce = read_u64(&in);
    read_origin(&in, &timeline->origin);
    timeline->base = read_optional_set(&in, timeline->origin.flavour);
    timeline->kept = read_optional_set(&in, timeline->origin.flavour);
    timeline->hole = read_optional_set(&in, timeline->origin.flavour);
    return !in.failed && timeline->base;
}

bool record_get_timeline(struct state *state, struct timeline *timeline)
{
    struct buf value = {0};
    bool ok = state_get(state, timeline_key(TIMELINE_PREFIX, timeline->number).text, &value) &&
              record_decode_timeline(reader_over(value.data, value.len), timeline);
    buf_free(&value);
    return ok;
}

void record_put_checkpoint(struct state_batch *batch, const struct timeline *timeline,
                           const struct checkpoint *checkpoint)
{
    struct buf value = {0};
    buf_put_u32(&value, checkpoint->file);
    buf_put_u64(&value, checkpoint->tail.end);
    buf_put_u64(&value, checkpoint->tail.last_txn_start);
    buf_put_u32(&value, checkpoint->tail.last_time);
    buf_put_u32(&value, checkpoint->tail.last_size);
    buf_put_u32(&value, checkpoint->tail.last_stamp);
    buf_put_u8(&value, checkpoint->tail.has_txn);
    put_optional_set(&value, checkpoint->state);
    put_and_free(batch, timeline_key(CHECKPOINT_PREFIX, timeline->number), &value);
}

bool record_get_checkpoint(struct state *state, const struct timeline *timeline,
                           struct checkpoint *checkpoint)
{
    *checkpoint = (struct checkpoint){0};
    struct buf value = {0};
    if (!state_get(state, timeline_key(CHECKPOINT_PREFIX, timeline->number).text, &value))
        return false;
    struct reader in = reader_over(value.data, value.len);
    checkpoint->file = read_u32(&in);
    checkpoint->tail.end = read_u64(&in);
    checkpoint->tail.last_txn_start = read_u64(&in);
    checkpoint->tail.last_time = read_u32(&in);
    checkpoint->tail.last_size = read_u32(&in);
    checkpoint->tail.last_stamp = read_u32(&in);
    checkpoint->tail.has_txn = read_u8(&in);
    checkpoint->state = read_optional_set(&in, timeline->origin.flavour);
    buf_free(&value);
    return !in.failed && checkpoint->state;
}
