/* SHOW PEERS, and the statement in which relays send one another their requests. */
#include "proxy/admin/tables.h"

#include "common/mem.h"
#include "proxy/failover/failover.h"

static void put_peer(struct statement *statement, const struct peer_report *peer)
{
    const struct relay_status *status = peer->status;
    result_text(statement, address_format(peer->address).text);
    result_text(statement, status ? relay_state_name(status) : "unreachable");
    result_text(statement, status ? address_format(&status->source).text : NULL);
    result_take(statement, status && status->gtids ? gtid_set_format(status->gtids) : NULL);
    result_text(statement, !status ? NULL : status->is_acknowledging ? "Yes" : "No");
    result_take(statement, status ? value_of_uint(status->server_id).text : NULL);
    result_text(statement, status && status->agreement.is_unfinished
                               ? address_format(&status->agreement.plan.candidate).text
                               : NULL);
    result_text(statement, status ? status->error : peer->error);
}

struct peer_listing {
    struct jobs jobs;
    bool has_asked;
    size_t next;
};

static void stop_asking(void *listing)
{
    jobs_cancel(&((struct peer_listing *)listing)->jobs);
}

static bool more_peers(struct statement *statement, void *cursor)
{
    struct peer_listing *listing = cursor;
    struct failover *failover = statement_host(statement)->failover;
    struct peer_report peer;
    if (!listing->has_asked) {
        listing->has_asked = true;
        statement_on_cancel(statement_defer(statement), stop_asking, listing);
        jobs_add(&listing->jobs, failover_ask_peers(failover, statement_done, statement));
        return true;
    }
    if (!failover_peer(failover, listing->next++, &peer))
        return false;
    put_peer(statement, &peer);
    return true;
}

static bool show_peers(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {
        {"Address", VALUE_TEXT},   {"State", VALUE_TEXT},         {"Primary", VALUE_TEXT},
        {"Gtid", VALUE_TEXT},      {"Acknowledging", VALUE_TEXT}, {"Server_Id", VALUE_UINT},
        {"Candidate", VALUE_TEXT}, {"Error", VALUE_TEXT},
    };
    if (!expect_filter(statement, err))
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_continue(statement, more_peers, free, xcalloc(1, sizeof(struct peer_listing)));
    return true;
}

static bool serve_peer(struct statement *statement, struct error *err)
{
    static const struct heading columns[] = {{"Status", VALUE_JSON}};
    const char *request;
    if (!expect_string(statement, "a request", &request, err) || !expect_end(statement, err))
        return false;
    char *status = failover_serve(statement_host(statement)->failover, request, statement_done,
                                  statement_defer(statement), err);
    if (!status)
        return false;
    result_begin(statement, columns, ARRAY_LEN(columns));
    result_take(statement, status);
    return true;
}

const struct command peer_commands[] = {
    {"SHOW PEERS", NULL, ACCESS_READ, false,
     "Asks the other relays of this primary what they follow and hold.", show_peers},
    {"PEER REQUEST", "'json'", ACCESS_ADMIN, false,
     "Is sent by peers, to agree on a primary. It is not meant for people.", serve_peer},
    {0},
};
