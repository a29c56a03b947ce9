/* SHOW TRANSACTIONS: a row for each transaction, with its tables, its counts and its statements. */
#include "changes/search/search_private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <stdio.h>

#define TABLES_BYTES_MAX (4 * KIB)
#define STATEMENT_BYTES_MAX (16 * KIB)
#define ELLIPSIS "..."

/* Of the transaction being read. */
struct txn_digest {
    uint64_t measures[MEASURE_COUNT];
    bool is_wanted;
    struct buf tables, statement;
    const struct mapped_table *last_table;
    const struct change_filter *filter;
};

_Static_assert((int)MEASURE_INSERTED == ROW_INSERT && (int)MEASURE_DELETED == ROW_DELETE,
               "count_rows fills the first measures");

/* Appends to a list. What passes the limit is cut, and an ellipsis says so. */
static void add_within(struct buf *list, const char *separator, struct reader text, size_t limit)
{
    if (list->len > limit)
        return;
    if (list->len)
        buf_put_text(list, separator);
    size_t size = MIN(text.left, limit + 1 - MIN(list->len, limit));
    for (size_t run; size; size -= MIN(size, run + 1), read_bytes(&text, run + 1)) {
        run = strnlen((const char *)text.at, size);
        buf_put(list, text.at, run);
        if (run < size)
            buf_put_text(list, "\\0");
    }
    if (list->len > limit)
        buf_put_text(list, ELLIPSIS);
}

static void add_table(struct txn_digest *digest, const char *name)
{
    size_t length = strlen(name);
    const char *all = buf_text(&digest->tables);
    for (const char *at = all; (at = strstr(at, name)); at++) {
        if ((at == all || at[-1] == ',') && (!at[length] || at[length] == ','))
            return;
    }
    add_within(&digest->tables, ",", reader_over(name, length), TABLES_BYTES_MAX);
}

static void add_named_table(void *arg, const struct named_table *table)
{
    struct txn_digest *digest = arg;
    char name[2 * NAME_BYTES_MAX];
    snprintf(name, sizeof name, "%s.%s", table->database, table->name);
    add_table(digest, name);
    digest->is_wanted |= change_filter_has_named(digest->filter, table);
}

static void add_statement(struct txn_digest *digest, struct reader text)
{
    add_within(&digest->statement, "; ", text, STATEMENT_BYTES_MAX);
}

static void lose_counts(struct txn_digest *digest)
{
    for (size_t change = 0; change < ROW_ACTION_COUNT; change++)
        digest->measures[change] = FOUND_UNKNOWN;
}

static void add_query(struct txn_digest *digest, const struct change_reader *reader)
{
    if (reader->query_kind == QUERY_FRAME)
        return;
    add_statement(digest, reader->query.text);
    query_each_table(&reader->query, add_named_table, digest);
    digest->measures[MEASURE_DDL] |= reader->query_kind == QUERY_DDL;
    if (reader->query_kind == QUERY_DML)
        lose_counts(digest);
}

static void add_unknown(struct txn_digest *digest, const struct change_reader *reader)
{
    char text[80];
    snprintf(text, sizeof text, "/* an event of type %u, which binrelay cannot read */",
             event_type(reader->stream.event.bytes));
    add_statement(digest, reader_over(text, strlen(text)));
    lose_counts(digest);
    digest->is_wanted = true; /* it may be of any table */
}

static void begin(struct txn_digest *digest, const struct search *search,
                  const struct change_reader *reader)
{
    memset(digest->measures, 0, sizeof digest->measures);
    digest->tables.len = digest->statement.len = 0;
    digest->is_wanted = search->request.tables.count == 0;
    digest->last_table = NULL;
    digest->filter = reader->filter;
}

static void add_row(struct search *search, struct txn_digest *digest,
                    const struct change_reader *reader)
{
    const struct read_txn *txn = &reader->txn;
    found_text(search, change_reader_gtid(reader).text);
    found_text(search, utc_format(txn->time).text);
    found_number(search, txn->start.timeline);
    found_text(search, reader->file->name);
    found_number(search, txn->start.offset);
    found_number(search, digest->measures[MEASURE_BYTES]);
    found_number(search, txn->server_id);
    found_number(search, txn->thread_id ? txn->thread_id : FOUND_UNKNOWN);
    found_text(search, buf_text(&digest->tables));
    for (size_t change = 0; change < ROW_ACTION_COUNT; change++)
        found_number(search, digest->measures[change]);
    found_number(search, digest->measures[MEASURE_DDL]);
    found_buffer(search, &digest->statement);
}

static enum visit_result end(struct search *search, struct txn_digest *digest,
                             const struct change_reader *reader)
{
    digest->measures[MEASURE_BYTES] = reader->stream.tracker.txn.end - reader->txn.start.offset;
    for (size_t i = 0; i < MEASURE_COUNT; i++)
        digest->is_wanted &= digest->measures[i] >= search->request.least[i];
    if (digest->is_wanted)
        add_row(search, digest, reader);
    return found_enough(search) ? VISIT_PAUSE : VISIT_GO_ON;
}

static enum visit_result visit(struct search *search, struct change_reader *reader,
                               struct error *err)
{
    struct txn_digest *digest = search->state;
    if (reader->item == ITEM_BEGIN) {
        begin(digest, search, reader);
    } else if (reader->item == ITEM_ROWS) {
        enum visit_result result = count_rows(search, reader, digest->measures, err);
        if (result != VISIT_GO_ON)
            return result;
        if (digest->last_table != reader->table)
            add_table(digest, reader->table->full_name);
        digest->last_table = reader->table;
        digest->is_wanted |= reader->table->is_wanted;
    } else if (reader->item == ITEM_ANNOTATION) {
        add_statement(digest, reader->query.text);
    } else if (reader->item == ITEM_QUERY) {
        add_query(digest, reader);
    } else if (reader->item == ITEM_XA_PREPARE) {
        add_statement(digest, reader_over("XA PREPARE", strlen("XA PREPARE")));
    } else if (reader->item == ITEM_UNKNOWN) {
        add_unknown(digest, reader);
    }
    return reader->ends_txn ? end(search, digest, reader) : VISIT_GO_ON;
}

static void free_state(void *state)
{
    struct txn_digest *digest = state;
    buf_free(&digest->tables);
    buf_free(&digest->statement);
}

const struct search_visitor transactions_visitor = {sizeof(struct txn_digest), visit, NULL,
                                                    free_state};
