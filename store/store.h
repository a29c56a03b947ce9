/*
 * The mirrored binlogs: one writer, the upstream link, and any number of readers, all on the loop.
 *
 * Three positions in the newest file: durable <= written <= received. Received bytes are in the
 * file but may end inside a transaction. Written is the last boundary among them, and the size
 * that readers see. Durable is the last boundary that a finished sync covers, and limits
 * acknowledgements. Every file but the newest is durable to its end.
 */
#pragma once

#include "binlog/txn.h"
#include "common/histogram.h"
#include "common/lane.h"
#include "store/state/state.h"
#include "store/timeline.h"

#include <sys/queue.h>

struct storage;
struct store;

/* Loads the catalogue, trims a torn tail and syncs what is left. It blocks. */
MUST_CHECK struct store *store_open(struct event_base *loop, const char *folder,
                                    struct state *state, const struct lanes *lanes,
                                    struct error *err);
/* Blocks until what is written is durable, and the store is not busy. */
void store_drain(struct store *store);
void store_close(struct store *store);

/* Reading. Timelines are numbered 1 to store_timeline_count; the last is the current one. */

uint32_t store_timeline_count(const struct store *store);
/* These four give NULL if there is none. The current timeline always has a file. */
struct timeline *store_timeline(const struct store *store, uint32_t number);
struct timeline *store_current(const struct store *store);
struct binlog_file *store_oldest_file(const struct store *store);
struct binlog_file *store_newest_file(const struct store *store);
/* The file that holds the position, or else the first one after it, or NULL. */
struct binlog_file *store_file_from(const struct store *store, struct log_position position);
/* The next file in log order, across timelines, or NULL. */
struct binlog_file *store_file_after(const struct store *store, const struct binlog_file *file);

/* All zero while nothing is stored. */
struct log_position store_written(const struct store *store);
struct log_position store_durable(const struct store *store);
/* How many bytes of the file are durable. */
uint64_t store_durable_size(const struct store *store, const struct binlog_file *file);
/* The current timeline's GTID state at store_durable. Borrowed until the store next changes. */
const struct gtid_set *store_durable_state(const struct store *store);
/* The stored bytes from this position on. */
uint64_t store_bytes_after(const struct store *store, struct log_position position);
/* The newest file's last transaction, or its last lone event if it has no transaction. */
uint64_t store_last_txn_start(const struct store *store);
/* Where the last of its whole events starts. The file's size if it has only its header. */
uint64_t store_last_event_start(const struct store *store);
/* The time of the newest event, in seconds since 1970. */
uint32_t store_last_event_time(const struct store *store);

/* These two give NULL while nothing is stored. */
/* All that the relay has passed, as @@gtid_executed. Borrowed until the store next changes. */
const struct gtid_set *store_executed(const struct store *store);
/* What lies before the oldest file or outside the files, as @@gtid_purged. The caller frees it. */
MUST_CHECK struct gtid_set *store_purged(const struct store *store);

struct store_stats {
    uint64_t appended_bytes, appended_txns; /* since the start of the process */
    struct histogram sync_time;
};
const struct store_stats *store_stats(const struct store *store);

/* Observing. Any callback may be NULL. None may call the writing functions below. */

struct store_observer {
    /* These have just become readable at the end of `file`. store_executed includes them. */
    void (*appended)(void *arg, struct binlog_file *file, const struct txn *txns, size_t count);
    /* `file` is the newest now, with only its header. It may be the first of a timeline. */
    void (*file_begun)(void *arg, struct binlog_file *file);
    void (*durable_moved)(void *arg);
    /* A timeline's base has changed. */
    void (*base_changed)(void *arg, struct timeline *timeline);
    /* `file` has left the catalogue. */
    void (*file_purged)(void *arg, struct binlog_file *file);
    /* `file` is the oldest now, and finished. */
    void (*file_imported)(void *arg, struct binlog_file *file);
    /* `file` is only in the archive from now on. */
    void (*local_freed)(void *arg, struct binlog_file *file);
    /* A sync failed, so the newest file was cut back to what is durable, its new size. */
    void (*cut_back)(void *arg, struct binlog_file *file, const struct error *cause);
    void *arg;
    TAILQ_ENTRY(store_observer) link;
};
void store_observe(struct store *store, struct store_observer *observer);
void store_unobserve(struct store *store, struct store_observer *observer);

