/* One check of a replica: asks it, if that is allowed, and then finds its lag in the relay's log.
 */
#include "proxy/health/private.h"

#include "common/clock.h"
#include "common/mem.h"
#include "index/sparse/locate.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"
#include "proxy/wire/session.h"
#include "store/upkeep/retention_pins.h"

#include <inttypes.h>

#define CHECK_EVERY_MS 2000
#define LOGIN_AGAIN_MS 10000 /* each refused login is a line in the replica's log */
#define PROBE_TIMEOUT_MS 5000

static void set_trouble(struct replica *replica, const char *what, const struct error *failure)
{
    free(replica->trouble);
    replica->trouble = failure ? xasprintf("%s: %s", what, failure->message) : NULL;
}

static void hang_up(struct replica *replica)
{
    replica_probe_close(replica->probe);
    replica->probe = NULL;
}

static void finish(struct replica *replica, bool has_lag, uint64_t seconds_behind)
{
    replica->step = CHECK_IDLE;
    replica->has_lag = has_lag;
    replica->seconds_behind = seconds_behind;
    replica->fresh_as_of_us = replica->began_us;
    replica->is_slow = (steady_us() - replica->began_us) / 1000 >= SURVEY_MS;
    replica->due_at_ms = steady_ms() + (replica->probe ? CHECK_EVERY_MS : LOGIN_AGAIN_MS);
    health_wake(replica->health);
}

/* The lag */

static void on_located(void *arg, const struct located *first, const struct error *failure)
{
    struct replica *replica = arg;
    replica->lookup = NULL;
    if (failure)
        set_trouble(replica, "cannot measure its lag", failure);
    int64_t age = first->is_found ? replica->measured_at - first->time : 0;
    finish(replica, !failure, (uint64_t)MAX(age, 0));
}

/* With `from` all zero, the search starts where a replica with those GTIDs would. */
static void locate(struct replica *replica, struct gtid_set *applied, struct log_position from)
{
    const struct health_host *host = &replica->health->host;
    if (!from.timeline)
        from =
            binlog_file_position(pin_first_file(host->pins, &(struct pin){.position = applied}), 0);
    replica->step = CHECK_LOCATING;
    replica->measured_at = wall_ms() / 1000;
    replica->lookup = locate_unapplied(host->index, applied, from, on_located, replica);
    gtid_set_free(applied);
}

/* A MariaDB that was started by file and position has no GTID for what came before. */
static struct log_position applied_position(const struct replica *replica)
{
    const struct replica_report *report = &replica->report;
    if (!replica->stream || stream_gtids(replica->stream) || !report->file)
        return (struct log_position){0};
    const struct timeline *timeline =
        store_timeline(replica->health->host.store, stream_next_position(replica->stream).timeline);
    const struct binlog_file *file = timeline ? timeline_find_name(timeline, report->file) : NULL;
    return file ? binlog_file_position(file, report->offset) : (struct log_position){0};
}

/* gtid_slave_pos lacks what a MariaDB wrote while it was the primary. */
static struct gtid_set *all_applied(const struct replica_report *report)
{
    struct gtid_set *all = gtid_set_copy(report->logged);
    gtid_set_merge(all, report->applied);
    return all;
}

static void measure(struct replica *replica)
{
    const struct gtid_set *executed = store_executed(replica->health->host.store);
    const struct gtid_set *seen = replica->sighting.position;
    struct log_position next = {0};
    if (replica->stream)
        next = stream_next_position(replica->stream);

    if (replica_is_primary(replica))
        finish(replica, true, 0);
    else if (replica->has_report)
        locate(replica, all_applied(&replica->report), applied_position(replica));
    else if (next.timeline)
        locate(replica,
               stream_gtids(replica->stream) ? gtid_set_copy(stream_gtids(replica->stream))
                                             : gtid_set_new(gtid_set_flavour(executed)),
               next);
    else if (seen && executed && gtid_set_flavour(seen) == gtid_set_flavour(executed))
        locate(replica, gtid_set_copy(seen), next);
    else
        finish(replica, false, 0);
}

/* The probe */

static void go_on_without_report(struct replica *replica, const struct error *failure)
{
    hang_up(replica);
    set_trouble(replica, "cannot ask it", failure);
    replica_report_free(&replica->report);
    replica->has_report = false;
    measure(replica);
}

/* Behind NAT, or with report_host = localhost, a replica registers another server's address. */
static bool check_identity(const struct replica *replica, const struct replica_report *report,
                           struct error *err)
{
    const struct registration *registered =
        replica->stream ? &stream_session(replica->stream)->registration : NULL;
    return !registered || registered->server_id == report->server_id ||
           !address_equal(&registered->address, &replica->key.address) ||
           fail(err,
                "that address leads to server id %" PRIu32 "; set its report_host and report_port",
                report->server_id);
}

static void take_report(struct replica *replica, const struct replica_report *report)
{
    set_trouble(replica, NULL, NULL);
    replica_report_free(&replica->report);
    replica->report = *report;
    replica->has_report = true;
    replica->answered_at_ms = steady_ms();
    replica->sighting.server_id = report->server_id;
    gtid_set_free(replica->sighting.position);
    replica->sighting.position = gtid_set_copy(report->applied);
    if (!replica->is_tracked)
        hang_up(replica);
    measure(replica);
}

static void on_report(void *arg, struct replica_report *report, const struct error *failure)
{
    struct replica *replica = arg;
    struct error err;
    if (failure && replica->step == CHECK_ASKING && sql_is_connection_failure(failure)) {
        /* The connection may just have been killed. The check is still due, and logs in anew. */
        check_cancel(replica);
        health_wake(replica->health);
    } else if (failure) {
        go_on_without_report(replica, failure);
    } else if (!check_identity(replica, report, &err)) {
        replica_report_free(report);
        go_on_without_report(replica, &err);
    } else {
        take_report(replica, report);
    }
}

static void log_in(struct replica *replica)
{
    const struct health_host *host = &replica->health->host;
    struct error err;
    if (!*host->probe_lane &&
        !(*host->probe_lane = lane_new(host->loop, "probe", PROBE_THREADS, &err))) {
        go_on_without_report(replica, &err);
        return;
    }
    struct tls_options tls;
    struct sql_login login = upstream_reader_login(host->upstream, &tls);
    login.address = replica->key.address;
    login.timeout_ms = PROBE_TIMEOUT_MS;
    replica->step = CHECK_LOGGING_IN;
    replica->probe = replica_probe_open(
        *host->probe_lane, &login, store_current(host->store)->origin.flavour, on_report, replica);
}

void check_start(struct replica *replica, bool may_log_in)
{
    replica->began_us = steady_us();
    if (!may_log_in) {
        go_on_without_report(replica, NULL);
    } else if (!store_current(replica->health->host.store)) {
        go_on_without_report(replica,
                             &(struct error){.message = "the relay has not reached its primary"});
    } else if (replica->probe) {
        replica->step = CHECK_ASKING;
        replica_probe_ask(replica->probe);
    } else {
        log_in(replica);
    }
}

void check_cancel(struct replica *replica)
{
    hang_up(replica);
    locate_cancel(replica->lookup);
    replica->lookup = NULL;
    replica->step = CHECK_IDLE;
}
