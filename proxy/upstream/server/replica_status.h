/* A server's replica status: the statement that shows it, and its columns by either name. No I/O.
 */
#pragma once

#include "proxy/upstream/server/peer.h"

struct replica_status_dialect {
    const char *statement;
    const char *grant; /* the privilege that the statement needs */
};
const struct replica_status_dialect *replica_status_dialect_of(const struct facts *facts);

/* A column that MySQL 8.0 has renamed. "" if it is NULL or absent. */
const char *replica_status_column(const struct sql_result *status, size_t row, const char *old_name,
                                  const char *new_name);

/* Whether the I/O thread runs, and whether the SQL thread does: "Yes", "No" or another state. */
const char *replica_status_receiver(const struct sql_result *status, size_t row);
const char *replica_status_applier(const struct sql_result *status, size_t row);
