/*
 * The events of a stored binlog as they would be without compression, for readers that look into
 * them. An event of any size can be had whole, and the heap stays bounded. It blocks.
 */
#pragma once

#include "binlog/query.h"
#include "binlog/rows/expand.h"
#include "binlog/rows/rows.h"
#include "store/log_reader.h"

struct event_stream {
    struct binlog_event event; /* the present one */
    uint64_t offset;           /* where it starts, or the compressed transaction that holds it */
    struct txn_tracker tracker;
    uint64_t read_bytes; /* so far, compressed or not, by which a caller can slice its work */
    bool is_skipping; /* the caller sets it for the rest of a transaction that it has no use for */

    struct log_reader reader;
    struct payload_reader payload;
    struct scratch large, expanded;
};

struct event_stream event_stream_new(struct scratch_disk disk);
void event_stream_free(struct event_stream *stream);
/* `from` lies between transactions. The handle is borrowed. */
void event_stream_seek(struct event_stream *stream, const struct binlog_handle *handle,
                       uint64_t from, uint64_t to);
MUST_CHECK enum log_status event_stream_next(struct event_stream *stream, struct error *err);

static inline bool event_stream_is_between_txns(const struct event_stream *stream)
{
    return !stream->tracker.is_open && !stream->payload.left;
}

/* The present event, decoded. The results are valid until the next event. Errors name its place. */

MUST_CHECK bool event_stream_body(struct event_stream *stream, struct reader *body,
                                  struct error *err);
MUST_CHECK bool event_stream_query(struct event_stream *stream, struct logged_query *query,
                                   struct error *err);
MUST_CHECK bool event_stream_rows(struct event_stream *stream, struct rows_event *rows,
                                  struct error *err);
/* Puts the present event's place in front of the error, and gives false. */
bool event_stream_fail(const struct event_stream *stream, struct error *err);
