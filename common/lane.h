/*
 * Worker threads for calls that can only block. A job's `run` is called on a thread and touches
 * nothing but its own argument; `done` is then called on the loop, once and never from inside
 * lane_submit. A lane of one thread runs and completes its jobs in order. Each owner keeps a
 * bounded number of jobs in flight. common/job.h explains how to cancel them.
 */
#pragma once

#include "common/job.h"

struct event_base;
struct lane;

typedef void lane_fn(void *arg);

MUST_CHECK struct lane *lane_new(struct event_base *loop, const char *name, unsigned threads,
                                 struct error *err);
struct event_base *lane_loop(const struct lane *lane);
/* For a job of bulk work: its thread gives way to the others from now on. */
void lane_lower_priority(void);
/* `done` may be NULL. */
struct job *lane_submit(struct lane *lane, lane_fn *run, lane_fn *done, void *arg);

/*
 * These two block, so they are for start and shutdown only, and never for a `done`. The first waits
 * for the jobs of one set, which must all be on this lane, and the second for every job. Both also
 * wait for the jobs that a `done` adds meanwhile.
 */
void lane_await(struct lane *lane, const struct jobs *jobs);
void lane_drain(struct lane *lane);
/* Drains the lane first. */
void lane_free(struct lane *lane);

/* The shared lanes, apart so that one kind of wait never queues in front of another. */
struct lanes {
    struct lane *read;       /* reads that a client waits for */
    struct lane *background; /* one thread: slices of indexing, checking and deleting */
    struct lane *archive;    /* reads of archived files, which wait for a network; or NULL */
    struct lane *login;      /* name lookups and logins */
};
