/* Gathers the tables of every topic into the language that the relay speaks. */
#include "proxy/admin/tables.h"

#include "proxy/upstream/upstream.h"

/* In the order of HELP. */
static const struct command *const command_tables[] = {
    /* clang-format off */
    overview_commands,
    history_commands,
    binlog_commands,
    event_commands,
    replica_status_commands,
    replica_health_commands,
    session_commands,
    status_commands,
    failover_commands,
    timeline_commands,
    promotion_commands,
    peer_commands,
    gap_commands,
    diff_commands,
    index_commands,
    retention_commands,
    archive_commands,
    search_commands,
    damage_commands,
    hole_commands,
    server_commands,
    select_commands,
    set_commands,
    schema_commands,
    NULL,
    /* clang-format on */
};

static const struct function *const function_tables[] = {gtid_functions, server_functions,
                                                         wait_functions, NULL};

static enum flavour get_flavour(void *host)
{
    return admin_flavour(host);
}

static const char *get_version(void *host)
{
    return admin_version(host);
}

/* A replica that is told "unknown variable" stops for good, so no guess may lead to that. */
static bool may_be(void *arg, enum flavour flavour)
{
    const struct admin_host *host = arg;
    return !store_current(host->store) || admin_flavour(host) == flavour;
}

static const char *get_primary_setting(void *arg, const char *name)
{
    const struct admin_host *host = arg;
    return upstream_primary_setting(host->upstream, name);
}

struct language admin_language(struct admin_host *host)
{
    return (struct language){
        .commands = command_tables,
        .functions = function_tables,
        .system_variables = system_variables,
        .system_tables = system_tables,
        .host = host,
        .flavour = get_flavour,
        .version = get_version,
        .may_be = may_be,
        .primary_setting = get_primary_setting,
    };
}
