/* What retention.c, which applies the limits, shares with retention_request.c. */
#pragma once

#include "store/upkeep/retention.h"

#define FILES_PER_TURN 64

struct retention {
    struct event_base *loop;
    struct store *store;
    struct lane *lane;
    struct retention_owner owner;
    struct pins *pins;
    struct event *timer, *next_turn;
    struct jobs measuring, deletion;
    LIST_HEAD(, purge_request) requests;

    /* The measurement of free space; a worker owns these two while it runs. */
    char *folder;
    uint64_t free_bytes;
    uint64_t shortfall; /* what min_free still wants purged */
    uint64_t measure_after_ms;

    /* With an archive, one file at a time is read back and then freed. */
    struct jobs freeing;
    struct log_position read_back; /* the file that was read back last */
    bool is_proven;
    struct error obstacle; /* why it could not be freed */
    uint64_t prove_again_at_ms;

    bool is_held_for_import;
    struct keeper_text logged_keeper;
    uint64_t purged_files, purged_bytes;
};

/* A file that is to go, or to leave the local disk. */
struct demand {
    struct binlog_file *file; /* NULL while nothing is stored */
    const char *reason;       /* NULL if nothing wants that */
    bool is_by_limit, keeps_history;
};

/* retention.c */

/* For the file that takes local space and is the oldest. */
struct demand retention_demand_for_space(const struct retention *retention, const char *reason);
/* Whether something keeps the file. `keeper` then says what. */
bool retention_find_keeper(const struct retention *retention, struct demand demand,
                           struct keeper_text *keeper);
/* Whether it is the file that was last read back from the archive, or is being read back. */
bool retention_was_read_back(const struct retention *retention, const struct binlog_file *file);
/* Whether only an open handle keeps the file's local copy from being freed. */
bool retention_waits_for_reader(const struct retention *retention, const struct binlog_file *file);
void retention_purge_oldest(struct retention *retention, struct demand demand);
/* Reads the file back or, after that, frees it. It does nothing while a step is under way. */
void retention_free_local_copy(struct retention *retention, struct demand demand);

/* retention_request.c */

/* Has each request look again, in the loop's next turn. */
void purge_requests_wake(struct retention *retention);
/* Ends each request with a failure. */
void purge_requests_stop(struct retention *retention);
