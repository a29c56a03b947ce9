/* All that the statement language offers: one table for each topic, in the file of that name. */
#pragma once

#include "proxy/sql/statement.h"

/* In the order of HELP. Ends in NULL. */
extern const struct command *const command_tables[];
extern const struct command binlog_commands[];
extern const struct command damage_commands[];
extern const struct command diff_commands[];
extern const struct command event_commands[];
extern const struct command failover_commands[];
extern const struct command gap_commands[];
extern const struct command index_commands[];
extern const struct command retention_commands[];
extern const struct command replica_status_commands[];
extern const struct command schema_commands[];
extern const struct command select_commands[];
extern const struct command server_commands[];
extern const struct command session_commands[];
extern const struct command set_commands[];
extern const struct command status_commands[];

struct function;

/* The functions that know the relay. Ends in NULL. */
extern const struct function *const function_tables[];
