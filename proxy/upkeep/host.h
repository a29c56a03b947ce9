/* What retention and the refetcher are given by the rest of the relay. */
#pragma once

#include "common/lane.h"

struct config;

struct upkeep_host {
    struct event_base *loop;
    const struct config *const *config; /* a reload replaces what it points to */
    struct lane *lane;                  /* the one that deletes files */
    struct store *store;
    struct state *state;
    struct archive *archive; /* or NULL */
    struct sparse *index;
    struct upstream *upstream;
    struct streams *streams;
};
