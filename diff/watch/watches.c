/* Starts and ends watches as the configuration, the replicas and the primary change. */
#include "diff/watch/watches.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "diff/watch/watch.h"

#include <event2/event.h>

#define TICK_MS 250
#define WATCHES_MAX 256
#define LOGIN_THREADS 2
/* With `all`, a replica that has left is watched for this long, and its progress kept for that. */
#define ABSENCE_MS UINT64_C(3600000)
#define PROGRESS_KEPT_MS (INT64_C(30) * 24 * 3600 * 1000)

struct watch_slot {
    struct watch *watch;
    uint64_t named_at_ms;
};

struct watches {
    /* With a login lane of its own, so that a dead replica delays no login to the primary. */
    struct diff_host host;
    struct lanes lanes;
    struct diff_engine *engine;
    struct event *tick;
    struct watch_slot slots[WATCHES_MAX];
    size_t count;

    uint64_t now_ms;             /* of this tick */
    struct diff_options options; /* as configured at this tick */
    bool has_tidied, has_warned;
};

static const struct watch_config *config_of(const struct watches *watches)
{
    return &watches->host.config(watches->host.arg)->watch;
}

/* A list may name every server of a group, of which any may be the primary. */
static bool is_source(const struct watches *watches, const struct address *address)
{
    const struct diff_host *host = &watches->host;
    struct diff_primary primary = host->primary(host->arg);
    return address_equal(address, &primary.address) ||
           address_equal(address, &host->config(host->arg)->source) ||
           address_equal(address, &watches->options.source);
}

static bool make_room(struct watches *watches, struct error *err)
{
    if (watches->count == WATCHES_MAX)
        return fail(err, "the relay watches at most %d replicas", WATCHES_MAX);
    if (!watches->lanes.login)
        watches->lanes.login = lane_new(watches->host.loop, "watch", LOGIN_THREADS, err);
    return watches->lanes.login != NULL;
}

static void keep_watching(void *arg, const struct address *target)
{
    struct watches *watches = arg;
    struct error err;
    if (is_source(watches, target))
        return;
    for (size_t i = 0; i < watches->count; i++) {
        if (address_equal(&watches->slots[i].watch->job->target, target)) {
            watches->slots[i].named_at_ms = watches->now_ms;
            return;
        }
    }
    if (make_room(watches, &err)) {
        watches->slots[watches->count++] = (struct watch_slot){
            watch_new(&watches->host, watches->engine, target, &watches->options), watches->now_ms};
    } else if (!watches->has_warned) {
        watches->has_warned = true;
        log_warning("cannot watch %s: %s", address_format(target).text, err.message);
    }
}

/* A watch whose options have changed starts again, from what it has saved. */
static bool tend(struct watches *watches, struct watch_slot *slot)
{
    struct address target = slot->watch->job->target;
    bool may_return = targets_say_all(&config_of(watches)->targets) && !is_source(watches, &target);
    bool stays = watches->now_ms - slot->named_at_ms <= (may_return ? ABSENCE_MS : 0);
    if (stays && diff_options_equal(&slot->watch->job->options, &watches->options))
        return true;
    diff_log(slot->watch->job, stays ? "has new options" : "ends");
    watch_free(slot->watch);
    if (stays)
        slot->watch = watch_new(&watches->host, watches->engine, &target, &watches->options);
    else if (!may_return)
        progress_erase(watches->host.state, &target);
    return stays;
}

static bool is_still_needed(void *arg, const struct address *target, int64_t saved_at_ms)
{
    const struct watches *watches = arg;
    for (size_t i = 0; i < watches->count; i++) {
        if (address_equal(&watches->slots[i].watch->job->target, target))
            return true;
    }
    return targets_say_all(&config_of(watches)->targets) &&
           wall_ms() - saved_at_ms < PROGRESS_KEPT_MS;
}

static void follow_config(struct watches *watches)
{
    const struct watch_config *config = config_of(watches);
    const struct diff_host *host = &watches->host;
    if (targets_say_all(&config->targets)) {
        host->each_expected(host->arg, keep_watching, watches);
        host->each_replica(host->arg, keep_watching, watches);
    } else {
        for (size_t i = 0; i < config->targets.count; i++)
            keep_watching(watches, &config->targets.items[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < watches->count; i++) {
        if (tend(watches, &watches->slots[i]))
            watches->slots[kept++] = watches->slots[i];
    }
    watches->count = kept;
    if (!watches->has_tidied)
        progress_tidy(host->state, is_still_needed, watches);
    watches->has_tidied = true;
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct watches *watches = arg;
    const struct watch_config *config = config_of(watches);
    struct error ignored; /* the configuration has been checked */
    watches->now_ms = steady_ms();
    watches->options = diff_options_default();
    if (store_current(watches->host.store) &&
        diff_options_fill(&watches->options, &config->tables, &config->with, &ignored))
        follow_config(watches);
    diff_options_free(&watches->options);
    timer_start(watches->tick, TICK_MS);
}

void watches_each(const struct watches *watches, watch_status_fn *visit, void *arg)
{
    for (size_t i = 0; i < watches->count; i++)
        watch_report(watches->slots[i].watch, visit, arg);
}

struct watches *watches_start(const struct diff_host *host, struct diff_engine *engine)
{
    struct watches *watches = xcalloc(1, sizeof *watches);
    watches->host = *host;
    watches->lanes = *host->lanes;
    watches->lanes.login = NULL;
    watches->host.lanes = &watches->lanes;
    watches->engine = engine;
    watches->tick = must_exist(evtimer_new(host->loop, on_tick, watches));
    timer_start(watches->tick, 0);
    return watches;
}

void watches_free(struct watches *watches)
{
    for (size_t i = 0; i < watches->count; i++)
        watch_free(watches->slots[i].watch);
    event_free(watches->tick);
    lane_free(watches->lanes.login);
    free(watches);
}
