/* The waits between a diff's reads. One is under way at a time, and may end inside the call. */
#pragma once

#include "diff/servers/link.h"
#include "diff/servers/window.h"

struct pace;

MUST_CHECK struct pace *pace_new(struct link *link);
void pace_free(struct pace *pace);
/* How long its pauses have lasted in all, without one that is under way. */
uint64_t pace_paused_ms(const struct pace *pace);

void pace_sleep(struct pace *pace, uint64_t ms, step_fn *done, void *arg);
/* Calls `done` once rows_per_second, max_lag and max_threads_running all allow more rows. */
void pace_throttle(struct pace *pace, uint64_t rows, step_fn *done, void *arg);
/* Charges rows to rows_per_second without waiting. The next pace_throttle waits for them. */
void pace_owe(struct pace *pace, uint64_t rows);
/* Calls `done` once the target has applied all that the relay holds now. */
void pace_await_target(struct pace *pace, step_fn *done, void *arg);
/* The same for both sides, and for all that the source has written by now. */
void pace_catch_up(struct pace *pace, step_fn *done, void *arg);
/* Calls `done` once the source, a primary, shows every XA commit that it has logged by now. */
void pace_await_xa(struct pace *pace, step_fn *done, void *arg);

/*
 * Calls `done` once the relay has read that window. A `to` of all zero stands for the end of the
 * primary's binlog, which no server can be beyond. The timeout is filled in if it is 0.
 */
void pace_read_window(struct pace *pace, struct window_request request, window_fn *done, void *arg);
