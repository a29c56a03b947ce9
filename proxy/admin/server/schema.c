/*
 * The system tables that tools read. Those about storage engines, plugins and groups have no rows,
 * which is true, and which tools take better than an error.
 */
#include "proxy/admin/server/schema.h"
#include "proxy/admin/tables.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/wire/session.h"

#define EMPTY_COLUMNS_MAX 8

static void list_processlist(struct statement *statement, UNUSED const struct system_table *table)
{
    list_processes(statement, true);
}

static void list_variables(struct statement *statement, const struct system_table *table)
{
    static const struct heading columns[] = {{"VARIABLE_NAME", VALUE_TEXT},
                                             {"VARIABLE_VALUE", VALUE_TEXT}};
    result_begin(statement, columns, ARRAY_LEN(columns));
    variables_list(statement, strstr(table->name, "status") ? status_variables : system_variables,
                   strstr(table->name, "global"));
}

/* `names` are separated by spaces. */
static void begin_empty(struct statement *statement, const char *names)
{
    struct heading columns[EMPTY_COLUMNS_MAX];
    char *copy = xstrdup(names), *rest = copy;
    size_t count = 0;
    while (rest && count < ARRAY_LEN(columns))
        columns[count++] = (struct heading){strsep(&rest, " "), VALUE_TEXT};
    result_begin(statement, columns, count);
    free(copy);
}

static void list_nothing(struct statement *statement, const struct system_table *table)
{
    begin_empty(statement, table->columns);
}

#define INFORMATION "information_schema"
#define PERFORMANCE "performance_schema"

const struct system_table system_tables[] = {
    {INFORMATION, "processlist", list_processlist, NULL},
    {INFORMATION, "global_status", list_variables, NULL},
    {INFORMATION, "global_variables", list_variables, NULL},
    {INFORMATION, "session_status", list_variables, NULL},
    {INFORMATION, "session_variables", list_variables, NULL},
    {INFORMATION, "slave_status", list_replica_status, NULL},
    {INFORMATION, "engines", list_nothing, "ENGINE SUPPORT COMMENT TRANSACTIONS XA SAVEPOINTS"},
    {INFORMATION, "innodb_cmp", list_nothing,
     "page_size compress_ops compress_ops_ok compress_time uncompress_ops uncompress_time"},
    {INFORMATION, "innodb_cmpmem", list_nothing,
     "page_size buffer_pool_instance pages_used pages_free relocation_ops relocation_time"},
    {INFORMATION, "plugins", list_nothing,
     "PLUGIN_NAME PLUGIN_VERSION PLUGIN_STATUS PLUGIN_TYPE PLUGIN_LIBRARY PLUGIN_LICENSE"},
    {PERFORMANCE, "processlist", list_processlist, NULL},
    {PERFORMANCE, "global_status", list_variables, NULL},
    {PERFORMANCE, "global_variables", list_variables, NULL},
    {PERFORMANCE, "session_status", list_variables, NULL},
    {PERFORMANCE, "session_variables", list_variables, NULL},
    {PERFORMANCE, "replication_group_members", list_nothing,
     "CHANNEL_NAME MEMBER_ID MEMBER_HOST MEMBER_PORT MEMBER_STATE MEMBER_ROLE MEMBER_VERSION "
     "MEMBER_COMMUNICATION_STACK"},
    {0},
};

static bool show_nothing(struct statement *statement, const char *names, struct error *err)
{
    begin_empty(statement, names);
    return expect_filter(statement, err);
}

static bool show_engines(struct statement *statement, struct error *err)
{
    return show_nothing(statement, "Engine Support Comment Transactions XA Savepoints", err);
}

static bool show_plugins(struct statement *statement, struct error *err)
{
    return show_nothing(statement, "Name Status Type Library License", err);
}

static bool show_databases(struct statement *statement, struct error *err)
{
    const struct session *session = statement_caller(statement)->session;
    if (!expect_filter(statement, err))
        return false;
    /* A backup tool would take this list for the primary's, and save nothing without an error. */
    if (session && session->forward)
        return fail_code(err, ERROR_NOT_SUPPORTED, "Only the primary knows its databases");
    result_begin(statement, &(struct heading){"Database", VALUE_TEXT}, 1);
    result_text(statement, INFORMATION);
    result_text(statement, PERFORMANCE);
    return true;
}

/* Percona's tools send this to each replica that they have found, and print the error. */
static bool refuse_to_explain(UNUSED struct statement *statement, struct error *err)
{
    return fail_code(err, ERROR_NOT_SUPPORTED,
                     "This server is a relay, which holds binlogs and no tables. Tell the tool to "
                     "pass over it: Percona's take a list of replicas with --recursion-method=dsn");
}

const struct command schema_commands[] = {
    {"SHOW DATABASES|SCHEMAS", NULL, ACCESS_READ, false, "The two schemas of system tables.",
     show_databases},
    {"SHOW [STORAGE] ENGINES", NULL, ACCESS_READ, false, "No rows, for tools.", show_engines},
    {"SHOW PLUGINS", NULL, ACCESS_READ, false, "No rows, for tools.", show_plugins},
    {"EXPLAIN", NULL, ACCESS_READ, false,
     "Is always refused, with advice for tools that look for tables.", refuse_to_explain},
    {0},
};
