/*
 * Keeps the list of replicas in step with the configuration, the streams and the watch.
 *
 * A replica often registers under another address than the configuration knows it by. It is then
 * recognised by its server id, once it has answered at the configured one.
 */
#include "proxy/health/private.h"

#include "common/mem.h"
#include "common/search.h"
#include "diff/watch/watches.h"
#include "proxy/sql/sql.h"
#include "proxy/stream/stream.h"
#include "proxy/wire/session.h"

#include <strings.h>

bool session_is_replica(const struct session *session)
{
    const struct registration *registration = &session->registration;
    return registration->is_made && registration->address.port && stream_of(session) &&
           !sql_user_variable(session->sql, "binrelay_timeline"); /* as a chained relay sets */
}

/* The list */

static int compare_keys(const struct replica_key *a, const struct replica_key *b)
{
    int by_host = strcasecmp(a->address.host, b->address.host);
    if (by_host || a->address.port != b->address.port)
        return by_host ? by_host : a->address.port - b->address.port;
    return (a->twin_id > b->twin_id) - (a->twin_id < b->twin_id);
}

static bool is_at_or_before(const void *item, const void *key)
{
    return compare_keys(&(*(struct replica *const *)item)->key, key) <= 0;
}

size_t members_after(const struct health *health, const struct replica_key *key)
{
    return lower_bound(health->replicas, health->count, sizeof(struct replica *), key,
                       is_at_or_before);
}

static struct replica *find(const struct health *health, const struct replica_key *key)
{
    size_t after = members_after(health, key);
    return after && compare_keys(&health->replicas[after - 1]->key, key) == 0
               ? health->replicas[after - 1]
               : NULL;
}

struct replica *members_add(struct health *health, const struct replica_key *key)
{
    struct replica *replica = find(health, key);
    if (replica)
        return replica;
    size_t at = members_after(health, key), size = sizeof(struct replica *);
    health->replicas = array_grow(health->replicas, &health->capacity, health->count + 1, size);
    memmove(health->replicas + at + 1, health->replicas + at, (health->count++ - at) * size);
    replica = health->replicas[at] = xmalloc(sizeof *replica);
    *replica = (struct replica){.health = health, .key = *key};
    return replica;
}

static void clear_watch(struct replica_watch *watch)
{
    gtid_set_free(watch->verified);
    free(watch->error);
    *watch = (struct replica_watch){0};
}

static void replica_free(struct replica *replica)
{
    check_cancel(replica);
    clear_watch(&replica->watch);
    replica_report_free(&replica->report);
    gtid_set_free(replica->sighting.position);
    free(replica->trouble);
    free(replica);
}

void members_free(struct health *health)
{
    for (size_t i = 0; i < health->count; i++)
        replica_free(health->replicas[i]);
    free(health->replicas);
}

/* A check is left to end by itself, since a server blocks a host that keeps breaking logins off. */
static void drop_unwanted(struct health *health)
{
    size_t kept = 0;
    for (size_t i = 0; i < health->count; i++) {
        struct replica *replica = health->replicas[i];
        if (replica->is_tracked || replica->stream || replica->is_saved ||
            replica->step != CHECK_IDLE)
            health->replicas[kept++] = replica;
        else
            replica_free(replica);
    }
    health->count = kept;
}

/* The configuration */

static void track(struct health *health, const struct addresses *addresses, bool are_expected)
{
    for (size_t i = 0; i < addresses->count; i++) {
        struct replica *replica =
            members_add(health, &(struct replica_key){.address = addresses->items[i]});
        replica->is_tracked = true;
        replica->is_expected |= are_expected;
    }
}

/* The streams */

static void attach(struct replica *replica, const struct stream *stream, uint32_t server_id)
{
    replica->stream = stream;
    replica->sighting.server_id = server_id;
    if (replica->is_tracked)
        absence_note_stream(replica);
}

/* The replicas that the configuration names. */
struct named_replicas {
    struct replica **items;
    size_t count;
};

