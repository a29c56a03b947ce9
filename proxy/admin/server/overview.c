/* The statements behind the status page and `binrelay status`: summary, alerts and activity. */
#include "proxy/admin/tables.h"

#include "common/clock.h"
#include "common/mem.h"
#include "common/version.h"
#include "proxy/overview/activity.h"
#include "proxy/overview/alerts.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"

#include <string.h>

/* The summary */

static void add_relay(struct statement *statement)
{
    const struct config *config = statement_config(statement);
    int64_t now_ms = wall_ms();
    result_text(statement, config->cluster);
    result_uint(statement, config->server_id);
    result_text(statement, address_format(&config->listen.items[0]).text);
    result_text(statement, BINRELAY_VERSION);
    result_text(statement, config->path);
    result_time(statement, now_ms / 1000);
    result_int(statement, MAX(now_ms - statement_host(statement)->started_at_ms, 0) / 1000);
    result_text(statement, statement_caller(statement)->user);
    result_text(statement, role_name(statement_caller(statement)->role));
}

static void add_link(struct statement *statement)
{
    const struct admin_host *host = statement_host(statement);
    const struct timeline *current = store_current(host->store);
    struct upstream_status link = upstream_status(host->upstream);
    bool follows_archive = statement_config(statement)->archive.read_only;
    result_text(statement, follows_archive ? NULL : address_format(&link.address).text);
    result_text(statement, current ? current->origin.version : NULL);
    result_text(statement, follows_archive ? "following the archive" : link.state);
    result_uint_if(statement, link.is_mirroring, link.lag_seconds);
    result_text(statement, link.is_acknowledging ? "Yes" : "No");
}

static void add_log(struct statement *statement)
{
    const struct admin_host *host = statement_host(statement);
    const struct gtid_set *executed = store_executed(host->store);
    const struct binlog_file *oldest = store_oldest_file(host->store);
    result_take(statement, executed ? gtid_set_format(executed) : NULL);
    result_take(statement,
                oldest && !oldest->has_bad_header ? value_of_time(oldest->header.time).text : NULL);
    result_uint(statement, store_local_bytes(host->store));
    result_uint(statement, streams_count(host->streams));
}

static bool show_summary(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Cluster", VALUE_TEXT},
        {"Server_Id", VALUE_UINT},
        {"Address", VALUE_TEXT},
        {"Version", VALUE_TEXT},
        {"Config_File", VALUE_TEXT},
        {"Time", VALUE_TIME},
        {"Uptime", VALUE_INT},
        {"User", VALUE_TEXT},
        {"Role", VALUE_TEXT},
        {"Primary", VALUE_TEXT},
        {"Primary_Version", VALUE_TEXT},
        {"State", VALUE_TEXT},
        {"Seconds_Behind", VALUE_UINT},
        {"Acknowledging", VALUE_TEXT},
        {"Gtid", VALUE_TEXT},
        {"Oldest_Time", VALUE_TIME},
        {"Local_Bytes", VALUE_UINT},
        {"Streams", VALUE_UINT},
    };
    if (!expect_end(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    add_relay(statement);
    add_link(statement);
    add_log(statement);
    return true;
}

/* Alerts */

/* With a NULL subject, the row is the rule itself. */
static void add_alert(void *statement, const struct alert_rule *rule, const char *subject,
                      const char *detail)
{
    const char *blank = subject ? strstr(rule->summary, "{}") : NULL;
    result_text(statement, rule->name);
    result_text(statement, rule->is_critical ? "critical" : "warning");
    result_uint(statement, subject != NULL);
    result_text(statement, subject);
    if (blank)
        result_printf(statement, "%.*s%s%s", (int)(blank - rule->summary), rule->summary, subject,
                      blank + strlen("{}"));
    else
        result_text(statement, rule->summary);
    result_text(statement, detail);
    result_text(statement, rule->advice);
}

static bool judge_next_rule(struct statement *statement, void *cursor)
{
    const struct admin_host *host = statement_host(statement);
    const struct alert_rule *rule = &alert_rules[(*(size_t *)cursor)++];
    if (!rule->name)
        return false;
    alert_judge(rule, host->measured, host->activity, add_alert, statement);
    if (statement_said(statement, "ALL"))
        add_alert(statement, rule, NULL, NULL);
    return true;
}

static bool show_alerts(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Alert", VALUE_TEXT},   {"Severity", VALUE_TEXT}, {"Firing", VALUE_UINT},
        {"Subject", VALUE_TEXT}, {"Summary", VALUE_TEXT},  {"Detail", VALUE_TEXT},
        {"Advice", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, judge_next_rule, free, xcalloc(1, sizeof(size_t)));
    return true;
}

/* Activity */

static bool add_next_step(struct statement *statement, void *cursor)
{
    const struct activity *activity = statement_host(statement)->activity;
    uint64_t *next = cursor;
    *next = MAX(*next, activity_first(activity));
    if (*next == activity_end(activity))
        return false;
    const struct activity_step *step = activity_at(activity, (*next)++);
    result_time(statement, step->ended_at);
    result_real(statement, step->transactions, 1);
    result_uint(statement, (uint64_t)step->stored_bytes);
    result_uint(statement, (uint64_t)step->sent_bytes);
    result_uint_if(statement, step->has_mirror_lag, step->mirror_lag);
    result_uint(statement, step->replica_lag);
    return true;
}

static bool show_activity(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Time", VALUE_TIME},
        {"Transactions_Per_Second", VALUE_REAL},
        {"Stored_Bytes_Per_Second", VALUE_UINT},
        {"Sent_Bytes_Per_Second", VALUE_UINT},
        {"Mirror_Seconds_Behind", VALUE_UINT},
        {"Replica_Seconds_Behind", VALUE_UINT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, add_next_step, free, xcalloc(1, sizeof(uint64_t)));
    return true;
}

const struct command overview_commands[] = {
    {"SHOW SUMMARY", NULL, ACCESS_READ, false, "The relay, its link and its history, in one row.",
     show_summary},
    {"SHOW [ALL] ALERTS", NULL, ACCESS_READ, false,
     "What is wrong now, and what to do. ALL adds each rule once more, without a subject.",
     show_alerts},
    {"SHOW ACTIVITY", NULL, ACCESS_READ, false,
     "Throughput and lag over the last hour, in steps of five seconds.", show_activity},
    {0},
};
