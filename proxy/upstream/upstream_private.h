/* What upstream.c shares with candidate_poll.c, upstream_handover.c and upstream_status.c. */
#pragma once

#include "proxy/upstream/fault.h"
#include "proxy/upstream/topology/rotation.h"
#include "proxy/upstream/upstream.h"
#include "proxy/upstream/watch/base_repair.h"
#include "proxy/upstream/watch/watch.h"

struct upstream {
    struct upstream_context context;
    struct choice choice;
    char *settings; /* those that take a new connection to change */
    bool is_forced, was_in_circle;
    struct base_repair *base_repair;

    struct primary_link *link;   /* NULL while it is stopped, diverged or waiting to retry */
    struct primary_watch *watch; /* only while it mirrors */
    struct event *retry, *settle;
    uint64_t retry_ms;
    struct event *old_dump; /* the deadline of a socket from before a restart, or NULL */
    struct upstream_fault fault;
    struct candidate_poll *candidate_poll;
    struct catch_up *catch_up; /* or NULL. There is no link meanwhile. */
    struct rotation *rotation; /* the last one of the candidates, or NULL */

    /* A START REPLICA whose answer waits for the switch to a new primary. */
    struct {
        struct event *deadline;
        done_fn *done; /* NULL if none waits */
        void *arg;
    } start;

    bool has_ever_mirrored, has_link_mirrored;
    bool primary_has_semi_sync, has_warned_of_semi_sync;
    struct noted_values noted;
    struct mirror_stats stats;
    uint64_t reconnects;
};

/* upstream.c */
struct address_text upstream_primary_name(const struct upstream *upstream);
/* For when one of the candidates may soon be promoted. */
void upstream_rotate_candidates(struct upstream *upstream);

/* upstream_handover.c */
void upstream_close_old_dump(struct upstream *upstream);

/* candidate_poll.c */
MUST_CHECK struct candidate_poll *candidate_poll_start(struct upstream *upstream);
/* Starts the grace period afresh. */
void candidate_poll_reset(struct candidate_poll *poll);
void candidate_poll_free(struct candidate_poll *poll);

static inline const struct primary_config *config_of(const struct upstream *upstream)
{
    return &upstream->context.config->primary;
}

static inline bool wants_semi_sync(const struct upstream *upstream)
{
    return choice_wants_semi_sync(&upstream->choice, config_of(upstream));
}

/* These two are NULL unless it mirrors. */
static inline const struct mirror *mirror_of(const struct upstream *upstream)
{
    return upstream->link ? link_mirror(upstream->link) : NULL;
}

static inline const struct facts *watched_facts(const struct upstream *upstream)
{
    return upstream->watch ? watch_facts(upstream->watch) : NULL;
}

static inline enum compression_method compression_of(const struct mirror *mirror)
{
    return sql_client_peer(peer_client(mirror_peer(mirror)))->compress;
}

static inline bool uses_tls(const struct mirror *mirror)
{
    return sql_client_peer(peer_client(mirror_peer(mirror)))->tls_version[0];
}
