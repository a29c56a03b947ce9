/*
 * What STOP REPLICA, CHANGE MASTER and a followed promotion have chosen, on top of the config file.
 * The later word wins: a chosen address, user or password stands until the file's is changed.
 */
#pragma once

#include "proxy/upstream/server/context.h"
#include "proxy/upstream/server/peer.h"

/* NULL, or a port of 0, leaves that setting as it is. The texts are copied. */
struct primary_change {
    const char *host;
    uint16_t port;
    const char *user, *password;
    bool requires_tls; /* raises primary.tls.mode to at least "required" */
    bool sets_tls;     /* whether requires_tls was given */
};

/* The file's account, in a form that shows a change and does not give the password away. */
struct account_digest {
    uint8_t salt[16], user[32], password[32];
};

/* A zeroed one leaves everything to the file. */
struct choice {
    bool is_stopped;
    struct address address;    /* a port of 0 if none was chosen */
    struct address configured; /* primary.address at that time */
    char *user, *password;     /* NULL for the file's */
    bool requires_tls;

    bool has_configured_account; /* false if release 0.1.0 saved the choice */
    struct account_digest configured_account;

    bool sets_semi_sync, semi_sync; /* by SET GLOBAL; not saved */
};

MUST_CHECK bool choice_load(struct choice *choice, struct state *state, struct error *err);
/* For a tool, also beside a running relay. A data folder without state holds no choice. */
MUST_CHECK bool choice_peek(struct choice *choice, const struct config *config, struct error *err);
void choice_save(const struct choice *choice, struct state *state, done_fn *done, void *arg);
/* Rewrites a saved choice without its user and password, for a place that is not secret. */
void choice_strip_account(struct buf *record);
void choice_free(struct choice *choice);

void choice_change(struct choice *choice, const struct primary_config *config,
                   const struct primary_change *change);
/*
 * Forgets what the file has changed since it was chosen, and appends a line to `report` for each
 * change that meets a choice. Returns whether the choice has to be saved.
 */
bool choice_yield_to_config(struct choice *choice, const struct primary_config *config,
                            struct buf *report);

/* Whether the primary is another than primary.address. */
bool choice_has_other_address(const struct choice *choice);
bool choice_wants_semi_sync(const struct choice *choice, const struct primary_config *config);
/* Adds to a failed login that the address or the account is not the file's, if that is so. */
void choice_explain(const struct choice *choice, struct error *failure);

/* The result points into all three arguments. */
struct sql_login choice_login(const struct choice *choice, const struct primary_config *config,
                              struct tls_options *tls);
/* The same with the account that reads tables, diff.user, unless that is the link's own. */
struct sql_login choice_reader_login(const struct choice *choice, const struct config *config,
                                     struct tls_options *tls);
/* As peer_open, with that login and primary.compress. */
MUST_CHECK struct peer *choice_connect(const struct choice *choice,
                                       const struct upstream_context *context, done_fn *done,
                                       void *arg);
