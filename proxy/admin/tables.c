#include "proxy/admin/tables.h"

const struct command *const command_tables[] = {
    failover_commands,
    gap_commands,
    index_commands,
    retention_commands,
    NULL,
};
