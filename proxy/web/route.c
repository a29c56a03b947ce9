/* The table of the API's paths, and the clauses that their parameters add. */
#include "proxy/web/route.h"

#include "common/client/sql_text.h"
#include "common/protocol/packet.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <inttypes.h>
#include <string.h>
#include <sys/queue.h>

#define PREFIX "/api/v1/"
#define ROWS_MAX INT64_MAX

enum url_parameter {
    TAKES_IN = 1 << 0,
    TAKES_SINCE = 1 << 1,
    TAKES_UNTIL = 1 << 2,
    TAKES_TABLES = 1 << 3,
    TAKES_KEY = 1 << 4,
    TAKES_AFTER = 1 << 5,
    TAKES_LIMIT = 1 << 6,
    TAKES_RANGE = TAKES_SINCE | TAKES_UNTIL | TAKES_TABLES | TAKES_LIMIT,
};

/* A # stands for a number. Every statement here only reads. */
static const struct api_path {
    const char *path, *statement;
    unsigned takes;
} paths[] = {
    {"summary", "SHOW SUMMARY", 0},
    {"alerts", "SHOW ALERTS", TAKES_LIMIT},
    {"rules", "SHOW ALL ALERTS WHERE NOT Firing", TAKES_LIMIT},
    {"activity", "SHOW ACTIVITY", TAKES_AFTER | TAKES_LIMIT},
    {"primary", "SHOW REPLICA STATUS", 0},
    {"replicas", "SHOW REPLICA HEALTH", TAKES_LIMIT},
    {"streams", "SHOW STREAMS", TAKES_LIMIT},
    {"peers", "SHOW PEERS", TAKES_LIMIT},
    {"history", "SHOW HISTORY", TAKES_LIMIT},
    {"timelines", "SHOW TIMELINES", TAKES_LIMIT},
    {"binlogs", "SHOW BINARY LOGS", TAKES_LIMIT},
    {"holes", "SHOW HOLES", TAKES_LIMIT},
    {"damage", "SHOW DAMAGE", TAKES_LIMIT},
    {"pins", "SHOW PINS", TAKES_LIMIT},
    {"retention", "SHOW RETENTION", 0},
    {"archive", "SHOW ARCHIVE STATUS", 0},
    {"index", "SHOW INDEX STATUS", 0},
    {"status", "SHOW GLOBAL STATUS", TAKES_LIMIT},
    {"gaps", "SHOW GAPS", TAKES_LIMIT},
    {"sequences", "SHOW SEQUENCES", TAKES_LIMIT},
    {"diffs", "SHOW DIFFS", TAKES_LIMIT},
    {"diffs/#", "SHOW DIFF #", TAKES_LIMIT},
    {"diffs/#/rows", "SHOW DIFF # ROWS", TAKES_LIMIT},
    {"diffs/#/log", "SHOW DIFF # LOG", TAKES_LIMIT},
    {"writes", "SHOW WRITES", TAKES_RANGE},
    {"transactions", "SHOW TRANSACTIONS", TAKES_IN | TAKES_RANGE},
    {"changes", "SHOW CHANGES", TAKES_IN | TAKES_RANGE | TAKES_KEY},
};

/* In the order of the grammar. Those without words are numbers, for LIMIT. */
static const struct url_clause {
    const char *name;
    enum url_parameter flag;
    const char *before, *after;
    bool is_list; /* the parameter may be repeated */
} clauses[] = {
    {"in", TAKES_IN, " IN ", "", false},
    {"since", TAKES_SINCE, " SINCE ", "", false},
    {"until", TAKES_UNTIL, " UNTIL ", "", false},
    {"tables", TAKES_TABLES, " TABLES ", "", true},
    {"key", TAKES_KEY, " KEY (", ")", true},
    {"after", TAKES_AFTER, " WHERE Time > ", "", false},
    {"limit", TAKES_LIMIT, NULL, NULL, false},
    {"offset", TAKES_LIMIT, NULL, NULL, false},
};

/* The path */

/* If it matches, puts the statement with the path's digits in place of its #. */
static bool match_path(const struct api_path *row, const char *path, struct buf *statement)
{
    size_t fixed = strcspn(row->path, "#");
    if (strncmp(path, row->path, fixed) != 0)
        return false;
    bool has_number = row->path[fixed];
    size_t digits = has_number ? strspn(path + fixed, "0123456789") : 0;
    if ((has_number && !digits) ||
        strcmp(path + fixed + digits, row->path + fixed + has_number) != 0)
        return false;
    size_t words = strcspn(row->statement, "#");
    buf_put(statement, row->statement, words);
    buf_put(statement, path + fixed, digits);
    buf_put_text(statement, row->statement + words + has_number);
    return true;
}

