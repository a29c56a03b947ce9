/* Describes a table by sending a fixed list of queries to information_schema, one at a time. */
#include "changes/catalogue_link.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>
#include <string.h>

#define QUERY_TIMEOUT_MS 10000
/* MariaDB opens every table to find the foreign keys that refer to one. */
#define REFERENCES_TIMEOUT_MS 120000

struct catalogue_link {
    struct sql_client *client;
    struct address address;
    bool asks_effects, is_logged_in, is_set_up;
    struct error broken; /* its message is empty while the connection can be used */
    struct event *next;
    struct gtid_set *position; /* or NULL */

    struct described_table *table; /* NULL between calls */
    size_t step;
    void (*done)(void *arg);
    void *arg;
};

void described_table_free(struct described_table *table)
{
    catalogued_table_free(&table->definition);
    for (size_t i = 0; i < table->reference_count; i++) {
        free(table->references[i].child);
        free(table->references[i].column);
    }
    free(table->references);
    free(table->database);
    free(table->name);
    free(table->failure);
    free(table);
}

int described_table_compare(const void *a, const void *b)
{
    const struct described_table *one = a, *other = b;
    int order = strcmp(one->name, other->name);
    return order ? order : strcmp(one->database, other->database);
}

static bool is_at(const struct sql_result *result, size_t row, unsigned column, const char *text)
{
    return strcasecmp(sql_text(result, row, column), text) == 0;
}

static uint64_t number_at(const struct sql_result *result, size_t row, unsigned column)
{
    return strtoull(sql_text(result, row, column), NULL, 10);
}

/* The answers */

static void take_columns(struct described_table *table, const struct sql_result *result)
{
    struct catalogued_table *definition = &table->definition;
    definition->columns = xcalloc(result->row_count + 1, sizeof *definition->columns);
    for (size_t i = 0; i < result->row_count; i++) {
        definition->columns[definition->column_count++] = (struct catalogued_column){
            .name = xstrdup(sql_text(result, i, 0)),
            .data_type = xstrdup(sql_text(result, i, 1)),
            .type = xstrdup(sql_text(result, i, 2)),
            .charset = xstrdup(sql_text(result, i, 3)),
            .longest = number_at(result, i, 4),
            .digits = number_at(result, i, 5),
            .scale = number_at(result, i, 6),
            .is_generated = strstr(sql_text(result, i, 7), " GENERATED") != NULL,
            .is_row_end = is_at(result, i, 8, "ROW END"),
        };
    }
    if (!result->row_count)
        table->failure = xstrdup("the primary has no such table now, or diff.user lacks the "
                                 "SELECT privilege on it");
}

static void set_key(struct catalogued_table *definition, const struct sql_result *result,
                    size_t first, size_t end)
{
    for (size_t i = 0; i < definition->column_count; i++) {
        for (size_t row = first; row < end; row++) {
            if (is_at(result, row, 1, definition->columns[i].name))
                definition->columns[i].key_place = (unsigned)(row - first + 1);
        }
    }
}

static void take_indexes(struct described_table *table, const struct sql_result *result)
{
    struct catalogued_table *definition = &table->definition;
    bool has_key = false;
    for (size_t first = 0, end = 0; first < result->row_count; first = end) {
        bool is_key = !has_key;
        for (; end < result->row_count && is_at(result, end, 0, sql_text(result, first, 0)); end++)
            is_key &= *sql_text(result, end, 1) && !is_at(result, end, 2, "YES");
        if (is_key)
            set_key(definition, result, first, end);
        has_key |= is_key;
        definition->hashed_indexes += is_at(result, first, 3, "HASH");
    }
}

static void take_kind(struct described_table *table, const struct sql_result *result)
{
    table->is_sequence = is_at(result, 0, 0, "SEQUENCE");
    table->lacks_transactions = is_at(result, 0, 2, "NO");
    table->definition.is_versioned = is_at(result, 0, 0, "SYSTEM VERSIONED");
    if (is_at(result, 0, 1, "MEMORY") || table->flavour == FLAVOUR_MYSQL)
        table->definition.hashed_indexes = 0; /* these need no column */
}

static bool is_cascade(const struct sql_result *result, size_t row, unsigned column)
{
    return !is_at(result, row, column, "RESTRICT") && !is_at(result, row, column, "NO ACTION");
}

