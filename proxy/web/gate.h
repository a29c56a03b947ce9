/* Who may use web.listen: HTTP Basic login as one of `users`, with failures slowed. */
#pragma once

#include "config/config.h"

#define GATE_BUCKETS 256
#define GATE_DELAY_MS 1000

/*
 * After a failure, no password from that address is looked at for a while, be it right or wrong:
 * a delay of wrong ones alone would tell a guesser which is right. Addresses share a fixed number
 * of buckets, so many of them get no further than that many. A zeroed gate is open.
 */
struct gate {
    uint64_t closed_until_ms[GATE_BUCKETS];
};

/* How long a login from there has to wait, or 0. */
uint64_t gate_delay_ms(const struct gate *gate, const struct sockaddr *peer);
void gate_note_failure(struct gate *gate, const struct sockaddr *peer);

/* The user that an Authorization header proves, if that may log in from `peer`. Else NULL. */
const struct user *gate_user(const struct config *config, const char *authorization,
                             const struct sockaddr *peer);
