/* Knows the words in which each flavour and version shows its replica status. */
#include "proxy/upstream/server/replica_status.h"

const struct replica_status_dialect *replica_status_dialect_of(const struct facts *facts)
{
    static const struct replica_status_dialect mariadb = {"SHOW ALL SLAVES STATUS",
                                                          "SLAVE MONITOR"};
    static const struct replica_status_dialect mysql = {"SHOW REPLICA STATUS",
                                                        "REPLICATION CLIENT"};
    static const struct replica_status_dialect old_mysql = {"SHOW SLAVE STATUS",
                                                            "REPLICATION CLIENT"};
    if (facts->origin.flavour == FLAVOUR_MARIADB)
        return &mariadb;
    return facts->settings.has_replica_words ? &mysql : &old_mysql;
}

const char *replica_status_column(const struct sql_result *status, size_t row, const char *old_name,
                                  const char *new_name)
{
    const char *value = sql_named_value(status, row, old_name);
    if (!value)
        value = sql_named_value(status, row, new_name);
    return value ? value : "";
}

const char *replica_status_receiver(const struct sql_result *status, size_t row)
{
    return replica_status_column(status, row, "Slave_IO_Running", "Replica_IO_Running");
}

const char *replica_status_applier(const struct sql_result *status, size_t row)
{
    return replica_status_column(status, row, "Slave_SQL_Running", "Replica_SQL_Running");
}
