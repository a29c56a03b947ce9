/*
 * What the files of proxy/stream share.
 *
 *   stream.c    a dump's life: its socket, its deadlines, its end
 *   streams.c   all dumps: whose turn it is, and waking those that follow the log's end
 *   cursor.c    where a dump is: its start, the next file, the next timeline
 *   fetch.c     the next block of its file, from the page cache or through a worker
 *   copy.c      that block's events: verified, filtered and framed
 *   hold.c      stopping one dump between transactions
 *
 * A stream has a turn when it waits for nothing and its socket has taken all that was made for it.
 * A turn makes about one block of packets in a buffer that all streams share, and writes once.
 */
#pragma once

#include "proxy/relay.h"
#include "proxy/stream/admission.h"
#include "proxy/stream/frame.h"
#include "proxy/stream/stream.h"
#include "proxy/wire/session.h"

/* Smaller ones cost more calls and wake the replica more often. Larger ones leave the CPU's cache.
 */
#define BLOCK_SIZE (256 * KIB)

/* What the cursor does next. */
enum phase {
    PHASE_ADMIT,  /* find the file to start in */
    PHASE_PEEK,   /* learn that file's first GTID */
    PHASE_FORMAT, /* announce the file, and send its format description */
    PHASE_EVENTS,
    PHASE_LARGE, /* send the rest of an event that no block holds */
    PHASE_END,   /* close once the last packet is out */
};

/* What it waits for. */
enum wait {
    WAIT_NONE,
    WAIT_LOG,     /* more to be appended */
    WAIT_DISK,    /* a read on a worker */
    WAIT_PRIMARY, /* the primary's word on a replica that is ahead */
    WAIT_HOLD,
};

TAILQ_HEAD(stream_list, stream);

struct streams {
    struct relay *relay;
    struct store_observer observer;
    struct streams_stats stats;
    struct stream_list all;
    struct stream_list ready;     /* for a turn */
    struct stream_list following; /* in WAIT_LOG */
    size_t following_count;
    struct event *runner, *waker;
    bool is_runner_due;
    uint64_t quiet_until_us; /* followers are not woken before this */

    uint8_t *block;
    struct buf out;
};

struct stream {
    struct streams *streams;
    struct session *session;
    struct dump_request request;
    struct filter *filter; /* NULL for a dump by file and position */
    struct framer framer;
    enum phase phase;
    enum wait wait;

    /* The cursor. */
    struct binlog_file *file; /* held; NULL before the start */
    uint64_t offset;          /* of the next byte to read */
    uint64_t ask_index_at;
    bool is_start_file;
    bool has_met_txn; /* in this file */
    /* If the replica had its start file's first transaction: the first file that came after it did.
     */
    uint32_t had_first_txn_below;
    char *next_file;     /* set between a stored ROTATE and the file that it names */
    struct fetch *fetch; /* a read on a worker, or its result */

    /* Admission. */
    enum standing standing;
    uint64_t asked_at_ms, ask_until_ms; /* 0 unless it waits for the primary's word */
    uint32_t waits_in_timeline;         /* for a file and position to come; else 0 */
    unsigned times_caught_up;           /* with the primary, while the asked position stayed away */

    /* The transaction at the cursor. It is tracked only while its end matters. */
    struct txn_tracker tracker;
    bool is_dropping;    /* this transaction, or the last one */
    bool owes_heartbeat; /* for what was dropped */
    struct event_checker large_event;
    bool has_last_gtid;
    struct gtid last_gtid;
    uint32_t last_time;

    struct stream_hold hold; /* may_send is NULL without one */
    uint64_t hold_until_ms;

    /* The socket. */
    struct buf unsent;
    struct event *readable, *writable, *timer;
    uint64_t timer_due_ms, last_write_ms;
    uint64_t began_at_us; /* 0 once its first transaction is found */
    uint64_t bytes_sent;

    TAILQ_ENTRY(stream) link, queue_link;
    struct stream_list *queue; /* `ready`, `following` or NULL */
};

/* Bytes of the stream's file, which the reader may change. FRAME_SLACK more may be read. */
struct block {
    uint8_t *bytes;
    size_t size;
};

/* stream.c */
void stream_take_turn(struct stream *stream);
/* Puts the last packet: an error, or with NULL the end of the data. */
void stream_end(struct stream *stream, const struct error *failure);
/* The same from outside the stream's own turn. It may free the stream. */
void stream_abort(struct stream *stream, const struct error *failure);
void stream_arm_timer(struct stream *stream);

/* streams.c */
/* Sets what the stream waits for, and moves it to the queue that follows from that. */
void stream_set_wait(struct stream *stream, enum wait wait);
void stream_leave_queue(struct stream *stream);

/* cursor.c */
/* Does the next step, appending to the framer's buffer. */
enum wait cursor_advance(struct stream *stream);
bool cursor_is_at_end(const struct stream *stream); /* of all that is stored */
void cursor_put_heartbeat(struct stream *stream);
/* Judges a replica that was ahead again, by what the primary has just said. It may free it. */
void cursor_primary_seen(struct stream *stream);
void cursor_close(struct stream *stream);

/* fetch.c */
enum fetch_status { FETCH_OK, FETCH_WAITS, FETCH_FAILED };
/* Gives up to `size` bytes, and at least EVENT_WHOLE_MAX of them. */
MUST_CHECK enum fetch_status fetch_block(struct stream *stream, uint64_t offset, size_t size,
                                         struct block *block, struct error *err);
/* Has a worker read there, and the stream woken afterwards. */
void fetch_start(struct stream *stream, uint64_t offset, size_t size);
void fetch_abandon(struct stream *stream);

/* copy.c */
/* Takes the block's events from the cursor on, or the next piece of a large one. */
enum wait copy_events(struct stream *stream, struct block block);
enum wait copy_large_event(struct stream *stream, struct block block);
/* Its first transaction has been found, or there is none yet. */
void copy_note_start_found(struct stream *stream);
/* Ends the stream because its file cannot be read at `offset`. */
void copy_report_damage(struct stream *stream, uint64_t offset, const char *cause);

/* hold.c */
void hold_break(struct stream *stream, const char *why);
