/* What the archive shares with its writer and its follower, of which it has one. */
#pragma once

#include "store/archive/archive.h"
#include "store/archive/contents.h"
#include "store/archive/reader.h"

/* Which files the manifest names. Positions are zero while there is no such file. */
struct archive_extent {
    struct log_position first;      /* the oldest file, whole or not */
    struct log_position last_whole; /* the newest whole one, and its size */
    struct archive_totals whole;
};

/* A kind of work that runs on a worker, one job at a time, and pauses after a failure. */
struct archive_task {
    const char *failure_text; /* "cannot ..." */
    bool is_running;
    struct error failure; /* of the last job; its message is empty after a success */
    uint64_t pause_ms, retry_at_ms;
    /* The worker's, while it runs. */
    bool ok;
    struct error err;
};
bool task_is_ready(const struct archive_task *task);
void task_start(struct archive_task *task, struct lane *lane, lane_fn *run, lane_fn *done,
                void *arg);
/* For `done`. It logs a new failure and its end, and gives task->ok. */
bool task_end(struct archive_task *task);

struct archive_proof {
    struct job *job;
    struct binlog_handle *handle;
    uint64_t size;
    /* The worker's, while it runs. */
    struct manifest manifest; /* its own, as the store gives it back */
    struct archived_copy *copy;
    enum read_status status;
    struct error err;
};

struct archive {
    struct event_base *loop;
    struct archive_host host;
    uint64_t interval_ms;
    bool is_read_only;
    struct remote *remote;
    struct read_cache *cache;
    struct lane *reads;  /* of archived files, for clients */
    struct lane *prompt; /* the manifest and the open file */
    struct lane *bulk;   /* whole files and deletions, at a low priority */
    struct archive_writer *writer;
    struct archive_follower *follower;

    /* What is safely in the archive, as far as this relay knows. */
    struct archive_extent extent;
    struct log_position end;
    struct gtid_set *gtids; /* the state at `end`, or NULL */

    struct archive_proof proof;
    struct error damage; /* where archive_status keeps that text */
};

struct archive_extent extent_of(const struct archive_contents *contents);
/* Moves `end` forward. `state` is the one there, or NULL to take what the store knows. */
void archive_note_end(struct archive *archive, struct log_position end,
                      const struct gtid_set *state);
/* Fails if the archive and the store each have a timeline of one number, and the two differ. */
MUST_CHECK bool archive_check_timelines(const struct archive *archive,
                                        const struct archive_contents *contents, struct error *err);

/* The file at this position, or NULL. */
static inline struct binlog_file *file_at_position(const struct store *store,
                                                   struct log_position position)
{
    const struct timeline *timeline = store_timeline(store, position.timeline);
    return timeline ? timeline_find_number(timeline, position.file) : NULL;
}

/* As log_position_compare, without the offsets. */
static inline int compare_files(struct log_position a, struct log_position b)
{
    a.offset = b.offset = 0;
    return log_position_compare(a, b);
}

/* writer.c */
MUST_CHECK struct archive_writer *writer_start(struct archive *archive);
/* Blocks until its jobs have ended, and frees it. */
void writer_stop(struct archive_writer *writer, uint64_t patience_ms);
MUST_CHECK struct job *writer_flush(struct archive_writer *writer, done_fn *done, void *arg,
                                    struct error *err);
void writer_retry_now(struct archive_writer *writer);
bool writer_is_writing(const struct archive_writer *writer);
/* Unless a later version than that is staged already. */
void writer_store_again(struct archive_writer *writer, struct log_position file, unsigned version);
void writer_delete_through(struct archive_writer *writer, struct log_position file);
/* Sets the state, the totals and the lag, and last_error if it is failing. */
void writer_report(const struct archive_writer *writer, struct archive_status *status);

/* follower.c */
MUST_CHECK struct archive_follower *follower_start(struct archive *archive);
void follower_stop(struct archive_follower *follower);
void follower_report(const struct archive_follower *follower, struct archive_status *status);
