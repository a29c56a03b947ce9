/*
 * How a dump is served. Each of the three parts of a stream has its own state, and knows neither
 * the others nor the socket:
 *
 *   admission.c   whether the dump starts, waits or is refused; start.c finds the place
 *   cursor.c      reads the stored files in order; copy.c filters, verifies and frames each block
 *   output.c      writes the packets, and keeps what the socket does not take
 *
 * The streams of one user also share a throttle (throttle.c), which says how much each may write.
 * Streams at the same place share the packets of a block (shared.c).
 *
 * The files that include this header put them together:
 *
 *   stream.c      one dump: its turns, its socket, its deadlines and its end
 *   streams.c     all dumps: whose turn it is, and waking those at the log's end
 *   status.c      what statements and metrics show of them
 *
 * A stream has a turn when it waits for nothing and its socket has taken all that was made for it.
 * A turn makes about one block of packets, and writes once.
 */
#pragma once

#include "proxy/stream/admission.h"
#include "proxy/stream/cursor.h"
#include "proxy/stream/output.h"
#include "proxy/stream/stream.h"
#include "proxy/stream/throttle.h"

enum stream_state {
    STREAM_ADMITTING, /* at its beginning, and again at the end of each timeline */
    STREAM_SENDING,
    STREAM_ENDING, /* it closes once its last packet is out */
};

enum stream_wait {
    WAIT_NONE,
    WAIT_LOG,     /* for more to be appended */
    WAIT_DISK,    /* for a read on a worker */
    WAIT_RETRY,   /* after a read that was unavailable; until wake_at_ms */
    WAIT_PRIMARY, /* for its answer about a replica that is ahead; until wake_at_ms at most */
    WAIT_HOLD,
};

TAILQ_HEAD(stream_list, stream);

struct streams {
    struct stream_host host;
    struct store_observer observer;
    struct streams_stats stats;
    struct stream_list all;
    struct stream_list ready;     /* for a turn */
    struct stream_list following; /* in WAIT_LOG */
    struct throttles throttles;
    struct shared_blocks shared;
    size_t count, following_count;
    struct event *runner, *waker;
    bool is_runner_due;
    uint64_t quiet_until_us; /* followers are not woken before this */

    /* Lent to the stream whose turn it is. */
    uint8_t *block;
    struct buf framed;
};

struct stream {
    struct streams *streams;
    struct session *session;
    struct stream_request request;
    struct filter *filter; /* NULL for a dump by file and position */

    struct admission admission;
    struct stream_cursor cursor;
    struct stream_output output;
    struct throttle_share share;
    uint64_t link_bytes, written_at_ms; /* of what has reached the socket */

    enum stream_state state;
    struct stream_hold hold; /* may_send is NULL without one */
    uint64_t wake_at_ms, hold_until_ms, timer_due_ms;
    uint64_t lookup_began_us; /* 0 once its first transaction is found */
    struct event *readable, *writable, *timer;

    /* Only streams.c changes these. */
    enum stream_wait wait;
    struct stream_list *queue; /* `ready`, `following` or NULL */
    TAILQ_ENTRY(stream) link, queue_link;
};

/* stream.c. Each of these may free the stream. */
void stream_take_turn(struct stream *stream);
void stream_primary_seen(struct stream *stream);
/* The newest file has lost its end. */
void stream_cut_back(struct stream *stream, const struct binlog_file *file,
                     const struct error *cause);

/* streams.c */
void streams_add(struct streams *streams, struct stream *stream);
void streams_remove(struct streams *streams, struct stream *stream);
/* Sets what the stream waits for, and moves it to the queue that follows from that. */
void stream_set_wait(struct stream *stream, enum stream_wait wait);
