/* Asks both servers what a repair of one table depends on: columns, triggers and settings. */
#include "diff/repair/target.h"

#include "changes/catalogue_link.h"
#include "common/mem.h"

/* Expressions on the catalogue. */

static void put_catalogue_query(struct buf *sql, const struct diff_table *table, const char *select,
                                struct name_columns columns)
{
    buf_printf(sql, "(SELECT %s", select);
    catalogue_put_where(sql, columns, table->database, table->name);
}

/* MySQL shows its generated key, my_row_id, only to some sessions. */
void put_definition_sum(struct buf *sql, const struct diff_table *table)
{
    put_catalogue_query(sql, table,
                        "SUM(CRC32(CONCAT_WS(' ', CRC32(COLUMN_NAME), CRC32(COLUMN_TYPE), "
                        "CRC32(COLLATION_NAME), CRC32(IS_NULLABLE)))) "
                        "FROM information_schema.COLUMNS",
                        BY_TABLE_NAME);
    buf_put_text(sql, " AND COLUMN_NAME <> 'my_row_id') + ");
    put_catalogue_query(sql, table, "SUM(CRC32(ENGINE)) FROM information_schema.TABLES",
                        BY_TABLE_NAME);
    buf_put_text(sql, ")");
}

void put_triggers(struct buf *sql, const struct diff_table *table)
{
    put_catalogue_query(sql, table,
                        "BIT_OR((EVENT_MANIPULATION LIKE '%INSERT%') + 2 * (EVENT_MANIPULATION "
                        "LIKE '%UPDATE%') + 4 * (EVENT_MANIPULATION LIKE '%DELETE%')) "
                        "FROM information_schema.TRIGGERS",
                        (struct name_columns){"EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE"});
    buf_put_text(sql, ")");
}

void put_has_cascade(struct buf *sql, const struct diff_table *table)
{
    buf_put_text(sql, "EXISTS ");
    put_catalogue_query(sql, table, "1 FROM information_schema.REFERENTIAL_CONSTRAINTS",
                        (struct name_columns){"CONSTRAINT_SCHEMA", "TABLE_NAME"});
    buf_put_text(sql, " AND NOT (DELETE_RULE IN ('RESTRICT', 'NO ACTION') AND "
                      "UPDATE_RULE IN ('RESTRICT', 'NO ACTION')))");
}

static void put_sees_triggers(struct buf *sql, const struct diff_table *table)
{
    catalogue_put_sees_triggers(sql, table->database, table->name);
}

static void put_generated_sum(struct buf *sql, const struct diff_table *table)
{
    put_catalogue_query(sql, table,
                        "SUM(CRC32(CONCAT(CRC32(COLUMN_NAME), CRC32(GENERATION_EXPRESSION)))) "
                        "FROM information_schema.COLUMNS",
                        BY_TABLE_NAME);
    buf_put_text(sql, " AND GENERATION_EXPRESSION NOT IN ('', 'ROW START', 'ROW END'))");
}

/* What the definitions tell. */

static uint64_t text_capacity(const char *data_type)
{
    static const char *const types[] = {"tinytext", "text", "mediumtext"};
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (strcmp(data_type, types[i]) == 0)
            return (UINT64_C(1) << 8 * (i + 1)) - 1;
    }
    return UINT32_MAX;
}

static struct column_room room_of(const struct definition sides[SIDE_COUNT], const char *name)
{
    const struct defined_column *source = definition_find(&sides[SIDE_SOURCE], name);
    const struct defined_column *target = definition_find(&sides[SIDE_TARGET], name);
    struct column_room room = {!target->is_nullable, .max_bytes = text_capacity(target->data_type)};
    if (*target->charset && (strcmp(source->charset, target->charset) != 0 ||
                             text_capacity(source->data_type) > room.max_bytes))
        text_copy(room.charset, sizeof room.charset, target->charset);
    return room;
}

static bool is_compared(const struct shape *shape, const char *name)
{
    for (size_t i = shape_first_real_column(shape); i < shape->column_count; i++) {
        if (strcasecmp(shape->columns[i].name, name) == 0)
            return true;
    }
    return false;
}

/* Whether texts that differ to the first collation surely differ to the second. */
static bool tells_as_much_apart(const char *source, const char *target)
{
    bool source_pads = !strstr(source, "nopad") && !strstr(source, "0900");
    return strcmp(source, target) == 0 || (strstr(target, "_bin") && source_pads);
}

static bool has_like_part(const struct definition sides[SIDE_COUNT], const struct key_part *part)
{
    const struct definition *source = &sides[SIDE_SOURCE];
    const struct defined_column *ours = definition_find(source, part->column);
    const struct defined_column *theirs = definition_find(&sides[SIDE_TARGET], part->column);
    if (ours && theirs && !tells_as_much_apart(ours->collation, theirs->collation))
        return false;
    for (size_t i = 0; i < source->part_count; i++) {
        if (strcasecmp(source->parts[i].column, part->column) == 0)
            return true;
    }
    return false;
}

static size_t count_in_statement(const struct definition *definition, const char *words)
{
    size_t count = 0;
    for (const char *at = definition->statement; at && (at = strstr(at, words)); at++)
        count++;
    return count;
}

