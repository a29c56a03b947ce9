/* The parts of the relay that metrics read. proxy/relay.c fills this in. */
#pragma once

#include "common/histogram.h"
#include "config/config.h"

struct metrics_host {
    struct event_base *loop;
    const struct config *const *config; /* a reload replaces it */

    int64_t started_at_ms;
    const struct histogram *turn_time;
    const bool *last_reload_failed;
    int data_disk_fd; /* any descriptor on the data folder's disk */

    struct store *store;
    struct archive *archive; /* or NULL */
    struct sparse *index;
    struct gaps *gaps;
    struct upstream *upstream;
    struct failover *failover;
    struct streams *streams;
    struct retention *retention;
    struct refetcher *refetcher;
    struct health *health;
    struct listener *const *listener; /* it starts after the metrics, but before the loop */
    struct forwards *const *forwards; /* and so do these */

    struct diff_engine *diffs;
    const struct watches *watches;
    const struct histogram *hold_time;
    const uint64_t *broken_holds;
};