static struct named_replicas list_named(const struct health *health)
{
    struct named_replicas named = {xcalloc(health->count + 1, sizeof(struct replica *)), 0};
    for (size_t i = 0; i < health->count; i++) {
        if (health->replicas[i]->is_tracked)
            named.items[named.count++] = health->replicas[i];
    }
    return named;
}

/* The one that has no stream yet and has that address, or else that server id. */
static struct replica *find_named(struct named_replicas named, const struct registration *wanted)
{
    struct replica *by_id = NULL;
    for (size_t i = 0; i < named.count; i++) {
        struct replica *replica = named.items[i];
        if (!replica->stream && address_equal(&replica->key.address, &wanted->address))
            return replica;
        if (!replica->stream && replica->sighting.server_id == wanted->server_id)
            by_id = replica;
    }
    return by_id;
}

static void attach_to_own(struct health *health, const struct stream *stream,
                          const struct registration *registration, bool is_watched)
{
    struct replica *replica =
        members_add(health, &(struct replica_key){.address = registration->address});
    if (replica->stream)
        replica = members_add(
            health, &(struct replica_key){registration->address, registration->server_id});
    replica->is_tracked = is_watched && !replica->key.twin_id;
    attach(replica, stream, registration->server_id);
}

static void attach_streams(struct health *health)
{
    bool watches_all = targets_say_all(&(*health->host.config)->diff.watch.targets);
    bool wants_all = watches_all || !LIST_EMPTY(&health->surveys);
    if (!health->count && !wants_all)
        return;
    struct named_replicas named = list_named(health);
    for (struct stream *stream = NULL; (stream = streams_next(health->host.streams, stream));) {
        const struct session *session = stream_session(stream);
        const struct registration *registration = &session->registration;
        if (!registration->is_made || !registration->server_id)
            continue;
        struct replica *replica = find_named(named, registration);
        if (replica)
            attach(replica, stream, registration->server_id);
        else if (wants_all && session_is_replica(session))
            attach_to_own(health, stream, registration, watches_all);
    }
    free(named.items);
}

/* The watch */

static struct replica *find_watched(struct health *health, const struct address *target)
{
    struct replica_key key = {.address = *target};
    struct replica *named = find(health, &key);
    if (named && named->is_tracked)
        return named;
    for (size_t i = 0; i < health->count; i++) {
        struct replica *replica = health->replicas[i];
        if (replica->is_tracked && replica->stream &&
            address_equal(&stream_session(replica->stream)->registration.address, target))
            return replica;
    }
    return members_add(health, &key);
}

/* A replica with two addresses may be watched at both. Drift at either counts. */
static void attach_watch(void *health, const struct watch_status *status)
{
    struct replica *replica = find_watched(health, status->target);
    replica->is_tracked = true;
    if (replica->watch.has_drift)
        return;
    clear_watch(&replica->watch);
    replica->watch = (struct replica_watch){
        .is_on = true,
        .has_drift = status->has_drift,
        .drifted_rows = status->drifted_rows,
        .diff_id = status->diff_id,
        .verified = status->verified ? gtid_set_copy(status->verified) : NULL,
        .error = status->error ? xstrdup(status->error) : NULL,
    };
}

void members_update(struct health *health)
{
    const struct config *config = *health->host.config;
    for (size_t i = 0; i < health->count; i++) {
        struct replica *replica = health->replicas[i];
        replica->is_expected = replica->is_tracked = false;
        replica->stream = NULL;
        clear_watch(&replica->watch);
    }
    track(health, &config->replicas.expected, true);
    if (!targets_say_all(&config->diff.watch.targets))
        track(health, &config->diff.watch.targets, false);
    attach_streams(health);
    watches_each(health->host.watches, attach_watch, health);
    for (size_t i = 0; i < health->count; i++)
        absence_update(health->replicas[i]);
    drop_unwanted(health);
}
