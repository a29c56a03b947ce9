#include "common/sql_result.h"

#include "common/mem.h"

#include <strings.h>

#define VALUE_OVERHEAD 32

void sql_collect_name(struct sql_collector *collector, const char *name)
{
    struct sql_result *result = &collector->result;
    result->names = xrealloc(result->names, (result->column_count + 1) * sizeof *result->names);
    result->names[result->column_count++] = xstrdup(name);
}

void sql_collect_row(void *arg, const struct sql_row *row)
{
    struct sql_collector *collector = arg;
    for (unsigned i = 0; i < row->count; i++)
        collector->bytes += row->lengths[i] + VALUE_OVERHEAD;
    if (collector->bytes > SQL_RESULT_MAX)
        return;

    struct sql_result *result = &collector->result;
    size_t used = result->row_count++ * row->count;
    result->values =
        array_grow(result->values, &collector->capacity, used + row->count, sizeof(char *));
    for (unsigned i = 0; i < row->count; i++)
        result->values[used + i] =
            row->values[i] ? xmemdup(row->values[i], row->lengths[i] + 1) : NULL;
}

void sql_collector_free(struct sql_collector *collector)
{
    struct sql_result *result = &collector->result;
    for (size_t i = 0; i < result->row_count * result->column_count; i++)
        free(result->values[i]);
    for (unsigned i = 0; i < result->column_count; i++)
        free(result->names[i]);
    free(result->values);
    free(result->names);
    *collector = (struct sql_collector){0};
}

const char *sql_value(const struct sql_result *result, size_t row, unsigned column)
{
    if (row >= result->row_count || column >= result->column_count)
        return NULL;
    return result->values[row * result->column_count + column];
}

const char *sql_named_value(const struct sql_result *result, size_t row, const char *name)
{
    for (unsigned i = 0; i < result->column_count; i++) {
        if (strcasecmp(result->names[i], name) == 0)
            return sql_value(result, row, i);
    }
    return NULL;
}
