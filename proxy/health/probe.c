/* Reads a replica's status, and then its GTIDs. */
#include "proxy/health/probe.h"

#include "common/lane.h"
#include "common/mem.h"
#include "proxy/upstream/server/replica_status.h"

#include <inttypes.h>

#define ERROR_TEXT_MAX 900

/* With parallel workers, MySQL's status only says that one of them has failed. */
#define WORKER_ERROR                                                                        \
    "SELECT LAST_ERROR_NUMBER, LAST_ERROR_MESSAGE FROM "                                    \
    "performance_schema.replication_applier_status_by_worker WHERE LAST_ERROR_NUMBER <> 0 " \
    "ORDER BY LAST_ERROR_TIMESTAMP LIMIT 1"

struct replica_probe {
    struct sql_client *client;
    enum flavour flavour;
    uint64_t timeout_ms;
    struct replica_report report;
    replica_report_fn *done;
    void *arg;
};

struct replication_thread {
    const char *name;
    const char *(*running)(const struct sql_result *status, size_t row);
    const char *error_number, *error; /* the names of those columns */
};

static const struct replication_thread io_thread = {"I/O", replica_status_receiver, "Last_IO_Errno",
                                                    "Last_IO_Error"};
static const struct replication_thread sql_thread = {"SQL", replica_status_applier,
                                                     "Last_SQL_Errno", "Last_SQL_Error"};

void replica_report_free(struct replica_report *report)
{
    gtid_set_free(report->applied);
    gtid_set_free(report->logged);
    free(report->why_stopped);
    free(report->file);
    *report = (struct replica_report){0};
}

/* The GTIDs */

static bool read_gtids(struct replica_probe *probe, const struct sql_result *result,
                       struct error *err)
{
    struct replica_report *report = &probe->report;
    const char *applied = sql_value(result, 0, 1), *logged = sql_value(result, 0, 2);
    uint64_t server_id;
    if (!sql_parse_uint(sql_value(result, 0, 0), &server_id) || server_id > UINT32_MAX || !applied)
        return fail(err, "it shows no server id or no GTIDs");
    report->server_id = (uint32_t)server_id;
    if (!(report->applied = gtid_set_parse(probe->flavour, applied, err)))
        return false;
    report->logged =
        logged ? gtid_set_parse_state(probe->flavour, logged, err) : gtid_set_copy(report->applied);
    return report->logged;
}

static void on_gtids(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct replica_probe *probe = arg;
    struct error err;
    if (failure || !read_gtids(probe, result, &err)) {
        probe->done(probe->arg, NULL, failure ? failure : &err);
        return;
    }
    struct replica_report report = probe->report;
    probe->report = (struct replica_report){0};
    probe->done(probe->arg, &report, NULL);
}

static void ask_gtids(struct replica_probe *probe)
{
    sql_fetch(probe->client,
              probe->flavour == FLAVOUR_MARIADB
                  ? "SELECT @@global.server_id, @@global.gtid_slave_pos, "
                    "@@global.gtid_binlog_state LIMIT 1"
                  : "SELECT @@global.server_id, @@global.gtid_executed, NULL LIMIT 1",
              probe->timeout_ms, on_gtids, probe);
}

/* The threads */

static uint64_t number_of(const char *value)
{
    uint64_t number;
    return sql_parse_uint(value, &number) ? number : 0;
}

/* NULL if the thread runs, or is connecting and has not failed at that yet. */
static char *describe_stop(const struct sql_result *status, size_t row,
                           const struct replication_thread *thread)
{
    const char *running = thread->running(status, row);
    const char *error = sql_named_value(status, row, thread->error);
    const char *channel = replica_status_column(status, row, "Connection_name", "Channel_Name");
    uint64_t number = number_of(sql_named_value(status, row, thread->error_number));
    bool is_off = !*running || strcmp(running, "No") == 0;
    if (!is_off && (strcmp(running, "Yes") == 0 || !number))
        return NULL;
    struct buf text = {0};
    buf_printf(&text, "its %s thread", thread->name);
    if (*channel)
        buf_printf(&text, " for '%.64s'", channel);
    buf_put_text(&text, is_off ? " has stopped" : " cannot connect");
    if (number)
        buf_printf(&text, " with error %" PRIu64 ": %.*s", number, ERROR_TEXT_MAX,
                   error ? error : "");
    return buf_take_text(&text);
}

