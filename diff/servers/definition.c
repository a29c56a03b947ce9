/* Reads one table's columns, unique indexes and engine from a server's catalogue. */
#include "diff/servers/definition.h"

#include "changes/catalogue_link.h"
#include "common/mem.h"

#include <mysqld_error.h>

void definition_free(struct definition *definition)
{
    for (size_t i = 0; i < definition->column_count; i++) {
        struct defined_column *column = &definition->columns[i];
        free(column->name);
        free(column->data_type);
        free(column->type);
        free(column->charset);
        free(column->collation);
    }
    for (size_t i = 0; i < definition->part_count; i++) {
        free(definition->parts[i].index);
        free(definition->parts[i].column);
    }
    free(definition->columns);
    free(definition->parts);
    free(definition->statement);
    *definition = (struct definition){0};
}

const struct defined_column *definition_find(const struct definition *definition, const char *name)
{
    for (size_t i = 0; i < definition->column_count; i++) {
        if (strcasecmp(definition->columns[i].name, name) == 0)
            return &definition->columns[i];
    }
    return NULL;
}

void put_table_name(struct buf *sql, const struct diff_table *table)
{
    sql_put_name(sql, table->database);
    buf_put_text(sql, ".");
    sql_put_name(sql, table->name);
}

static void ask_catalogue(struct describer *describer, const char *select, const char *ending,
                          answer_fn *done)
{
    struct buf sql = {0};
    buf_printf(&sql, "SELECT %s", select);
    catalogue_put_where(&sql, BY_TABLE_NAME, describer->table->database, describer->table->name);
    buf_put_text(&sql, ending);
    server_fetch(describer->server, buf_take_text(&sql), done, describer);
}

static void on_engine(void *arg, const struct sql_result *result)
{
    struct describer *describer = arg;
    struct definition *definition = describer->definition;
    definition->is_versioned = strcmp(sql_text(result, 0, 1), "SYSTEM VERSIONED") == 0;
    definition->is_sequence = strcmp(sql_text(result, 0, 1), "SEQUENCE") == 0;
    /* A sequence changes in place, whatever its engine. */
    definition->has_snapshots =
        strcasecmp(sql_text(result, 0, 0), "InnoDB") == 0 && !definition->is_sequence;
    describer->done(describer->arg);
}

static void on_indexes(void *arg, const struct sql_result *result)
{
    struct describer *describer = arg;
    struct definition *definition = describer->definition;
    definition->parts = xcalloc(result->row_count + 1, sizeof *definition->parts);
    for (size_t i = 0; i < result->row_count; i++) {
        const struct defined_column *column = definition_find(definition, sql_text(result, i, 1));
        if (column && column->is_row_end)
            continue;
        definition->parts[definition->part_count++] = (struct key_part){
            .index = xstrdup(sql_text(result, i, 0)),
            .column = xstrdup(sql_text(result, i, 1)),
            .is_ordered = strcmp(sql_text(result, i, 3), "1") == 0,
            .is_descending = strcmp(sql_text(result, i, 2), "D") == 0,
        };
    }
    ask_catalogue(describer, "ENGINE, TABLE_TYPE FROM information_schema.TABLES", "", on_engine);
}

static void ask_indexes(struct describer *describer)
{
    char *select = xasprintf("INDEX_NAME, COLUMN_NAME, COLLATION, SUB_PART IS NULL AND "
                             "INDEX_TYPE <> 'HASH' AND %s FROM information_schema.STATISTICS",
                             describer->server->link->dialect->index_is_visible);
    ask_catalogue(describer, select,
                  " AND NON_UNIQUE = 0 ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX",
                  on_indexes);
    free(select);
}

/* Some versions show an integer's display width and some do not, and it means nothing. */
static char *copy_type(const char *data_type, const char *type)
{
    const char *after_width = strchr(type, ')');
    if (after_width && (strstr(data_type, "int") || strcmp(data_type, "year") == 0) &&
        !strstr(type, "zerofill"))
        return xasprintf("%s%s", data_type, after_width + 1);
    return xstrdup(type);
}

