/*
 * All that the statement language offers. Each file below has one topic, and ends in its table.
 *
 *     log/           what the relay stores: files, timelines, events, the index, gaps, retention
 *     replication/   the link to the primary, promotions and peers, and the replicas' health
 *     diff/          consistency diffs
 *     server/        the relay as a server: help, configuration, connections, variables
 *     functions/     what an expression can call
 *
 * A new statement is a row and a handler in the file of its topic (see proxy/sql/statement.h), and
 * a line in docs/statements.md. A new topic's table is declared here and listed in tables.c.
 */
#pragma once

#include "proxy/admin/host.h"
#include "proxy/sql/expr.h"
#include "proxy/sql/language.h"
#include "proxy/sql/variable.h"

/* The host may be completed later, but before the first statement. */
struct language admin_language(struct admin_host *host);

/* log/ */
extern const struct command archive_commands[];
extern const struct command binlog_commands[];
extern const struct command damage_commands[];
extern const struct command hole_commands[];
extern const struct command event_commands[];
extern const struct command gap_commands[];
extern const struct command history_commands[];
extern const struct command index_commands[];
extern const struct command retention_commands[];
extern const struct command search_commands[];
extern const struct command timeline_commands[];

/* replication/ */
extern const struct command failover_commands[];
extern const struct command peer_commands[];
extern const struct command promotion_commands[];
extern const struct command replica_health_commands[];
extern const struct command replica_status_commands[];
/* information_schema.slave_status, which MariaDB has from 11.6 on: SHOW ALL REPLICAS STATUS. */
void list_replica_status(struct statement *statement, const struct system_table *table);

/* diff/ */
extern const struct command diff_commands[];

/* server/. The variables are sorted by name. */
extern const struct command overview_commands[];
extern const struct command schema_commands[];
extern const struct command server_commands[];
extern const struct command session_commands[];
extern const struct command status_commands[];
extern const struct variable status_variables[], system_variables[];
extern const struct system_table system_tables[];

/* functions/ */
extern const struct function gtid_functions[], server_functions[], wait_functions[];
