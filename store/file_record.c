/* Encodes and decodes the records of finished files, and the purge mark. */
#include "store/file_record.h"

#include "common/mem.h"

#include <inttypes.h>
#include <stdio.h>

#define FILE_RECORD_VERSION 1
#define PURGE_MARK_VERSION 1
#define PURGE_MARK_KEY "purge/mark"

/* Where the file's bytes are. Each kind of storage has its number. */
enum place { PLACE_LOCAL = 1, PLACE_ARCHIVE = 2 };

enum record_flag {
    FLAG_MYSQL = 0x01,
    FLAG_CHECKSUMS = 0x02,
    FLAG_ENCRYPTED = 0x04,
    FLAG_FOLLOWS_RESTART = 0x08,
    FLAG_PREDATES_GTIDS = 0x10,
    FLAG_SIZE_GUESSED = 0x20,
};

static struct file_key prefix_of(uint32_t timeline)
{
    struct file_key key;
    snprintf(key.text, sizeof key.text, FILE_RECORD_PREFIX "%" PRIu32 "/", timeline);
    return key;
}

struct file_key file_key_under(const char *prefix, struct log_position file)
{
    struct file_key key;
    snprintf(key.text, sizeof key.text, "%s%" PRIu32 "/%" PRIu32, prefix, file.timeline, file.file);
    return key;
}

struct file_key file_record_key(struct log_position file)
{
    return file_key_under(FILE_RECORD_PREFIX, file);
}

static uint8_t flags_of(const struct binlog_header *header)
{
    return (header->flavour == FLAVOUR_MYSQL ? FLAG_MYSQL : 0) |
           (header->has_checksums ? FLAG_CHECKSUMS : 0) |
           (header->was_encrypted ? FLAG_ENCRYPTED : 0) |
           (header->follows_restart ? FLAG_FOLLOWS_RESTART : 0) |
           (header->predates_gtids ? FLAG_PREDATES_GTIDS : 0);
}

static void encode(const struct binlog_file *file, const struct archived_copy *copy,
                   int64_t closed_at, bool is_size_guessed, struct buf *value)
{
    const struct binlog_header *header = &file->header;
    buf_put_u64(value, file->size);
    buf_put_u8(value, FILE_RECORD_VERSION);
    buf_put_u8(value, copy ? PLACE_ARCHIVE : PLACE_LOCAL);
    buf_put_u8(value, flags_of(header) | (is_size_guessed ? FLAG_SIZE_GUESSED : 0));
    buf_put(value, file->name, strlen(file->name) + 1);
    buf_put_u64(value, (uint64_t)closed_at);
    buf_put(value, header->version, strlen(header->version) + 1);
    buf_put_u32(value, header->server_id);
    buf_put_u32(value, header->time);
    buf_put_u32(value, header->format_size);
    buf_put_u64(value, header->end);
    gtid_set_encode(header->opening, value);
    if (copy)
        archived_copy_encode(copy, value);
}

void file_record_encode_archived(const struct binlog_file *file, const struct archived_copy *copy,
                                 struct buf *value)
{
    encode(file, copy, file->closed_at, false, value);
}

void file_record_put(struct state_batch *batch, const struct binlog_file *file, int64_t closed_at,
                     bool is_size_guessed)
{
    struct buf value = {0};
    encode(file, file->archived, closed_at, is_size_guessed, &value);
    state_put(batch, file_record_key(binlog_file_position(file, 0)).text, value.data, value.len);
    buf_free(&value);
}

void file_record_delete(struct state_batch *batch, struct log_position file)
{
    state_delete(batch, file_record_key(file).text);
}

static bool read_header(struct reader *in, uint8_t flags, struct binlog_header *header,
                        struct error *err)
{
    header->flavour = flags & FLAG_MYSQL ? FLAVOUR_MYSQL : FLAVOUR_MARIADB;
    header->has_checksums = flags & FLAG_CHECKSUMS;
    header->was_encrypted = flags & FLAG_ENCRYPTED;
    header->follows_restart = flags & FLAG_FOLLOWS_RESTART;
    header->predates_gtids = flags & FLAG_PREDATES_GTIDS;
    text_copy(header->version, sizeof header->version, read_cstring(in));
    header->server_id = read_u32(in);
    header->time = read_u32(in);
    header->format_size = read_u32(in);
    header->end = read_u64(in);
    header->opening = gtid_set_new(header->flavour);
    return gtid_set_decode(header->opening, in, err);
}

