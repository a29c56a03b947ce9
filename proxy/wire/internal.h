/*
 * What the files of proxy/wire share.
 *
 *     listener.c   accepts, and keeps the list of sessions and the limits on it
 *     turns.c      shares the time of the loop among them
 *     memory.c     bounds what they hold together
 *     session.c    moves bytes, and gives each whole request to login.c, commands.c or lines.c
 *     login.c      the packets up to the first OK
 *     commands.c   the packets after it
 *     prepared.c   those of them that are about prepared statements
 *     lines.c      the lines of the admin socket
 *     reply.c      answers, in one of the forms of reply_packets.c and reply_lines.c
 */
#pragma once

#include "proxy/wire/codec/binary.h"
#include "proxy/wire/codec/password.h"
#include "proxy/wire/listener.h"
#include "proxy/wire/reply.h"
#include "proxy/wire/session.h"

/* The sessions that share one allowance of time. */
struct turn_queue {
    TAILQ_HEAD(, session) waiting; /* empty unless it is paused */
    uint64_t spent_us;
    bool is_paused;
    struct event *pause;
};
#define LOGIN_QUEUE (ROLE_ADMIN + 1) /* after those of the roles */

struct listener {
    struct listener_host host;
    SSL_CTX *tls;
    struct compressor *compressor;
    struct listen_socket *sockets;
    char *admin_socket;   /* its path, once it is ours to remove */
    int spare_descriptor; /* given up to answer a client when there is no other */
    uint64_t descriptor_limit;
    uint8_t decoy_key[SHA256_SIZE];

    TAILQ_HEAD(, session) sessions; /* the open ones, by rising id */
    struct turn_queue turn_queues[LOGIN_QUEUE + 1];
    uint32_t last_id;
    size_t logging_in, logged_in, local; /* open sessions: the first two on ports */
    struct listener_stats stats;
};

static inline const struct config *listener_config(const struct listener *listener)
{
    return *listener->host.config;
}

static inline const struct listener_handlers *handlers_of(const struct session *session)
{
    return session->listener->host.handlers;
}

/* Counts the session as logged in, unless that would pass the cap for its role. */
MUST_CHECK bool listener_admit(struct session *session, enum role role, struct error *err);
/* Takes a session that is about to close off the list, and stops counting it. */
void listener_release(struct session *session);

void turns_start(struct listener *listener);
void turns_free(struct listener *listener);
/* Calls session_advance now, or once the session's role has time again. */
void turns_ask(struct session *session);
void turns_leave(struct session *session);

/* Brings the session's share of listener_stats.held_bytes up to date. */
void memory_recount(struct session *session);
/* Does that, and closes sessions if they hold too much. This one may be among them. */
void memory_review(struct session *session);

struct login {
    enum { AWAITING_RESPONSE, AWAITING_PROOF } step;
    struct nonce nonce;
    enum auth_method method;         /* the one last proposed */
    char user[SESSION_USER_MAX + 2]; /* claimed; one that is too long stays too long */
    struct login_wishes wishes;
    struct endorsement endorsement; /* for the OK */
};

struct answer {
    const struct reply_form *form;
    enum reply_type *types; /* NULL until the columns are given */
    size_t column_count, next_column;
    size_t row_begin;  /* in the output */
    bool awaits_drain; /* reply_when_drained was called */
};

struct prepared_statements {
    LIST_HEAD(, prepared) list;
    size_t count, bytes;
    uint32_t last_id;
};

/* The part of a session that a binlog dump has no use for. */
struct exchange {
    struct event *event;
    struct buf in, out;
    size_t searched;          /* of `in`, for the end of a line */
    size_t sent;              /* of `out` */
    uint64_t stalled_at_ms;   /* since when the client has taken no output, or 0 */
    uint64_t dismissed_at_ms; /* since when it has only its last error to fetch, or 0 */
    struct login login;
    struct answer answer;
    struct prepared_statements prepared;
};

/* A NULL `peer` is the admin socket. The caller adds it to the list and then wakes it. */
struct session *session_new(struct listener *listener, int fd, const union socket_address *peer);
/* Does what can be done in one short turn, and then waits for the socket or for another turn. */
void session_advance(struct session *session);
/* Has the session go on, on the next turn of the loop. */
void session_wake(struct session *session);
/* Begins a command, or with COMMAND_SLEEP the wait for one. */
void session_set_command(struct session *session, enum packet_command command);
/* Ends the login, once the user and role are set. */
void session_begin(struct session *session);
/* Sends the error and then closes. */
void session_dismiss(struct session *session, const struct error *err);

void login_greet(struct session *session);
void login_take_packet(struct session *session, const uint8_t *payload, size_t size);
void commands_take_packet(struct session *session, const uint8_t *payload, size_t size);
void lines_take_line(struct session *session, const uint8_t *line, size_t size);

/* The commands of prepared statements. Each gets what follows the command byte. */
void prepared_create(struct session *session, const uint8_t *text, size_t size);
void prepared_execute(struct session *session, const uint8_t *body, size_t size);
void prepared_take_piece(struct session *session, const uint8_t *body, size_t size);
void prepared_close(struct session *session, const uint8_t *body, size_t size);
void prepared_reset(struct session *session, const uint8_t *body, size_t size);
void prepared_fetch(struct session *session, const uint8_t *body, size_t size);
void prepared_drop_all(struct prepared_statements *all);

/* One way to write answers into a session's output. */
struct reply_form {
    void (*ok)(struct session *session);
    void (*error)(struct session *session, int code, const char *message);
    void (*columns)(struct session *session, const struct reply_column *columns, size_t count);
    /* The bytes are a C string, or NULL. It opens the row at the first column, and closes it at the
     * last. */
    void (*value)(struct session *session, const char *bytes, size_t size);
    void (*end)(struct session *session);
};
extern const struct reply_form reply_as_packets, reply_as_binary, reply_as_text, reply_as_json;
/* The answer to COM_STMT_PREPARE. */
void put_prepared(struct session *session, uint32_t id, const struct reply_shape *shape);
/* An error of reply_as_text, also for a client that is refused before it has a session. */
void put_text_error(struct buf *out, int code, const char *message);

/* Ends an answer that its caller has written into the output itself. */
void reply_finish(struct session *session);