static void take_references(struct described_table *table, const struct sql_result *result)
{
    table->references = xcalloc(result->row_count + 1, sizeof *table->references);
    for (size_t i = 0; i < result->row_count; i++) {
        table->references[table->reference_count++] = (struct table_reference){
            xasprintf("%s.%s", sql_text(result, i, 0), sql_text(result, i, 1)),
            xstrdup(sql_text(result, i, 2)),
            {[ROW_UPDATE] = is_cascade(result, i, 3), [ROW_DELETE] = is_cascade(result, i, 4)}};
    }
}

static void take_triggers(struct described_table *table, const struct sql_result *result)
{
    static const char *const verbs[ROW_ACTION_COUNT] = {"INSERT", "UPDATE", "DELETE"};
    for (size_t change = 0; change < ROW_ACTION_COUNT; change++)
        table->has_trigger[change] = strstr(sql_text(result, 0, 0), verbs[change]) != NULL;
}

static void take_privilege(struct described_table *table, const struct sql_result *result)
{
    table->sees_triggers = is_at(result, 0, 0, "1");
}

static void take_position(struct catalogue_link *link, const struct sql_result *result)
{
    struct error ignored; /* without a position no log is known to have reached it */
    gtid_set_free(link->position);
    link->position =
        gtid_set_parse(sql_client_peer(link->client)->flavour, sql_text(result, 0, 0), &ignored);
}

/* The questions */

void catalogue_put_where(struct buf *sql, struct name_columns columns, const char *database,
                         const char *table)
{
    buf_printf(sql, " WHERE %s = ", columns.schema);
    sql_put_string(sql, database);
    buf_printf(sql, " AND %s = ", columns.table);
    sql_put_string(sql, table);
}

#define OWN_TRIGGER_GRANT                                                          \
    "PRIVILEGE_TYPE = 'TRIGGER' AND CAST(REPLACE(GRANTEE, '''', '') AS BINARY) = " \
    "CAST(CURRENT_USER() AS BINARY)"

/* The catalogue hides triggers from an account without that privilege. It shows no role's. */
void catalogue_put_sees_triggers(struct buf *sql, const char *database, const char *table)
{
    buf_put_text(sql, "(EXISTS (SELECT 1 FROM information_schema.USER_PRIVILEGES "
                      "WHERE " OWN_TRIGGER_GRANT ") OR EXISTS (SELECT 1 FROM "
                      "information_schema.SCHEMA_PRIVILEGES WHERE " OWN_TRIGGER_GRANT " AND ");
    sql_put_hex(sql, database, strlen(database));
    buf_put_text(sql, " LIKE CAST(TABLE_SCHEMA AS BINARY)) OR EXISTS "
                      "(SELECT 1 FROM information_schema.TABLE_PRIVILEGES");
    catalogue_put_where(sql, BY_TABLE_NAME, database, table);
    buf_put_text(sql, " AND " OWN_TRIGGER_GRANT "))");
}

static const struct catalogue_step {
    void (*take)(struct described_table *table, const struct sql_result *result);
    const char *select;
    struct name_columns columns;
    const char *ending;
    bool is_effect;
} steps[] = {
    {take_columns,
     "COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, CHARACTER_OCTET_LENGTH, "
     "NUMERIC_PRECISION, COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), EXTRA, GENERATION_EXPRESSION "
     "FROM information_schema.COLUMNS",
     {"TABLE_SCHEMA", "TABLE_NAME"},
     " ORDER BY ORDINAL_POSITION",
     false},
    {take_indexes,
     "INDEX_NAME, COLUMN_NAME, NULLABLE, INDEX_TYPE FROM information_schema.STATISTICS",
     {"TABLE_SCHEMA", "TABLE_NAME"},
     " AND NON_UNIQUE = 0 ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX",
     false},
    {take_kind,
     "TABLE_TYPE, ENGINE, (SELECT TRANSACTIONS FROM information_schema.ENGINES e WHERE e.ENGINE = "
     "t.ENGINE) FROM information_schema.TABLES t",
     {"TABLE_SCHEMA", "TABLE_NAME"},
     "",
     false},
    {take_references,
     "k.TABLE_SCHEMA, k.TABLE_NAME, k.REFERENCED_COLUMN_NAME, UPDATE_RULE, DELETE_RULE "
     "FROM information_schema.KEY_COLUMN_USAGE k LEFT JOIN "
     "information_schema.REFERENTIAL_CONSTRAINTS r ON r.CONSTRAINT_SCHEMA = k.CONSTRAINT_SCHEMA "
     "AND r.TABLE_NAME = k.TABLE_NAME AND r.CONSTRAINT_NAME = k.CONSTRAINT_NAME",
     {"k.REFERENCED_TABLE_SCHEMA", "k.REFERENCED_TABLE_NAME"},
     " ORDER BY 1, 2",
     true},
    {take_triggers,
     "GROUP_CONCAT(DISTINCT EVENT_MANIPULATION) FROM information_schema.TRIGGERS",
     {"EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE"},
     "",
     true},
    {take_privilege, "", .is_effect = true},
    {NULL, .select = ""}, /* for take_position */
};

