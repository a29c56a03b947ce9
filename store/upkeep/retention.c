/* Purges the files that the limits want gone and nothing keeps, a few in each turn of the loop. */
#include "store/upkeep/retention_private.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/archive/archive.h"

#include <event2/event.h>
#include <stdio.h>
#include <sys/statvfs.h>

#define CHECK_EVERY_MS 1000
/* Some file systems report freed blocks late. Measuring too soon would purge more than needed. */
#define SETTLE_MS 5000
#define PROVE_AGAIN_MS 5000

static struct retention_policy policy_of(const struct retention *retention)
{
    return retention->owner.policy(retention->owner.arg);
}

static uint64_t age_ms_of(const struct binlog_file *file)
{
    return file->closed_at ? (uint64_t)MAX(wall_ms() - file->closed_at * 1000, 0) : 0;
}

struct demand retention_demand_for_space(const struct retention *retention, const char *reason)
{
    bool has_archive = retention->owner.archive != NULL;
    struct store *store = retention->store;
    return (struct demand){has_archive ? store_oldest_local_file(store) : store_oldest_file(store),
                           reason, .keeps_history = has_archive};
}

/* What keeps a file */

static void find_keeper_of_history(const struct retention *retention,
                                   const struct binlog_file *oldest, struct keeper_text *keeper)
{
    const struct pin *pin = pins_keeper_of_oldest(retention->pins);
    const struct archive *archive = retention->owner.archive;
    struct log_position in_use;
    if (pin)
        snprintf(keeper->text, sizeof keeper->text, "pin '%s', until %s UTC", pin->name,
                 utc_format(pin->expires_at).text);
    else if (retention->is_held_for_import)
        snprintf(keeper->text, sizeof keeper->text, "an import");
    else if (archive && !archive_may_delete(archive, oldest))
        snprintf(keeper->text, sizeof keeper->text, "the archive, which is behind");
    else if (!retention->owner.oldest_in_use(retention->owner.arg, &in_use, keeper) ||
             log_position_compare(in_use, binlog_file_position(oldest, UINT64_MAX)) > 0)
        keeper->text[0] = '\0';
}

bool retention_was_read_back(const struct retention *retention, const struct binlog_file *file)
{
    return log_position_compare(retention->read_back, binlog_file_position(file, 0)) == 0;
}

bool retention_waits_for_reader(const struct retention *retention, const struct binlog_file *file)
{
    return retention->is_proven && retention_was_read_back(retention, file) &&
           binlog_file_is_open(file);
}

static void find_keeper_of_local_copy(const struct retention *retention,
                                      const struct binlog_file *file, struct keeper_text *keeper)
{
    if (!archive_has(retention->owner.archive, file))
        snprintf(keeper->text, sizeof keeper->text, "the archive, which does not have it yet");
    else if (steady_ms() < retention->prove_again_at_ms)
        snprintf(keeper->text, sizeof keeper->text, "a failure: %.300s",
                 retention->obstacle.message);
    else if (retention_waits_for_reader(retention, file))
        snprintf(keeper->text, sizeof keeper->text, "a replica or a statement that is reading it");
}

bool retention_find_keeper(const struct retention *retention, struct demand demand,
                           struct keeper_text *keeper)
{
    keeper->text[0] = '\0';
    if (demand.file == store_newest_file(retention->store))
        snprintf(keeper->text, sizeof keeper->text, "the primary, whose current file it is");
    else if (demand.is_by_limit && age_ms_of(demand.file) < policy_of(retention).min_age_ms)
        snprintf(keeper->text, sizeof keeper->text, "retention.min_age");
    else if (demand.keeps_history)
        find_keeper_of_local_copy(retention, demand.file, keeper);
    else
        find_keeper_of_history(retention, demand.file, keeper);
    return keeper->text[0] != '\0';
}

/* Purging and freeing */

static void count_purged(struct retention *retention, const struct binlog_file *file)
{
    if (file->archived)
        return;
    retention->purged_files++;
    retention->purged_bytes += file->size;
    retention->shortfall -= MIN(retention->shortfall, file->size);
}

void retention_purge_oldest(struct retention *retention, struct demand demand)
{
    log_info("purging %s (%s)", demand.file->label, demand.reason);
    count_purged(retention, demand.file);
    if (retention->owner.archive)
        archive_delete(retention->owner.archive, demand.file);
    store_purge_oldest(retention->store);
}

