/*
 * SHOW CHANGES: a row for each changed row. A statement that changes a table, and an event that
 * cannot be read, get one too, so that the life of a row has no silent gap.
 */
#include "changes/search/search_private.h"

#include "binlog/rows/binary_json.h"
#include "binlog/rows/row_json.h"
#include "common/clock.h"
#include "common/mem.h"
#include "common/utf8.h"

#define STATEMENT_BYTES_MAX (16 * KIB)
#define KEY_BYTES_MAX (4 * KIB)

struct change_lister {
    bool is_in_event; /* a full batch has interrupted its rows */
    struct rows_event event;
    const struct row_table *table;
    struct buf text, wanted;
    /* While a statement's tables are visited. */
    struct search *search;
    const struct change_reader *reader;
};

static void begin_row(struct search *search, const struct change_reader *reader, const char *table,
                      const char *type)
{
    found_text(search, change_reader_gtid(reader).text);
    found_text(search, utc_format(reader->txn.time).text);
    found_text(search, table);
    found_text(search, type);
}

/* A row whose After is an object with one text. It takes that text. */
static void add_remark(struct change_lister *lister, const char *table, const char *type,
                       char *text)
{
    begin_row(lister->search, lister->reader, table, type);
    found_take(lister->search, NULL);
    found_take(lister->search, NULL);
    buf_printf(&lister->text, "{\"%s\": ", type);
    json_put_string(&lister->text, utf8_mend(text), strlen(text));
    buf_put_u8(&lister->text, '}');
    found_buffer(lister->search, &lister->text);
    free(text);
}

static void add_statement(void *arg, const struct named_table *table)
{
    struct change_lister *lister = arg;
    const struct change_reader *reader = lister->reader;
    if (!change_filter_has_named(reader->filter, table))
        return;
    char *name = xasprintf("%s.%s", table->database, table->name);
    struct reader text = reader->query.text;
    add_remark(lister, name, reader->query_kind == QUERY_DDL ? "ddl" : "statement",
               xstrndup((const char *)text.at, MIN(text.left, STATEMENT_BYTES_MAX)));
    free(name);
}

/* KEY */

/* The value is as the result shows it, with or without the quotes of JSON. */
static bool cell_is(struct change_lister *lister, size_t column, const struct cell *cells,
                    const char *value)
{
    struct buf *text = &lister->text, *wanted = &lister->wanted;
    if (cells[column].state != CELL_VALUE)
        return false;
    cell_put_json(text, &lister->table->columns[column], &cells[column], KEY_BYTES_MAX,
                  &lister->search->room);
    wanted->len = 0;
    if (text->data[0] == '"')
        json_put_string(wanted, value, strlen(value));
    else if (text->data[0] == '{' && strncmp(buf_text(text), "{\"hex", 5) == 0)
        buf_printf(wanted, "{\"hex\": \"%s\"}", value);
    else
        buf_put_text(wanted, value);
    bool is_equal = text->len == wanted->len && memcmp(text->data, wanted->data, text->len) == 0;
    text->len = 0;
    return is_equal;
}

/* Without a known key any row may be the one, if it has all those values somewhere. */
static bool has_key(struct change_lister *lister, const struct cell *cells)
{
    const struct texts *key = &lister->search->request.key;
    const struct row_table *table = lister->table;
    bool has_all = cells && (!table->key_count || key->count <= table->key_count);
    for (size_t i = 0; has_all && i < key->count; i++) {
        has_all = table->key_count && cell_is(lister, table->key[i], cells, key->items[i]);
        for (size_t column = 0; !has_all && !table->key_count && column < table->column_count;
             column++)
            has_all = cell_is(lister, column, cells, key->items[i]);
    }
    return has_all;
}

/* Rows */

static void add_row(struct change_lister *lister, const struct decoded_row *row)
{
    static const char *const types[ROW_ACTION_COUNT] = {"insert", "update", "delete"};
    struct search *search = lister->search;
    const struct cell *keyed = row->cells[row->cells[IMAGE_BEFORE] ? IMAGE_BEFORE : IMAGE_AFTER];
    begin_row(search, lister->reader, lister->reader->table->full_name,
              types[lister->event.change]);
    row_put_key_json(&lister->text, lister->table, keyed, &search->room);
    found_buffer(search, &lister->text);
    for (size_t side = 0; side < IMAGE_COUNT; side++) {
        if (row->cells[side])
            row_put_json(&lister->text, lister->table, row->cells[side], &search->room);
        found_buffer(search, &lister->text);
    }
}

static enum visit_result list_rows(struct change_lister *lister, struct change_reader *reader,
                                   struct error *err)
{
    struct search *search = lister->search;
    struct decoded_row *row = &search->row;
    lister->is_in_event = true;
    while (lister->event.rows.left) {
        if (found_enough(search))
            return VISIT_PAUSE_AGAIN;
        if (!rows_next(&lister->event, lister->table, row, err) &&
            !event_stream_fail(&reader->stream, err))
            return VISIT_FAILED;
        if (has_key(lister, row->cells[IMAGE_BEFORE]) || has_key(lister, row->cells[IMAGE_AFTER]))
            add_row(lister, row);
    }
    lister->is_in_event = false;
    return VISIT_GO_ON;
}

static enum visit_result visit_rows(struct change_lister *lister, struct change_reader *reader,
                                    struct error *err)
{
    if (lister->is_in_event)
        return list_rows(lister, reader, err);
    if (!(lister->table = names_table_of(lister->search, reader)))
        return VISIT_PAUSE_AGAIN;
    if (!lister->table->obstacle)
        return event_stream_rows(&reader->stream, &lister->event, err)
                   ? list_rows(lister, reader, err)
                   : VISIT_FAILED;
    add_remark(lister, reader->table->full_name, "unknown",
               xasprintf("%s; %s", lister->table->obstacle, reader->table->why_undefined));
    return VISIT_GO_ON;
}

static enum visit_result visit(struct search *search, struct change_reader *reader,
                               struct error *err)
{
    struct change_lister *lister = search->state;
    enum visit_result result = VISIT_GO_ON;
    lister->search = search;
    lister->reader = reader;
    if (reader->item == ITEM_ROWS && reader->table->is_wanted)
        result = visit_rows(lister, reader, err);
    else if (reader->item == ITEM_QUERY && reader->query_kind >= QUERY_DML)
        query_each_table(&reader->query, add_statement, lister);
    else if (reader->item == ITEM_UNKNOWN)
        add_remark(lister, NULL, "unknown",
                   xasprintf("an event of type %u, which this release of binrelay cannot read",
                             event_type(reader->stream.event.bytes)));
    return result == VISIT_GO_ON && found_enough(search) ? VISIT_PAUSE : result;
}

static void free_state(void *state)
{
    struct change_lister *lister = state;
    buf_free(&lister->text);
    buf_free(&lister->wanted);
}

const struct search_visitor changes_visitor = {sizeof(struct change_lister), visit, NULL,
                                               free_state};
