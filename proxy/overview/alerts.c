/* The alert rules. Most compare one metric with a limit, and a few look back over the activity. */
#include "proxy/overview/alerts.h"

#include "common/clock.h"
#include "proxy/health/health.h"
#include "proxy/metrics/metric.h"
#include "proxy/overview/activity.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"
#include "proxy/wire/session.h"
#include "store/archive/archive.h"

#include <math.h>
#include <string.h>

#define MINUTE 60
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

struct alert_check {
    const struct alert_rule *rule;
    const struct metrics_host *host;
    const struct activity *activity;
    alert_fn *fire;
    void *arg;
};

static void fire_if(struct alert_check *check, bool holds, const char *subject)
{
    const struct alert_rule *rule = check->rule;
    if (holds)
        check->fire(check->arg, rule, subject, rule->explain ? rule->explain(check->host) : "");
}

static const char *link_error(const struct metrics_host *host)
{
    struct upstream_status link = upstream_status(host->upstream);
    return link.is_running ? link.last_error : "It was stopped with STOP REPLICA.";
}

static const char *archive_error(const struct metrics_host *host)
{
    return archive_status(host->archive).last_error;
}

/* Rules on metrics */

static void keep_value(void *kept, UNUSED const char *label, double value)
{
    *(double *)kept = value;
}

/* Without a sample it is NAN, for which no comparison holds. */
static double measure(const struct alert_check *check, const char *metric)
{
    double value = NAN;
    metric_each_sample(check->host, metric, keep_value, &value);
    return value;
}

static double seconds_ago(double time)
{
    return (double)wall_ms() / 1000 - time;
}

