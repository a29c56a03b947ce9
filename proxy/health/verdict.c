/* Decides a replica's state from its last check, its stream and its watch, and says why. */
#include "proxy/health/private.h"

#include "common/clock.h"
#include "proxy/stream/stream.h"

#include <inttypes.h>

#define LAGGING_AFTER_SECONDS 30

const char *replica_state_name(enum replica_state state)
{
    static const char *const names[REPLICA_STATE_COUNT] = {
        [REPLICA_OK] = "ok",           [REPLICA_LAGGING] = "lagging", [REPLICA_ERRANT] = "errant",
        [REPLICA_DRIFTED] = "drifted", [REPLICA_STOPPED] = "stopped", [REPLICA_MISSING] = "missing",
    };
    return names[state];
}

/* Behind another relay, only the files tell which server wrote them. */
static uint32_t primary_id(const struct store *store)
{
    const struct binlog_file *newest = store_newest_file(store);
    const struct origin *origin = &newest->timeline->origin;
    return origin->is_relay ? newest->header.server_id : origin->server_id;
}

/* After a promotion, the configuration still names the new primary among the replicas. */
bool replica_is_primary(const struct replica *replica)
{
    const struct store *store = replica->health->host.store;
    return !replica->stream && store_current(store) &&
           replica->sighting.server_id == primary_id(store);
}

/* The primary's own GTIDs do not count: a replica with another source may be ahead of the relay. */
static struct gtid_set *errant_part(const struct store *store, const struct gtid_set *logged)
{
    const struct origin *origin = &store_current(store)->origin;
    struct gtid_set *unknown = gtid_set_missing(store_executed(store), logged);
    struct gtid_set *errant = gtid_set_new(origin->flavour);
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(unknown, &cursor, &range);) {
        bool is_primarys = origin->flavour == FLAVOUR_MARIADB
                               ? range.gtid.server_id == primary_id(store)
                               : memcmp(range.gtid.uuid, origin->uuid, UUID_SIZE) == 0;
        if (!is_primarys)
            gtid_set_add_range(errant, &range.gtid, range.first);
    }
    gtid_set_free(unknown);
    return errant;
}

static void find_gtids(const struct replica *replica, struct replica_health *row)
{
    struct health *health = replica->health;
    const struct gtid_set *sent = replica->stream ? stream_gtids(replica->stream) : NULL;
    const struct gtid_set *logged = replica->has_report ? replica->report.logged : sent;
    if (replica->has_report)
        row->applied = replica->report.applied;
    else
        row->applied = replica->stream ? sent : replica->sighting.position;
    gtid_set_free(health->errant);
    row->errant = health->errant = logged ? errant_part(health->host.store, logged) : NULL;
}

static enum replica_state state_of(const struct replica *replica, const struct replica_health *row)
{
    if (replica_is_primary(replica))
        return REPLICA_OK;
    if (!replica->stream && !replica->has_report)
        return REPLICA_MISSING;
    if (replica->report.why_stopped)
        return REPLICA_STOPPED;
    if (replica->watch.has_drift)
        return REPLICA_DRIFTED;
    if (row->errant && !gtid_set_is_empty(row->errant))
        return REPLICA_ERRANT;
    uint64_t late = row->seconds_behind - MIN(row->seconds_behind, replica->report.delay_seconds);
    return late > LAGGING_AFTER_SECONDS ? REPLICA_LAGGING : REPLICA_OK;
}

static void explain_absence(const struct replica *replica, const char *trouble, struct error *out)
{
    const char *joint = trouble ? "; " : "";
    trouble = trouble ? trouble : "";
    if (replica->sighting.has_connected)
        error_set(out, 0, "not connected since %s UTC%s%s",
                  utc_format(replica->sighting.seen_at_ms / 1000).text, joint, trouble);
    else
        error_set(out, 0, "it has not connected yet%s%s", joint, trouble);
}

/* The replica's own error comes first, and then the watch's. */
static void explain(const struct replica *replica, enum replica_state state, struct error *out)
{
    const struct replica_watch *watch = &replica->watch;
    const char *trouble = replica->trouble;
    if (!trouble && replica->is_slow)
        trouble = "it is slow to answer";

    if (replica_is_primary(replica))
        error_set(out, 0, "it is the primary now");
    else if (state == REPLICA_MISSING)
        explain_absence(replica, trouble, out);
    else if (state == REPLICA_STOPPED)
        error_set(out, 0, "%s", replica->report.why_stopped);
    else if (watch->has_drift && watch->diff_id)
        error_set(out, 0, "diff %" PRIu64 " shows the drift%s%s", watch->diff_id,
                  watch->error ? "; " : "", watch->error ? watch->error : "");
    else if (trouble)
        error_set(out, 0, "%s", trouble);
    else if (watch->error)
        error_set(out, 0, "%s", watch->error);
}

void verdict_of(struct replica *replica, struct replica_health *row)
{
    *row = (struct replica_health){
        .key = replica->key,
        .server_id = replica->sighting.server_id,
        .is_tracked = replica->is_tracked,
        .is_checked = replica->fresh_as_of_us != 0,
        .is_answering = replica->has_report,
        .has_lag = replica->has_lag,
        .seconds_behind = replica->seconds_behind,
        .is_watched = replica->watch.is_on,
        .drifted_rows = replica->watch.drifted_rows,
        .verified = replica->watch.verified,
    };
    if (!row->is_checked && replica->stream) {
        row->has_lag = true;
        row->seconds_behind = stream_status(replica->stream).seconds_behind;
    }
    find_gtids(replica, row);
    row->state = state_of(replica, row);
    explain(replica, row->state, &row->error);
}

bool health_next(struct health *health, struct replica_health *row)
{
    for (size_t i = members_after(health, &row->key); i < health->count; i++) {
        struct replica *replica = health->replicas[i];
        if (replica->is_tracked || replica->stream) {
            verdict_of(replica, row);
            return true;
        }
    }
    return false;
}
