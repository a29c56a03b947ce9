#include "proxy/admin/tables.h"

#include "proxy/sql/expr.h"

const struct command *const command_tables[] = {
    /* clang-format off */
    binlog_commands,
    event_commands,
    replica_status_commands,
    session_commands,
    status_commands,
    failover_commands,
    gap_commands,
    diff_commands,
    index_commands,
    retention_commands,
    damage_commands,
    server_commands,
    select_commands,
    set_commands,
    schema_commands,
    NULL,
    /* clang-format on */
};

const struct function *const function_tables[] = {gtid_functions, server_functions, wait_functions,
                                                  NULL};
