/* The last hour's throughput and lag, kept in memory. */
#pragma once

#include "proxy/metrics/host.h"

#define ACTIVITY_STEP_SECONDS 5

struct activity;

struct activity_step {
    int64_t ended_at;                             /* seconds since 1970 */
    float transactions, stored_bytes, sent_bytes; /* a second */
    float loop_share;                             /* of one core */
    uint32_t syncs, slow_syncs, damaged_reads;    /* counts; the last are of the archive */
    uint32_t mirror_lag, replica_lag;             /* seconds; the latter of the slowest client */
    bool has_mirror_lag;
};

/* The host is borrowed. */
MUST_CHECK struct activity *activity_start(const struct metrics_host *host);
void activity_free(struct activity *activity); /* NULL is fine */

/* Steps are numbered from 0. Those from the first up to the end are kept. */
uint64_t activity_first(const struct activity *activity);
uint64_t activity_end(const struct activity *activity);
const struct activity_step *activity_at(const struct activity *activity, uint64_t number);
