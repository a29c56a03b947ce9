/*
 * Worker threads for calls that can only block. A job's `run` is called on a thread and touches
 * nothing but its own argument; `done` is then called on the loop, exactly once and never from
 * inside lane_submit. A lane of one thread runs and completes its jobs in order.
 *
 * A job cannot be cancelled. An owner that goes away first clears its own pointer in the job's
 * argument, and `done` frees the argument. Each owner keeps a bounded number of jobs in flight.
 */
#pragma once

#include "common/error.h"

struct event_base;
struct lane;

typedef void lane_fn(void *arg);

MUST_CHECK struct lane *lane_new(struct event_base *loop, const char *name, unsigned threads,
                                 struct error *err);
void lane_submit(struct lane *lane, lane_fn *run, lane_fn *done, void *arg);
/*
 * Blocks until every job has run and completed, those that a `done` submits meanwhile included: so
 * a long run of jobs must go on from a timer. For start and shutdown only, and never from a `done`.
 */
void lane_drain(struct lane *lane);
/* Drains the lane first. */
void lane_free(struct lane *lane);

/* The shared lanes, apart so that one kind of wait never queues in front of another. */
struct lanes {
    struct lane *read;       /* reads that a client waits for */
    struct lane *background; /* one thread: slices of indexing, checking and deleting */
    struct lane *login;      /* name lookups and logins */
};
