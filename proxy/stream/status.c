/* Finds streams, and describes them for statements, metrics, retention and diffs. */
#include "proxy/stream/private.h"

#include <strings.h>

struct stream *streams_next(const struct streams *streams, const struct stream *previous)
{
    return previous ? TAILQ_NEXT(previous, link) : TAILQ_FIRST(&streams->all);
}

size_t streams_count(const struct streams *streams)
{
    return streams->count;
}

struct stream *streams_find(const struct streams *streams, uint32_t server_id, const char *uuid)
{
    struct stream *stream;
    TAILQ_FOREACH (stream, &streams->all, link) {
        const struct stream_request *request = &stream->request;
        bool matches =
            uuid && *uuid ? strcasecmp(request->uuid, uuid) == 0 : request->server_id == server_id;
        if (matches && stream->state != STREAM_ENDING)
            return stream;
    }
    return NULL;
}

const struct session *stream_session(const struct stream *stream)
{
    return stream->session;
}

const struct streams_stats *streams_stats(const struct streams *streams)
{
    return &streams->stats;
}

bool stream_is_throttled(const struct stream *stream)
{
    return stream->share.is_waiting;
}

static const char *state_name(const struct stream *stream)
{
    if (stream->state == STREAM_ENDING)
        return "ending";
    if (stream->wait == WAIT_HOLD)
        return "held";
    if (stream->admission.position == POSITION_AHEAD)
        return "waiting for relay";
    if (stream->state == STREAM_ADMITTING)
        return "starting";
    if (stream_is_throttled(stream))
        return "throttled";
    bool has_sent_all = stream->wait == WAIT_LOG && !output_is_blocked(&stream->output);
    return has_sent_all ? "following" : "catching up";
}

struct stream_status stream_status(const struct stream *stream)
{
    const struct store *store = stream->streams->host.store;
    const struct copier *copier = &stream->cursor.copier;
    struct stream_status status = {
        .session = stream->session,
        .server_id = stream->request.server_id,
        .uuid = stream->request.uuid,
        .state = state_name(stream),
        .by_gtid = stream->filter != NULL,
        .is_semi_sync = stream->request.is_semi_sync,
        .file = copier->file ? copier->file->name : "",
        .position = stream_next_position(stream),
        .bytes_sent = stream->output.bytes_sent,
        .link_bytes = stream->link_bytes,
    };
    if (!copier->file)
        return status;
    status.bytes_behind = store_bytes_after(store, status.position) + stream->output.unsent.len;
    uint32_t newest = store_last_event_time(store);
    uint32_t reached = copier->last_time ? copier->last_time : copier->file->header.time;
    status.seconds_behind = status.bytes_behind && newest > reached ? newest - reached : 0;
    return status;
}

struct log_position stream_next_position(const struct stream *stream)
{
    const struct copier *copier = &stream->cursor.copier;
    return copier->file ? binlog_file_position(copier->file, copier->offset)
                        : (struct log_position){0};
}

const struct gtid_set *stream_gtids(const struct stream *stream)
{
    return stream->filter ? stream->filter->position : NULL;
}

bool stream_last_gtid(const struct stream *stream, struct gtid *gtid)
{
    *gtid = stream->cursor.copier.last_gtid;
    return stream->cursor.copier.has_last_gtid;
}
