/* The statements that search the log for transactions, changed rows and busy tables. */
#include "proxy/admin/tables.h"

#include "changes/search/search.h"
#include "common/mem.h"
#include "proxy/sql/bounds.h"

/* Each holds some MiB, and keeps a thread busy. */
#define SEARCHES_MAX 8
#define LIST_ITEMS_MAX 100
#define SEARCH_THREADS 2

struct search_listing {
    struct admin_host *host;
    struct statement *statement;
    struct search *search;
    size_t column_count;
};

/* The request */

static bool read_list(struct statement *statement, const char *what, struct texts *list,
                      struct error *err)
{
    do {
        const char *text;
        if (list->count == LIST_ITEMS_MAX)
            return fail(err, "a search takes lists of %d items at most", LIST_ITEMS_MAX);
        if (!expect_value(statement, what, &text, err))
            return false;
        texts_add(list, xstrdup(text));
    } while (accept_symbol(statement, ","));
    return true;
}

static bool read_tables(struct statement *statement, struct texts *tables, struct error *err)
{
    if (!accept_words(statement, "TABLES"))
        return true;
    bool ok = read_list(statement, "a table in quotes", tables, err);
    for (size_t i = 0; ok && i < tables->count; i++)
        ok = table_pattern_check(tables->items[i], err);
    return ok;
}

static bool read_point(struct statement *statement, const char *word, struct search_point *point,
                       struct error *err)
{
    const char *text;
    return !accept_words(statement, word) ||
           (expect_value(statement, "a time, a duration or a GTID position", &text, err) &&
            search_point_parse(point, admin_flavour(statement_host(statement)), text, err));
}

static bool read_gtids(struct statement *statement, struct search_request *request,
                       struct error *err)
{
    const char *text;
    if (request->kind == SEARCH_WRITES || !accept_words(statement, "IN"))
        return true;
    return expect_value(statement, "GTIDs in quotes", &text, err) &&
           ((request->only =
                 gtid_list_parse(admin_flavour(statement_host(statement)), text, err)) ||
            fail_wrap(err, "cannot use the GTIDs after IN"));
}

static bool read_key(struct statement *statement, struct search_request *request, struct error *err)
{
    if (request->kind != SEARCH_CHANGES || !accept_words(statement, "KEY"))
        return true;
    return expect_symbol(statement, "(", err) &&
           read_list(statement, "a value", &request->key, err) &&
           expect_symbol(statement, ")", err);
}

/* The WHERE runs on the loop, so the worker leaves out what it plainly cannot want. */
static void narrow_by_where(const struct statement *statement, struct search_request *request)
{
    static const char *const columns[MEASURE_COUNT] = {"Inserted", "Updated", "Deleted", "Bytes",
                                                       "Ddl"};
    for (size_t i = 0; request->kind == SEARCH_TRANSACTIONS && i < MEASURE_COUNT; i++)
        request->least[i] = where_least(statement, columns[i]);
    const char *gtid = request->kind == SEARCH_WRITES ? NULL : where_text(statement, "Gtid");
    struct error ignored; /* no row equals a text that is no GTID */
    if (gtid && !request->only)
        request->only = gtid_list_parse(admin_flavour(statement_host(statement)), gtid, &ignored);
}

/* The listing */

static void on_searched(void *arg, const struct error *failure)
{
    struct search_listing *listing = arg;
    statement_set_memory(listing->statement, search_memory(listing->search));
    statement_done(listing->statement, failure);
}

static bool list_next_row(struct statement *statement, void *arg)
{
    struct search_listing *listing = arg;
    size_t taken = 0;
    for (char *cell; taken < listing->column_count && search_take_cell(listing->search, &cell);
         taken++)
        result_take(statement, cell);
    if (taken || search_is_over(listing->search))
        return taken;
    statement_defer_listing(statement);
    search_continue(listing->search, on_searched, listing);
    return true;
}

static void listing_free(void *arg)
{
    struct search_listing *listing = arg;
    listing->host->search_count--;
    search_free(listing->search);
    free(listing);
}

