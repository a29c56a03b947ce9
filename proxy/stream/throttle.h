/*
 * A user's max_rate: a token bucket that all of that user's streams draw on.
 *
 * A stream takes a slice of the bucket as its allowance, writes no more than that, and gives back
 * what it does not need. When the bucket is empty the streams queue, and get a slice each in turn.
 */
#pragma once

#include "config/config.h"

#include <sys/queue.h>

struct event_base;

LIST_HEAD(throttles, throttle);

/* One stream's part in a throttle. Set the first two fields, and zero the rest. */
struct throttle_share {
    void (*granted)(void *arg); /* ends a wait; it must not call the functions below */
    void *arg;

    size_t allowance; /* bytes that it may write; the stream subtracts those that it does */
    bool is_metered;  /* the allowance came out of the bucket */
    bool is_waiting;
    struct throttle *throttle;
    TAILQ_ENTRY(throttle_share) link;
};

/* Every stream joins, also without a limit, since a reload may set one. */
void throttle_join(struct throttles *all, struct event_base *loop, const struct config *config,
                   const char *user, struct throttle_share *share);
void throttle_leave(struct throttle_share *share);
void throttles_reload(struct throttles *all, const struct config *config);

/* Before a write: gives a share that has no allowance a new one, if that needs no wait. */
void throttle_take(struct throttle_share *share);
/* Queues a share that has used its allowance up. */
void throttle_wait(struct throttle_share *share);
/* Ends a wait at once, with an allowance that is enough for a heartbeat. */
void throttle_skip_queue(struct throttle_share *share);
/* Once the stream has nothing left to write. */
void throttle_give_back(struct throttle_share *share);
