/*
 * Deletes the oldest files, by policy or on request. It spares the newest file, what a connected
 * replica has still to be sent, and what a pin needs. Files go oldest first, so one that is kept
 * keeps all later ones too.
 *
 * With an archive, the limits and requests free only local copies, each once it has been read back
 * from the archive. Only archive.max_age then deletes history, and that is what pins hold back.
 */
#pragma once

#include "store/upkeep/retention_pins.h"

struct archive;
struct retention;

struct retention_policy {
    uint64_t max_age_ms, max_size, min_free, archive_max_age_ms; /* 0 means no such limit */
    uint64_t min_age_ms;                                         /* no limit takes a younger file */
};

/* A phrase such as "pin 'restore'". */
struct keeper_text {
    char text[320];
};

struct retention_owner {
    /* Asked once a second, so a reload needs no call. */
    struct retention_policy (*policy)(void *arg);
    /* The oldest position that a stream still needs, and whose it is. False if none needs any. */
    bool (*oldest_in_use)(void *arg, struct log_position *position, struct keeper_text *keeper);
    void *arg;
    struct archive *archive; /* or NULL */
};

MUST_CHECK struct retention *retention_new(struct event_base *loop, struct store *store,
                                           struct state *state, struct lane *lane,
                                           struct retention_owner owner, struct error *err);
/* NULL is fine. */
void retention_free(struct retention *retention);

struct pins *retention_pins(struct retention *retention);

/*
 * Both purge all that nothing keeps. `done` is called on the loop once the files are gone. Its
 * failure names what has kept the rest.
 */
struct job *retention_purge_to(struct retention *retention, const struct binlog_file *first_kept,
                               done_fn *done, void *arg);
/* The files whose last byte came before that time, in seconds since 1970. */
struct job *retention_purge_before(struct retention *retention, int64_t time, done_fn *done,
                                   void *arg);

/* Fails if a limit would delete a file that ended at that time, and is older than all others. */
MUST_CHECK bool retention_would_keep(const struct retention *retention, int64_t closed_at,
                                     struct error *err);
/* While it is held, no history is deleted. */
void retention_hold_for_import(struct retention *retention, bool is_held);

struct retention_status {
    const struct binlog_file *oldest;    /* with an archive, the oldest local file; or NULL */
    const char *due_to;                  /* the limit that wants the oldest file gone, or "" */
    struct keeper_text held_by;          /* what keeps the oldest file, or "" */
    uint64_t purged_files, purged_bytes; /* since the start of the process */
};
struct retention_status retention_status(const struct retention *retention);