static bool is_target_stricter(const struct definition sides[SIDE_COUNT])
{
    static const char *const constraints[] = {" CHECK (", " UNIQUE KEY "};
    const struct definition *source = &sides[SIDE_SOURCE], *target = &sides[SIDE_TARGET];
    bool is_stricter = false;
    for (size_t i = 0; i < ARRAY_LEN(constraints); i++)
        is_stricter |=
            count_in_statement(target, constraints[i]) > count_in_statement(source, constraints[i]);
    for (size_t i = 0; i < target->part_count; i++)
        is_stricter |= !has_like_part(sides, &target->parts[i]);
    return is_stricter;
}

static void study_definitions(struct target_table *table)
{
    const struct shape *shape = table->shape;
    const struct definition *target = table->definition = &table->inspection.sides[SIDE_TARGET];
    table->has_transactions = target->has_snapshots;
    table->is_stricter = is_target_stricter(table->inspection.sides);
    table->pairs_rows = shape->is_multiset;
    table->rooms = xcalloc(shape->column_count, sizeof *table->rooms);
    for (size_t i = shape_first_real_column(shape); i < shape->column_count; i++) {
        table->rooms[i] = room_of(table->inspection.sides, shape->columns[i].name);
        table->pairs_rows |= i < shape->key_count && shape->columns[i].kind == COLUMN_TEXT;
    }
    for (size_t i = 0; i < target->part_count; i++)
        table->has_hidden_unique |= !is_compared(shape, target->parts[i].column);
}

/* Asking. */

static uint64_t number_at(const struct sql_result *result, unsigned column)
{
    uint64_t number;
    return sql_parse_uint(sql_value(result, 0, column), &number) ? number : 0;
}

static void on_target_answer(void *arg, const struct sql_result *result)
{
    struct target_table *table = arg;
    table->generates_differently = number_at(result, 0) != table->source_generated_sum;
    table->definition_sum = number_at(result, 1);
    table->triggers = number_at(result, 2);
    table->sees_triggers = number_at(result, 3) || table->triggers;
    table->max_packet = number_at(result, 4);
    const char *version = sql_value(result, 0, 5);
    table->says_replica =
        table->link->flavour == FLAVOUR_MYSQL && version && strverscmp(version, "8.0.26") >= 0;
    table->done(table->arg);
}

static void on_source_answer(void *arg, const struct sql_result *result)
{
    static void (*const expressions[])(struct buf *, const struct diff_table *) = {
        put_generated_sum, put_definition_sum, put_triggers, put_sees_triggers};
    struct target_table *table = arg;
    table->source_logs_rows = number_at(result, 0);
    table->source_generated_sum = number_at(result, 1);
    struct buf sql = {0};
    for (size_t i = 0; i < ARRAY_LEN(expressions); i++) {
        buf_put_text(&sql, i ? ", " : "SELECT ");
        expressions[i](&sql, table->record);
    }
    buf_put_text(&sql, ", @@max_allowed_packet, @@version");
    server_close_if_idle(table->asked);
    server_fetch(table->asked, buf_take_text(&sql), on_target_answer, table);
}

static void on_inspected(void *arg, struct shape *shape, const char *finding UNUSED)
{
    struct target_table *table = arg;
    table->shape = shape;
    if (!shape || shape->fingerprint != table->record->fingerprint)
        table->obstacle = OBSTACLE_CHANGED;
    else if (shape->is_sequence)
        table->obstacle = OBSTACLE_SEQUENCE;
    else if (omissions_have_unseen(&table->record->omissions))
        table->obstacle = OBSTACLE_UNSEEN_COLUMNS;
    if (!shape || table->obstacle) {
        table->done(table->arg);
        return;
    }
    study_definitions(table);
    if (table->record->finds_by_bytes)
        shape_use_scans(shape);
    if (shape_is_scanned(shape))
        table->link->timeout_ms = SCAN_TIMEOUT_MS;
    struct buf sql = {0};
    buf_put_text(&sql, "SELECT @@global.binlog_format = 'ROW', ");
    put_generated_sum(&sql, table->record);
    server_fetch(&table->link->source, buf_take_text(&sql), on_source_answer, table);
}

void target_table_open(struct target_table *table, struct server *asked, step_fn *done, void *arg)
{
    table->asked = asked;
    table->done = done;
    table->arg = arg;
    table->link->timeout_ms = STATEMENT_TIMEOUT_MS;
    table->inspection =
        (struct inspection){.link = table->link, .pace = table->pace, .table = table->record};
    inspection_start(&table->inspection, on_inspected, table);
}

void target_table_confirm(struct target_table *table, step_fn *done, void *arg)
{
    inspection_confirm(&table->inspection, table->shape, done, arg);
}

bool target_table_can_replace(const struct target_table *table)
{
    for (size_t i = 0; i < table->definition->column_count; i++) {
        const struct defined_column *column = &table->definition->columns[i];
        if (!column->is_generated && !is_compared(table->shape, column->name))
            return false;
    }
    return table->has_transactions;
}

void target_table_free(struct target_table *table)
{
    inspection_free(&table->inspection);
    shape_free(table->shape);
    free(table->rooms);
}

bool target_table_forbids(const struct target_table *table, unsigned writes)
{
    return (table->triggers & writes) && !table->link->job->options.fire_triggers;
}