static void apply_policy(struct retention *retention);

static void go_on_freeing(struct retention *retention, const struct error *failure)
{
    if (failure) {
        retention->obstacle = *failure;
        retention->prove_again_at_ms = steady_ms() + PROVE_AGAIN_MS;
    }
    purge_requests_wake(retention);
    apply_policy(retention);
}

static void on_read_back(void *arg, const struct error *failure)
{
    struct retention *retention = arg;
    retention->is_proven = !failure;
    go_on_freeing(retention, failure);
}

static void on_freed(void *arg, const struct error *failure)
{
    struct retention *retention = arg;
    retention->measure_after_ms = steady_ms() + SETTLE_MS;
    if (failure)
        log_error("%s", failure->message);
    go_on_freeing(retention, failure);
}

void retention_free_local_copy(struct retention *retention, struct demand demand)
{
    struct archive *archive = retention->owner.archive;
    if (jobs_are_pending(&retention->freeing))
        return;
    bool is_proven = retention->is_proven && retention_was_read_back(retention, demand.file);
    retention->is_proven = false;
    retention->read_back = binlog_file_position(demand.file, 0);
    if (!is_proven) {
        jobs_add(&retention->freeing, archive_prove(archive, demand.file, on_read_back, retention));
        return;
    }
    log_info("freeing %s (%s), which is served from the archive from now on", demand.file->label,
             demand.reason);
    count_purged(retention, demand.file);
    jobs_add(&retention->freeing,
             store_free_local(retention->store, demand.file, archive_take_proven(archive), on_freed,
                              retention));
}

/* By policy */

static struct demand demand_of_limits(const struct retention *retention)
{
    struct retention_policy policy = policy_of(retention);
    struct demand demand = retention_demand_for_space(retention, NULL);
    if (!demand.file)
        return demand;
    if (policy.max_age_ms && age_ms_of(demand.file) > policy.max_age_ms)
        demand.reason = "retention.max_age";
    else if (policy.max_size && store_local_bytes(retention->store) > policy.max_size)
        demand.reason = "retention.max_size";
    else if (policy.min_free && retention->shortfall)
        demand.reason = "retention.min_free";
    demand.is_by_limit = demand.reason != NULL;
    return demand;
}

/* The demand that can delete history: without an archive, that of the limits. */
static struct demand demand_for_deletion(const struct retention *retention)
{
    if (!retention->owner.archive)
        return demand_of_limits(retention);
    uint64_t max_age_ms = policy_of(retention).archive_max_age_ms;
    struct binlog_file *oldest = store_oldest_file(retention->store);
    bool is_due = oldest && max_age_ms && age_ms_of(oldest) > max_age_ms;
    return (struct demand){oldest, is_due ? "archive.max_age" : NULL, .is_by_limit = true};
}

/* The one to report: a demand for space is the more urgent. */
static struct demand pressing_demand(const struct retention *retention)
{
    struct demand limits = demand_of_limits(retention), deletion = demand_for_deletion(retention);
    return limits.reason || !deletion.reason ? limits : deletion;
}

static void settle(void *arg, const struct error *failure UNUSED)
{
    struct retention *retention = arg;
    retention->measure_after_ms = steady_ms() + SETTLE_MS;
}

/* Free space is measured again only once these files are off the disk. */
static void pause_measuring(struct retention *retention)
{
    jobs_cancel(&retention->deletion);
    jobs_add(&retention->deletion, store_await_purge(retention->store, settle, retention));
}

static void warn_if_held(struct retention *retention)
{
    struct demand demand = pressing_demand(retention);
    struct keeper_text keeper = {""};
    if (jobs_are_pending(&retention->freeing))
        return;
    if (demand.reason && retention_find_keeper(retention, demand, &keeper) &&
        strcmp(keeper.text, retention->logged_keeper.text) != 0)
        log_warning("%s wants %s purged, but it is held by %s", demand.reason, demand.file->label,
                    keeper.text);
    retention->logged_keeper = keeper;
}