/* Defines a check of each sample of the rule's metric, by an expression in `value`. */
#define SAMPLE_CHECK(function, expression)                                           \
    static void function##_for(void *arg, const char *label, double value)           \
    {                                                                                \
        struct alert_check *check = arg;                                             \
        fire_if(check, expression, label);                                           \
    }                                                                                \
    static void function(struct alert_check *check)                                  \
    {                                                                                \
        metric_each_sample(check->host, check->rule->metric, function##_for, check); \
    }

SAMPLE_CHECK(is_above, value > check->rule->limit)
SAMPLE_CHECK(is_zero, value == 0)
SAMPLE_CHECK(is_within, -seconds_ago(value) < check->rule->limit)

static void is_not_mirroring(struct alert_check *check)
{
    fire_if(check,
            measure(check, "upstream_mirroring") == 0 && measure(check, "archive_read_only") != 1,
            "");
}

static void owes_acks(struct alert_check *check)
{
    fire_if(check,
            measure(check, "semi_sync_enabled") == 1 &&
                measure(check, "semi_sync_acknowledging") == 0,
            "");
}

static void is_disk_low(struct alert_check *check)
{
    double share = measure(check, "disk_free_bytes") / measure(check, "disk_size_bytes");
    fire_if(check, share < check->rule->limit, "");
}

static void is_crowded(struct alert_check *check)
{
    double share = measure(check, "connections") / measure(check, "connections_limit");
    fire_if(check, share > check->rule->limit, "");
}

/* Only once files are being deleted, since a new relay's history is short anyway. */
static void is_history_short(struct alert_check *check)
{
    double reach = seconds_ago(measure(check, "binlog_oldest_event_timestamp_seconds"));
    bool deletes = !check->host->archive || (*check->host->config)->archive.max_age_ms;
    fire_if(check,
            reach < check->rule->limit && deletes &&
                measure(check, "retention_purged_bytes_total") > 0,
            "");
}

/* Rules on clients, replicas and diffs */

static void has_slow_stream(struct alert_check *check)
{
    for (struct stream *stream = NULL; (stream = streams_next(check->host->streams, stream));) {
        struct stream_status status = stream_status(stream);
        fire_if(check, (double)status.seconds_behind > check->rule->limit,
                status.session->peer.host);
    }
}

/* The rule's limit is the state. */
static void is_in_state(struct alert_check *check)
{
    for (struct replica_health row = {0}; health_next(check->host->health, &row);) {
        if (row.is_tracked && row.is_checked && row.state == check->rule->limit)
            fire_if(check, true, address_format(&row.key.address).text);
    }
}

struct unclean_target {
    struct alert_check *check;
    const char *address;
};

static void judge_first_diff(void *arg, const char *address, double first_at)
{
    const struct unclean_target *target = arg;
    struct alert_check *check = target->check;
    if (strcmp(address, target->address) == 0)
        fire_if(check, seconds_ago(first_at) > check->rule->limit, address);
}

/* A target that has never been clean counts from its first diff. */
static void judge_clean_diff(void *arg, const char *address, double clean_at)
{
    struct alert_check *check = arg;
    if (clean_at != 0)
        fire_if(check, seconds_ago(clean_at) > check->rule->limit, address);
    else
        metric_each_sample(check->host, "diff_first_timestamp_seconds", judge_first_diff,
                           &(struct unclean_target){check, address});
}

static void has_no_clean_diff(struct alert_check *check)
{
    metric_each_sample(check->host, "diff_last_clean_timestamp_seconds", judge_clean_diff, check);
}

/* Rules on the activity */

/* The counts of that many seconds. The loop's share is their mean, as if idle before the start. */
static struct activity_step sum_of_last(const struct alert_check *check, unsigned seconds)
{
    uint64_t steps = seconds / ACTIVITY_STEP_SECONDS, end = activity_end(check->activity);
    struct activity_step sum = {0};
    for (uint64_t number = end - MIN(end, steps); number < end; number++) {
        const struct activity_step *step = activity_at(check->activity, number);
        sum.loop_share += step->loop_share / (float)steps;
        sum.syncs += step->syncs;
        sum.slow_syncs += step->slow_syncs;
        sum.damaged_reads += step->damaged_reads;
    }
    return sum;
}

static void has_read_damage(struct alert_check *check)
{
    fire_if(check, sum_of_last(check, HOUR).damaged_reads > 0, "");
}

/* A disk that stalls once is no trend, so it must have been slow before these five minutes too. */
static void has_slow_syncs(struct alert_check *check)
{
    struct activity_step recent = sum_of_last(check, 5 * MINUTE);
    struct activity_step longer = sum_of_last(check, 10 * MINUTE);
    double limit = check->rule->limit;
    fire_if(check,
            recent.slow_syncs > recent.syncs * limit &&
                longer.slow_syncs - recent.slow_syncs > (longer.syncs - recent.syncs) * limit,
            "");
}

static void is_loop_busy(struct alert_check *check)
{
    fire_if(check, sum_of_last(check, 5 * MINUTE).loop_share > check->rule->limit, "");
}

#define CRITICAL true
#define WARNING false

/* clang-format off */
const struct alert_rule alert_rules[] = {
    {"BinrelayNotMirroring", CRITICAL,
     "The relay gets nothing from the primary.",
     "Read `Last_IO_Error` in `SHOW REPLICA STATUS`.",
     .check = is_not_mirroring, .explain = link_error},
    {"BinrelayPrimaryRefused", CRITICAL,
     "The primary's history does not continue what is stored.",
     "Read `Last_IO_Error` before you force anything: the relay may hold the only copy of a "
     "commit.",
     .check = is_above, "upstream_refused", .explain = link_error},
    {"BinrelayDiskFault", CRITICAL,
     "The relay cannot write or sync its binlogs.",
     "Free space or replace the disk, then run `binrelay verify`.",
     .check = is_above, "upstream_disk_fault", .explain = link_error},
    {"BinrelayFileDamaged", CRITICAL,
     "A stored binlog file is damaged and has not been fetched again.",
     "The log names file and offset. Check the disk, and restore the file from a backup.",
     .check = is_above, "damaged_files"},
    {"BinrelayArchiveFailing", CRITICAL,
     "The relay cannot use its archive.",
     "Read `Last_Error` in `SHOW ARCHIVE STATUS`, and watch the disk.",
     .check = is_above, "archive_failing", .explain = archive_error},
    {"BinrelayArchiveDamaged", CRITICAL,
     "An object in the archive is changed or missing.",
     "The log names it. Restore it from the bucket's versions or a copy, and run `binrelay "
     "verify --archive`.",
     .check = has_read_damage},
    {"BinrelayNotAcknowledging", CRITICAL,
     "The relay should acknowledge commits and does not.",
     "Check the link, and that the primary has semi-sync on.",
     .check = owes_acks},
    {"BinrelayPromotionUnfinished", CRITICAL,
     "A change of primary was begun and is neither finished nor undone.",
     "Run `promote` again.",
     .check = is_above, "promotion_unfinished"},
    {"BinrelayTransactionsLost", CRITICAL,
     "The primary has executed transactions that the relay lacks.",
     "Read `SHOW GAPS`, and diff the replicas.",
     .check = is_above, "gaps_lost"},
    {"BinrelayReplicaMissing", CRITICAL,
     "The replica {} is away and does not answer.",
     "Bring it back before its pin expires, or take it out of the file.",
     .check = is_in_state, .limit = REPLICA_MISSING},
    {"BinrelayReplicaStopped", CRITICAL,
     "Replication has stopped on {}.",
     "Read `Error` in `SHOW REPLICA HEALTH`.",
     .check = is_in_state, .limit = REPLICA_STOPPED},
    {"BinrelayReplicaDrifted", CRITICAL,
     "The watch has found rows on {} that differ from the primary's.",
     "`Error` names the diff. Read `SHOW DIFF id ROWS`, and repair it.",
     .check = is_in_state, .limit = REPLICA_DRIFTED},
    {"BinrelayArchiveBehind", WARNING,
     "The archive is more than five minutes behind the mirror.",
     "Check the network and the CPU. It is normal during the first upload.",
     .check = is_above, "archive_behind_seconds", .limit = 300},
    {"BinrelayPeerUnreachable", WARNING,
     "The peer {} does not answer, so a failover would need force.",
     "Bring it back, or take it out of `peers.addresses`.",
     .check = is_zero, "peer_reachable"},
    {"BinrelayUpstreamLag", WARNING,
     "The mirror is more than a minute behind the primary.",
     "Check the network and the disk. It is normal during the first copy.",
     .check = is_above, "upstream_lag_seconds", .limit = 60},
    {"BinrelayStreamLag", WARNING,
     "The client at {} is more than five minutes behind the mirror.",
     "Find it in `SHOW STREAMS`.",
     .check = has_slow_stream, .limit = 300},
    {"BinrelayDiskLow", WARNING,
     "Less than a tenth of the data folder's disk is free.",
     "Set `retention`, and look at `SHOW PINS` and `SHOW STREAMS`.",
     .check = is_disk_low, .limit = 0.1},
    {"BinrelayHistoryShort", WARNING,
     "The stored binlogs reach back less than 20 hours.",
     "Read `SHOW RETENTION`, and give the relay more disk or an archive. Set the rule to your "
     "backups' interval.",
     .check = is_history_short, .limit = 20 * HOUR},
    {"BinrelayCertificateExpiring", WARNING,
     "The relay's certificate expires within 14 days.",
     "Replace the files of `tls.cert` and `tls.key`, and reload.",
     .check = is_within, "tls_certificate_expiry_timestamp_seconds", .limit = 14 * DAY},
    {"BinrelaySlowSyncs", WARNING,
     "One sync in a hundred takes more than 250 ms.",
     "Give the relay a disk of its own.",
     .check = has_slow_syncs, .limit = 0.01},
    {"BinrelayLoopBusy", WARNING,
     "The relay's one core is nearly used up.",
     "Move replicas to a second relay.",
     .check = is_loop_busy, .limit = 0.85},
    {"BinrelayConnectionsHigh", WARNING,
     "The relay is close to limits.max_connections.",
     "Read `SHOW PROCESSLIST`, or raise `limits.max_connections` and reload.",
     .check = is_crowded, .limit = 0.9},
    {"BinrelayIndexFailing", WARNING,
     "The index cannot be built.",
     "Read `SHOW INDEX STATUS`, mend the cause, and `REBUILD INDEX`.",
     .check = is_above, "index_failing"},
    {"BinrelayReloadFailed", WARNING,
     "The last reload was refused.",
     "Run `--check`, mend the file, and reload.",
     .check = is_above, "reload_failed"},
    {"BinrelayGapOpen", WARNING,
     "A gap in a GTID sequence has been open for 15 minutes.",
     "Read `SHOW GAPS`. They may still come.",
     .check = is_above, "gap_oldest_age_seconds", .limit = 900},
    {"BinrelayGapTrackingIncomplete", WARNING,
     "Some gaps are not tracked.",
     "Read `SHOW SEQUENCES`, and see `gaps.max_open`.",
     .check = is_above, "gap_tracking_incomplete"},
    {"BinrelayGapExpired", WARNING,
     "Transactions are missing from a GTID sequence.",
     "Read `SHOW GAPS`. Once it is explained, `DELETE GAP`.",
     .check = is_above, "gaps_expired"},
    {"BinrelayReplicaErrant", WARNING,
     "The replica {} has transactions that the primary never had.",
     "Find and settle those transactions before it is promoted.",
     .check = is_in_state, .limit = REPLICA_ERRANT},
    {"BinrelayReplicaLagging", WARNING,
     "The replica {} is more than 30 seconds behind.",
     "If `SHOW STREAMS` shows no lag, look for a lock or a large transaction there.",
     .check = is_in_state, .limit = REPLICA_LAGGING},
    {"BinrelayWatchBehind", WARNING,
     "Changes have waited for five minutes to be checked on {}.",
     "Read `Seconds_Behind` and `Error` there, and look at the throttles in `diff.watch.with`. A"
     " replica with a longer delay needs a higher limit in the rule.",
     .check = is_above, "watch_lag_seconds", .limit = 300},
    {"BinrelayWatchHeldUp", WARNING,
     "The watch cannot check {}.",
     "Read `Error` in `SHOW REPLICA HEALTH`.",
     .check = is_above, "watch_held_up"},
    {"BinrelayReplicaDiffers", WARNING,
     "The last diff found rows on {} that differ from the primary's.",
     "Read `SHOW DIFFS`, then `SHOW DIFF id ROWS`.",
     .check = is_above, "diff_last_mismatch"},
    {"BinrelayNoCleanDiff", WARNING,
     "No diff has verified {} as equal for more than eight days.",
     "Read `SHOW DIFFS` and `SHOW DIFF id LOG`. For a replica that is gone, `DELETE DIFF`.",
     .check = has_no_clean_diff, .limit = 8 * DAY},
    {0},
};
/* clang-format on */

void alert_judge(const struct alert_rule *rule, const struct metrics_host *host,
                 const struct activity *activity, alert_fn *fire, void *arg)
{
    struct alert_check check = {rule, host, activity, fire, arg};
    rule->check(&check);
}
