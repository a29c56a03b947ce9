/* Asks every candidate at once about its GTIDs, read_only and replication, and picks a winner. */
#include "proxy/upstream/topology/candidates.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "proxy/upstream/server/history.h"
#include "proxy/upstream/server/replica_status.h"

struct canvassed {
    struct canvass *canvass;
    struct address address;
    struct peer *peer;
    bool has_facts, has_status, is_replicating;
    int failure_code;
};

struct canvass {
    void (*done)(void *arg);
    void *arg;
    uint64_t timeout_ms;
    size_t count, pending;
    struct canvassed servers[]; /* the primary first */
};

static void count_off(struct canvassed *candidate, const struct error *failure)
{
    struct canvass *canvass = candidate->canvass;
    candidate->failure_code = failure ? failure->code : 0;
    if (--canvass->pending == 0)
        canvass->done(canvass->arg);
}

static bool is_stopped(const char *running)
{
    return strcasecmp(running, "No") == 0;
}

static void on_status(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct canvassed *candidate = arg;
    candidate->has_status = result;
    for (size_t row = 0; result && row < result->row_count; row++)
        candidate->is_replicating |= !is_stopped(replica_status_receiver(result, row)) ||
                                     !is_stopped(replica_status_applier(result, row));
    count_off(candidate, failure);
}

static void on_facts(void *arg, const struct error *failure)
{
    struct canvassed *candidate = arg;
    candidate->has_facts = !failure;
    if (failure) {
        count_off(candidate, failure);
        return;
    }
    const struct replica_status_dialect *dialect =
        replica_status_dialect_of(peer_facts(candidate->peer));
    sql_fetch(peer_client(candidate->peer), dialect->statement, candidate->canvass->timeout_ms,
              on_status, candidate);
}

static void ask(struct canvass *canvass, const struct upstream_context *context,
                const struct sql_login *login)
{
    for (size_t i = 0; i < canvass->count; i++) {
        if (address_equal(&canvass->servers[i].address, &login->address))
            return;
    }
    struct canvassed *candidate = &canvass->servers[canvass->count++];
    *candidate = (struct canvassed){.canvass = canvass, .address = login->address};
    candidate->peer = peer_open(context->loop, context->lanes->login, login, on_facts, candidate);
    canvass->pending++;
}

struct canvass *canvass_start(const struct upstream_context *context, const struct choice *choice,
                              void (*done)(void *arg), void *arg)
{
    const struct addresses *listed = &context->config->primary.candidates;
    struct tls_options tls;
    struct sql_login login = choice_login(choice, &context->config->primary, &tls);
    struct canvass *canvass =
        xmalloc(sizeof *canvass + (listed->count + 1) * sizeof canvass->servers[0]);
    *canvass = (struct canvass){.done = done, .arg = arg, .timeout_ms = login.timeout_ms};
    ask(canvass, context, &login);
    for (size_t i = 0; i < listed->count; i++) {
        login.address = listed->items[i];
        ask(canvass, context, &login);
    }
    return canvass;
}

void canvass_close(struct canvass *canvass)
{
    for (size_t i = 0; canvass && i < canvass->count; i++)
        peer_close(canvass->servers[i].peer);
    free(canvass);
}

static bool holds_all(const struct facts *facts, const struct gtid_set *needed, struct error *err)
{
    if (!needed)
        return true;
    if (facts->origin.flavour != gtid_set_flavour(needed))
        return fail(err, "is %s", flavour_name(facts->origin.flavour));
    struct gtid_set *theirs = history_of(facts), *lacking = history_lacking(needed, theirs);
    bool has_all =
        gtid_set_is_empty(lacking) || fail(err, "lacks %s", gtid_set_brief(lacking).text);
    gtid_set_free(lacking);
    gtid_set_free(theirs);
    return has_all;
}

static bool is_promoted(const struct canvassed *candidate, const struct gtid_set *needed,
                        struct error *err)
{
    const struct facts *facts = peer_facts(candidate->peer);
    if (!candidate->has_facts && !candidate->failure_code)
        return fail(err, "cannot be mirrored (see its log_bin and gtid_mode)");
    if (!candidate->has_facts ||
        (!candidate->has_status && candidate->failure_code != ERROR_PRIVILEGE_NEEDED))
        return fail(err, "does not answer (error %d)", candidate->failure_code);
    if (facts->settings.is_read_only)
        return fail(err, "is read-only");
    if (!candidate->has_status)
        return fail(err, "does not show whether it replicates (GRANT %s to the relay's account)",
                    replica_status_dialect_of(facts)->grant);
    if (candidate->is_replicating)
        return fail(err, "is still replicating");
    return holds_all(facts, needed, err);
}

bool canvass_winner(const struct canvass *canvass, const struct gtid_set *needed,
                    struct address *winner, struct error *err)
{
    const struct canvassed *primary = &canvass->servers[0];
    if (primary->has_facts && !peer_facts(primary->peer)->settings.is_read_only)
        return fail(err, "no candidate is followed while the primary answers and is writable");

    struct buf findings = {0};
    size_t promoted = 0;
    for (size_t i = 1; i < canvass->count; i++) {
        const struct canvassed *candidate = &canvass->servers[i];
        struct error finding;
        if (is_promoted(candidate, needed, &finding)) {
            error_set(&finding, 0, "qualifies");
            *winner = candidate->address;
            promoted++;
        }
        buf_printf(&findings, "%s %s %s", i > 1 ? ";" : ":",
                   address_format(&candidate->address).text, finding.message);
    }
    error_set(err, 0, "%s%s",
              promoted ? "several candidates qualify, so choose one with CHANGE MASTER"
                       : "waiting for a candidate to be promoted",
              buf_text(&findings));
    buf_free(&findings);
    return promoted == 1;
}
