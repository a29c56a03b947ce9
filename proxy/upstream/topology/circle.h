/*
 * Finds out whether the primary gets its transactions from this relay, directly or through other
 * servers and relays. In such a circle every link is up and no lag shows, yet nothing new arrives.
 *
 * Each server names its sources in its replica status. Where the account may not read that, or may
 * not log in, a server still closes the circle if it is registered as a replica of this relay.
 */
#pragma once

#include "proxy/upstream/server/choice.h"

enum circle_verdict {
    CIRCLE_NONE,
    CIRCLE_FOUND,
    CIRCLE_POSSIBLE,     /* the primary has sources, which only a full search asks */
    CIRCLE_LOGIN_DENIED, /* none was found, but a source has refused the account */
    CIRCLE_LOST_PEER,    /* the borrowed connection has failed */
};

/* `cause` is set for CIRCLE_FOUND and CIRCLE_LOST_PEER. It may close the search. */
typedef void circle_done_fn(void *arg, enum circle_verdict verdict, const struct error *cause);

struct circle_search;

/* Asks the primary alone, on an idle peer. To give up before `done`, close the peer too. */
MUST_CHECK struct circle_search *circle_ask_primary(const struct upstream_context *context,
                                                    struct peer *primary, circle_done_fn *done,
                                                    void *arg);
/* Logs in to the primary, to its sources, and to theirs, all with the primary's account. */
MUST_CHECK struct circle_search *circle_search_fully(const struct upstream_context *context,
                                                     const struct choice *choice,
                                                     circle_done_fn *done, void *arg);
void circle_search_close(struct circle_search *search); /* NULL is fine */
