/*
 * One connection to a MariaDB or MySQL server, for SQL that never blocks the loop.
 *
 * Every callback comes from the loop, never from inside the call that asked for it. A client may
 * be closed at any time, also from inside its own callbacks, and calls nothing afterwards.
 *
 * In a failure, `code` is the server's error number, and the connection can be used again. Or it
 * is one of a client's own (2000 to 2999, also for a deadline), and the client can only be closed.
 * Messages do not name the server: that is the caller's context.
 */
#pragma once

#include "common/address.h"
#include "common/client/sql_answer.h"
#include "common/client/sql_text.h"
#include "common/flavour.h"
#include "common/protocol/compression.h"
#include "common/protocol/tls_options.h"

struct event_base;
struct lane;
struct login_wishes;
struct sql_client;

/* `failure` is NULL on success. */
typedef void sql_done_fn(void *arg, const struct error *failure);

struct sql_login {
    struct address address;
    const char *user, *password;
    const struct tls_options *tls;    /* NULL for none */
    uint64_t timeout_ms;              /* for all of it: lookup, connection, TLS and login */
    enum compression_method compress; /* or else whatever the server offers, unless this is none */

    const struct login_wishes *wishes; /* NULL, unless it logs in for a client of the relay */
};

/* Copies `login`, and logs in on the lane. The caller closes the client, also after a failure. */
MUST_CHECK struct sql_client *sql_client_open(struct event_base *loop, struct lane *lane,
                                              const struct sql_login *login, sql_done_fn *done,
                                              void *arg);
/* Never blocks, and gives up a login or a query that is under way. NULL is fine. */
void sql_client_close(struct sql_client *client);

/* Whether the failure was the connection's, and not the server's answer to a statement. */
bool sql_is_connection_failure(const struct error *failure);
/* Whether a login has failed because the host is unknown, refuses connections or is silent. */
bool sql_is_unreachable(const struct error *failure);

/* What the login found. */
struct sql_peer {
    char version[64];     /* from the greeting, without MariaDB's "5.5.5-" */
    enum flavour flavour; /* by the greeting's flags: a server may be given any version text */
    uint64_t connection_id;
    uint16_t status;                      /* the flags in the login's OK */
    char tls_version[16], tls_cipher[64]; /* "" without TLS */
    enum compression_method compress;
};
const struct sql_peer *sql_client_peer(const struct sql_client *client);

/* The row is valid during the callback. */
typedef void sql_row_fn(void *arg, const struct sql_row *row);

/*
 * Runs one statement on an idle client, and copies its text. Rows go to `on_row` (which may be
 * NULL) as they arrive, a bounded number in each turn of the loop. `done` may start the next query.
 */
void sql_query(struct sql_client *client, const char *statement, uint64_t timeout_ms,
               sql_row_fn *on_row, sql_done_fn *done, void *arg);

/*
 * Stops reading the answer, and goes on with it. Rows that were already read still arrive, and the
 * deadline still runs. A pause ends with its query, and without a query both calls do nothing.
 */
void sql_client_pause(struct sql_client *client);
void sql_client_resume(struct sql_client *client);

/* A whole result, valid during the callback. */
struct sql_result {
    size_t row_count;
    unsigned column_count;
    char **names;
    char **values; /* row after row */
};
/* Exactly one of `result` and `failure` is NULL. */
typedef void sql_result_fn(void *arg, const struct sql_result *result, const struct error *failure);

#define SQL_RESULT_MAX (16 * MIB)

/* As sql_query, for no rows or a few rows of text. Fails above SQL_RESULT_MAX. */
void sql_fetch(struct sql_client *client, const char *statement, uint64_t timeout_ms,
               sql_result_fn *done, void *arg);
/* NULL for SQL's NULL, and where the result has no such row or column. Names ignore case. */
const char *sql_value(const struct sql_result *result, size_t row, unsigned column);
const char *sql_named_value(const struct sql_result *result, size_t row, const char *name);
/* As sql_value, with "" in place of NULL. */
const char *sql_text(const struct sql_result *result, size_t row, unsigned column);

/*
 * Hands over an idle client's connection, non-blocking, for commands other than statements. No
 * query can follow. The client still owns the socket and the TLS state: free your events on the
 * socket, then end it all with sql_client_close.
 */
MUST_CHECK bool sql_client_take_channel(struct sql_client *client, struct channel *channel,
                                        struct error *err);
/* Undoes that, at a moment when the server waits for a command. */
void sql_client_return_channel(struct sql_client *client);
/* What that channel is read through, and its requests are wrapped by. NULL if nothing. */
struct compression *sql_client_compression(const struct sql_client *client);
/* Makes sql_client_close leave the connection open. The socket is then the caller's to close. */
int sql_client_keep_socket(struct sql_client *client);
