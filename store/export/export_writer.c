/* Copies transactions into new binlog files, with new positions and checksums. */
#include "store/export/export_writer.h"

#include "common/disk.h"
#include "common/mem.h"
#include "store/log_reader.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <unistd.h>

#define WRITE_SIZE MIB
#define MYSQL_FLAG_IGNORABLE 0x80

struct export_writer {
    char *folder;
    uint32_t count; /* of files begun */
    bool is_finished;

    const struct binlog_file *source; /* of the open file */
    struct log_reader reader;
    char *path;
    int fd;
    uint64_t flushed;
    struct buf pending;
};

static char *path_of(const struct export_writer *writer, uint32_t number, const char *suffix)
{
    return xasprintf("%s/" EXPORT_NAME ".%06" PRIu32 "%s", writer->folder, number, suffix);
}

static bool check_empty(const char *path, struct error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return fail_errno(err, "cannot read the folder %s", path);
    size_t entries = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        entries += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return entries == 0 ||
           fail(err, "the folder %s is not empty; name a new or an empty one", path);
}

struct export_writer *export_writer_new(const char *folder, struct error *err)
{
    if (!disk_make_folder(folder, err) || !check_empty(folder, err))
        return NULL;
    struct export_writer *writer = xmalloc(sizeof *writer);
    *writer = (struct export_writer){.folder = xstrdup(folder), .fd = -1};
    return writer;
}

static bool flush(struct export_writer *writer, struct error *err)
{
    struct buf *pending = &writer->pending;
    bool ok =
        disk_write(writer->fd, writer->path, pending->data, pending->len, writer->flushed, err);
    writer->flushed += pending->len;
    pending->len = 0;
    return ok;
}

static uint32_t position_after(const struct export_writer *writer, size_t size)
{
    return (uint32_t)(writer->flushed + writer->pending.len + size);
}

static void close_file(struct export_writer *writer)
{
    if (writer->fd >= 0)
        close(writer->fd);
    writer->fd = -1;
    log_reader_free(&writer->reader);
    free(writer->path);
    writer->path = NULL;
}

static bool end_file(struct export_writer *writer, struct error *err)
{
    bool ok = writer->fd < 0 || (flush(writer, err) && disk_sync(writer->fd, writer->path, err));
    close_file(writer);
    return ok;
}

/* Appends the bytes of the source from `from` to `to`, and adds them to *crc. */
static bool copy_bytes(struct export_writer *writer, uint64_t from, uint64_t to, uint32_t *crc,
                       struct error *err)
{
    for (size_t size; from < to; from += size) {
        size = MIN(to - from, WRITE_SIZE);
        if (writer->pending.len >= WRITE_SIZE && !flush(writer, err))
            return false;
        uint8_t *bytes = buf_reserve(&writer->pending, size);
        if (binlog_read(writer->reader.handle, from, bytes, size, err) != READ_OK)
            return false;
        *crc = libdeflate_crc32(*crc, bytes, size);
        writer->pending.len += size;
    }
    return true;
}

static bool put_header(struct export_writer *writer, const struct gtid_set *opening,
                       struct error *err)
{
    const struct binlog_header *header = &writer->source->header;
    struct buf *out = &writer->pending;
    uint32_t unused = 0;
    if (!copy_bytes(writer, 0, BINLOG_MAGIC_SIZE + header->format_size, &unused, err))
        return false;
    uint8_t *format = out->data + BINLOG_MAGIC_SIZE;
    format[EVENT_FLAGS_AT] &= (uint8_t)~EVENT_FLAG_IN_USE;
    event_set_checksum(format, header->format_size);

    bool is_mysql = header->flavour == FLAVOUR_MYSQL;
    struct buf body = {0};
    gtid_set_put_wire(opening, &body);
    size_t size = EVENT_HEADER_SIZE + body.len + (header->has_checksums ? EVENT_CHECKSUM_SIZE : 0);
    size_t begun_at = event_begin(
        out, (struct event_draft){.type = is_mysql ? EVENT_PREVIOUS_GTIDS : EVENT_GTID_LIST,
                                  .time = header->time,
                                  .server_id = header->server_id,
                                  .log_pos = position_after(writer, size),
                                  .flags = is_mysql ? MYSQL_FLAG_IGNORABLE : 0});
    buf_put(out, body.data, body.len);
    event_finish(out, begun_at, header->has_checksums);
    buf_free(&body);
    return true;
}

