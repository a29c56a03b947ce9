/* Turns blocks of a stored file into a dump's packets: verified, filtered and framed. No I/O. */
#pragma once

#include "proxy/stream/filter.h"
#include "proxy/stream/frame.h"

/* Smaller blocks cost more calls and wake the replica more often. Larger ones leave the cache. */
#define COPY_BLOCK_SIZE (256 * KIB)

/* The file's bytes from the copier's offset on. They get changed, and FRAME_SLACK more are read. */
struct copy_block {
    uint8_t *bytes;
    size_t size; /* at least EVENT_WHOLE_MAX, unless an event ends there */
};

/* Asked before each transaction that the replica lacks. Copying stops there while it says no. */
typedef bool may_send_fn(void *arg, const struct gtid *gtid, struct log_position start);

/* What copying one block has done to a copier, so that another can do the same without the bytes.
 */
struct copy_record {
    bool is_plain; /* it sent whole events, dropped no transaction and made no event; else unset */
    uint64_t end;
    struct gtid_set *gtids; /* made on first use; the record's owner frees it */
    struct gtid last_gtid;
    uint32_t last_time;
};

/* Set the first three fields, and zero the rest. Only copy.c changes it after that. */
struct copier {
    const struct stream_request *request;
    struct filter *filter; /* NULL for a dump by file and position */
    struct framer *framer;

    struct binlog_file *file;
    uint64_t offset;  /* of the next byte to copy */
    char *next_file;  /* the name in the ROTATE that ends `file`, once that has been sent */
    bool has_met_txn; /* in this file */

    struct txn_tracker tracker; /* of a transaction whose end matters: a dropped or the last one */
    bool is_dropping;           /* this transaction, or the one before */
    bool is_heartbeat_due;      /* to tell the replica how far the dropped events reach */
    bool lists_only_new_gtids;  /* see put_start_list */
    struct event_checker large_event;

    bool has_sent_txn, has_last_gtid;
    struct gtid last_gtid; /* of the last transaction that was sent or dropped */
    uint32_t last_time;

    may_send_fn *may_send; /* NULL unless the stream has a hold */
    void *may_send_arg;
    struct copy_record *record; /* during copier_copy_and_record, while the copy is plain */
};

enum copy_status {
    COPY_OK,
    COPY_HELD,     /* may_send has said no */
    COPY_FINISHED, /* the request's UNTIL has been reached */
    /* These fill the fault. */
    COPY_REFUSED, /* the next event cannot be sent to this client */
    COPY_DAMAGED,
    COPY_NO_EVENT, /* damage too, unless the client has chosen an offset inside an event */
};

struct copy_fault {
    struct error err;
    uint64_t offset;
};

/* The caller keeps the file alive. */
void copier_enter_file(struct copier *copier, struct binlog_file *file, uint64_t offset);
/* Sends the file's name and its format description, of which `format` is the stored form. */
MUST_CHECK bool copier_announce_file(struct copier *copier, struct copy_block format,
                                     bool hides_restart, struct error *err);
/* Copies the block's whole events, or else the next part of an event that no block holds. */
enum copy_status copier_copy(struct copier *copier, struct copy_block block,
                             struct copy_fault *fault);
/* Goes on at `offset` as if it had dropped the transactions before, which have those GTIDs. */
void copier_skip(struct copier *copier, uint64_t offset, const struct gtid_set *gtids);
void copier_put_heartbeat(struct copier *copier);
void copier_set_hold(struct copier *copier, may_send_fn *may_send, void *arg);
void copier_free(struct copier *copier);

/* Whether it is between events, and has no reason of its own to change those that follow. */
bool copier_is_plain(const struct copier *copier);
/* These two are for such a copier. */
enum copy_status copier_copy_and_record(struct copier *copier, struct copy_block block,
                                        struct copy_record *record, struct copy_fault *fault);
/* Goes on as if it had copied the recorded block. False if it might not have sent all of that. */
MUST_CHECK bool copier_follow_record(struct copier *copier, const struct copy_record *record);

/* The bytes of a large event that are still to be copied, or 0 between events. */
static inline uint32_t copier_event_left(const struct copier *copier)
{
    return copier->large_event.left;
}
