/*
 * One forward's login and its end. A forward belongs to one connection to one primary: nothing
 * reconnects and nothing is sent twice. If that connection may not go on, the client's is closed
 * without an error packet, which is the one signal that every driver takes for a lost connection.
 */
#include "proxy/forward/private.h"

#include "common/clock.h"
#include "common/job.h"
#include "common/mem.h"
#include "proxy/upstream/upstream.h"
#include "store/store.h"

#include <errmsg.h>
#include <event2/event.h>
#include <inttypes.h>
#include <string.h>

/* A session that began without the primary has this long to start its dump, if the primary is back.
 */
#define ALONE_GRACE_MS 2000
/* A login gets no longer while the link fails, since the primary is then most likely down. */
#define DOUBTFUL_LOGIN_MS 1000

/* Which server */

/* The timeline whose server the relay takes for the primary, or NULL while that is in doubt. */
static const struct timeline *primary_timeline(const struct forward_host *host,
                                               const struct upstream_status *link)
{
    const struct timeline *current = store_current(host->store);
    bool is_settled = current && !link->is_refused && !(*host->config)->archive.read_only &&
                      address_equal(&current->origin.address, &link->address);
    return is_settled ? current : NULL;
}

struct sql_login primary_session_login(const struct forward_host *host,
                                       const struct primary_session *primary,
                                       struct tls_options *tls)
{
    struct sql_login login = upstream_login(host->upstream, tls);
    login.address = primary->origin.address;
    login.user = primary->user;
    login.password = primary->password;
    return login;
}

bool primary_session_has_server_id(const struct primary_session *primary,
                                   const struct sql_result *result)
{
    uint64_t server_id;
    return sql_parse_uint(sql_value(result, 0, 0), &server_id) &&
           server_id == primary->origin.server_id;
}

void primary_session_close(struct primary_session *primary)
{
    sql_client_close(primary->client);
    free(primary->user);
    free(primary->password);
    *primary = (struct primary_session){0};
}

/* The login */

static bool says_primary_is_away(const struct error *failure)
{
    return sql_is_unreachable(failure) || failure->code == CR_SERVER_LOST ||
           failure->code == ERROR_SERVER_SHUTDOWN;
}

static void go_on_alone(struct forward *forward, const char *why)
{
    log_info("the relay answers %s itself, as it cannot forward to the primary: %s",
             session_name(forward->session).text, why);
    forward->state = FORWARD_ALONE;
    forward->started_at_ms = steady_ms();
    session_finish_login(forward->session, NULL);
}

static void refuse_login(struct forward *forward, struct error failure)
{
    struct session *session = forward->session;
    /* A client takes the codes of its own library for a broken packet. */
    if (!failure.code || sql_is_connection_failure(&failure))
        failure.code = ERROR_FOREIGN_SERVER_AWAY;
    error_wrap(&failure, "the relay cannot log in to the primary for user '%s'", session->user);
    forward_end(session);
    session_finish_login(session, &failure);
}

static void fail_login(struct forward *forward, const struct error *failure)
{
    forward->forwards->stats.failed_logins++;
    sql_client_close(forward->primary.client);
    forward->primary.client = NULL;
    if (says_primary_is_away(failure))
        go_on_alone(forward, failure->message);
    else
        refuse_login(forward, *failure);
}

static void finish_login(struct forward *forward)
{
    struct primary_session *primary = &forward->primary;
    struct error err;
    if (!sql_client_take_channel(primary->client, &primary->channel, &err)) {
        fail_login(forward, &err);
        return;
    }
    const struct sql_peer *peer = sql_client_peer(primary->client);
    forward->forwards->stats.logins++;
    forward->dialect = token_dialect_of(peer->flavour, peer->version);
    forward->session->status = forward->conversation.status = peer->status;
    forward->state = FORWARD_RESTING;
    pump_start(forward);
    session_finish_login(forward->session, NULL);
}

/* An address may have moved to a server that the link has not yet judged. */
static void on_server_id(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct forward *forward = arg;
    if (failure)
        fail_login(forward, failure);
    else if (!primary_session_has_server_id(&forward->primary, result))
        fail_login(forward, &(struct error){CR_CONN_HOST_ERROR, .message = ANOTHER_SERVER});
    else
        finish_login(forward);
}