static void on_columns(void *arg, const struct sql_result *result)
{
    struct describer *describer = arg;
    struct definition *definition = describer->definition;
    if (result->row_count == 0) {
        link_fail(describer->server->link, FAULT_TABLE, "%s shows no columns for it",
                  describer->server->name);
        return;
    }
    definition->columns = xcalloc(result->row_count, sizeof *definition->columns);
    definition->column_count = result->row_count;
    for (size_t i = 0; i < result->row_count; i++) {
        const char *extra = sql_text(result, i, 6), *expression = sql_text(result, i, 7);
        definition->columns[i] = (struct defined_column){
            .name = xstrdup(sql_text(result, i, 0)),
            .data_type = xstrdup(sql_text(result, i, 1)),
            .type = copy_type(sql_text(result, i, 1), sql_text(result, i, 2)),
            .charset = xstrdup(sql_text(result, i, 3)),
            .collation = xstrdup(sql_text(result, i, 4)),
            .is_nullable = strcmp(sql_text(result, i, 5), "NO") != 0,
            .is_generated = strstr(extra, " GENERATED") != NULL,
            .is_stamped_on_update = strcasestr(extra, "on update") != NULL,
            .is_row_start = strcmp(expression, "ROW START") == 0,
            .is_row_end = strcmp(expression, "ROW END") == 0,
        };
    }
    ask_indexes(describer);
}

static void ask_statement(struct describer *describer, sql_result_fn *done)
{
    struct buf sql = {0};
    buf_put_text(&sql, "SHOW CREATE TABLE ");
    put_table_name(&sql, describer->table);
    server_try(describer->server, buf_take_text(&sql), done, describer);
}

static void on_statement(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct describer *describer = arg;
    struct definition *definition = describer->definition;
    if (failure && failure->code != ER_TABLEACCESS_DENIED_ERROR) {
        server_fail(describer->server, failure);
        return;
    }
    definition->statement = failure ? NULL : xstrdup(sql_text(result, 0, 1));
    /* A parent that is assumed wrongly only makes the diff more careful. */
    definition->has_parents = failure || strstr(definition->statement, " FOREIGN KEY ");
    ask_catalogue(describer,
                  "COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, "
                  "IS_NULLABLE, EXTRA, GENERATION_EXPRESSION FROM information_schema.COLUMNS",
                  " ORDER BY ORDINAL_POSITION", on_columns);
}

static void on_probe(void *arg, const struct sql_result *result UNUSED, const struct error *failure)
{
    struct describer *describer = arg;
    describer->definition->exists = !failure;
    if (!failure)
        ask_statement(describer, on_statement);
    else if (failure->code == ER_NO_SUCH_TABLE || failure->code == ER_BAD_DB_ERROR)
        describer->done(describer->arg);
    else
        server_fail(describer->server, failure);
}

/* The catalogue hides what the account may not read. Only a SELECT tells that from absence. */
void describe_table(struct describer *describer)
{
    definition_free(describer->definition);
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT * FROM ");
    put_table_name(&sql, describer->table);
    buf_put_text(&sql, " LIMIT 0");
    server_try(describer->server, buf_take_text(&sql), on_probe, describer);
}

/* The table's next number is part of SHOW CREATE TABLE, and changes with each new row. */
static const char *skip_counter(const char *at)
{
    static const char option[] = " AUTO_INCREMENT=";
    if (*at != ' ' || strncmp(at, option, strlen(option)) != 0)
        return at;
    at += strlen(option);
    return at + strspn(at, "0123456789");
}

static bool define_the_same(const char *one, const char *other)
{
    const char *options = strstr(one, "\n) ENGINE=");
    size_t exact = options ? (size_t)(options - one) : strlen(one);
    if (strncmp(one, other, exact) != 0)
        return false;
    for (one += exact, other += exact; *one && *one == *other;) {
        one = skip_counter(one + 1);
        other = skip_counter(other + 1);
    }
    return *one == *other;
}

static void on_statement_again(void *arg, const struct sql_result *result,
                               const struct error *failure)
{
    struct describer *describer = arg;
    const char *known = describer->definition->statement;
    if (!failure && define_the_same(known, sql_text(result, 0, 1)))
        describer->done(describer->arg);
    else
        describe_table(describer);
}

void describe_if_changed(struct describer *describer)
{
    if (describer->definition->statement)
        ask_statement(describer, on_statement_again);
    else
        describe_table(describer);
}
