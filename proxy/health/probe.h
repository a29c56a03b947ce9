/* Asks a replica what it has applied and whether its threads run. It only reads. */
#pragma once

#include "binlog/gtid/gtid.h"
#include "common/client/sql_client.h"

struct replica_probe;

struct replica_report {
    uint32_t server_id;
    struct gtid_set *applied; /* gtid_slave_pos, or gtid_executed */
    struct gtid_set *logged;  /* gtid_binlog_state, or gtid_executed */
    uint64_t delay_seconds;   /* SOURCE_DELAY */
    char *why_stopped;        /* NULL while every thread runs */
    /* How far it has applied its source's files. The name is NULL unless it has one source. */
    char *file;
    uint64_t offset;
};
void replica_report_free(struct replica_report *report);

/* Exactly one of the two is NULL. The callee takes what the report holds, and may free the probe.
 */
typedef void replica_report_fn(void *arg, struct replica_report *report,
                               const struct error *failure);

/* Logs in and asks. The server must be of that flavour. After a failure it can only be closed. */
MUST_CHECK struct replica_probe *replica_probe_open(struct lane *lane,
                                                    const struct sql_login *login,
                                                    enum flavour flavour, replica_report_fn *done,
                                                    void *arg);
/* Asks again, on the same connection. */
void replica_probe_ask(struct replica_probe *probe);
void replica_probe_close(struct replica_probe *probe); /* NULL is fine */
