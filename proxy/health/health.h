/*
 * The health of replicas: what each has applied, how far that is behind the relay's log, and
 * whether it has stopped, left or gone its own way. private.h has the map.
 *
 * Expected and watched replicas are *tracked*: they are checked every few seconds, and have
 * metrics. Any other connected replica is looked at only during a survey.
 */
#pragma once

#include "common/lane.h"
#include "config/config.h"
#include "store/store.h"

struct health;
struct health_survey;
struct session;
struct stream;

struct health_host {
    struct event_base *loop;
    const struct config *const *config; /* a reload replaces it */
    /* Started at the first login. The host frees it, as that may wait for a name lookup. */
    struct lane **probe_lane;
    struct state *state;
    struct store *store;
    struct sparse *index;
    struct pins *pins;
    struct upstream *upstream;
    struct streams *streams;
    const struct watches *watches;
};

/* Pins the expected replicas before it returns, so that no purge comes first. */
MUST_CHECK struct health *health_start(struct health_host host);
void health_reload(struct health *health);
/* Saves where the replicas are. It comes before the sessions close, which then pins nothing. */
void health_stop(struct health *health);
/* After the sessions have closed. Both take NULL. */
void health_free(struct health *health);

/* Must be told of every stream, before that is freed. */
void health_stream_ended(struct health *health, const struct stream *stream);
/* Whether a streaming client has registered as a server: it is no tool, and no chained relay. */
bool session_is_replica(const struct session *session);

/* A replica is in the last of these that applies. */
enum replica_state {
    REPLICA_OK,
    REPLICA_LAGGING,
    REPLICA_ERRANT,
    REPLICA_DRIFTED,
    REPLICA_STOPPED,
    REPLICA_MISSING,
    REPLICA_STATE_COUNT
};
const char *replica_state_name(enum replica_state state);

/* Orders the replicas. A zeroed key comes before all. */
struct replica_key {
    struct address address;
    uint32_t twin_id; /* 0, or its server id if another replica has registered the same address */
};

/* The sets are NULL where they are not known, and are borrowed until the next call. */
struct replica_health {
    struct replica_key key;
    uint32_t server_id; /* 0 if it is not known */
    enum replica_state state;
    bool is_tracked, is_checked; /* the latter after its first check */
    bool is_answering;           /* otherwise only its stream tells of it */
    bool has_lag, is_watched;
    uint64_t seconds_behind, drifted_rows;
    const struct gtid_set *applied, *errant, *verified;
    struct error error; /* its message is "" if there is none */
};

/* Describes the replica that follows `row->key`, in place. False if there is none. */
bool health_next(struct health *health, struct replica_health *row);

/*
 * Checks every replica afresh, also those that are not tracked. The relay logs in to these only
 * if `may_log_in`, since a client can register any address. `done` is called on the loop, within
 * three seconds. They can be listed until the survey is closed, which also cancels it.
 */
MUST_CHECK struct health_survey *health_survey_open(struct health *health, bool may_log_in,
                                                    done_fn *done, void *arg);
void health_survey_close(struct health_survey *survey);
