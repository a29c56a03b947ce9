/* The running relay: its parts, and the order in which they start and stop. */
#pragma once

#include "binlog/gtid/gtid.h"
#include "common/histogram.h"
#include "common/lane.h"
#include "proxy/metrics/host.h"
#include "proxy/upkeep/host.h"

struct handover;

struct relay {
    struct event_base *loop;
    struct config *config; /* replaced by a reload, so keep no pointer into it across turns */
    struct lanes lanes;
    uint8_t uuid[UUID_SIZE]; /* its own, for as long as the data folder lasts */
    int64_t started_at_ms;
    int folder_lock;
    bool is_stopping, is_closed;
    bool is_restarting; /* why it is stopping */
    bool last_reload_failed;
    struct histogram turn_time; /* CPU time of each turn of the loop */

    char *data_dir; /* a copy that outlasts reloads */
    struct state *state;
    struct store *store;
    struct archive *archive; /* or NULL */
    struct sparse *index;
    struct table_index *table_index;
    struct gaps *gaps;
    struct upstream *upstream;
    struct failover *failover;
    struct streams *streams;
    struct upkeep_host upkeep;
    struct retention *retention;
    struct importer *importer;
    struct refetcher *refetcher;
    struct diffs *diffs;
    struct health *health;
    struct lane *probe_lane; /* logins to replicas; NULL before the first */
    struct metrics_host measured;
    struct metrics *metrics;
    struct activity *activity;
    struct restart *restart;
    struct clients *clients;
    struct listener *listener; /* it belongs to `clients` */
    struct forwards *forwards; /* and so do these */
};

/* Takes the configuration and what is handed over. Opens the data folder and starts every part. */
MUST_CHECK struct relay *relay_start(struct config *config, const struct handover *handover,
                                     struct error *err);
/* Runs the loop until relay_request_stop, or until a restart is approved. */
void relay_run(struct relay *relay);
void relay_request_stop(struct relay *relay);
/* Ends every part, and blocks until all that the relay holds is on disk. */
void relay_close(struct relay *relay);
/* Closes it as relay_close does, but for what the next program takes over. */
MUST_CHECK struct restart *relay_close_for_restart(struct relay *relay);
/* Closes it if need be, and waits for the workers: a name lookup cannot be cut short. */
void relay_free(struct relay *relay);
