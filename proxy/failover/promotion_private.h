/* What the files of a promotion share. promotion.c lists the steps. */
#pragma once

#include "proxy/failover/managed.h"
#include "proxy/failover/promotion.h"
#include "proxy/upstream/dump/file_probe.h"

enum promotion_kind {
    PROMOTION_SWITCHOVER, /* the primary answers */
    PROMOTION_FAILOVER,
    PROMOTION_COMPLETION, /* the candidate is the agreed primary already */
};

struct promotion {
    struct round round;
    struct promotion_observer observer; /* zeroed once it is abandoned */
    bool only_prepares;
    enum promotion_kind kind;

    struct managed_server candidate, old_primary;
    struct managed_server *primary; /* the one that is to end up writable */
    bool may_take_writes; /* the candidate is writable, or has been sent the statement for that */
    bool is_agreed;       /* a relay may have been told to follow it */
    bool owes_writes;     /* as in the plan at the claim */

    /* promotion_check.c: the relay's own account on the candidate */
    struct peer *trial_login;
    struct file_probe *trial_dump;

    /* promotion_catch_up.c */
    struct gtid_set *goal;
    round_fn *after_catch_up;
    unsigned restarts, approaches;
    uint64_t restarted_ms, approached_ms, first_lag_ms;

    /* promotion_rejoin.c */
    struct displaced_servers to_rejoin;
    struct managed_server rejoining;
    struct error rejoin_failure;
    round_fn *on_failure_after_rejoin;

    struct error cause; /* why a switchover turns back */
};

static inline struct promotion *promotion_of(struct round *round)
{
    return CONTAINER_OF(round, struct promotion, round);
}

/* False for an agreed primary that takes writes, in which nothing is left to change. */
static inline bool is_candidate_unfinished(const struct promotion *promotion)
{
    return promotion->kind != PROMOTION_COMPLETION ||
           promotion->candidate.facts->settings.is_read_only;
}

/* promotion.c */
void promotion_note(struct round *round, const struct address *where, const char *statement,
                    const char *format, ...) PRINTF_LIKE(4, 5);
/* All that the relays hold, and in a switchover the old primary too. The caller frees it. */
MUST_CHECK struct gtid_set *promotion_history(struct promotion *promotion, struct error *err);
/* Whether the server's source is one of the relays that take part. */
bool is_behind_member(const struct managed_server *server);

/* promotion_check.c */
round_fn find_candidate, find_old_primary, check_candidate, check_account, make_plan;
/* Makes the candidate read-only, unless someone else has promoted it, and looks for errant ones. */
round_fn secure_candidate;

/* promotion_catch_up.c */
round_fn approach_old_primary, apply_relay_log, catch_up_with_relays;

/* promotion_rejoin.c. It leaves in the plan the servers that failed, and never fails itself. */
round_fn rejoin_displaced;
