/* Builds, stores and searches the table summary of a file. */
#include "index/tables/summary.h"

#include "common/disk.h"
#include "common/mem.h"
#include "common/search.h"

#include <libdeflate.h>

#define SUMMARY_FORMAT 1
#define SUMMARY_FILE_MAX (16 * MIB)
#define MAP_NAMES_AT (EVENT_HEADER_SIZE + TABLE_ID_SIZE + sizeof(uint16_t))
#define LIVE_KEYS_MAX 20000 /* adding one moves the others */
#define STRETCH_BYTES_MIN MIB
/* A stretch with many tables grows, so that its four bytes for each stay below 0.05% of it. */
#define LOG_BYTES_PER_KEY (8 * KIB)

static bool is_lower(const void *item, const void *key)
{
    return *(const uint32_t *)item < *(const uint32_t *)key;
}

static size_t place_of(const struct summary_keys *keys, uint32_t key)
{
    return lower_bound(keys->items, keys->count, sizeof key, &key, is_lower);
}

bool summary_keys_have(const struct summary_keys *keys, uint32_t key)
{
    size_t at = place_of(keys, key);
    return at < keys->count && keys->items[at] == key;
}

void summary_keys_add(struct summary_keys *keys, uint32_t key)
{
    if (summary_keys_have(keys, key))
        return;
    size_t at = place_of(keys, key);
    keys->items = array_grow(keys->items, &keys->capacity, keys->count + 1, sizeof key);
    memmove(keys->items + at + 1, keys->items + at, (keys->count++ - at) * sizeof key);
    keys->items[at] = key;
}

/* A name may hold a dot too, so each one may be that which ends the database's. */
bool summary_keys_add_pattern(struct summary_keys *keys, const char *pattern)
{
    size_t plain = strcspn(pattern, "*\\");
    bool has_keys = false;
    for (const char *dot = pattern; (dot = strchr(dot, '.')) && dot < pattern + plain; dot++) {
        struct reader database = reader_over(pattern, (size_t)(dot - pattern));
        struct reader name = reader_over(dot + 1, pattern[plain] ? 0 : strlen(dot + 1));
        summary_keys_add(keys, table_name_hash(database, name));
        summary_keys_add(keys, table_name_hash(database, reader_over("*", 1)));
        has_keys = true;
    }
    return has_keys;
}

struct wanted_stretch summary_find(struct reader *stretches, const struct summary_keys *keys,
                                   uint64_t offset)
{
    while (stretches->left && keys->count) {
        uint64_t end = read_u64(stretches);
        bool is_wanted = false;
        for (uint32_t count = read_u32(stretches); count && !stretches->failed; count--)
            is_wanted |= summary_keys_have(keys, read_u32(stretches));
        if (stretches->failed)
            break;
        if (end > offset && is_wanted)
            return (struct wanted_stretch){offset, end};
        offset = MAX(offset, end);
    }
    return (struct wanted_stretch){offset, UINT64_MAX};
}

/* Building */

static void add_table(struct summary_builder *builder, struct reader database, struct reader name)
{
    summary_keys_add(&builder->keys, table_name_hash(database, name));
    summary_keys_add(&builder->keys, table_name_hash(database, (struct reader){0}));
}

static void add_named_table(void *builder, const struct named_table *table)
{
    add_table(builder, reader_over(table->database, strlen(table->database)),
              reader_over(table->name, strlen(table->name)));
}

/* Most maps repeat the one before, which its bytes show without parsing them. */
static bool add_map(struct summary_builder *builder, const struct binlog_event *event)
{
    const uint8_t *names = event->bytes + MAP_NAMES_AT;
    struct buf *last = &builder->last_map;
    if (last->len && MAP_NAMES_AT + last->len <= event->held &&
        memcmp(last->data, names, last->len) == 0)
        return true;
    struct reader database, name;
    if (!event_read_table_map(event, &database, &name))
        return false;
    add_table(builder, database, name);
    last->len = 0;
    buf_put(last, names, (size_t)(name.at + name.left - names));
    return true;
}