/* Of several stopped threads, one with an error says the most. */
static void read_thread(struct replica_report *report, const struct sql_result *status, size_t row,
                        const struct replication_thread *thread)
{
    char *why = describe_stop(status, row, thread);
    if (why &&
        (!report->why_stopped || number_of(sql_named_value(status, row, thread->error_number)))) {
        free(report->why_stopped);
        report->why_stopped = why;
    } else {
        free(why);
    }
}

static void read_status(struct replica_report *report, const struct sql_result *status)
{
    for (size_t row = 0; row < status->row_count; row++) {
        read_thread(report, status, row, &io_thread);
        read_thread(report, status, row, &sql_thread);
        uint64_t delay = number_of(sql_named_value(status, row, "SQL_Delay"));
        report->delay_seconds = MAX(report->delay_seconds, delay);
    }
    if (status->row_count == 0)
        report->why_stopped = xstrdup("it is not set up as a replica");
    const char *file =
        replica_status_column(status, 0, "Relay_Master_Log_File", "Relay_Source_Log_File");
    if (status->row_count == 1 && *file) {
        report->file = xstrdup(file);
        report->offset = number_of(
            replica_status_column(status, 0, "Exec_Master_Log_Pos", "Exec_Source_Log_Pos"));
    }
}

/* The account need not be allowed to read that table. */
static void on_worker_error(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct replica_probe *probe = arg;
    if (failure && sql_is_connection_failure(failure)) {
        probe->done(probe->arg, NULL, failure);
        return;
    }
    const char *message = result ? sql_value(result, 0, 1) : NULL;
    if (message) {
        free(probe->report.why_stopped);
        probe->report.why_stopped =
            xasprintf("its SQL thread has stopped with error %" PRIu64 ": %.*s",
                      number_of(sql_value(result, 0, 0)), ERROR_TEXT_MAX, message);
    }
    ask_gtids(probe);
}

static void on_status(void *arg, const struct sql_result *status, const struct error *failure)
{
    struct replica_probe *probe = arg;
    if (failure) {
        probe->done(probe->arg, NULL, failure);
        return;
    }
    read_status(&probe->report, status);
    const char *why = probe->report.why_stopped;
    if (why && strstr(why, "replication_applier_status_by_worker"))
        sql_fetch(probe->client, WORKER_ERROR, probe->timeout_ms, on_worker_error, probe);
    else
        ask_gtids(probe);
}

void replica_probe_ask(struct replica_probe *probe)
{
    const char *statement = "SHOW ALL SLAVES STATUS";
    if (probe->flavour == FLAVOUR_MYSQL)
        statement = strverscmp(sql_client_peer(probe->client)->version, "8.0.22") >= 0
                        ? "SHOW REPLICA STATUS"
                        : "SHOW SLAVE STATUS";
    sql_fetch(probe->client, statement, probe->timeout_ms, on_status, probe);
}

/* The connection */

static void on_login(void *arg, const struct error *failure)
{
    struct replica_probe *probe = arg;
    struct error err;
    if (!failure && sql_client_peer(probe->client)->flavour != probe->flavour) {
        error_set(&err, 0, "it has version %s, but the primary is a %s server",
                  sql_client_peer(probe->client)->version, flavour_name(probe->flavour));
        failure = &err;
    }
    if (failure)
        probe->done(probe->arg, NULL, failure);
    else
        replica_probe_ask(probe);
}

struct replica_probe *replica_probe_open(struct lane *lane, const struct sql_login *login,
                                         enum flavour flavour, replica_report_fn *done, void *arg)
{
    struct replica_probe *probe = xmalloc(sizeof *probe);
    *probe = (struct replica_probe){
        .flavour = flavour, .timeout_ms = login->timeout_ms, .done = done, .arg = arg};
    probe->client = sql_client_open(lane_loop(lane), lane, login, on_login, probe);
    return probe;
}

void replica_probe_close(struct replica_probe *probe)
{
    if (!probe)
        return;
    sql_client_close(probe->client);
    replica_report_free(&probe->report);
    free(probe);
}