/* The client waits meanwhile, and should still get in if the primary does not answer. */
static uint64_t login_timeout_ms(const struct forward_host *host)
{
    const struct config *config = *host->config;
    struct upstream_status link = upstream_status(host->upstream);
    uint64_t timeout_ms =
        MIN(config->primary.connect_timeout_ms, config->limits.login_timeout_ms / 2);
    return link.last_errno && !link.is_mirroring ? MIN(timeout_ms, DOUBTFUL_LOGIN_MS) : timeout_ms;
}

static void on_login(void *arg, const struct error *failure)
{
    struct forward *forward = arg;
    if (failure)
        fail_login(forward, failure);
    else if (forward->primary.origin.is_relay) /* which has checked its own primary */
        finish_login(forward);
    else
        sql_fetch(forward->primary.client, SERVER_ID_QUERY,
                  login_timeout_ms(&forward->forwards->host), on_server_id, forward);
}

static void log_in(struct forward *forward, const struct login_wishes *wishes)
{
    struct forwards *forwards = forward->forwards;
    struct tls_options tls;
    struct sql_login login = primary_session_login(&forwards->host, &forward->primary, &tls);
    login.wishes = wishes;
    login.timeout_ms = login_timeout_ms(&forwards->host);
    forward->primary.client =
        sql_client_open(forwards->host.loop, forwards->lane, &login, on_login, forward);
}

void forward_start(struct forwards *forwards, struct session *session,
                   const struct login_wishes *wishes)
{
    const struct user *user = config_find_user(*forwards->host.config, session->user);
    struct forward *forward = session->forward = xmalloc(sizeof *forward);
    *forward = (struct forward){
        .forwards = forwards,
        .session = session,
        .primary = {.user = xstrdup(user->forward.user),
                    .password = xstrdup(user->forward.password)},
    };
    struct upstream_status link = upstream_status(forwards->host.upstream);
    const struct timeline *timeline = primary_timeline(&forwards->host, &link);
    struct error err;
    if (!forwards_add(forwards, forward, &err)) {
        refuse_login(forward, err);
    } else if (!timeline) {
        go_on_alone(forward, link.last_errno ? link.last_error : "the relay has not reached it");
    } else {
        forward->primary.origin = timeline->origin;
        forward->primary.timeline = timeline->number;
        log_in(forward, wishes);
    }
}

bool forward_borrows(struct session *session)
{
    if (session->forward->state == FORWARD_ALONE)
        return false;
    pump_resume(session->forward);
    return true;
}

/* The end */

static const char *passed_deadline(const struct forward *forward, const struct config *config)
{
    uint64_t quiet_ms = steady_ms() - forward->moved_at_ms;
    if (forward->unsent.len)
        return quiet_ms >= config->limits.write_timeout_ms ? "limits.write_timeout has passed"
                                                           : NULL;
    bool awaits_client = forward->conversation.phase == CONVERSATION_IDLE ||
                         conversation_awaits_client(&forward->conversation);
    return awaits_client && quiet_ms >= config->limits.idle_timeout_ms
               ? "limits.idle_timeout has passed"
               : NULL;
}

/* Takes over a password that a reload has changed, for a KILL. False if the account has changed. */
static bool follow_account(struct primary_session *primary, const struct user *user)
{
    if (!user || !user->forward.user || strcmp(user->forward.user, primary->user) != 0)
        return false;
    if (strcmp(user->forward.password, primary->password) != 0) {
        free(primary->password);
        primary->password = xstrdup(user->forward.password);
    }
    return true;
}

/* In these states nothing reads the client's socket. */
static bool has_left_unnoticed(const struct forward *forward)
{
    bool is_unread = forward->state == FORWARD_CONNECTING || forward->state == FORWARD_PREPARING ||
                     (forward->requests.len >= FORWARD_REQUESTS_MAX &&
                      forward->conversation.phase != CONVERSATION_IDLE);
    return is_unread && channel_has_hung_up(&forward->session->channel);
}