static void apply_policy(struct retention *retention)
{
    struct keeper_text keeper;
    struct demand demand;
    bool was_short = retention->shortfall > 0;
    size_t count = 0;
    for (; count < FILES_PER_TURN && (demand = demand_for_deletion(retention)).reason &&
           !retention_find_keeper(retention, demand, &keeper);
         count++)
        retention_purge_oldest(retention, demand);
    if (count && was_short)
        pause_measuring(retention);
    if (count == FILES_PER_TURN) {
        timer_start(retention->next_turn, 0);
        return;
    }
    demand = demand_of_limits(retention);
    if (demand.keeps_history && demand.reason && !retention_find_keeper(retention, demand, &keeper))
        retention_free_local_copy(retention, demand);
    warn_if_held(retention);
    if (!evtimer_pending(retention->timer, NULL))
        timer_start(retention->timer, CHECK_EVERY_MS);
}

static void on_next_turn(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    apply_policy(arg);
}

static void measure_free_space(void *arg)
{
    struct retention *retention = arg;
    struct statvfs disk;
    retention->free_bytes =
        statvfs(retention->folder, &disk) == 0 ? disk.f_bavail * disk.f_frsize : UINT64_MAX;
}

static void after_measuring(void *arg)
{
    struct retention *retention = arg;
    uint64_t wanted = policy_of(retention).min_free;
    retention->shortfall = wanted - MIN(wanted, retention->free_bytes);
    apply_policy(retention);
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct retention *retention = arg;
    pins_expire(retention->pins);
    const struct timeline *current = store_current(retention->store);
    /* Either of these ends by applying the policy, with the shortfall as it is then. */
    if (jobs_are_pending(&retention->measuring) || jobs_are_pending(&retention->freeing))
        return;
    if (!current || !policy_of(retention).min_free || jobs_are_pending(&retention->deletion) ||
        steady_ms() < retention->measure_after_ms) {
        retention->shortfall = 0;
        apply_policy(retention);
        return;
    }
    free(retention->folder);
    retention->folder = xstrdup(current->folder);
    jobs_add(&retention->measuring,
             lane_submit(retention->lane, measure_free_space, after_measuring, retention));
}

struct retention *retention_new(struct event_base *loop, struct store *store, struct state *state,
                                struct lane *lane, struct retention_owner owner, struct error *err)
{
    struct pins *pins = pins_load(store, state, err);
    if (!pins)
        return NULL;
    struct retention *retention = xmalloc(sizeof *retention);
    *retention = (struct retention){
        .loop = loop, .store = store, .lane = lane, .owner = owner, .pins = pins};
    retention->timer = must_exist(evtimer_new(loop, on_tick, retention));
    retention->next_turn = must_exist(evtimer_new(loop, on_next_turn, retention));
    timer_start(retention->timer, CHECK_EVERY_MS);
    return retention;
}

static void retention_release(void *arg)
{
    struct retention *retention = arg;
    free(retention->folder);
    free(retention);
}

void retention_free(struct retention *retention)
{
    if (!retention)
        return;
    purge_requests_stop(retention);
    jobs_cancel(&retention->deletion);
    jobs_cancel(&retention->freeing);
    event_free(retention->timer);
    event_free(retention->next_turn);
    pins_free(retention->pins);
    free_later(retention->loop, &retention->measuring, retention_release, retention);
}

struct pins *retention_pins(struct retention *retention)
{
    return retention->pins;
}

bool retention_would_keep(const struct retention *retention, int64_t closed_at, struct error *err)
{
    struct retention_policy policy = policy_of(retention);
    bool has_archive = retention->owner.archive != NULL;
    uint64_t age_ms = age_ms_of(&(struct binlog_file){.closed_at = closed_at});
    uint64_t max_age_ms = has_archive ? policy.archive_max_age_ms : policy.max_age_ms;
    const char *limit = NULL;
    if (max_age_ms && age_ms > max_age_ms)
        limit = has_archive ? "archive.max_age" : "retention.max_age";
    else if (!has_archive)
        limit = demand_of_limits(retention).reason;
    return !limit || age_ms < policy.min_age_ms ||
           fail(err, "%s would delete it at once; raise that limit first", limit);
}

void retention_hold_for_import(struct retention *retention, bool is_held)
{
    retention->is_held_for_import = is_held;
}

struct retention_status retention_status(const struct retention *retention)
{
    struct demand demand = pressing_demand(retention);
    struct retention_status status = {.oldest = retention_demand_for_space(retention, NULL).file,
                                      .due_to = demand.reason ? demand.reason : "",
                                      .purged_files = retention->purged_files,
                                      .purged_bytes = retention->purged_bytes};
    if (demand.file)
        retention_find_keeper(retention, demand, &status.held_by);
    return status;
}
