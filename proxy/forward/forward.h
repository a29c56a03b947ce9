/*
 * Passes the commands of a user with `forward` to the primary, over one connection for each session
 * and under that user's own account there. private.h has the map.
 */
#pragma once

#include "config/config.h"

struct forward;
struct forwards;
struct login_wishes;
struct session;

struct forward_host {
    struct event_base *loop;
    const struct config *const *config; /* a reload replaces it, so keep no pointer across turns */
    struct store *store;
    struct upstream *upstream;
    struct listener *const *listener; /* it starts later */
};

MUST_CHECK struct forwards *forwards_new(struct forward_host host);
/* After every session has closed. It blocks for up to a second, to kill their statements. */
void forwards_free(struct forwards *forwards);

struct forward_stats {
    uint64_t connected;       /* sessions that have a connection to the primary now */
    uint64_t without_primary; /* sessions that the relay answers, as the primary was away */
    uint64_t logins, failed_logins;
    uint64_t commands;
    uint64_t bytes_to_primary, bytes_from_primary;
    uint64_t kills, failed_kills;
};
struct forward_stats forwards_stats(const struct forwards *forwards);

/* Sets session->forward, logs in to the primary, and then finishes the session's login. */
void forward_start(struct forwards *forwards, struct session *session,
                   const struct login_wishes *wishes);
/* The session waits for a request. Returns whether the forward takes its socket over for that. */
bool forward_borrows(struct session *session);
/* The session has closed or become a dump. Frees session->forward, which may be NULL. */
void forward_end(struct session *session);

/* Its state for SHOW PROCESSLIST, for the caller to free. */
MUST_CHECK char *forward_describe(const struct forward *forward);
/* Rewords the relay's refusal of a statement that only the absent primary could run. NULL is fine.
 */
void forward_explain(const struct forward *forward, struct error *failure);