static bool take_place(struct admin_host *host, struct error *err)
{
    if (host->search_count == SEARCHES_MAX)
        return fail(err, "%d searches are under way; try again when one has ended", SEARCHES_MAX);
    if (!host->search_lane &&
        !(host->search_lane = lane_new(host->loop, "search", SEARCH_THREADS, err)))
        return false;
    host->search_count++;
    return true;
}

static struct search_host search_host_of(const struct admin_host *host)
{
    return (struct search_host){
        .history = {host->search_lane,
                    host->store,
                    host->index,
                    host->table_index,
                    {host->data_dir, (*host->config)->retention.min_free}},
        .login_lane = host->login_lane,
        .get_login = host->get_catalogue_login,
        .arg = host->arg,
    };
}

static bool start_search(struct statement *statement, enum search_kind kind,
                         const struct heading *columns, size_t count, struct error *err)
{
    struct admin_host *host = statement_host(statement);
    struct search_request request = {.kind = kind};
    bool ok = read_gtids(statement, &request, err) &&
              read_point(statement, "SINCE", &request.since, err) &&
              read_point(statement, "UNTIL", &request.until, err) &&
              read_tables(statement, &request.tables, err) && read_key(statement, &request, err) &&
              expect_filter(statement, err) && take_place(host, err);
    if (ok) {
        narrow_by_where(statement, &request);
        struct search_host search_host = search_host_of(host);
        struct search_listing listing = {host, statement, search_new(&search_host, &request),
                                         count};
        result_begin(statement, columns, count);
        result_continue(statement, list_next_row, listing_free, xmemdup(&listing, sizeof listing));
    }
    search_request_free(&request);
    return ok;
}

static bool show_transactions(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Gtid", VALUE_TEXT},      {"Time", VALUE_TIME},      {"Timeline", VALUE_UINT},
        {"File", VALUE_TEXT},      {"Position", VALUE_UINT},  {"Bytes", VALUE_UINT},
        {"Server_Id", VALUE_UINT}, {"Thread_Id", VALUE_UINT}, {"Tables", VALUE_TEXT},
        {"Inserted", VALUE_UINT},  {"Updated", VALUE_UINT},   {"Deleted", VALUE_UINT},
        {"Ddl", VALUE_UINT},       {"Statement", VALUE_TEXT},
    };
    return start_search(statement, SEARCH_TRANSACTIONS, columns, ARRAY_LEN(columns), err);
}

static bool show_changes(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Gtid", VALUE_TEXT}, {"Time", VALUE_TIME},   {"Table", VALUE_TEXT}, {"Type", VALUE_TEXT},
        {"Key", VALUE_JSON},  {"Before", VALUE_JSON}, {"After", VALUE_JSON},
    };
    return start_search(statement, SEARCH_CHANGES, columns, ARRAY_LEN(columns), err);
}

static bool show_writes(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Table", VALUE_TEXT},   {"Transactions", VALUE_UINT}, {"Inserted", VALUE_UINT},
        {"Updated", VALUE_UINT}, {"Deleted", VALUE_UINT},      {"Bytes", VALUE_UINT},
    };
    return start_search(statement, SEARCH_WRITES, columns, ARRAY_LEN(columns), err);
}

#define RANGE_ARGUMENTS "[SINCE 'point'] [UNTIL 'point'] [TABLES 'db.t', ...]"

const struct command search_commands[] = {
    {"SHOW TRANSACTIONS", "[IN 'gtids'] " RANGE_ARGUMENTS, ACCESS_LOG, false,
     "Transactions, with their tables, counts of rows and statements.", show_transactions},
    {"SHOW CHANGES", "[IN 'gtids'] " RANGE_ARGUMENTS " [KEY (value, ...)]", ACCESS_LOG, false,
     "Changed rows, before and after.", show_changes},
    {"SHOW WRITES", RANGE_ARGUMENTS, ACCESS_READ, false, "Which tables fill the log.", show_writes},
    {0},
};
