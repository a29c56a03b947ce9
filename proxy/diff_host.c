/* Implements the diff engine's host interface with the relay's parts. */
#include "proxy/diff_host.h"

#include "common/clock.h"
#include "common/mem.h"
#include "proxy/health/health.h"
#include "proxy/relay.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"
#include "proxy/wire/listener.h"
#include "proxy/wire/session.h"

#define LOG_THREADS 2

struct diff_hold {
    struct diffs *diffs;
    struct stream *stream; /* NULL once the hold is over */
    struct log_position gate;
    uint64_t began_us;
};

static const struct diff_config *get_config(void *arg)
{
    return &((struct diffs *)arg)->relay->config->diff;
}

static struct scratch_disk get_disk(void *arg)
{
    const struct config *config = ((struct diffs *)arg)->relay->config;
    return (struct scratch_disk){config->data_dir, config->retention.min_free};
}

static bool get_history(void *arg, struct history_host *history, struct error *err)
{
    struct diffs *diffs = arg;
    const struct relay *relay = diffs->relay;
    if (!diffs->log_lane)
        diffs->log_lane = lane_new(relay->loop, "changed", LOG_THREADS, err);
    *history = (struct history_host){diffs->log_lane,
                                     relay->store,
                                     relay->index,
                                     relay->table_index,
                                     {relay->config->data_dir, relay->config->retention.min_free}};
    return diffs->log_lane != NULL;
}

static struct diff_primary get_primary(void *arg)
{
    const struct relay *relay = ((struct diffs *)arg)->relay;
    const struct config *config = relay->config;
    struct upstream_status status = upstream_status(relay->upstream);
    /* CHANGE MASTER may have replaced the account that the configuration names. */
    bool shares_account = !diffs_have_own_account(config);
    return (struct diff_primary){
        .address = status.address,
        .user = shares_account ? status.user : NULL,
        .password = shares_account ? upstream_password(relay->upstream) : NULL,
        .requires_tls = status.was_told_to_use_tls,
        .is_mirrored = status.is_mirroring,
    };
}

static void each_replica(void *arg, diff_replica_fn *visit, void *visit_arg)
{
    const struct listener *listener = ((struct diffs *)arg)->relay->listener;
    for (struct session *session = NULL; (session = listener_next(listener, session));) {
        if (session_is_replica(session))
            visit(visit_arg, &session->registration.address);
    }
}

static void each_expected(void *arg, diff_replica_fn *visit, void *visit_arg)
{
    const struct addresses *expected = &((struct diffs *)arg)->relay->config->replicas.expected;
    for (size_t i = 0; i < expected->count; i++)
        visit(visit_arg, &expected->items[i]);
}

static bool may_send(void *arg, const struct gtid *gtid UNUSED, struct log_position start)
{
    const struct diff_hold *hold = arg;
    return log_position_compare(start, hold->gate) < 0;
}

static void end_hold(struct diff_hold *hold)
{
    histogram_add(&hold->diffs->hold_time, steady_us() - hold->began_us);
    hold->stream = NULL;
}

static void on_broken(void *arg, const char *why)
{
    struct diff_hold *hold = arg;
    log_debug("a diff lost its hold: %s", why);
    hold->diffs->broken_holds++;
    end_hold(hold);
}

static enum hold_status take_hold(void *arg, const struct hold_request *request,
                                  struct diff_hold **taken)
{
    struct diffs *diffs = arg;
    struct stream *stream = streams_find(diffs->relay->streams, request->server_id, request->uuid);
    if (!stream || stream_next_position(stream).timeline != request->gate.timeline)
        return HOLD_NO_STREAM;

    struct diff_hold *hold = xmalloc(sizeof *hold);
    *hold = (struct diff_hold){diffs, stream, request->gate, steady_us()};
    if (!stream_hold(stream, (struct stream_hold){may_send, on_broken, hold},
                     request->longest_ms)) {
        free(hold);
        return HOLD_BUSY;
    }
    *taken = hold;
    return HOLD_TAKEN;
}

static void move_gate(struct diff_hold *hold, struct log_position gate)
{
    hold->gate = gate;
    if (hold->stream)
        stream_reconsider(hold->stream);
}

static bool is_intact(const struct diff_hold *hold)
{
    return hold->stream != NULL;
}

static void release(struct diff_hold *hold)
{
    if (hold->stream) {
        stream_release(hold->stream);
        end_hold(hold);
    }
    free(hold);
}

struct diffs *diffs_start(struct relay *relay)
{
    struct diffs *diffs = xcalloc(1, sizeof *diffs);
    diffs->relay = relay;
    diffs->host = (struct diff_host){
        .loop = relay->loop,
        .lanes = &relay->lanes,
        .state = relay->state,
        .store = relay->store,
        .arg = diffs,
        .config = get_config,
        .primary = get_primary,
        .disk = get_disk,
        .history = get_history,
        .each_replica = each_replica,
        .each_expected = each_expected,
        .hold = take_hold,
        .move_gate = move_gate,
        .is_intact = is_intact,
        .release = release,
    };
    diffs->engine = diff_engine_new(&diffs->host);
    diffs->watches = watches_start(&diffs->host, diffs->engine);
    return diffs;
}

void diffs_free(struct diffs *diffs)
{
    if (!diffs)
        return;
    watches_free(diffs->watches);
    diff_engine_free(diffs->engine);
    lane_free(diffs->log_lane);
    free(diffs);
}