static const struct api_path *find_path(const char *path, struct buf *statement, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(paths) && strncmp(path, PREFIX, strlen(PREFIX)) == 0; i++) {
        if (match_path(&paths[i], path + strlen(PREFIX), statement))
            return &paths[i];
    }
    struct buf names = {0};
    for (size_t i = 0; i < ARRAY_LEN(paths); i++)
        buf_printf(&names, "%s%s", i ? ", " : "", paths[i].path);
    error_set(err, ERROR_NO_SUCH_TABLE,
              "There is no such path. The page is at /, and " PREFIX " has: %s", buf_text(&names));
    buf_free(&names);
    return NULL;
}

/* The parameters */

static bool check_parameter(const struct api_path *row, const struct evkeyvalq *all,
                            const struct evkeyval *given, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(clauses); i++) {
        if ((row->takes & clauses[i].flag) && strcmp(given->key, clauses[i].name) == 0)
            return clauses[i].is_list || evhttp_find_header(all, given->key) == given->value ||
                   fail_code(err, ERROR_WRONG_ARGUMENTS, "The parameter '%s' is given twice",
                             given->key);
    }
    return fail_code(err, ERROR_WRONG_ARGUMENTS, PREFIX "%s takes no parameter '%.64s'", row->path,
                     given->key);
}

static bool put_clause(struct api_route *route, const struct url_clause *clause,
                       const struct evkeyvalq *all, struct error *err)
{
    size_t first = route->value_count;
    const struct evkeyval *given;
    TAILQ_FOREACH (given, all, next) {
        if (strcmp(given->key, clause->name) != 0)
            continue;
        if (route->value_count == ROUTE_VALUES_MAX)
            return fail_code(err, ERROR_WRONG_ARGUMENTS, "A request has at most %d parameters",
                             ROUTE_VALUES_MAX);
        buf_printf(&route->statement, "%s?", route->value_count == first ? clause->before : ", ");
        route->values[route->value_count++] = value_of_text(given->value);
    }
    if (route->value_count > first)
        buf_put_text(&route->statement, clause->after);
    return true;
}

static bool read_count(const struct evkeyvalq *all, const char *name, uint64_t *count,
                       struct error *err)
{
    const char *text = evhttp_find_header(all, name);
    return !text || sql_parse_uint(text, count) ||
           fail_code(err, ERROR_WRONG_ARGUMENTS, "The parameter '%s' must be a whole number", name);
}

static bool put_limit(struct api_route *route, const struct evkeyvalq *all, struct error *err)
{
    uint64_t limit = ROWS_MAX, offset = 0;
    if (!read_count(all, "limit", &limit, err) || !read_count(all, "offset", &offset, err))
        return false;
    if (limit != ROWS_MAX || offset)
        buf_printf(&route->statement, " LIMIT %" PRIu64 ", %" PRIu64, offset, limit);
    return true;
}

static bool put_clauses(struct api_route *route, const struct api_path *row,
                        const struct evkeyvalq *all, struct error *err)
{
    const struct evkeyval *given;
    TAILQ_FOREACH (given, all, next) {
        if (!check_parameter(row, all, given, err))
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(clauses); i++) {
        if (clauses[i].before && !put_clause(route, &clauses[i], all, err))
            return false;
    }
    return put_limit(route, all, err);
}

bool route_parse(struct api_route *route, const char *path, const char *query, struct error *err)
{
    const struct api_path *row = find_path(path, &route->statement, err);
    if (!row)
        return false;
    query = query ? query : "";
    struct evkeyvalq all;
    /* A NUL would silently cut its value short. */
    if (strstr(query, "%00") || evhttp_parse_query_str(query, &all) != 0)
        return fail_code(err, ERROR_WRONG_ARGUMENTS,
                         "Write the parameters as name=value&name=value");
    bool ok = put_clauses(route, row, &all, err);
    evhttp_clear_headers(&all);
    return ok;
}

void route_free(struct api_route *route)
{
    buf_free(&route->statement);
    for (size_t i = 0; i < route->value_count; i++)
        value_clear(&route->values[i]);
}
