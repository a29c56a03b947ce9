/* A dump's place in one timeline. It reads the files there in order, and feeds them to a copier. */
#pragma once

#include "proxy/stream/shared.h"
#include "proxy/stream/start.h"

/* A read that is unavailable is tried this often, this far apart, before the dump ends. */
#define CURSOR_READ_ATTEMPTS 15
#define CURSOR_RETRY_MS 200

enum cursor_step {
    STEP_PEEK,     /* read the start file's first GTID */
    STEP_ANNOUNCE, /* send the file's name and format description */
    STEP_COPY,
};

/* Set the fields down to `copier`, and zero the rest. Only cursor.c changes it after that. */
struct stream_cursor {
    const struct stream_host *host;
    uint8_t *block;             /* COPY_BLOCK_SIZE + FRAME_SLACK bytes, used only within a step */
    void (*fetched)(void *arg); /* ends a CURSOR_FETCHING */
    void *arg;
    struct shared_reader shared;
    struct copier copier; /* it has the file, which is NULL before the start, and the offset */

    struct binlog_handle *handle;
    enum cursor_step step;
    bool is_start_file;
    unsigned failed_reads;
    unsigned short_blocks; /* how many it has read */
    uint64_t ask_index_at; /* no jump starts before this offset */
    /* The files numbered below this existed when the replica, on its start, already had the start
     * file's first transaction. MySQL sends those without their mark of a restart. */
    uint32_t had_first_txn_below;
};

enum cursor_status {
    CURSOR_MOVED,
    CURSOR_AT_END,       /* of all that is stored */
    CURSOR_TIMELINE_END, /* of a timeline that is not the current one */
    CURSOR_FETCHING,     /* a worker reads for it */
    CURSOR_UNAVAILABLE,  /* advance again after CURSOR_RETRY_MS */
    CURSOR_HELD,
    CURSOR_FINISHED, /* the request's UNTIL has been reached */
    CURSOR_FAILED,   /* the error is for the client */
};

/* Also to go on in a later timeline. */
void cursor_start(struct stream_cursor *cursor, struct start_point start);
/* Does one step, which frames about one block at most. */
enum cursor_status cursor_advance(struct stream_cursor *cursor, struct error *err);
/* Whether the next step would give CURSOR_AT_END. */
bool cursor_is_at_end(const struct stream_cursor *cursor);
/* Frames nothing before the file has been announced, or inside an event. */
void cursor_put_heartbeat(struct stream_cursor *cursor);
/* Forgets a fetch, since the file's end has changed. `fetched` is not called for it. */
void cursor_cancel_fetch(struct stream_cursor *cursor);
void cursor_free(struct stream_cursor *cursor);
