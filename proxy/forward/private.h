/*
 * What the files of proxy/forward share.
 *
 *     forwards.c      the list of forwards, and their deadlines
 *     forward.c       one forward's login and end, and which server it may use
 *     pump.c          moves the bytes both ways, one command at a time
 *     conversation.c  finds where a request and its answer end
 *     route.c         picks out the few commands that do not simply go to the primary
 *     kept.c          prepares those that the relay answers itself
 *     snapshots.c     remembers the binlog positions that the primary has named
 *     kills.c         ends a statement whose client has gone
 *
 * A session lends its socket to its forward. For a command that the relay keeps, the forward gives
 * the socket back, and borrows it again once the session has answered.
 */
#pragma once

#include "common/client/sql_client.h"
#include "proxy/forward/conversation.h"
#include "proxy/forward/forward.h"
#include "proxy/forward/route.h"
#include "proxy/forward/snapshots.h"
#include "proxy/wire/session.h"

/* The most of an answer that one turn moves, and so the most that waits for a slow client. */
#define FORWARD_BLOCK (256 * KIB)
/* The most of a client's requests that is read ahead. */
#define FORWARD_REQUESTS_MAX (64 * KIB)

struct forwards {
    struct forward_host host;
    /* These two are made for the first forward. */
    struct lane *lane; /* for logins, so that the link's own do not queue behind them */
    uint8_t *block;    /* what has just been read, for all forwards */
    struct event *review;
    LIST_HEAD(, forward) all;
    LIST_HEAD(, kill) kills;
    struct snapshots snapshots;
    struct forward_stats stats;
};

enum forward_state {
    FORWARD_CONNECTING,
    FORWARD_PASSING,
    FORWARD_PREPARING, /* for a command that the relay keeps */
    FORWARD_RESTING, /* the session has its socket, to finish the login or to answer that command */
    FORWARD_ALONE,   /* it has no primary, and the session answers everything */
};

/* A connection to the primary, and what it takes to kill it from another. */
struct primary_session {
    struct sql_client *client; /* or NULL */
    struct channel channel;    /* the client's, once it has logged in */
    struct origin origin;
    uint32_t timeline;
    char *user, *password;
};

struct forward {
    struct forwards *forwards;
    struct session *session;
    enum forward_state state;
    uint64_t started_at_ms;
    struct primary_session primary;
    bool is_primary_lost;
    struct token_dialect dialect;
    struct conversation conversation;

    /* pump.c */
    struct event *client_readable, *client_writable, *primary_readable, *primary_writable;
    struct event *next_turn;
    struct buf requests;    /* read from the client */
    size_t cleared;         /* of those bytes, how many may go to the primary now */
    bool has_more_requests; /* perhaps, in a layer above the socket, which no poll would announce */
    struct buf unsent;      /* of an answer; nothing more is read until the client has taken it */
    uint64_t moved_at_ms;   /* when bytes last went either way */
    bool names_position; /* the running statement does; `answer` then gets a copy of its answer */
    struct buf answer;

    /* kept.c */
    struct event *catch_up;
    struct log_position goal;
    uint64_t catch_up_deadline_ms;
    bool needs_catch_up;

    LIST_ENTRY(forward) link;
};

/* forwards.c */
MUST_CHECK bool forwards_add(struct forwards *forwards, struct forward *forward, struct error *err);

/* forward.c */
/* Closes the session, and so frees the forward, if it may not go on. Returns whether it may. */
bool forward_review(struct forward *forward);
/* Closes the session, and logs why. */
void forward_close(struct forward *forward, const char *reason);
/* The same after a failure of the connection to the primary, which then needs no KILL. */
void forward_lose_primary(struct forward *forward, const struct error *cause);
/* With the account and the address that it was opened with. The result points into `tls`. */
struct sql_login primary_session_login(const struct forward_host *host,
                                       const struct primary_session *primary,
                                       struct tls_options *tls);
/* Whether the result of SERVER_ID_QUERY is from the server that the relay mirrors. */
bool primary_session_has_server_id(const struct primary_session *primary,
                                   const struct sql_result *result);
#define SERVER_ID_QUERY "SELECT @@server_id LIMIT 1"
#define ANOTHER_SERVER "the primary's address now leads to another server"
void primary_session_close(struct primary_session *primary);

/* pump.c */
void pump_start(struct forward *forward);
void pump_resume(struct forward *forward);
/* Gives the first request to the session to answer. */
void pump_hand_back(struct forward *forward);
void pump_free(struct forward *forward);

/* kept.c. Both end in pump_hand_back. */
void kept_prepare_dump(struct forward *forward, struct reader packet);
/* Lets the relay first reach the end of the primary's log. */
void kept_catch_up(struct forward *forward);

/* kills.c */
/* Takes the connection, kills it on the primary, and then closes it. */
void kills_add(struct forwards *forwards, struct primary_session victim);
/* For the relay's stop, when its loop runs no more. */
void kills_finish(struct forwards *forwards);