static void add_query(struct summary_builder *builder, const struct logged_query *query)
{
    if (query_kind_of(query->text) == QUERY_DDL)
        summary_keys_add(&builder->keys, SUMMARY_KEY_OF_DDL);
    query_each_table(query, add_named_table, builder);
}

static bool add_from_stream(struct summary_builder *builder, struct event_stream *stream,
                            struct error *err)
{
    struct logged_query query;
    uint8_t type = event_type(stream->event.bytes);
    if (type == EVENT_TABLE_MAP)
        return add_map(builder, &stream->event) || fail(err, "it is too short") ||
               event_stream_fail(stream, err);
    if (!event_is_query(type) || event_query_is(&stream->event, "BEGIN"))
        return true;
    if (!event_stream_query(stream, &query, err))
        return false;
    add_query(builder, &query);
    return true;
}

static bool is_long_enough(const struct summary_builder *builder, uint64_t end)
{
    return end - builder->end >= MAX(STRETCH_BYTES_MIN, builder->keys.count * LOG_BYTES_PER_KEY);
}

static void close_stretch(struct summary_builder *builder, uint64_t end)
{
    buf_put_u64(&builder->stretches, end);
    buf_put_u32(&builder->stretches, (uint32_t)builder->keys.count);
    for (size_t i = 0; i < builder->keys.count; i++)
        buf_put_u32(&builder->stretches, builder->keys.items[i]);
    builder->end = end;
    builder->keys.count = builder->last_map.len = 0;
}

enum log_status summary_build(struct summary_builder *builder, struct event_stream *stream,
                              uint64_t until_bytes, struct error *err)
{
    enum log_status status = LOG_OK;
    while (stream->read_bytes < until_bytes &&
           (status = event_stream_next(stream, err)) == LOG_OK) {
        if (!add_from_stream(builder, stream, err))
            return LOG_DAMAGED;
        if (is_long_enough(builder, stream->reader.offset) && event_stream_is_between_txns(stream))
            close_stretch(builder, stream->reader.offset);
    }
    if (status == LOG_END && stream->reader.offset > builder->end)
        close_stretch(builder, stream->reader.offset);
    return status;
}

bool summary_add_event(struct summary_builder *builder, const struct binlog_event *event,
                       uint64_t txn_start)
{
    if (txn_start != builder->txn_start && is_long_enough(builder, txn_start))
        close_stretch(builder, txn_start);
    builder->txn_start = txn_start;
    uint8_t type = event_type(event->bytes);
    if (event->held < event->size || builder->keys.count > LIVE_KEYS_MAX)
        return false;
    if (type == EVENT_TABLE_MAP)
        return add_map(builder, event);
    if (event_query_is(event, "BEGIN"))
        return true;
    struct logged_query query;
    if (type != EVENT_QUERY || !query_parse(type, event_body(event), &query))
        return false;
    add_query(builder, &query);
    return true;
}

void summary_builder_free(struct summary_builder *builder)
{
    buf_free(&builder->stretches);
    buf_free(&builder->last_map);
    free(builder->keys.items);
}

/* The file is its format, the stretches, and a CRC32 of both. */

bool summary_save(const char *path, const struct buf *stretches, struct error *err)
{
    struct buf content = {0};
    buf_put_u8(&content, SUMMARY_FORMAT);
    buf_put(&content, stretches->data, stretches->len);
    buf_put_u32(&content, libdeflate_crc32(0, content.data, content.len));
    bool ok = disk_replace(path, content.data, content.len, err);
    buf_free(&content);
    return ok;
}

void summary_load(const char *path, struct buf *stretches)
{
    struct error ignored;
    if (disk_load(path, SUMMARY_FILE_MAX, stretches, &ignored) &&
        stretches->len > sizeof(uint32_t) && stretches->data[0] == SUMMARY_FORMAT &&
        libdeflate_crc32(0, stretches->data, stretches->len) == CRC32_RESIDUE) {
        stretches->len -= sizeof(uint32_t);
        buf_consume(stretches, 1);
    } else {
        stretches->len = 0;
    }
}
