/*
 * The relay's archive. It copies the durable log to an object store, gives binlog_file the files
 * that are only there, and tells retention which local files it may free. With `read_only` it
 * writes nothing, and feeds the store from the archive as another relay adds to it.
 *
 * It reads the log like any other reader, so no acknowledgement and no stream waits for it.
 * Everything here is for the loop.
 * docs/internals/archive-format.md has the layout and the order of the steps.
 */
#pragma once

#include "config/config.h"
#include "store/store.h"

struct archive;

/* Starts the archive's threads, and sets lanes->archive, which the caller frees. */
MUST_CHECK struct archive *archive_new(struct event_base *loop, const struct archive_config *config,
                                       struct lanes *lanes, struct error *err);
/* Before the store opens: fills a data folder that is empty. It blocks. */
MUST_CHECK bool archive_rebuild(struct archive *archive, const char *binlog_folder,
                                struct state *state, struct error *err);

struct archive_host {
    struct store *store;
    struct state *state;
    const uint8_t *uuid; /* the relay's */
    /* Takes the password out of the record of the chosen primary, if nothing is encrypted. */
    void (*strip_account)(struct buf *record);
};
/* Once the store is open, and before anything reads from it. */
void archive_start(struct archive *archive, struct archive_host host);
/* Takes new credentials and a new interval. */
void archive_reload(struct archive *archive, const struct archive_config *config);
/*
 * Blocks for that long at most, to archive the end of the log. Then all reads fail at once. NULL is
 * fine.
 */
void archive_stop(struct archive *archive, uint64_t patience_ms);
/* After the last handle to an archived file has been closed. NULL is fine. */
void archive_free(struct archive *archive);

/* Calls `done` once all that is written now is archived, with each finished file whole. */
MUST_CHECK struct job *archive_flush(struct archive *archive, done_fn *done, void *arg,
                                     struct error *err);

/* For retention */

/* Whether the file is archived whole. */
bool archive_has(const struct archive *archive, const struct binlog_file *file);
/*
 * Reads back all of a file that it has, one file at a time. After a success, archive_take_proven
 * gives the copy. An object that fails is stored again.
 */
struct job *archive_prove(struct archive *archive, struct binlog_file *file, done_fn *done,
                          void *arg);
MUST_CHECK struct archived_copy *archive_take_proven(struct archive *archive);
/* Whether this relay may delete the file from the archive. Some later one must remain. */
bool archive_may_delete(const struct archive *archive, const struct binlog_file *file);
/* Deletes the file, and all before it, in the background. */
void archive_delete(struct archive *archive, const struct binlog_file *file);

struct archive_totals {
    uint64_t files, log_bytes, stored_bytes;
};

/* The texts and the set are valid until the loop's next turn. */
struct archive_status {
    /* connecting, archiving, standby, following, failing or refused */
    const char *state;
    bool is_failing;              /* or refused */
    const char *last_error;       /* "" if there is none */
    const struct gtid_set *gtids; /* NULL while that is not known */
    uint64_t behind_ms;           /* the age of the oldest durable byte that it lacks */
    int64_t oldest_time;          /* seconds since 1970, or 0 */
    struct archive_totals totals;
    /* Since the start of the process. */
    uint64_t requests, failed_requests, bytes_sent, bytes_received, damaged_reads;
};
struct archive_status archive_status(struct archive *archive);
