/* Brings the candidate up to the old primary or the relays, from wherever it replicates. */
#include "proxy/failover/promotion_private.h"

#include "common/clock.h"

/* The old primary is made read-only once the candidate lags by less. */
#define CLOSE_ENOUGH_MS 100
/* After so many tries it gets more only if it has gained on the primary since the first. */
#define APPROACHES_GRANTED 5
/* How long replication may take to connect before it is started once more, from this relay. */
#define CONNECT_GRACE_MS 2000
#define RESTARTS_MAX 2

static void look_at_progress(struct round *round);

static void fail_for_lag(struct promotion *promotion)
{
    const struct managed_server *candidate = &promotion->candidate;
    const struct replication *replication = &candidate->replication;
    const char *error =
        replication->applier_error[0] ? replication->applier_error : replication->receiver_error;
    struct gtid_set *lacking = managed_lacking(candidate, promotion->goal);
    round_fail_with(&promotion->round, "%s still lacks %s%s%s",
                    address_format(&candidate->address).text, gtid_set_brief(lacking).text,
                    *error ? ", and its replication says: " : "; allow it a longer --timeout",
                    error);
    gtid_set_free(lacking);
}

static void await_progress(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    promotion->restarted_ms = promotion->restarted_ms ? promotion->restarted_ms : steady_ms();
    if (!round->is_dry_run) {
        managed_wait_for(&promotion->candidate, promotion->goal, look_at_progress);
        return;
    }
    promotion_note(round, &round->candidate, "wait until it has caught up", "planned");
    promotion->after_catch_up(round);
}

static void start_replication(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    struct managed_server *candidate = &promotion->candidate;
    /* The first try keeps a source that can serve, and with it the account and TLS settings. */
    bool repoints = promotion->restarts++ || !is_behind_member(candidate);
    struct error err;
    promotion->restarted_ms = 0;
    if (queue_start_replica(candidate, repoints, &err))
        managed_run(candidate, await_progress);
    else
        round_fail(round, &err);
}

static bool is_being_fed(const struct promotion *promotion)
{
    const struct managed_server *candidate = &promotion->candidate;
    return candidate->replication.is_connected && candidate->replication.is_applying &&
           (promotion->kind == PROMOTION_SWITCHOVER || is_behind_member(candidate));
}

static void look_at_progress(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    struct managed_server *candidate = &promotion->candidate;
    const struct replication *replication = &candidate->replication;
    bool is_connecting = promotion->restarts && replication->is_receiving &&
                         steady_ms() - promotion->restarted_ms < CONNECT_GRACE_MS;
    bool is_hopeless = promotion->restarts &&
                       (!replication->is_applying ||
                        (promotion->restarts == RESTARTS_MAX && !replication->is_receiving));
    if (managed_has_all(candidate, promotion->goal)) {
        promotion->after_catch_up(round);
    } else if (round_is_overdue(round) || is_hopeless) {
        fail_for_lag(promotion);
    } else if (is_being_fed(promotion) || is_connecting || promotion->restarts == RESTARTS_MAX) {
        queue_semi_sync_off(candidate); /* with it, a replica stops applying */
        managed_run(candidate, await_progress);
    } else {
        queue_stop_replica(candidate);
        managed_run_and_look(candidate, start_replication);
    }
}

/* Takes the goal. */
static void catch_up(struct promotion *promotion, struct gtid_set *goal, round_fn *then)
{
    gtid_set_free(promotion->goal);
    promotion->goal = goal;
    promotion->after_catch_up = then;
    promotion->restarts = 0;
    look_at_progress(&promotion->round);
}

/* Before the freeze, so that writes stop only for the last few transactions. */

static void on_approached(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    uint64_t lag_ms = steady_ms() - promotion->approached_ms;
    if (!promotion->approaches++)
        promotion->first_lag_ms = lag_ms;
    bool has_hope =
        promotion->approaches < APPROACHES_GRANTED ||
        (lag_ms < promotion->first_lag_ms && round_step_ms(round) < round->timeout_ms / 2);
    if (lag_ms >= CLOSE_ENOUGH_MS && has_hope && !round->is_dry_run)
        round_poll(round, approach_old_primary);
    else
        round_next(round);
}

void approach_old_primary(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    const struct gtid_set *held;
    struct error err;
    promotion->approached_ms = steady_ms();
    if (promotion->kind != PROMOTION_SWITCHOVER)
        round_next(round);
    else if (round_holdings(round, &held, &err))
        catch_up(promotion, gtid_set_copy(held), on_approached);
    else
        round_fail(round, &err);
}

/*
 * A candidate beside the relays may have received, and even acknowledged, what no relay has. A new
 * source would make it drop that.
 */

static void await_relay_log(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    struct managed_server *candidate = &promotion->candidate;
    const struct replication *replication = &candidate->replication;
    if (round->is_dry_run || !replication->received ||
        managed_has_all(candidate, replication->received) ||
        (!replication->is_applying && !replication->applier_error[0])) {
        round_next(round);
    } else if (replication->is_applying && !round_is_overdue(round)) {
        managed_wait_for(candidate, replication->received, await_relay_log);
    } else {
        gtid_set_free(promotion->goal);
        promotion->goal = gtid_set_copy(replication->received);
        fail_for_lag(promotion);
    }
}

void apply_relay_log(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    struct managed_server *candidate = &promotion->candidate;
    if (promotion->kind == PROMOTION_SWITCHOVER || !is_candidate_unfinished(promotion) ||
        !candidate->replication.exists || promotion->may_take_writes ||
        is_behind_member(candidate)) {
        round_next(round);
        return;
    }
    queue_semi_sync_off(candidate);
    queue_stop_receiver(candidate);
    managed_run_and_look(candidate, await_relay_log);
}

/* After the fence */

static void on_caught_up(struct round *round)
{
    if (!round->is_dry_run)
        promotion_note(round, &round->candidate, "", "it has all that the relays hold: %s",
                       gtid_set_brief(promotion_of(round)->goal).text);
    round_next(round);
}

/*
 * The primary itself cannot be given what it lacks: a server passes over its own transactions. A
 * writable MySQL seems to lack the commits that still wait for a witness. Whether it has really
 * lost any of its own is for each relay's link to find out.
 */
static void check_agreed_primary(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    struct gtid_set *lacking = managed_lacking(&promotion->candidate, promotion->goal);
    struct gtid_set *own = managed_own_part(&promotion->candidate, lacking);
    bool may_be_waiting = gtid_set_flavour(own) == FLAVOUR_MYSQL &&
                          !is_candidate_unfinished(promotion) && gtid_set_equal(own, lacking);
    gtid_set_free(own);
    if (gtid_set_is_empty(lacking) || may_be_waiting)
        on_caught_up(round);
    else
        round_fail_with(round,
                        "%s is the primary, but lacks %s, which a relay holds. Promote a server "
                        "that has them, or give them up with START REPLICA FORCE on that relay",
                        address_format(&round->candidate).text, gtid_set_brief(lacking).text);
    gtid_set_free(lacking);
}

void catch_up_with_relays(struct round *round)
{
    struct promotion *promotion = promotion_of(round);
    const struct gtid_set *held;
    struct error err;
    if (!round_holdings(round, &held, &err)) {
        round_fail(round, &err);
    } else if (promotion->kind != PROMOTION_COMPLETION) {
        catch_up(promotion, gtid_set_copy(held), on_caught_up);
    } else {
        promotion->goal = gtid_set_copy(held);
        managed_look(&promotion->candidate, check_agreed_primary);
    }
}
