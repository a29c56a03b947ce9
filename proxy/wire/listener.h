/* The ports and the admin socket, and the sessions that came in by them. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct config;
struct listener;
struct listener_reload;
struct relay;
struct session;

/* Binds every address or none. Needs the data folder's lock, as it replaces admin.sock. */
MUST_CHECK struct listener *listener_start(struct relay *relay, struct error *err);
/* Closes every session. Takes NULL. Not from inside a callback of the loop. */
void listener_free(struct listener *listener);

/*
 * Starting from NULL, gives each open session by rising id and then NULL, also those that have not
 * logged in. `previous` may have been closed in this turn. Keep no pointer across turns.
 */
struct session *listener_next(const struct listener *listener, const struct session *previous);
struct session *listener_find(const struct listener *listener, uint64_t id);

struct listener_stats {
    uint64_t open, most_open; /* sessions now, and at the peak */
    uint64_t accepted;
    uint64_t refused;       /* at the cap, or for lack of descriptors */
    uint64_t failed_logins; /* denied, malformed, abandoned or too slow */
    uint64_t tls_handshakes;
    uint64_t statements;
    uint64_t bytes_received, bytes_sent; /* without binlog dumps */
};
const struct listener_stats *listener_stats(const struct listener *listener);

/*
 * A reload. The first step reads the certificates that `config` names and changes nothing. If it
 * succeeds, the commit must follow, after relay->config has become that configuration.
 * Commit closes the sessions of a user who is gone or no longer allowed from that host, and gives
 * the others their user's new role. A new password or certificate counts from the next login.
 */
MUST_CHECK struct listener_reload *listener_prepare_reload(const struct config *config,
                                                           struct error *err);
void listener_commit_reload(struct listener *listener, struct listener_reload *reload);
