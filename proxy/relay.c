/* Starts the parts of the relay in their order, runs the loop, and stops them again. */
#include "proxy/relay.h"

#include "common/clock.h"
#include "common/mem.h"
#include "config/config.h"
#include "index/sparse/sparse.h"
#include "index/tables/table_index.h"
#include "proxy/clients.h"
#include "proxy/diff_host.h"
#include "proxy/failover/failover.h"
#include "proxy/gaps/gaps.h"
#include "proxy/health/health.h"
#include "proxy/metrics/endpoint.h"
#include "proxy/overview/activity.h"
#include "proxy/restart/handover.h"
#include "proxy/restart/restart.h"
#include "proxy/stream/stream.h"
#include "proxy/stream_host.h"
#include "proxy/upkeep/refetch.h"
#include "proxy/upkeep/retention.h"
#include "proxy/upstream/upstream.h"
#include "proxy/wire/listener.h"
#include "proxy/wire/session.h"
#include "store/archive/archive.h"
#include "store/data_folder.h"
#include "store/import/import.h"

#include <event2/event.h>
#include <stdio.h>
#include <unistd.h>

#define READ_THREADS 4
/* A stalled login holds its thread until its deadline. */
#define LOGIN_THREADS 8
/* How long a stop may take to archive the end of the log. A restart takes none: commits wait. */
#define ARCHIVE_STOP_MS 3000

static bool start_loop(struct relay *relay, struct error *err)
{
    struct lanes *lanes = &relay->lanes;
    relay->loop = event_base_new();
    if (!relay->loop)
        return fail(err, "cannot create the event loop");
    return (lanes->read = lane_new(relay->loop, "read", READ_THREADS, err)) &&
           (lanes->background = lane_new(relay->loop, "background", 1, err)) &&
           (lanes->login = lane_new(relay->loop, "login", LOGIN_THREADS, err));
}

static bool open_store(struct relay *relay, const char *folder, struct error *err)
{
    const struct archive_config *config = &relay->config->archive;
    if (config->url && !((relay->archive = archive_new(relay->loop, config, &relay->lanes, err)) &&
                         archive_rebuild(relay->archive, folder, relay->state, err)))
        return false;
    relay->store = store_open(relay->loop, folder, relay->state, &relay->lanes, err);
    if (relay->store && relay->archive)
        archive_start(relay->archive, (struct archive_host){relay->store, relay->state, relay->uuid,
                                                            choice_strip_account});
    return relay->store;
}

static bool open_data(struct relay *relay, struct error *err)
{
    const struct config *config = relay->config;
    char *state = xasprintf("%s/state", config->data_dir);
    char *binlog = xasprintf("%s/binlog", config->data_dir);
    char *index = xasprintf("%s/index", config->data_dir);
    bool ok = folder_claim(config->data_dir, &relay->folder_lock, relay->uuid, err) &&
              (relay->state = state_open(relay->loop, state, err)) &&
              open_store(relay, binlog, err);
    relay->data_dir = xstrdup(config->data_dir);
    if (ok) {
        relay->index =
            sparse_open(relay->loop, index, relay->store, &relay->lanes, config->index.span);
        relay->table_index = table_index_open(index, relay->store, relay->lanes.background);
    }
    free(index);
    free(binlog);
    free(state);
    return ok;
}

static void on_primary_seen(void *arg)
{
    const struct relay *relay = arg;
    streams_primary_seen(relay->streams);
    failover_primary_seen(relay->failover);
}

static bool admits(void *arg, const struct facts *facts, bool is_known, bool is_forced,
                   struct error *err)
{
    const struct relay *relay = arg;
    return failover_admits(relay->failover, facts, is_known, is_forced, err);
}

static bool has_replica(void *arg, uint32_t server_id)
{
    const struct relay *relay = arg;
    for (const struct session *session = NULL;
         relay->listener && (session = listener_next(relay->listener, session));) {
        if (session->registration.is_made && session->registration.server_id == server_id)
            return true;
    }
    return false;
}

static struct upstream_context upstream_context_of(struct relay *relay)
{
    return (struct upstream_context){
        .loop = relay->loop,
        .lanes = &relay->lanes,
        .store = relay->store,
        .state = relay->state,
        .uuid = relay->uuid,
        .config = relay->config,
        .observer = {on_primary_seen, has_replica, admits, relay},
    };
}

static struct failover_host failover_host_of(struct relay *relay)
{
    return (struct failover_host){
        .loop = relay->loop,
        .login_lane = relay->lanes.login,
        .config = (const struct config *const *)&relay->config,
        .uuid = relay->uuid,
        .state = relay->state,
        .store = relay->store,
        .upstream = relay->upstream,
    };
}

static bool start_upkeep(struct relay *relay, struct error *err)
{
    relay->upkeep = (struct upkeep_host){
        .loop = relay->loop,
        .config = (const struct config *const *)&relay->config,
        .lane = relay->lanes.background,
        .store = relay->store,
        .state = relay->state,
        .archive = relay->archive,
        .index = relay->index,
        .upstream = relay->upstream,
        .streams = relay->streams,
    };
    if (!(relay->retention = retention_start(&relay->upkeep, err)))
        return false;
    relay->importer = importer_new((struct import_host){
        relay->loop, relay->lanes.read, relay->store, relay->retention, relay->config->data_dir});
    return (relay->refetcher = refetcher_start(&relay->upkeep));
}

static struct health_host health_host_of(struct relay *relay)
{
    return (struct health_host){
        .loop = relay->loop,
        .config = (const struct config *const *)&relay->config,
        .probe_lane = &relay->probe_lane,
        .state = relay->state,
        .store = relay->store,
        .index = relay->index,
        .pins = retention_pins(relay->retention),
        .upstream = relay->upstream,
        .streams = relay->streams,
        .watches = relay->diffs->watches,
    };
}

