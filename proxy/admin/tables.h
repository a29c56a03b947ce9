/* Every statement that the relay knows: one table for each topic, in the file of that name. */
#pragma once

#include "proxy/sql/statement.h"

/* In the order of HELP. Ends in NULL. */
extern const struct command *const command_tables[];
extern const struct command failover_commands[];
extern const struct command gap_commands[];
extern const struct command index_commands[];
extern const struct command retention_commands[];
