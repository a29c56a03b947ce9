/* Turns events into items, and parses each distinct table map once. */
#include "changes/reader.h"

#include "common/mem.h"

#include <inttypes.h>
#include <search.h>

/* Between transactions the parsed maps are dropped above this, unless the caller keeps them. */
#define TABLE_BYTES_USUAL (8 * MIB)
#define TABLE_BYTES_MAX (32 * MIB)
#define SLOTS_MAX 4096
/* The id of the empty row event with which a server may end a statement. */
#define NO_TABLE_ID 0xffffff

/* Tables */

static int compare_maps(const void *a, const void *b)
{
    const struct reader *one = a, *other = b;
    if (one->left != other->left)
        return one->left < other->left ? -1 : 1;
    return memcmp(one->at, other->at, one->left);
}

static void mapped_table_free(void *arg)
{
    struct mapped_table *table = arg;
    row_table_free(table->logged);
    row_table_free(table->defined);
    free(table->why_undefined);
    free(table->full_name);
    free(table);
}

static void forget_tables(struct change_reader *reader)
{
    tdestroy(reader->tables, mapped_table_free);
    reader->tables = reader->last_mapped = NULL;
    reader->table_bytes = 0;
}

static struct mapped_table *add_table(struct change_reader *reader, struct reader map,
                                      struct error *err)
{
    struct row_table *logged = row_table_parse(reader->flavour, map, err);
    if (!logged)
        return NULL;
    struct mapped_table *table = xmalloc(sizeof *table + map.left);
    *table =
        (struct mapped_table){.map = reader_over(memcpy(table + 1, map.at, map.left), map.left),
                              .full_name = xasprintf("%s.%s", logged->database, logged->name),
                              .logged = logged};
    table->is_wanted = change_filter_has_table(reader->filter, table->full_name);
    reader->table_bytes +=
        2 * (sizeof *table + map.left + logged->column_count * sizeof *logged->columns);
    void *node UNUSED = must_exist(tsearch(table, &reader->tables, compare_maps));
    return table;
}

static struct mapped_table *table_of(struct change_reader *reader, struct reader map,
                                     struct error *err)
{
    if (reader->last_mapped && compare_maps(reader->last_mapped, &map) == 0)
        return reader->last_mapped;
    struct mapped_table **known = tfind(&map, &reader->tables, compare_maps);
    if (!known && reader->table_bytes > TABLE_BYTES_MAX) {
        error_set(err, 0, "the maps of so many tables take more than %zu MiB",
                  TABLE_BYTES_MAX / MIB);
        return NULL;
    }
    return reader->last_mapped = known ? *known : add_table(reader, map, err);
}

static bool take_map(struct change_reader *reader, struct error *err)
{
    struct reader body;
    if (!event_stream_body(&reader->stream, &body, err))
        return false;
    uint64_t id = read_uint(&body, TABLE_ID_SIZE);
    struct mapped_table *table = table_of(reader, body, err);
    if (!table ||
        (reader->slot_count == SLOTS_MAX && !fail(err, "a statement has too many tables")))
        return event_stream_fail(&reader->stream, err);
    if (reader->slot_count == reader->slot_capacity)
        reader->slots = array_grow(reader->slots, &reader->slot_capacity, reader->slot_count + 1,
                                   sizeof *reader->slots);
    reader->slots[reader->slot_count++] = (struct table_slot){id, table};
    return true;
}

static bool take_rows(struct change_reader *reader, struct error *err)
{
    struct reader body = event_body(&reader->stream.event);
    uint64_t id = read_uint(&body, TABLE_ID_SIZE);
    size_t at = reader->slot_count;
    while (at > 0 && reader->slots[at - 1].id != id)
        at--;
    if (read_u16(&body) & ROWS_END_STATEMENT)
        reader->slot_count = 0;
    if (at == 0)
        return id == NO_TABLE_ID || fail(err, "no map names its table") ||
               event_stream_fail(&reader->stream, err);
    reader->table = reader->slots[at - 1].table;
    reader->item = ITEM_ROWS;
    return true;
}

/* Other events */

