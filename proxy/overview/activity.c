/* Reads the relay's counters every few seconds, and keeps their differences in a ring. */
#include "proxy/overview/activity.h"

#include "common/clock.h"
#include "common/mem.h"
#include "proxy/health/health.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"
#include "store/archive/archive.h"

#include <event2/event.h>

#define STEPS_KEPT (3600 / ACTIVITY_STEP_SECONDS)
#define SLOW_SYNC_US 250000

struct activity_totals {
    uint64_t read_at_us, transactions, stored_bytes, sent_bytes, loop_us;
    uint64_t syncs, slow_syncs, damaged_reads;
};

struct activity {
    const struct metrics_host *host;
    struct event *tick;
    struct activity_totals before;
    uint64_t end;
    struct activity_step steps[STEPS_KEPT];
};

static uint64_t count_slow(const struct histogram *times)
{
    uint64_t slow = times->count;
    for (size_t i = 0; i < HISTOGRAM_BOUNDS && histogram_bounds_us[i] <= SLOW_SYNC_US; i++)
        slow -= times->counts[i];
    return slow;
}

static struct activity_totals read_totals(const struct metrics_host *host)
{
    const struct store_stats *stored = store_stats(host->store);
    return (struct activity_totals){
        .read_at_us = steady_us(),
        .transactions = stored->appended_txns,
        .stored_bytes = stored->appended_bytes,
        .sent_bytes = streams_stats(host->streams)->bytes_sent,
        .loop_us = host->turn_time->sum_us,
        .syncs = stored->sync_time.count,
        .slow_syncs = count_slow(&stored->sync_time),
        .damaged_reads = host->archive ? archive_status(host->archive).damaged_reads : 0,
    };
}

/* A stream tells what was sent. Only of a tracked replica is it known what was applied. */
static uint32_t worst_lag(const struct metrics_host *host)
{
    uint64_t worst = 0;
    for (struct stream *stream = NULL; (stream = streams_next(host->streams, stream));)
        worst = MAX(worst, stream_status(stream).seconds_behind);
    for (struct replica_health row = {0}; health_next(host->health, &row);)
        worst = MAX(worst, row.has_lag ? row.seconds_behind : 0);
    return (uint32_t)worst;
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
    struct activity *activity = arg;
    struct activity_totals before = activity->before, now = read_totals(activity->host);
    struct upstream_status link = upstream_status(activity->host->upstream);
    float seconds = (float)(now.read_at_us - before.read_at_us) / 1e6F;
    activity->steps[activity->end++ % STEPS_KEPT] = (struct activity_step){
        .ended_at = wall_ms() / 1000,
        .transactions = (float)(now.transactions - before.transactions) / seconds,
        .stored_bytes = (float)(now.stored_bytes - before.stored_bytes) / seconds,
        .sent_bytes = (float)(now.sent_bytes - before.sent_bytes) / seconds,
        .loop_share = (float)(now.loop_us - before.loop_us) / 1e6F / seconds,
        .syncs = (uint32_t)(now.syncs - before.syncs),
        .slow_syncs = (uint32_t)(now.slow_syncs - before.slow_syncs),
        .damaged_reads = (uint32_t)(now.damaged_reads - before.damaged_reads),
        .mirror_lag = (uint32_t)link.lag_seconds,
        .replica_lag = worst_lag(activity->host),
        .has_mirror_lag = link.is_mirroring,
    };
    activity->before = now;
    timer_start(activity->tick, ACTIVITY_STEP_SECONDS * 1000);
}

struct activity *activity_start(const struct metrics_host *host)
{
    struct activity *activity = xcalloc(1, sizeof *activity);
    activity->host = host;
    activity->before = read_totals(host);
    activity->tick = must_exist(evtimer_new(host->loop, on_tick, activity));
    timer_start(activity->tick, ACTIVITY_STEP_SECONDS * 1000);
    return activity;
}

void activity_free(struct activity *activity)
{
    if (activity)
        event_free(activity->tick);
    free(activity);
}

uint64_t activity_first(const struct activity *activity)
{
    return activity->end - MIN(activity->end, STEPS_KEPT);
}

uint64_t activity_end(const struct activity *activity)
{
    return activity->end;
}

const struct activity_step *activity_at(const struct activity *activity, uint64_t number)
{
    return &activity->steps[number % STEPS_KEPT];
}
