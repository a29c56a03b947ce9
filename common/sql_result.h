/* Private to the SQL client: collects the rows of sql_fetch. A zeroed collector is empty. */
#pragma once

#include "common/sql_client.h"

struct sql_collector {
    struct sql_result result;
    size_t capacity, bytes;
};

void sql_collect_name(struct sql_collector *collector, const char *name);
/* Keeps nothing more once `bytes` is above SQL_RESULT_MAX. */
sql_row_fn sql_collect_row;
void sql_collector_free(struct sql_collector *collector);
