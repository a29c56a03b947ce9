/* Gives the streams what they need of the link to the primary, the gaps, health and the scrub. */
#include "proxy/stream_host.h"

#include "proxy/gaps/gaps.h"
#include "proxy/health/health.h"
#include "proxy/relay.h"
#include "proxy/upkeep/refetch.h"
#include "proxy/upstream/upstream.h"

static bool can_ask_primary(void *arg)
{
    const struct relay *relay = arg;
    struct upstream_status link = upstream_status(relay->upstream);
    return link.is_running && !link.last_errno;
}

static void ask_primary(void *arg)
{
    const struct relay *relay = arg;
    upstream_refresh_view(relay->upstream);
}

static struct primary_gtids get_primary_gtids(void *arg)
{
    const struct relay *relay = arg;
    struct primary_view view = upstream_primary_view(relay->upstream);
    if (!view.is_known)
        return (struct primary_gtids){0};
    return (struct primary_gtids){view.executed, view.slave_pos, view.owned, view.asked_at_ms};
}

static void on_replica_started(void *arg, const struct gtid_set *position, const char *who)
{
    const struct relay *relay = arg;
    gaps_note_start(relay->gaps, position, who);
}

static void on_stream_ended(void *arg, const struct stream *stream)
{
    const struct relay *relay = arg;
    health_stream_ended(relay->health, stream);
}

static void on_damage_found(void *arg, const struct binlog_file *file)
{
    const struct relay *relay = arg;
    scrub_suspect(refetcher_scrub(relay->refetcher), file);
}

struct stream_host stream_host_of(struct relay *relay)
{
    return (struct stream_host){
        .loop = relay->loop,
        .config = (const struct config *const *)&relay->config,
        .store = relay->store,
        .index = relay->index,
        .arg = relay,
        .can_ask_primary = can_ask_primary,
        .ask_primary = ask_primary,
        .primary_gtids = get_primary_gtids,
        .replica_started = on_replica_started,
        .stream_ended = on_stream_ended,
        .damage_found = on_damage_found,
    };
}