static bool begin_file(struct export_writer *writer, const struct binlog_handle *source,
                       const struct gtid_set *opening, struct error *err)
{
    writer->source = binlog_handle_file(source);
    writer->reader = log_reader_over(source, 0, writer->source->size);
    writer->path = path_of(writer, ++writer->count, DISK_UNFINISHED_SUFFIX);
    writer->flushed = 0;
    writer->fd = open(writer->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return writer->fd >= 0 ? put_header(writer, opening, err)
                           : fail_errno(err, "cannot create %s", writer->path);
}

static bool copy_event(struct export_writer *writer, struct error *err)
{
    uint64_t start = writer->reader.offset;
    struct binlog_event event;
    if (log_read_event(&writer->reader, &event, err) != LOG_OK)
        return false;
    uint32_t content = event.size - (event.has_checksum ? EVENT_CHECKSUM_SIZE : 0);
    uint32_t held = MIN(event.held, content);
    uint32_t end = position_after(writer, event.size);
    buf_put(&writer->pending, event.bytes, held);
    uint8_t *copy = writer->pending.data + writer->pending.len - held;
    save_u32(copy + EVENT_LOG_POS_AT, end);
    uint32_t crc = libdeflate_crc32(0, copy, held);
    if (!copy_bytes(writer, start + held, start + content, &crc, err))
        return false;
    if (event.has_checksum)
        buf_put_u32(&writer->pending, crc);
    return writer->pending.len < WRITE_SIZE || flush(writer, err);
}

static bool move_to(struct export_writer *writer, const struct binlog_handle *file,
                    const struct txn *txn, const struct gtid_set *before, struct error *err)
{
    bool ok = binlog_handle_file(file) == writer->source ||
              (end_file(writer, err) && begin_file(writer, file, before, err));
    writer->reader.offset = txn->start;
    return ok;
}

bool export_writer_add(struct export_writer *writer, const struct binlog_handle *file,
                       const struct txn *txn, const struct gtid_set *before, struct error *err)
{
    bool ok = move_to(writer, file, txn, before, err);
    while (ok && writer->reader.offset < txn->end)
        ok = copy_event(writer, err);
    return ok;
}

static void put_query(struct export_writer *writer, const struct binlog_event *like,
                      const char *text)
{
    enum { EMPTY_FIELDS = 14 }; /* no thread, duration, error, status or database */
    size_t size = EVENT_HEADER_SIZE + EMPTY_FIELDS + strlen(text) +
                  (like->has_checksum ? EVENT_CHECKSUM_SIZE : 0);
    size_t begun_at = event_begin(
        &writer->pending,
        (struct event_draft){EVENT_QUERY, event_time(like->bytes), event_server_id(like->bytes),
                             position_after(writer, size), EVENT_FLAG_SUPPRESS_USE});
    buf_put_zeros(&writer->pending, EMPTY_FIELDS);
    buf_put_text(&writer->pending, text);
    event_finish(&writer->pending, begun_at, like->has_checksum);
}

bool export_writer_add_empty(struct export_writer *writer, const struct binlog_handle *file,
                             const struct txn *txn, const struct gtid_set *before,
                             struct error *err)
{
    struct buf *out = &writer->pending;
    struct binlog_event event;
    struct txn_opening opening;
    if (!move_to(writer, file, txn, before, err) ||
        log_read_event(&writer->reader, &event, err) != LOG_OK ||
        !event_read_gtid(&event, &opening, err))
        return false;
    size_t start = out->len;
    uint32_t end = position_after(writer, event.held);
    buf_put(out, event.bytes, event.held);
    put_query(writer, &event, "BEGIN");
    put_query(writer, &event, "COMMIT");
    save_u32(out->data + start + EVENT_LOG_POS_AT, end);
    event_shorten_txn(out->data + start, &opening, out->len - start);
    if (event.has_checksum)
        event_set_checksum(out->data + start, event.held);
    return out->len < WRITE_SIZE || flush(writer, err);
}

bool export_writer_finish(struct export_writer *writer, uint32_t *file_count, struct error *err)
{
    bool ok = end_file(writer, err);
    for (uint32_t number = 1; ok && number <= writer->count; number++) {
        char *unfinished = path_of(writer, number, DISK_UNFINISHED_SUFFIX);
        char *path = path_of(writer, number, "");
        ok = rename(unfinished, path) == 0 || fail_errno(err, "cannot create %s", path);
        free(path);
        free(unfinished);
    }
    *file_count = writer->count;
    writer->is_finished = ok && disk_sync_folder(writer->folder, err);
    return writer->is_finished;
}

static void remove_file(const struct export_writer *writer, uint32_t number, const char *suffix)
{
    char *path = path_of(writer, number, suffix);
    unlink(path);
    free(path);
}

void export_writer_free(struct export_writer *writer)
{
    if (!writer)
        return;
    close_file(writer);
    for (uint32_t number = 1; !writer->is_finished && number <= writer->count; number++) {
        remove_file(writer, number, DISK_UNFINISHED_SUFFIX);
        remove_file(writer, number, "");
    }
    buf_free(&writer->pending);
    free(writer->folder);
    free(writer);
}
