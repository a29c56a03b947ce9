/*
 * Diffs that start by themselves. Times are fixed on the wall clock (every 6h means 00:00, 06:00
 * and so on, UTC), so that neither a restart nor a reload moves them.
 */
#pragma once

#include "diff/engine.h"

/* Whether one of its times is after `since_ms` and not after `now_ms`. */
bool schedule_is_due(const struct schedule *schedule, int64_t since_ms, int64_t now_ms);
/* Creates the jobs that are due, but none whose like is still pending or running. */
void schedule_run(const struct diff_host *host, struct diff_engine *engine, int64_t since_ms,
                  int64_t now_ms);
