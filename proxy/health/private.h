/*
 * What the files of proxy/health share.
 *
 *     health.c     the timers: when each replica is checked, and when a survey is complete
 *     members.c    which replicas there are, and which stream and which watch belong to each
 *     check.c      one check: ask the replica (probe.c), then find its lag in the log
 *     verdict.c    its state, from all of that
 *     absence.c    the pin of an expected replica that is away
 *     sighting.c   the saved record of when and where it was last seen
 */
#pragma once

#include "proxy/health/health.h"
#include "proxy/health/probe.h"
#include "proxy/health/sighting.h"

#define SURVEY_MS 3000

/* A copy of what the watch last said of a replica. */
struct replica_watch {
    bool is_on, has_drift;
    uint64_t drifted_rows, diff_id;
    struct gtid_set *verified; /* or NULL */
    char *error;               /* or NULL */
};

struct replica {
    struct health *health;
    struct replica_key key;
    bool is_expected, is_tracked;
    const struct stream *stream; /* NULL while it is away */
    struct replica_watch watch;

    struct sighting sighting;
    bool is_saved; /* the state has its sighting */
    enum replica_state logged_state;

    /* What the last check found. With `has_report` false, `trouble` may say why. */
    struct replica_report report;
    bool has_report, has_lag;
    char *trouble;
    uint64_t seconds_behind;
    uint64_t answered_at_ms; /* steady_ms of its last report, or 0 */
    uint64_t fresh_as_of_us; /* when that check began; 0 before the first has ended */
    uint64_t due_at_ms;
    bool is_slow; /* no survey waits for it */

    /* The check that is under way. */
    enum { CHECK_IDLE, CHECK_LOGGING_IN, CHECK_ASKING, CHECK_LOCATING } step;
    uint64_t began_us;
    int64_t measured_at; /* seconds since 1970 */
    struct replica_probe *probe;
    struct lookup *lookup;
};

struct health {
    struct health_host host;
    struct replica **replicas; /* by key */
    size_t count, capacity;
    size_t next_to_check; /* so that dead hosts cannot keep the login threads to themselves */
    LIST_HEAD(, health_survey) surveys;
    struct gtid_set *errant; /* of the last verdict, or NULL */
    struct event *tick, *next_turn;
    uint64_t saved_at_ms;
    bool is_stopped;
};

/* health.c. Has checks started and surveys ended, on a later turn. */
void health_wake(struct health *health);

/* members.c */
void members_update(struct health *health);
/* The index of the first replica whose key is greater. */
size_t members_after(const struct health *health, const struct replica_key *key);
struct replica *members_add(struct health *health, const struct replica_key *key);
void members_free(struct health *health);

/* check.c */
#define PROBE_THREADS 8
void check_start(struct replica *replica, bool may_log_in);
void check_cancel(struct replica *replica);

/* verdict.c */
void verdict_of(struct replica *replica, struct replica_health *row);
bool replica_is_primary(const struct replica *replica);

/* absence.c */
void absence_load(struct health *health);
/* Notes the time and the position of a replica that has a stream. */
void absence_note_stream(struct replica *replica);
/* Makes, moves or ends its pin, and forgets a replica that is no longer expected. */
void absence_update(struct replica *replica);
void absence_save_all(struct health *health);
