/* Collects the rows of a small result in memory, and looks values up in it. */
#include "common/client/sql_result.h"

#include "common/mem.h"

#include <strings.h>

#define VALUE_OVERHEAD 32

void sql_collect_name(struct sql_collector *collector, const struct sql_row *name)
{
    struct sql_result *result = &collector->result;
    struct reader field = reader_over(name->bytes, name->size);
    collector->bytes += name->size + VALUE_OVERHEAD;
    result->names = xrealloc(result->names, (result->column_count + 1) * sizeof *result->names);
    result->names[result->column_count++] = sql_read_text(&field);
}

void sql_collect_row(struct sql_collector *collector, const struct sql_row *row)
{
    struct sql_result *result = &collector->result;
    struct reader fields = reader_over(row->bytes, row->size);
    collector->bytes += row->size + (size_t)row->count * VALUE_OVERHEAD;
    size_t used = result->row_count++ * row->count;
    result->values =
        array_grow(result->values, &collector->capacity, used + row->count, sizeof(char *));
    for (unsigned i = 0; i < row->count; i++)
        result->values[used + i] = sql_read_text(&fields);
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

const char *sql_text(const struct sql_result *result, size_t row, unsigned column)
{
    const char *value = sql_value(result, row, column);
    return value ? value : "";
}

const char *sql_named_value(const struct sql_result *result, size_t row, const char *name)
{
    for (unsigned i = 0; i < result->column_count; i++) {
        if (strcasecmp(result->names[i], name) == 0)
            return sql_value(result, row, i);
    }
    return NULL;
}
