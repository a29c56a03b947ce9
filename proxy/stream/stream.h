/* Binlog dumps: each is a cursor in the store, a filter, and a socket. private.h has the map. */
#pragma once

#include "common/histogram.h"
#include "proxy/stream/host.h"
#include "proxy/stream/request.h"

struct session;
struct stream;
struct streams;

MUST_CHECK struct streams *streams_new(struct stream_host host);
/* After every session has closed. */
void streams_free(struct streams *streams);
/* After the configuration has been replaced. */
void streams_reload(struct streams *streams);

/*
 * Serves a COM_BINLOG_DUMP or COM_BINLOG_DUMP_GTID packet, its command byte included. The stream
 * takes over the session's socket, answers errors itself, and closes the session at its end.
 */
void stream_start(struct streams *streams, struct session *session, struct reader packet,
                  struct session_variables variables);

/* The primary has said what it holds, or could not be asked. */
void streams_primary_seen(struct streams *streams);

/* Starting from NULL, gives each stream and then NULL. Keep no pointer across turns. */
struct stream *streams_next(const struct streams *streams, const struct stream *previous);
size_t streams_count(const struct streams *streams);
/* NULL unless the session is streaming. */
struct stream *stream_of(const struct session *session);
const struct session *stream_session(const struct stream *stream);
/* The stream of the replica with this uuid, or without one (NULL or "") this server id. */
struct stream *streams_find(const struct streams *streams, uint32_t server_id, const char *uuid);

struct stream_status {
    struct session *session;
    uint32_t server_id;
    const char *uuid; /* the replica's, or "" */
    /* starting, waiting for relay, catching up, throttled, following, held, ending */
    const char *state;
    bool by_gtid, is_semi_sync;
    const char *file;             /* "" while it has none */
    struct log_position position; /* of the next event to send; all zero while it has none */
    uint64_t bytes_behind, seconds_behind, bytes_sent;
    uint64_t link_bytes; /* those sent, after compression */
};
struct stream_status stream_status(const struct stream *stream);
/* Whether it waits for its user's max_rate. */
bool stream_is_throttled(const struct stream *stream);
/* Where the first transaction that it has not begun to send starts, at the earliest. */
struct log_position stream_next_position(const struct stream *stream);
/* What the replica had and what it has been sent since. NULL for a dump by file and position. */
const struct gtid_set *stream_gtids(const struct stream *stream);
/* The GTID of the last transaction that it was sent or had already. False if there is none. */
bool stream_last_gtid(const struct stream *stream, struct gtid *gtid);

struct streams_stats {
    uint64_t started, refused, bytes_sent, link_bytes;
    struct histogram lookup_time; /* from the request until its first transaction is found */
};
const struct streams_stats *streams_stats(const struct streams *streams);

/*
 * A hold stops one stream between transactions, while heartbeats go on. It ends at its deadline
 * if it is not released before, so no fault of its owner can stop replication.
 */
struct stream_hold {
    /* Asked before each transaction is sent. While it says no, the stream waits. */
    bool (*may_send)(void *arg, const struct gtid *gtid, struct log_position start);
    /* The deadline has passed, or the stream has ended or changed timelines. The hold is over. */
    void (*broken)(void *arg, const char *why);
    void *arg;
};
/* False if the stream is held already. The callbacks must not call the functions below. */
MUST_CHECK bool stream_hold(struct stream *stream, struct stream_hold hold, uint64_t at_most_ms);
/* Has may_send asked again, from a later turn of the loop. */
void stream_reconsider(struct stream *stream);
void stream_release(struct stream *stream);