bool file_record_decode(struct reader in, struct file_record *record, struct error *err)
{
    record->size = read_u64(&in);
    if (!in.failed && in.left == 0)
        return true;
    uint8_t version = read_u8(&in), place = read_u8(&in), flags = read_u8(&in);
    if (!in.failed &&
        (version != FILE_RECORD_VERSION || (place != PLACE_LOCAL && place != PLACE_ARCHIVE)))
        return fail(err, "a newer release of binrelay has written it; use that release");
    record->is_size_guessed = flags & FLAG_SIZE_GUESSED;
    record->name = xstrdup(read_cstring(&in));
    record->closed_at = (int64_t)read_u64(&in);
    const struct binlog_header *header = &record->header;
    uint32_t number;
    if (!read_header(&in, flags, &record->header, err))
        return false;
    if (place == PLACE_ARCHIVE && !(record->archived = archived_copy_decode(&in, header->flavour)))
        in.failed = true;
    return (!in.failed && binlog_name_parse(record->name, &number) && number == record->number &&
            header->format_size <= EVENT_WHOLE_MAX && header->end <= record->size) ||
           fail(err, "it is malformed");
}

void file_record_clear(struct file_record *record)
{
    free(record->name);
    gtid_set_free(record->header.opening);
    archived_copy_free(record->archived);
}

struct record_loader {
    struct file_records *records;
    struct error *err;
    bool ok;
};

static bool load_record(void *arg, const char *key, struct reader value)
{
    struct record_loader *loader = arg;
    struct file_records *records = loader->records;
    records->items =
        array_grow(records->items, &records->capacity, records->count + 1, sizeof *records->items);
    struct file_record *record = &records->items[records->count++];
    *record = (struct file_record){.number = (uint32_t)strtoul(strrchr(key, '/') + 1, NULL, 10)};
    loader->ok = file_record_decode(value, record, loader->err) ||
                 fail_wrap(loader->err, "cannot use the state's record '%s'", key);
    return loader->ok;
}

static int by_number(const void *a, const void *b)
{
    const struct file_record *first = a, *second = b;
    return (first->number > second->number) - (first->number < second->number);
}

bool file_records_load(struct file_records *records, struct state *state, uint32_t timeline,
                       struct error *err)
{
    struct record_loader loader = {records, err, true};
    state_scan(state, prefix_of(timeline).text, load_record, &loader);
    if (records->count)
        qsort(records->items, records->count, sizeof *records->items, by_number);
    return loader.ok;
}

void file_records_free(struct file_records *records)
{
    for (size_t i = 0; i < records->count; i++)
        file_record_clear(&records->items[i]);
    free(records->items);
}

void purge_mark_put(struct state_batch *batch, struct log_position last)
{
    struct buf value = {0};
    buf_put_u8(&value, PURGE_MARK_VERSION);
    buf_put_u32(&value, last.timeline);
    buf_put_u32(&value, last.file);
    state_put(batch, PURGE_MARK_KEY, value.data, value.len);
    buf_free(&value);
}

void purge_mark_delete(struct state_batch *batch)
{
    state_delete(batch, PURGE_MARK_KEY);
}

/* Timeline 0 if there is no mark. */
static struct log_position read_purge_mark(struct state *state)
{
    struct buf value = {0};
    struct log_position last = {0};
    if (state_get(state, PURGE_MARK_KEY, &value)) {
        struct reader in = reader_over(value.data, value.len);
        bool is_known = read_u8(&in) == PURGE_MARK_VERSION;
        last.timeline = is_known ? read_u32(&in) : 0;
        last.file = read_u32(&in);
    }
    buf_free(&value);
    return last;
}

bool purge_mark_exists(struct state *state)
{
    return read_purge_mark(state).timeline != 0;
}

/* A purge removes its mark together with the records, so the mark must be read first. */
bool file_is_lost(struct state *state, struct log_position file)
{
    file.offset = 0;
    if (log_position_compare(file, read_purge_mark(state)) <= 0)
        return false;
    struct buf value = {0};
    bool is_recorded = state_get(state, file_record_key(file).text, &value);
    buf_free(&value);
    return is_recorded;
}

bool file_is_archived(struct state *state, struct log_position file)
{
    struct buf value = {0};
    struct file_record record = {.number = file.file};
    struct error ignored;
    bool is_archived = state_get(state, file_record_key(file).text, &value) &&
                       file_record_decode(reader_over(value.data, value.len), &record, &ignored) &&
                       record.archived;
    file_record_clear(&record);
    buf_free(&value);
    return is_archived;
}
