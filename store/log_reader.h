/*
 * Reads a binlog file event by event, or transaction by transaction, in bounded memory, and
 * verifies every checksum before it hands an event out. It blocks: for workers, tools and start.
 */
#pragma once

#include "binlog/txn.h"
#include "store/binlog_file.h"

enum log_status {
    LOG_OK,
    LOG_END,         /* at the limit or the end of the file, on a boundary */
    LOG_TORN,        /* the limit or the end of the file is inside an event or a transaction */
    LOG_DAMAGED,     /* the bytes are wrong, or the file is missing */
    LOG_UNAVAILABLE, /* as READ_UNAVAILABLE */
};

struct log_reader {
    const struct binlog_handle *handle; /* borrowed */
    const char *name;                   /* borrowed, for errors */
    bool has_checksums;
    uint64_t offset; /* of the next event */
    uint64_t limit;  /* UINT64_MAX for the end of the file */

    struct buf window;
    uint64_t window_at;
    size_t read_size;
    struct {
        uint64_t from, until;
    } checked; /* events in the window that have been verified ahead */
};

struct log_reader log_reader_over(const struct binlog_handle *handle, uint64_t offset,
                                  uint64_t limit);
void log_reader_free(struct log_reader *reader);

/*
 * The event stays valid until the next call. Every status but LOG_OK and LOG_END fills `err` with
 * the file's name, the offset and the cause.
 */
MUST_CHECK enum log_status log_read_event(struct log_reader *reader, struct binlog_event *event,
                                          struct error *err);
/* The same, and gives the event to the tracker, which must be at the reader's offset. */
MUST_CHECK enum log_status log_read_tracked(struct log_reader *reader, struct txn_tracker *tracker,
                                            struct binlog_event *event, struct error *err);
/* The reader must be on a boundary. Unless the status is LOG_OK, it stays there. */
MUST_CHECK enum log_status log_read_txn(struct log_reader *reader, struct txn *txn,
                                        struct error *err);

MUST_CHECK enum log_status log_read_header(const struct binlog_handle *handle,
                                           struct binlog_header *header, struct error *err);