char *catalogue_question(const struct described_table *table, size_t number)
{
    const struct catalogue_step *step = &steps[number];
    bool is_mysql = table->flavour == FLAVOUR_MYSQL;
    struct buf sql = {0};
    buf_printf(&sql, "SELECT %s", step->select);
    if (!step->take) {
        buf_put_text(&sql, is_mysql ? "@@global.gtid_executed" : "@@global.gtid_binlog_pos");
    } else if (step->take == take_privilege) {
        catalogue_put_sees_triggers(&sql, table->database, table->name);
    } else {
        catalogue_put_where(&sql, step->columns, table->database, table->name);
        buf_put_text(&sql, step->ending);
    }
    return buf_take_text(&sql);
}

void catalogue_take_answer(struct described_table *table, size_t number,
                           const struct sql_result *result)
{
    steps[number].take(table, result);
}

/* Taking turns */

static void advance(struct catalogue_link *link);

static void note_failure(struct catalogue_link *link, const struct error *failure)
{
    if (!failure)
        return;
    link->broken = *failure;
    error_wrap(&link->broken, "the primary %s cannot be asked",
               address_format(&link->address).text);
}

static void on_ready(void *arg, const struct error *failure)
{
    struct catalogue_link *link = arg;
    link->is_set_up = link->is_logged_in;
    link->is_logged_in = true;
    note_failure(link, failure);
    if (link->table)
        advance(link);
}

static void on_answer(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct catalogue_link *link = arg;
    note_failure(link, failure);
    if (result && steps[link->step].take)
        catalogue_take_answer(link->table, link->step, result);
    else if (result)
        take_position(link, result);
    link->step += result != NULL;
    advance(link);
}

static void advance(struct catalogue_link *link)
{
    struct described_table *table = link->table;
    if (link->broken.message[0] && !table->failure)
        table->failure = xstrdup(link->broken.message);
    while (link->step < ARRAY_LEN(steps) && steps[link->step].is_effect && !link->asks_effects)
        link->step++;
    if (table->failure || link->step == ARRAY_LEN(steps)) {
        link->table = NULL;
        link->done(link->arg);
    } else if (!link->is_set_up) {
        sql_query(link->client,
                  "SET /*!80030 show_gipk_in_create_table_and_information_schema = ON, */ "
                  "lock_wait_timeout = 5",
                  QUERY_TIMEOUT_MS, NULL, on_ready, link);
    } else {
        const struct catalogue_step *step = &steps[link->step];
        table->flavour = sql_client_peer(link->client)->flavour;
        char *question = catalogue_question(table, link->step);
        sql_fetch(link->client, question,
                  step->is_effect ? REFERENCES_TIMEOUT_MS : QUERY_TIMEOUT_MS, on_answer, link);
        free(question);
    }
}

static void on_next(evutil_socket_t fd UNUSED, short what UNUSED, void *link)
{
    advance(link);
}

void catalogue_link_describe(struct catalogue_link *link, struct described_table *table,
                             void (*done)(void *arg), void *arg)
{
    link->table = table;
    link->step = 0;
    link->done = done;
    link->arg = arg;
    if (link->is_logged_in)
        timer_start(link->next, 0);
}

bool catalogue_link_is_within(const struct catalogue_link *link, const struct gtid_set *executed)
{
    return link->position && gtid_set_flavour(link->position) == gtid_set_flavour(executed) &&
           gtid_position_covers(executed, link->position);
}

struct catalogue_link *catalogue_link_open(struct event_base *loop, struct lane *lane,
                                           const struct sql_login *login, bool asks_effects)
{
    struct catalogue_link *link = xmalloc(sizeof *link);
    *link = (struct catalogue_link){.address = login->address, .asks_effects = asks_effects};
    link->next = must_exist(evtimer_new(loop, on_next, link));
    link->client = sql_client_open(loop, lane, login, on_ready, link);
    return link;
}

void catalogue_link_close(struct catalogue_link *link)
{
    if (!link)
        return;
    sql_client_close(link->client);
    event_free(link->next);
    gtid_set_free(link->position);
    free(link);
}
