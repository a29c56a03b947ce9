/* The parts of the relay that statements show and act on. proxy/clients.c fills this in. */
#pragma once

#include "common/client/sql_client.h"
#include "config/config.h"
#include "proxy/sql/statement.h"
#include "store/store.h"

struct admin_host {
    struct event_base *loop;
    struct lane *read_lane;
    struct lane *compute_lane; /* for slow functions, so that they never delay a read */
    struct lane *login_lane;
    struct lane *search_lane; /* NULL until the first search */
    unsigned search_count;
    const char *data_dir;
    const struct config *const *config; /* a reload replaces it, so keep no pointer across turns */
    const uint8_t *uuid;
    int64_t started_at_ms;

    struct state *state;
    struct store *store;
    struct sparse *index;
    struct table_index *table_index;
    struct gaps *gaps;
    struct upstream *upstream;
    struct failover *failover;
    struct streams *streams;
    struct retention *retention;
    struct importer *importer;
    struct archive *archive; /* or NULL */
    struct refetcher *refetcher;
    struct diff_engine *diffs;
    struct health *health;
    struct listener *listener;
    const struct metrics_host *measured;
    const struct activity *activity;

    void *arg;
    /* RELOAD. It appends a line to `report` for each change. */
    bool (*reload)(void *arg, struct buf *report, struct error *err);
    void (*restart)(void *arg, done_fn *done, void *done_arg);
    void (*shut_down)(void *arg);
    /* The account with which diffs read the primary. False if the relay has no primary. */
    bool (*get_catalogue_login)(void *arg, struct sql_login *login, struct tls_options *tls);
    void (*set_semi_sync)(void *arg, bool is_on);

    char version[160]; /* where admin_version keeps its text */
};

/*
 * What the relay says that it is: its primary's flavour and version, with version_suffix. Before
 * the first contact it is a MariaDB. The text is valid until the next call.
 */
enum flavour admin_flavour(const struct admin_host *host);
const char *admin_version(struct admin_host *host);

struct admin_host *statement_host(const struct statement *statement);
const struct config *statement_config(const struct statement *statement);
/*
 * The timeline in which the caller's file names lie: the one that @binrelay_timeline names, or
 * else the current one. Fails if there is no such timeline, or none yet.
 */
MUST_CHECK struct timeline *statement_timeline(const struct statement *statement,
                                               struct error *err);