/*
 * Gets each event that may name a table, before it is written. It may yet be rolled back, and a
 * large one is only its first piece. There is at most one, since this runs so often; NULL ends it.
 */
typedef void table_listener(void *arg, const struct binlog_event *event, uint64_t txn_start);
void store_listen_for_tables(struct store *store, table_listener *listener, void *arg);

/*
 * Writing. A `done` is called on the loop, later. From a store_begin_* call until its job has
 * finished, cancelled or not, the store is busy, and the writer calls only store_sync.
 */

bool store_is_busy(const struct store *store);

/*
 * Appends event bytes as they lie in the primary's file, after verifying them. The run may end
 * inside an event only if that is larger than EVENT_WHOLE_MAX and at least so much of it has been
 * given; the next run goes on with the rest. On failure the whole transactions before the fault
 * may have been kept, the rest is dropped, and the writer resumes at store_written. A disk fault
 * has sys_errno set.
 */
MUST_CHECK bool store_append(struct store *store, const uint8_t *bytes, size_t size,
                             struct error *err);
/* The offset in the newest file at which the next appended byte goes. */
uint64_t store_received(const struct store *store);
/* Drops an unfinished transaction. It blocks while the kernel frees those bytes. */
void store_rollback(struct store *store);
/* Has all that is written synced at once. Otherwise that happens within a second. */
void store_sync(struct store *store);

/* A file's name, and its first bytes from the magic to the end of the opening set. Both copied. */
struct file_start {
    const char *name;
    const uint8_t *header;
    size_t header_size;
};

/* Rolls back, syncs the newest file, and then creates the next one durably. */
struct job *store_begin_file(struct store *store, struct file_start file, done_fn *done, void *arg);

/* The sets are copied, and each may be NULL. */
struct timeline_start {
    struct origin origin;
    uint64_t nonce; /* 0 for a new one; a copy of another relay's timeline has that one's */
    const struct gtid_set *base;
    const struct gtid_set *hole;
    const struct gtid_set *kept; /* becomes `kept` of the timelines before it */
};
/* The same for the first file of a new timeline. After a crash it exists whole or not at all. */
struct job *store_begin_timeline(struct store *store, const struct timeline_start *start,
                                 struct file_start file, done_fn *done, void *arg);
/* Updates the current timeline, and saves it if that changes anything. `base` may be NULL. */
void store_describe_origin(struct store *store, const struct origin *origin,
                           const struct gtid_set *base);
/* Replaces the base of any timeline with a copy of `base`, and saves it. */
void store_set_base(struct store *store, struct timeline *timeline, const struct gtid_set *base);

/*
 * Takes the oldest file, which must not be the newest too, out of the catalogue at once and deletes
 * it in the background. Files go in order, so a kill leaves no hole. Those that a stop or a kill
 * has spared are in the catalogue again after the next start.
 */
void store_purge_oldest(struct store *store);
/* Calls `done` once all purged files are off the disk. NULL, and no call, if they are already. */
struct job *store_await_purge(struct store *store, done_fn *done, void *arg);

/* A verified file that is in the oldest file's folder already, and that leads up to that file. */
struct older_file {
    const char *name;
    struct binlog_header header; /* its opening set is taken */
    uint64_t size;
    int64_t closed_at;
};
/* Puts it into the catalogue at once, and calls `done` when its record is saved. */
struct job *store_add_oldest(struct store *store, struct older_file older, done_fn *done,
                             void *arg);

/* Files that are only in the archive. They stay in the catalogue, and are read like any other. */

/* For the start, before any such file is opened. */
void store_read_archive_through(struct store *store, const struct storage *archive);
struct binlog_file *store_oldest_local_file(struct store *store);
uint64_t store_local_bytes(const struct store *store);
/*
 * Deletes the local copy of a finished file that has no handle, and takes `copy`. It calls `done`
 * once the file is off the disk.
 */
struct job *store_free_local(struct store *store, struct binlog_file *file,
                             struct archived_copy *copy, done_fn *done, void *arg);
