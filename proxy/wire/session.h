/*
 * One client's connection, on a port or on the admin socket. It runs one command at a time, and
 * reads the next only when the last is answered (reply.h).
 *
 * A session closes at once but is freed with free_later. So a pointer to it stays good until the
 * running callback returns, and answering a closed session does nothing.
 */
#pragma once

#include "common/address.h"
#include "common/protocol/channel.h"
#include "common/protocol/compressor.h"
#include "common/protocol/login_format.h"
#include "common/protocol/packet.h"
#include "config/config.h"
#include "proxy/wire/codec/request.h"
#include "store/timeline.h"

#include <netinet/in.h>
#include <sys/queue.h>

#define SESSION_USER_MAX 128
#define SESSION_DATABASE_MAX LOGIN_DATABASE_MAX

enum session_state {
    SESSION_LOGIN,     /* it has no user or role yet */
    SESSION_IDLE,      /* waiting for a command */
    SESSION_ANSWERING, /* a command waits for its answer */
    SESSION_STREAMING, /* handed over to a binlog dump */
    SESSION_LENT,      /* its forward has the socket, and will give it back */
    SESSION_CLOSED,
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct session {
    uint32_t id;
    enum session_state state;
    struct channel channel;
    enum compression_method compress; /* in force from the end of the login */

    char user[SESSION_USER_MAX + 1]; /* on the admin socket, "uid 1000" */
    enum role role;
    struct address peer; /* numeric; on the admin socket "localhost", port 0 */
    bool by_admin_socket;
    char database[SESSION_DATABASE_MAX + 1]; /* or "". Any name is taken, and means nothing. */
    struct registration registration;
    /* What SHOW MASTER STATUS last said to it; timeline 0 if nothing. */
    struct log_position told_end;

    enum packet_command command;
    uint64_t command_since_ms; /* steady_ms */
    uint8_t sequence;          /* of the next packet to send */
    struct sql_session *sql;   /* NULL unless logged in; it belongs to the listener's handlers */
    struct forward *forward;   /* theirs too; NULL unless its user has `forward` */
    uint16_t status;           /* the flags in its OK and EOF packets */

    /* The rest is private to proxy/wire. */
    struct listener *listener;
    union socket_address socket_peer;
    struct compression *compression; /* or NULL */
    struct exchange *exchange;       /* events and buffers; NULL while streaming */
    void (*closed)(void *arg);
    void *closed_arg;
    size_t held_bytes;             /* as memory.c last measured */
    struct turn_queue *turn_queue; /* in which it waits, or NULL */
    TAILQ_ENTRY(session) link, in_turn_queue;
    struct session *successor; /* once it is closed, the one that followed it in the list */
};

/* channel_read and channel_write, through the compression that the client may have asked for. */
MUST_CHECK enum channel_status session_read(struct session *session, void *bytes, size_t size,
                                            size_t *moved, struct error *err);
MUST_CHECK enum channel_status session_write(struct session *session, const void *bytes,
                                             size_t size, size_t *moved, struct error *err);
/* The same, within an allowance of bytes on the socket, as for compression_write. */
MUST_CHECK enum channel_status session_write_within(struct session *session, const void *bytes,
                                                    size_t size, size_t *allowance, size_t *moved,
                                                    struct error *err);

/*
 * Gives the socket to the caller, who uses those calls from now on, beginning with the packet
 * numbered session->sequence. The session keeps no events, timers or buffers. `closed` is called
 * from inside session_close, before the socket closes, whoever closes it. For stream_start only.
 */
void session_hand_over(struct session *session, void (*closed)(void *arg), void *arg);

/* Call it when all of a request has been read with session_read, and before its answer is written.
 */
void session_begin_answer(struct session *session);

/* These two end SESSION_LENT. */

/* Sends the OK that the login has held back, or else the failure, after which it closes. */
void session_finish_login(struct session *session, const struct error *failure);
/* Has the session answer one request itself, of which these are the first bytes, or all. */
void session_take_request(struct session *session, const uint8_t *bytes, size_t size);

/*
 * Closes it now, after one try to send what has been answered, and logs the reason at debug level.
 * An unfinished answer is cancelled. Closing twice does nothing.
 */
void session_close(struct session *session, const char *reason);

/* KILL QUERY: cancels an unfinished answer and sends error 1317 for it, or closes a dump or a
 * forwarded statement's session. */
void session_interrupt(struct session *session);

/* "repl@10.0.0.5:41234", or "uid 1000 on the admin socket", for the log. */
struct session_name {
    char text[SESSION_USER_MAX + sizeof(struct address_text) + 1];
};
struct session_name session_name(const struct session *session);

/* "TLSv1.3" and the cipher's name, or "" without TLS. */
const char *session_tls_version(const struct session *session);
const char *session_tls_cipher(const struct session *session);
