/* The ports and the admin socket, and the sessions that came in by them. */
#pragma once

#include "common/error.h"
#include "common/flavour.h"
#include "config/user.h"

#include <openssl/types.h>
#include <stdint.h>

/*
 * While some user has `forward`, sessions get ids from here on. The primary's own ids lie below, so
 * the id in a KILL says which of the two has given it out.
 */
#define FORWARDING_FIRST_ID (1U << 30)

struct config;
struct listener;
struct listener_reload;
struct login_wishes;
struct parameter;
struct reply_shape;
struct session;

/* What the listener leaves to its owner. `arg` is listener_host.arg. */
struct listener_handlers {
    /* Which server the greeting names. The text is valid until the next call. */
    enum flavour (*flavour)(void *arg);
    const char *(*version)(void *arg);

    /* These two set and free session->sql, at login, at COM_RESET_CONNECTION and at the close. */
    void (*begin)(void *arg, struct session *session);
    void (*end)(struct session *session);
    /* A reload has set session->role. */
    void (*new_role)(struct session *session);

    /* Answers through reply.h, at once or on a later turn. */
    void (*query)(struct session *session, const char *text, size_t size);
    /* Checks a statement that is being prepared. The listener frees the columns and their names. */
    bool (*describe)(struct session *session, const char *text, size_t size,
                     struct reply_shape *shape, struct error *err);
    /* As `query`, with a parameter for each question mark. */
    void (*execute)(struct session *session, const char *text, size_t size,
                    const struct parameter *parameters, size_t count);
    /* Goes on with that answer, as reply_when_drained has asked. */
    void (*resume)(struct session *session);
    /* KILL QUERY has come before that answer's end. Nothing more of it may be answered. */
    void (*cancel)(struct session *session);
    /* How many bytes session->sql holds. */
    size_t (*memory)(const struct session *session);

    /* Takes a binlog dump's packet with its command byte. It answers, or calls session_hand_over.
     */
    void (*dump)(void *arg, struct session *session, const uint8_t *packet, size_t size);
    /* The session was handed over, so it will run no more statements. */
    void (*streaming)(struct session *session);

    /* Sets session->forward, for a user who has it. The session is lent, and its OK is not sent. */
    void (*forward)(void *arg, struct session *session, const struct login_wishes *wishes);
    /* Such a session waits for a request. Returns whether it is to be lent for that. */
    bool (*borrows)(struct session *session);
    void (*forward_closed)(struct session *session);
};

struct listener_host {
    struct event_base *loop;
    const struct config *const *config; /* a reload replaces it */
    int64_t started_at_ms;
    const struct listener_handlers *handlers;
    void *arg;
};

/* Binds every address or none. Needs the data folder's lock, as it replaces admin.sock. */
MUST_CHECK struct listener *listener_start(const struct listener_host *host, struct error *err);
/* Makes listener_free leave admin.sock in place, for a restart. */
void listener_keep_admin_socket(struct listener *listener);
/* Closes every session. Takes NULL. Not from inside a callback of the loop. */
void listener_free(struct listener *listener);

/*
 * Starting from NULL, gives each open session by rising id and then NULL, also those that have not
 * logged in. `previous` may have been closed in this turn. Keep no pointer across turns.
 */
struct session *listener_next(const struct listener *listener, const struct session *previous);
struct session *listener_find(const struct listener *listener, uint64_t id);
/* The session of that id, if this user may kill it: an admin any, and others their own user's. */
MUST_CHECK struct session *listener_find_victim(const struct listener *listener, uint64_t id,
                                                enum role role, const char *user,
                                                struct error *err);

struct listener_stats {
    uint64_t open, most_open; /* sessions now, and at the peak */
    uint64_t accepted;
    uint64_t refused;       /* at the cap, or for lack of descriptors */
    uint64_t failed_logins; /* denied, malformed, abandoned or too slow */
    uint64_t tls_handshakes;
    uint64_t statements;
    uint64_t held_bytes; /* requests, statements, variables and unread answers; see memory.c */
    uint64_t evicted;    /* sessions closed to keep that within its bound */
    uint64_t bytes_received, bytes_sent; /* without binlog dumps */
};
const struct listener_stats *listener_stats(const struct listener *listener);
/* Of the certificate in use, in seconds since 1970. */
int64_t listener_certificate_expiry(const struct listener *listener);
/* With that certificate. A reload replaces it. */
SSL_CTX *listener_tls(const struct listener *listener);

/*
 * A reload. The first step reads the certificates that `config` names and changes nothing. If it
 * succeeds, the commit must follow, after the host's config has become that configuration.
 * Commit closes the sessions of a user who is gone or no longer allowed from that host, and gives
 * the others their user's new role. A new password or certificate counts from the next login.
 */
MUST_CHECK struct listener_reload *listener_prepare_reload(const struct config *config,
                                                           struct error *err);
void listener_commit_reload(struct listener *listener, struct listener_reload *reload);
