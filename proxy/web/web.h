/*
 * The status page and its JSON API, on web.listen. A request goes through:
 *
 *     web.c       its life, from the port to the answer
 *     gate.c      the login, and the delay after a failed one
 *     assets.c    the files of page/, which are part of the program
 *     route.c     or else the statement that its path stands for
 *     listing.c   and that statement's rows, as JSON
 */
#pragma once

#include "config/config.h"

struct web;

struct web_host {
    struct event_base *loop;
    const struct config *const *config; /* a reload replaces it */
    const struct language *language;
    struct listener *const *listener; /* for its certificate; it is there before the loop runs */
};

/* Without web.listen it binds nothing. */
MUST_CHECK struct web *web_start(struct web_host host, struct error *err);
void web_free(struct web *web); /* NULL is fine */