/* Why the session may not go on, or NULL. */
static const char *find_objection(struct forward *forward)
{
    const struct forward_host *host = &forward->forwards->host;
    if (!follow_account(&forward->primary, config_find_user(*host->config, forward->session->user)))
        return "its user is no longer forwarded under that account";
    if (has_left_unnoticed(forward))
        return "the client has left";

    struct upstream_status link = upstream_status(host->upstream);
    const struct timeline *timeline = primary_timeline(host, &link);
    if (forward->state == FORWARD_ALONE) {
        bool is_due = steady_ms() - forward->started_at_ms >= ALONE_GRACE_MS;
        return timeline && link.is_mirroring && is_due
                   ? "the primary is back, and a new connection will be forwarded"
                   : NULL;
    }
    if (!timeline || timeline->number != forward->primary.timeline ||
        !address_equal(&timeline->origin.address, &forward->primary.origin.address))
        return "the relay has left the primary that it was forwarded to";
    return forward->state == FORWARD_PASSING ? passed_deadline(forward, *host->config) : NULL;
}

bool forward_review(struct forward *forward)
{
    const char *objection = find_objection(forward);
    if (objection)
        forward_close(forward, objection);
    return !objection;
}

void forward_close(struct forward *forward, const char *reason)
{
    log_info("closing the connection of %s: %s", session_name(forward->session).text, reason);
    session_close(forward->session, reason);
}

void forward_lose_primary(struct forward *forward, const struct error *cause)
{
    struct error err = *cause;
    error_wrap(&err, "its connection to the primary has ended");
    forward->is_primary_lost = true;
    forward_close(forward, err.message);
}

static void release_forward(void *arg)
{
    struct forward *forward = arg;
    buf_free(&forward->requests);
    buf_free(&forward->unsent);
    buf_free(&forward->answer);
    free(forward);
}

/* A server notices a closed socket only when it next uses it. Until then a statement runs on. */
static void leave_primary(struct forward *forward)
{
    struct primary_session *primary = &forward->primary;
    bool is_passing = forward->state == FORWARD_PASSING || forward->state == FORWARD_RESTING;
    bool is_usable =
        is_passing && !forward->is_primary_lost && forward->conversation.phase != CONVERSATION_OVER;
    bool is_idle =
        conversation_has_reached(&forward->conversation, CONVERSATION_IDLE) && !forward->cleared;
    /* A relay above this one does its own killing. */
    if (is_usable && !is_idle && !primary->origin.is_relay) {
        kills_add(forward->forwards, *primary);
        return;
    }
    if (is_usable && is_idle)
        sql_client_return_channel(primary->client);
    primary_session_close(primary);
}

void forward_end(struct session *session)
{
    struct forward *forward = session->forward;
    if (!forward)
        return;
    session->forward = NULL;
    LIST_REMOVE(forward, link);
    pump_free(forward);
    if (forward->catch_up)
        event_free(forward->catch_up);
    leave_primary(forward);
    free_later(forward->forwards->host.loop, NULL, release_forward, forward);
}

/* Facts */

char *forward_describe(const struct forward *forward)
{
    if (forward->state == FORWARD_CONNECTING)
        return xstrdup("connecting to the primary");
    if (forward->state == FORWARD_ALONE)
        return xstrdup("not forwarded: the primary was away");
    return xasprintf("forwarded as connection %" PRIu64,
                     sql_client_peer(forward->primary.client)->connection_id);
}

void forward_explain(const struct forward *forward, struct error *failure)
{
    bool needs_primary = failure->code == ERROR_SYNTAX || failure->code == ERROR_NO_SUCH_TABLE ||
                         failure->code == ERROR_NO_SUCH_FUNCTION ||
                         failure->code == ERROR_NOT_SUPPORTED;
    if (forward && forward->state == FORWARD_ALONE && needs_primary)
        error_set(failure, ERROR_FOREIGN_SERVER_AWAY,
                  "The primary was away when this connection began, and the relay cannot answer "
                  "this statement itself; connect again later");
}
