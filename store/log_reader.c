/* Reads the events and transactions of a binlog through a window, and verifies them. */
#include "store/log_reader.h"

#include "binlog/checksum_batch.h"
#include "common/mem.h"

#include <inttypes.h>

/* Reads start small, since most readers want one span, and double for those that go on. */
#define FIRST_READ (8 * KIB)
#define LARGEST_READ (256 * KIB)

struct log_reader log_reader_over(const struct binlog_handle *handle, uint64_t offset,
                                  uint64_t limit)
{
    const struct binlog_file *file = binlog_handle_file(handle);
    return (struct log_reader){.handle = handle,
                               .name = file->label,
                               .has_checksums = file->header.has_checksums,
                               .offset = offset,
                               .limit = limit,
                               .read_size = FIRST_READ};
}

void log_reader_free(struct log_reader *reader)
{
    buf_free(&reader->window);
}

/* Points at `size` bytes of the file. LOG_END if none of them is there, LOG_TORN if some are. */
static enum log_status view(struct log_reader *reader, uint64_t offset, size_t size,
                            const uint8_t **bytes, struct error *err)
{
    if (offset >= reader->limit)
        return LOG_END;
    if (size > reader->limit - offset)
        return LOG_TORN;
    struct buf *window = &reader->window;
    if (offset < reader->window_at || offset + size > reader->window_at + window->len) {
        size_t wanted = MIN(MAX(size, reader->read_size), reader->limit - offset);
        reader->read_size = MIN(reader->read_size * 2, LARGEST_READ);
        reader->window_at = offset;
        reader->checked.until = 0;
        window->len = 0;
        enum read_status status = binlog_read_some(
            reader->handle, offset, buf_reserve(window, wanted), wanted, &window->len, err);
        if (status != READ_OK)
            return status == READ_DAMAGED ? LOG_DAMAGED : LOG_UNAVAILABLE;
        /* A file that ends before a stated limit has lost bytes, even on a boundary. */
        if (window->len < size)
            return window->len || reader->limit != UINT64_MAX ? LOG_TORN : LOG_END;
    }
    *bytes = window->data + (offset - reader->window_at);
    return LOG_OK;
}

static enum log_status damaged(struct error *err, const char *cause)
{
    error_set(err, 0, "%s", cause);
    return LOG_DAMAGED;
}

/* Passes over all of the event, however large, and checks it if it has a checksum. */
static enum log_status verify(struct log_reader *reader, uint32_t size, struct error *err)
{
    struct event_checker checker = {.left = size};
    while (checker.left) {
        size_t piece = MIN(checker.left, LARGEST_READ);
        const uint8_t *bytes;
        enum log_status status =
            view(reader, reader->offset + size - checker.left, piece, &bytes, err);
        if (status != LOG_OK)
            return status == LOG_END ? LOG_TORN : status;
        event_checker_feed(&checker, bytes, piece);
    }
    if (reader->has_checksums && !event_checker_matches(&checker))
        return damaged(err, "the event has a wrong checksum");
    return LOG_OK;
}

/* Whether the event at the cursor, which starts in the window, has passed with its neighbours. */
static bool is_checked(struct log_reader *reader, uint32_t size)
{
    uint64_t offset = reader->offset;
    if (offset != reader->checked.from || offset >= reader->checked.until) {
        const struct buf *window = &reader->window;
        size_t at = offset - reader->window_at;
        reader->checked.until = offset + checksum_check_some(window->data + at, window->len - at);
    }
    reader->checked.from = offset + size;
    return offset < reader->checked.until;
}

static enum log_status load_event(struct log_reader *reader, struct binlog_event *event,
                                  struct error *err)
{
    const uint8_t *header;
    enum log_status status = view(reader, reader->offset, EVENT_HEADER_SIZE, &header, err);
    if (status != LOG_OK)
        return status;
    uint32_t size = event_size(header);
    if (!event_size_is_valid(size, reader->has_checksums))
        return damaged(err, "the event has an impossible size");
    if (!event_ends_at(header, reader->offset + size))
        return damaged(err, "the event's size and position disagree");

    status = reader->has_checksums && is_checked(reader, size) ? LOG_OK : verify(reader, size, err);
    if (status != LOG_OK)
        return status;
    *event = (struct binlog_event){NULL, size, MIN(size, EVENT_WHOLE_MAX), reader->has_checksums};
    status = view(reader, reader->offset, event->held, &event->bytes, err);
    return status == LOG_END ? LOG_TORN : status;
}

static enum log_status explain(const struct log_reader *reader, enum log_status status,
                               uint64_t offset, struct error *err)
{
    if (status == LOG_TORN)
        error_set(err, 0, "%s is cut short at offset %" PRIu64, reader->name, offset);
    else if (status == LOG_DAMAGED && !err->sys_errno)
        error_wrap(err, "%s is damaged at offset %" PRIu64, reader->name, offset);
    return status;
}

enum log_status log_read_event(struct log_reader *reader, struct binlog_event *event,
                               struct error *err)
{
    enum log_status status = load_event(reader, event, err);
    if (status != LOG_OK)
        return explain(reader, status, reader->offset, err);
    reader->offset += event->size;
    return LOG_OK;
}

enum log_status log_read_tracked(struct log_reader *reader, struct txn_tracker *tracker,
                                 struct binlog_event *event, struct error *err)
{
    uint64_t at = reader->offset;
    enum log_status status = log_read_event(reader, event, err);
    if (status == LOG_END && tracker->is_open)
        return explain(reader, LOG_TORN, at, err);
    if (status != LOG_OK || txn_track(tracker, event, err))
        return status;
    reader->offset = at;
    return explain(reader, LOG_DAMAGED, at, err);
}

enum log_status log_read_txn(struct log_reader *reader, struct txn *txn, struct error *err)
{
    uint64_t start = reader->offset;
    struct txn_tracker tracker = txn_tracker_at(start);
    enum log_status status;
    do {
        struct binlog_event event;
        status = log_read_tracked(reader, &tracker, &event, err);
    } while (status == LOG_OK && tracker.is_open);

    if (status == LOG_OK)
        *txn = tracker.txn;
    else
        reader->offset = start;
    return status;
}

/* Tries with the file's first `size` bytes. LOG_END if the header is longer. */
static enum log_status try_header(const struct binlog_handle *handle, uint8_t *bytes, size_t size,
                                  struct binlog_header *header, struct error *err)
{
    const char *label = binlog_handle_file(handle)->label;
    size_t got;
    enum read_status status = binlog_read_some(handle, 0, bytes, size, &got, err);
    if (status != READ_OK)
        return status == READ_DAMAGED ? LOG_DAMAGED : LOG_UNAVAILABLE;
    enum parse_status parsed = binlog_header_parse(bytes, got, header, err);
    if (parsed == PARSE_OK)
        return LOG_OK;
    if (parsed == PARSE_MALFORMED) {
        error_wrap(err, "%s is damaged at offset 0", label);
        return LOG_DAMAGED;
    }
    if (got == size)
        return LOG_END;
    error_set(err, 0, "%s is cut short at offset %zu, inside its header", label, got);
    return LOG_TORN;
}

enum log_status log_read_header(const struct binlog_handle *handle, struct binlog_header *header,
                                struct error *err)
{
    enum log_status status = LOG_END;
    for (size_t size = 4 * KIB; status == LOG_END; size *= 4) {
        uint8_t *bytes = xmalloc(size);
        status = try_header(handle, bytes, size, header, err);
        free(bytes);
    }
    return status;
}