static void begin_txn(struct change_reader *reader)
{
    const struct txn *txn = &reader->stream.tracker.txn;
    if (!txn->has_gtid || !change_filter_has_txn(reader->filter, &txn->gtid)) {
        reader->stream.is_skipping = true;
        return;
    }
    if (reader->table_bytes > TABLE_BYTES_USUAL && !reader->keeps_tables)
        forget_tables(reader);
    const struct binlog_event *event = &reader->stream.event;
    reader->txn =
        (struct read_txn){txn->gtid, binlog_file_position(reader->file, txn->start), txn->time,
                          event_server_id(event->bytes), event_read_gtid_thread(event)};
    reader->slot_count = 0;
    reader->item = ITEM_BEGIN;
}

static bool take_query(struct change_reader *reader, struct error *err)
{
    if (!event_stream_query(&reader->stream, &reader->query, err))
        return false;
    reader->txn.thread_id = reader->query.thread_id;
    reader->query_kind = query_kind_of(reader->query.text);
    reader->item = ITEM_QUERY;
    return true;
}

static void take_annotation(struct change_reader *reader, uint8_t type)
{
    reader->query.text = event_body(&reader->stream.event);
    if (type == EVENT_ROWS_QUERY)
        read_u8(&reader->query.text); /* a length too short to be of use */
    reader->item = ITEM_ANNOTATION;
}

static bool changes_nothing(uint8_t type)
{
    return type == EVENT_XID || type == EVENT_INTVAR || type == EVENT_RAND ||
           type == EVENT_USER_VAR || type == EVENT_APPEND_BLOCK || type == EVENT_DELETE_FILE ||
           type == EVENT_BEGIN_LOAD_QUERY || type == EVENT_IGNORABLE ||
           type == EVENT_TRANSACTION_CONTEXT || type == EVENT_VIEW_CHANGE ||
           type == EVENT_TRANSACTION_PAYLOAD || type == EVENT_XA_PREPARE;
}

static bool take_event(struct change_reader *reader, struct error *err)
{
    const struct binlog_event *event = &reader->stream.event;
    uint8_t type = event_type(event->bytes);
    if (type == EVENT_TABLE_MAP)
        return take_map(reader, err);
    if (event_has_rows(type) && type != EVENT_ROWS_FRAGMENT)
        return take_rows(reader, err);
    if (event_is_query(type))
        return take_query(reader, err);
    struct reader body = event_body(event);
    if (type == EVENT_ANNOTATE_ROWS || type == EVENT_ROWS_QUERY)
        take_annotation(reader, type);
    else if (type == EVENT_XA_PREPARE && !read_u8(&body)) /* or else it commits in one phase */
        reader->item = ITEM_XA_PREPARE;
    else if (!changes_nothing(type))
        reader->item = ITEM_UNKNOWN;
    return true;
}

enum log_status change_reader_next(struct change_reader *reader, struct error *err)
{
    struct event_stream *stream = &reader->stream;
    bool is_first = event_stream_is_between_txns(stream);
    enum log_status status = event_stream_next(stream, err);
    reader->item = ITEM_NOTHING;
    if (status != LOG_OK)
        return status;
    if (is_first)
        begin_txn(reader);
    else if (!stream->is_skipping && !take_event(reader, err))
        return LOG_DAMAGED;
    reader->ends_txn = !stream->is_skipping && event_stream_is_between_txns(stream);
    return LOG_OK;
}

/* A server logs the id in one form, at the statement's end: X'..',X'..',n. */
struct reader change_reader_xid(const struct change_reader *reader)
{
    struct reader text = reader->query.text;
    const uint8_t *quote = memchr(text.at, '\'', text.left);
    return quote ? reader_over(quote, text.left - (size_t)(quote - text.at)) : text;
}

void change_reader_seek(struct change_reader *reader, const struct binlog_handle *handle,
                        uint64_t from, uint64_t to)
{
    reader->file = binlog_handle_file(handle);
    reader->flavour = reader->file->header.flavour;
    event_stream_seek(&reader->stream, handle, from, to);
}

struct change_reader change_reader_new(const struct change_filter *filter, struct scratch_disk disk)
{
    return (struct change_reader){.filter = filter, .stream = event_stream_new(disk)};
}

void change_reader_free(struct change_reader *reader)
{
    forget_tables(reader);
    free(reader->slots);
    event_stream_free(&reader->stream);
}
