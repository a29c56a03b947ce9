/* Asks the primary and primary.candidates which of them has been promoted. It changes nothing. */
#pragma once

#include "proxy/upstream/server/choice.h"

struct canvass;

/* `done` is called when every server has answered or failed, and may close the canvass. */
MUST_CHECK struct canvass *canvass_start(const struct upstream_context *context,
                                         const struct choice *choice, void (*done)(void *arg),
                                         void *arg);
void canvass_close(struct canvass *canvass); /* NULL is fine */

/*
 * The one candidate that is writable, has all of `needed` (which may be NULL) and replicates no
 * more. With none or several, or while the primary itself is writable, `err` says why.
 */
MUST_CHECK bool canvass_winner(const struct canvass *canvass, const struct gtid_set *needed,
                               struct address *winner, struct error *err);
