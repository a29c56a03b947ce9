/*
 * A stored binlog, and the only way to its bytes. Offsets are those of the primary's file, wherever
 * and however the bytes are kept.
 *
 * The struct is what the catalogue knows of the file. Everyone on the loop may read it, and only
 * the store changes it, apart from `damage_offset`. A pointer to it stays valid until the store's
 * observers are told of its purge, or for as long as a handle to it is open.
 */
#pragma once

#include "binlog/event.h"
#include "common/job.h"
#include "store/archived/archived_copy.h"

struct lane;

struct binlog_file {
    struct timeline *timeline;
    const char *name;
    const char *label; /* how a message names it to an operator */
    uint32_t number;
    struct binlog_header header;
    uint64_t size;          /* whole transactions only; grows while this is the newest file */
    int64_t closed_at;      /* seconds since 1970 at which its last byte came; 0 for the newest */
    uint64_t damage_offset; /* where a reader last met damage, or 0 */
    uint64_t bytes_before;  /* grows along the log by each file's size; for store_bytes_after */
    uint32_t run;           /* for timeline_search.c */
    /* NULL, or why the start has taken the file for damaged, and at which offset. */
    char *defect;
    uint64_t defect_offset;
    struct archived_copy *archived; /* NULL, unless its bytes are only in the archive */
    bool is_purged;
    bool has_bad_header; /* `header` is then a stand-in, and the file cannot be served */
};

/* Every status but READ_OK and READ_COLD fills the error, with the file's label and the cause. */
enum read_status {
    READ_OK,
    READ_COLD,        /* the read would have to wait; binlog_fetch gets the bytes */
    READ_UNAVAILABLE, /* a passing failure, such as EMFILE or EIO; it is never damage */
    READ_DAMAGED,     /* the file is missing, or ends too early */
};

/* One reader's access to a file. It keeps the file readable, also across a purge. */
struct binlog_handle;

/* Both are for the loop, and neither touches the disk. */
MUST_CHECK struct binlog_handle *binlog_open(struct binlog_file *file);
/* Cancels its fetch. No worker may be reading through it: see free_later. NULL is fine. */
void binlog_close(struct binlog_handle *handle);
struct binlog_file *binlog_handle_file(const struct binlog_handle *handle);
bool binlog_file_is_open(const struct binlog_file *file);

/* Reading on the loop. The range must lie inside the file. */

/*
 * Never waits. READ_OK gives at least MIN(size, EVENT_WHOLE_MAX) bytes, or else all that a finished
 * fetch at this offset has asked for.
 */
MUST_CHECK enum read_status binlog_read_cached(struct binlog_handle *handle, uint64_t offset,
                                               void *bytes, size_t size, size_t *got,
                                               struct error *err);
/*
 * Has a worker read the range, and then calls `done`. If the next binlog_read_cached is at the same
 * offset, it gives the worker's bytes or error and is not cold. A later fetch, or a read at another
 * offset, cancels this one.
 */
void binlog_fetch(struct binlog_handle *handle, uint64_t offset, size_t size,
                  void (*done)(void *arg), void *arg);
void binlog_cancel_fetch(struct binlog_handle *handle);
/* The outline of an archived file, which is there once any read has succeeded. Else it is empty. */
struct reader binlog_outline(const struct binlog_handle *handle);

/* Where to read this file: on `usual`, unless a slow archive could then hold up local reads. */
struct lane *binlog_lane(const struct binlog_handle *handle, struct lane *usual);

/* Reading on a worker or in a tool. These block, and are never cold. */

/* All `size` bytes. */
MUST_CHECK enum read_status binlog_read(const struct binlog_handle *handle, uint64_t offset,
                                        void *bytes, size_t size, struct error *err);
/* Stops without an error where the stored bytes end. */
MUST_CHECK enum read_status binlog_read_some(const struct binlog_handle *handle, uint64_t offset,
                                             void *bytes, size_t size, size_t *got,
                                             struct error *err);
