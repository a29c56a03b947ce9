/*
 * Durable state that the binlogs cannot give back: timelines, the chosen primary, pins, gaps and
 * diffs. Keys are short texts, "<area>/<name>". Every value carries a checksum, and state_open
 * checks them all; a later read that meets new damage logs it and finds nothing. Commits are
 * synced, on a thread of their own, and complete in the order in which they were made.
 */
#pragma once

#include "common/buf.h"
#include "common/job.h"
#include "common/reader.h"

struct event_base;
struct state;
struct state_batch;

MUST_CHECK struct state *state_open(struct event_base *loop, const char *folder, struct error *err);
/* For tools, also beside a running relay. It takes no commits. */
MUST_CHECK struct state *state_open_read_only(const char *folder, struct error *err);
/* Blocks until every commit has completed. For start and shutdown only. */
void state_drain(struct state *state);
/* Drains first. */
void state_close(struct state *state);

/* Reads see completed commits. Appends the value to `value`; false if the key is absent. */
MUST_CHECK bool state_get(struct state *state, const char *key, struct buf *value);
/* Calls `each` for the keys with this prefix, in order, until it returns false. */
typedef bool state_entry_fn(void *arg, const char *key, struct reader value);
void state_scan(struct state *state, const char *prefix, state_entry_fn *each, void *arg);

/* A batch copies what it is given, and is applied whole or not at all. */
MUST_CHECK struct state_batch *state_batch_new(void);
/* For a batch that will not be committed. NULL is fine. */
void state_batch_free(struct state_batch *batch);
void state_put(struct state_batch *batch, const char *key, const void *value, size_t size);
void state_delete(struct state_batch *batch, const char *key);
void state_delete_prefix(struct state_batch *batch, const char *prefix);

/* Takes the batch. `done` is called on the loop, later. A failure that it misses is logged. */
struct job *state_commit(struct state *state, struct state_batch *batch, done_fn *done, void *arg);
/* Takes the batch, and blocks. For start and shutdown only. */
MUST_CHECK bool state_commit_now(struct state *state, struct state_batch *batch, struct error *err);

/* Has `changed` called on the loop after each commit. There is one watcher, or NULL for none. */
void state_watch(struct state *state, void (*changed)(void *arg), void *arg);
