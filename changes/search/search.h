/*
 * Searches of the stored history: SHOW TRANSACTIONS, SHOW CHANGES and SHOW WRITES. A worker reads
 * and decodes, and the loop takes the results in small batches, as fast as the client reads them.
 */
#pragma once

#include "changes/search/walk.h"
#include "common/client/sql_client.h"

enum search_kind { SEARCH_TRANSACTIONS, SEARCH_CHANGES, SEARCH_WRITES };

/* A place in the log, by a time or by a GTID position. */
struct search_point {
    bool is_given;
    int64_t time;
    struct gtid_set *position; /* or NULL */
};
/* Takes a time in UTC, a duration that means so long ago, or a position. */
MUST_CHECK bool search_point_parse(struct search_point *point, enum flavour flavour,
                                   const char *text, struct error *err);

/* What SHOW TRANSACTIONS counts. A request may set a least value for each, from its WHERE. */
enum txn_measure {
    MEASURE_INSERTED,
    MEASURE_UPDATED,
    MEASURE_DELETED,
    MEASURE_BYTES,
    MEASURE_DDL,
    MEASURE_COUNT
};

/* It owns all that it points to. A zeroed one asks for everything on the local disk. */
struct search_request {
    enum search_kind kind;
    struct search_point since, until;
    struct gtid_list *only; /* or NULL */
    struct texts tables, key;
    uint64_t least[MEASURE_COUNT];
};
void search_request_free(struct search_request *request);

struct search_host {
    struct history_host history;
    struct lane *login_lane;
    /* Opens `login`, for the primary's catalogue. False if the relay has no primary. */
    bool (*get_login)(void *arg, struct sql_login *login, struct tls_options *tls);
    void *arg;
};

struct search;

/* Takes the request's content. */
MUST_CHECK struct search *search_new(const struct search_host *host,
                                     struct search_request *request);
void search_free(struct search *search); /* at any time */

/* The next cell, to be freed; NULL is SQL's. False if none is ready. Rows are always whole. */
bool search_take_cell(struct search *search, char **cell);
bool search_is_over(const struct search *search);
/* Once no cell is ready: reads on. `done` is called when some are, or the search is over. */
void search_continue(struct search *search, done_fn *done, void *arg);
/* About how much it holds. */
size_t search_memory(const struct search *search);