static bool start_metrics(struct relay *relay, struct error *err)
{
    relay->measured = (struct metrics_host){
        .loop = relay->loop,
        .config = (const struct config *const *)&relay->config,
        .started_at_ms = relay->started_at_ms,
        .turn_time = &relay->turn_time,
        .last_reload_failed = &relay->last_reload_failed,
        .data_disk_fd = relay->folder_lock,
        .store = relay->store,
        .archive = relay->archive,
        .index = relay->index,
        .gaps = relay->gaps,
        .upstream = relay->upstream,
        .failover = relay->failover,
        .streams = relay->streams,
        .retention = relay->retention,
        .refetcher = relay->refetcher,
        .listener = &relay->listener,
        .health = relay->health,
        .forwards = &relay->forwards,
        .diffs = relay->diffs->engine,
        .watches = relay->diffs->watches,
        .hold_time = &relay->diffs->hold_time,
        .broken_holds = &relay->diffs->broken_holds,
    };
    relay->activity = activity_start(&relay->measured);
    relay->metrics = metrics_start(&relay->measured, err);
    return relay->metrics;
}

/* The listener comes last, so that "listening on" means ready. */
static bool start_parts(struct relay *relay, struct error *err)
{
    relay->gaps =
        gaps_start((struct gaps_host){.loop = relay->loop,
                                      .store = relay->store,
                                      .state = relay->state,
                                      .background = relay->lanes.background,
                                      .config = (const struct config *const *)&relay->config,
                                      .upstream = &relay->upstream});
    relay->streams = streams_new(stream_host_of(relay));
    return (relay->upstream = upstream_start(upstream_context_of(relay), err)) &&
           (relay->failover = failover_start(failover_host_of(relay), err)) &&
           start_upkeep(relay, err) && (relay->diffs = diffs_start(relay)) &&
           (relay->health = health_start(health_host_of(relay))) && start_metrics(relay, err) &&
           (relay->clients = clients_start(relay, err));
}

/* A stop that was asked for in the same turn goes first. */
static void on_restart_approved(void *arg)
{
    struct relay *relay = arg;
    relay->is_restarting = !relay->is_stopping;
    relay->is_stopping = true;
}

static void take_over(struct relay *relay, const struct handover *handover)
{
    sockets_close_inherited();
    upstream_take_over(relay->upstream, handover->upstream);
    relay->restart = restart_new((struct restart_host){
        .lane = relay->lanes.login,
        .program = handover->program,
        .config_path = relay->config->path,
        .folder_lock = relay->folder_lock,
        .approved = on_restart_approved,
        .arg = relay,
    });
}

struct relay *relay_start(struct config *config, const struct handover *handover, struct error *err)
{
    struct relay *relay = xmalloc(sizeof *relay);
    *relay = (struct relay){
        .config = config, .started_at_ms = wall_ms(), .folder_lock = handover->folder_lock};
    if (!start_loop(relay, err) || !open_data(relay, err) || !start_parts(relay, err)) {
        relay_free(relay);
        return NULL;
    }
    take_over(relay, handover);
    return relay;
}

void relay_run(struct relay *relay)
{
    for (uint64_t before = thread_cpu_us(); !relay->is_stopping;) {
        event_base_loop(relay->loop, EVLOOP_ONCE);
        uint64_t after = thread_cpu_us();
        histogram_add(&relay->turn_time, after - before);
        before = after;
    }
}

void relay_request_stop(struct relay *relay)
{
    relay->is_restarting = false;
    relay->is_stopping = true;
}

static void stop_parts(struct relay *relay)
{
    restart_free(relay->restart);
    metrics_free(relay->metrics);
    health_stop(relay->health);
    clients_free(relay->clients);
    activity_free(relay->activity);
    health_free(relay->health);
    failover_free(relay->failover);
    refetcher_free(relay->refetcher);
    diffs_free(relay->diffs);
    importer_free(relay->importer);
    retention_free(relay->retention);
    if (relay->store)
        store_drain(relay->store);
    upstream_free(relay->upstream);
    streams_free(relay->streams);
}

static void close_data(struct relay *relay)
{
    archive_stop(relay->archive, relay->is_restarting ? 0 : ARCHIVE_STOP_MS);
    if (relay->lanes.read)
        lane_drain(relay->lanes.read); /* abandoned reads still hold files */
    table_index_close(relay->table_index);
    sparse_close(relay->index);
    gaps_free(relay->gaps);
    store_close(relay->store);
    state_close(relay->state);
}

void relay_close(struct relay *relay)
{
    if (relay->is_closed)
        return;
    relay->is_stopping = relay->is_closed = true;
    stop_parts(relay);
    close_data(relay);
}

struct restart *relay_close_for_restart(struct relay *relay)
{
    struct restart *restart = relay->restart;
    relay->restart = NULL;
    restart_keep_link(restart, upstream_hand_over(relay->upstream));
    listener_keep_admin_socket(relay->listener);
    relay_close(relay);
    return restart;
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    relay_close(relay);
    lane_free(relay->probe_lane);
    lane_free(relay->lanes.login);
    lane_free(relay->lanes.archive);
    lane_free(relay->lanes.background);
    lane_free(relay->lanes.read);
    if (relay->loop)
        event_base_free(relay->loop);
    archive_free(relay->archive);
    if (relay->folder_lock >= 0)
        close(relay->folder_lock);
    config_free(relay->config);
    free(relay->data_dir);
    free(relay);
}
