/* Reads on through compressed transactions, and loads or expands an event when it is asked for. */
#include "store/events/event_stream.h"

#include <inttypes.h>

struct event_stream event_stream_new(struct scratch_disk disk)
{
    return (struct event_stream){
        .payload.room.disk = disk, .large.disk = disk, .expanded.disk = disk};
}

void event_stream_free(struct event_stream *stream)
{
    log_reader_free(&stream->reader);
    payload_free(&stream->payload);
    scratch_free(&stream->large);
    scratch_free(&stream->expanded);
}

void event_stream_seek(struct event_stream *stream, const struct binlog_handle *handle,
                       uint64_t from, uint64_t to)
{
    log_reader_free(&stream->reader);
    stream->reader = log_reader_over(handle, from, to);
    stream->tracker = txn_tracker_at(from);
    stream->payload.left = 0;
}

bool event_stream_fail(const struct event_stream *stream, struct error *err)
{
    return fail_wrap(err, "cannot read the event at offset %" PRIu64 " of %s", stream->offset,
                     stream->reader.name);
}

bool event_stream_body(struct event_stream *stream, struct reader *body, struct error *err)
{
    struct binlog_event *event = &stream->event;
    if (event->held < event->size) {
        uint8_t *whole = scratch_take(&stream->large, event->size, err);
        if (!whole ||
            binlog_read(stream->reader.handle, stream->offset, whole, event->size, err) != READ_OK)
            return event_stream_fail(stream, err);
        event->bytes = whole;
        event->held = event->size;
    }
    *body = event_body(event);
    return true;
}

static bool open_payload(struct event_stream *stream, struct error *err)
{
    struct reader body;
    return event_stream_body(stream, &body, err) &&
           (payload_begin(&stream->payload, body, err) || event_stream_fail(stream, err));
}

enum log_status event_stream_next(struct event_stream *stream, struct error *err)
{
    enum log_status status = LOG_OK;
    if (stream->payload.left) {
        if (!payload_next(&stream->payload, &stream->event, err)) {
            event_stream_fail(stream, err);
            return LOG_DAMAGED;
        }
    } else {
        stream->is_skipping &= stream->tracker.is_open;
        stream->offset = stream->reader.offset;
        status = log_read_tracked(&stream->reader, &stream->tracker, &stream->event, err);
        if (status == LOG_OK && event_type(stream->event.bytes) == EVENT_TRANSACTION_PAYLOAD &&
            !stream->is_skipping && !open_payload(stream, err))
            return LOG_DAMAGED;
    }
    stream->read_bytes += stream->event.size;
    return status;
}

bool event_stream_query(struct event_stream *stream, struct logged_query *query, struct error *err)
{
    uint8_t type = event_type(stream->event.bytes);
    struct reader body;
    if (!event_stream_body(stream, &body, err))
        return false;
    return ((query_parse(type, body, query) || fail(err, "it is too short")) &&
            (type != EVENT_QUERY_COMPRESSED ||
             mariadb_expand(&query->text, &stream->expanded, err))) ||
           event_stream_fail(stream, err);
}

bool event_stream_rows(struct event_stream *stream, struct rows_event *rows, struct error *err)
{
    uint8_t type = event_type(stream->event.bytes);
    struct reader body;
    if (!event_stream_body(stream, &body, err))
        return false;
    if (!rows_event_parse(type, body, rows, err) ||
        (rows->is_compressed && !mariadb_expand(&rows->rows, &stream->expanded, err)))
        return event_stream_fail(stream, err);
    stream->read_bytes += rows->is_compressed ? rows->rows.left : 0;
    return true;
}
