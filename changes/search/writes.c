/* SHOW WRITES: adds up the transactions, rows and bytes of each table. */
#include "changes/search/search_private.h"

#include "common/mem.h"

#include <search.h>

#define TABLES_MAX 100000
#define OTHER_TABLES "(other tables)"

struct table_writes {
    char *name;
    uint64_t transactions, rows[ROW_ACTION_COUNT], bytes;
    uint64_t last_txn; /* the number of the last one that was counted */
};

struct writes_tally {
    void *by_name; /* a tsearch tree */
    struct table_writes **tables;
    size_t count, capacity, listed;
    uint64_t txn;
    const struct change_reader *reader; /* while a statement's tables are visited */
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct table_writes *)a)->name, ((const struct table_writes *)b)->name);
}

static struct table_writes *writes_of(struct writes_tally *tally, const char *name)
{
    struct table_writes wanted = {.name = (char *)name};
    struct table_writes **found = tfind(&wanted, &tally->by_name, compare_names);
    if (!found && tally->count >= TABLES_MAX) {
        wanted.name = OTHER_TABLES;
        found = tfind(&wanted, &tally->by_name, compare_names);
    }
    if (found)
        return *found;
    wanted.name = xstrdup(wanted.name);
    found = must_exist(tsearch(xmemdup(&wanted, sizeof wanted), &tally->by_name, compare_names));
    tally->tables = array_grow(tally->tables, &tally->capacity, tally->count + 1,
                               sizeof(struct table_writes *));
    return tally->tables[tally->count++] = *found;
}

static void count_event(const struct writes_tally *tally, struct table_writes *writes,
                        const struct change_reader *reader)
{
    writes->transactions += writes->last_txn != tally->txn;
    writes->last_txn = tally->txn;
    writes->bytes += reader->stream.event.size;
}

/* The log does not say how many rows such a statement has changed. */
static void count_statement(void *arg, const struct named_table *table)
{
    struct writes_tally *tally = arg;
    if (!change_filter_has_named(tally->reader->filter, table))
        return;
    char *name = xasprintf("%s.%s", table->database, table->name);
    struct table_writes *writes = writes_of(tally, name);
    free(name);
    count_event(tally, writes, tally->reader);
    for (size_t change = 0; change < ROW_ACTION_COUNT; change++)
        writes->rows[change] = FOUND_UNKNOWN;
}

static enum visit_result visit(struct search *search, struct change_reader *reader,
                               struct error *err)
{
    struct writes_tally *tally = search->state;
    tally->txn += reader->item == ITEM_BEGIN;
    tally->reader = reader;
    if (reader->item == ITEM_QUERY && reader->query_kind == QUERY_DML)
        query_each_table(&reader->query, count_statement, tally);
    if (reader->item != ITEM_ROWS || !reader->table->is_wanted)
        return VISIT_GO_ON;
    if (!reader->table->note)
        reader->table->note = writes_of(tally, reader->table->full_name);
    struct table_writes *writes = reader->table->note;
    enum visit_result result = count_rows(search, reader, writes->rows, err);
    if (result == VISIT_GO_ON)
        count_event(tally, writes, reader);
    return result;
}

static int most_bytes_first(const void *a, const void *b)
{
    const struct table_writes *one = *(struct table_writes *const *)a;
    const struct table_writes *other = *(struct table_writes *const *)b;
    if (one->bytes != other->bytes)
        return one->bytes < other->bytes ? 1 : -1;
    return strcmp(one->name, other->name);
}

static void add_totals(struct search *search)
{
    struct writes_tally *tally = search->state;
    if (tally->listed == tally->count)
        return;
    if (tally->listed == 0)
        qsort(tally->tables, tally->count, sizeof(struct table_writes *), most_bytes_first);
    const struct table_writes *writes = tally->tables[tally->listed++];
    found_text(search, writes->name);
    found_number(search, writes->transactions);
    for (size_t change = 0; change < ROW_ACTION_COUNT; change++)
        found_number(search, writes->rows[change]);
    found_number(search, writes->bytes);
}

static void free_writes(void *writes)
{
    free(((struct table_writes *)writes)->name);
    free(writes);
}

static void free_state(void *state)
{
    struct writes_tally *tally = state;
    tdestroy(tally->by_name, free_writes);
    free(tally->tables);
}

const struct search_visitor writes_visitor = {sizeof(struct writes_tally), visit, add_totals,
                                              free_state};
