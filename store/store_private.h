/* What the files of the store share. */
#pragma once

#include "store/catalogue.h"
#include "store/store.h"

/* The newest file as far as it is durable, and the sync that is taking that further. */
struct syncer {
    struct lane *lane; /* of its own, since an acknowledgement waits for it */
    struct event *timer;
    struct tail durable;
    struct gtid_set *durable_state;
    struct gtid_set *unsynced_gtids; /* written since the last sync began */
    uint64_t unsynced_bytes;
    uint64_t checkpoint_at;
    bool is_dirty;   /* the file has changed since the last sync began */
    bool is_running; /* at most one sync is in flight */
    bool is_wanted;  /* another is to follow it at once */
};

struct store {
    char *folder;
    struct state *state;
    const struct lanes *lanes;
    struct catalogue catalogue;
    struct gtid_set *inherited; /* what the earlier timelines reached; NULL without any */
    struct gtid_set *executed;
    struct store_stats stats;
    struct log_position local_from; /* the oldest local file, when it was last looked for */
    TAILQ_HEAD(, store_observer) observers;
    table_listener *on_tables;
    void *on_tables_arg;

    /* The newest file. */
    struct binlog_file *file;
    struct binlog_handle *handle; /* keeps it open, so that no reader of its end is ever cold */
    int fd;                       /* the handle's, which also closes it */
    struct tail written;
    uint64_t received;
    bool must_trim; /* bytes lie past `received`, and removing them has failed so far */
    struct txn_tracker tracker;
    struct event_checker large_event; /* `left` is 0 between events */
    struct txn *txns;                 /* those that the current append has completed */
    size_t txn_count, txn_capacity;

    struct syncer syncer;
    struct beginning *beginning; /* the next file, while the store is busy with it */
    struct purger *purger;
};

/* Calls one callback of every observer that has it. The arguments may name `observer`. */
#define STORE_NOTIFY(store, callback, ...)                                                         \
    for (struct store_observer *observer = TAILQ_FIRST(&(store)->observers), *following; observer; \
         observer = following) {                                                                   \
        following = TAILQ_NEXT(observer, link);                                                    \
        if (observer->callback)                                                                    \
            observer->callback(__VA_ARGS__);                                                       \
    }

/* store.c */
/* Makes `file` the one that is appended to, through `fd`. It is durable up to `tail`. */
void store_take_file(struct store *store, struct binlog_file *file, int fd, struct tail tail);
void store_derive_executed(struct store *store);

/* store_append.c */
/* Cuts the file to `received`, if a rollback has asked for that and not yet succeeded. */
MUST_CHECK bool store_trim(struct store *store, struct error *err);

/* store_sync.c */
MUST_CHECK bool syncer_open(struct store *store, struct event_base *loop, struct error *err);
void syncer_close(struct syncer *syncer);
void syncer_reset(struct store *store);
void syncer_note_change(struct store *store, size_t bytes);
void syncer_put_checkpoint(struct store *store, struct state_batch *batch);

/* store_begin.c */
/* Goes on with store->beginning, if there is one, after a sync has succeeded or failed. */
void beginning_resume(struct store *store, const struct error *failure);
MUST_CHECK bool beginning_recover(const char *binlog_folder, struct state *state,
                                  struct error *err);

/* store_purge.c */
MUST_CHECK struct purger *purger_new(struct store *store, struct event_base *loop);
/* Blocks for one more batch at most, and frees the purger. */
void purger_stop(struct purger *purger);

/* store_recover.c */
MUST_CHECK bool store_recover(struct store *store, struct error *err);
