/*
 * Ends a statement whose client has gone, by a KILL from a second connection of the same account.
 *
 * An id means something only on one run of one server. So the victim's connection stays open until
 * then, and the KILL is sent only if it still is, and if the second one has reached the same
 * server.
 */
#include "proxy/forward/private.h"

#include "common/lane.h"
#include "common/mem.h"

#include <event2/event.h>
#include <inttypes.h>

/* How long the relay's stop waits for all kills together. */
#define STOP_MS 1000
#define STOP_THREADS 4

struct kill {
    struct forwards *forwards;
    struct primary_session victim;
    struct sql_client *killer;
    LIST_ENTRY(kill) link;
};

static uint64_t victim_id(const struct kill *kill)
{
    return sql_client_peer(kill->victim.client)->connection_id;
}

static uint64_t timeout_ms(const struct kill *kill)
{
    return (*kill->forwards->host.config)->primary.connect_timeout_ms;
}

static void finish(void *arg, const struct error *failure)
{
    struct kill *kill = arg;
    if (failure && failure->code != ERROR_NO_SUCH_THREAD) {
        kill->forwards->stats.failed_kills++;
        log_warning("cannot kill connection %" PRIu64 " on %s, whose client has gone, so its "
                    "statement may run to its end: %s",
                    victim_id(kill), address_format(&kill->victim.origin.address).text,
                    failure->message);
    } else {
        kill->forwards->stats.kills++;
    }
    LIST_REMOVE(kill, link);
    sql_client_close(kill->killer);
    primary_session_close(&kill->victim);
    free(kill);
}

/* A server that has restarted counts its ids from the start again. */
static bool is_victims_server(const struct kill *kill, const struct sql_result *result)
{
    return primary_session_has_server_id(&kill->victim, result) &&
           sql_client_peer(kill->killer)->connection_id > victim_id(kill);
}

static void on_server_id(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct kill *kill = arg;
    bool has_ended = channel_has_hung_up(&kill->victim.channel);
    if (failure || has_ended) {
        finish(kill, has_ended ? NULL : failure);
    } else if (!is_victims_server(kill, result)) {
        finish(kill, &(struct error){.message = ANOTHER_SERVER});
    } else {
        char *statement = xasprintf("KILL CONNECTION %" PRIu64, victim_id(kill));
        sql_query(kill->killer, statement, timeout_ms(kill), NULL, finish, kill);
        free(statement);
    }
}

static void on_login(void *arg, const struct error *failure)
{
    struct kill *kill = arg;
    if (failure)
        finish(kill, failure);
    else
        sql_fetch(kill->killer, SERVER_ID_QUERY, timeout_ms(kill), on_server_id, kill);
}

static void log_in(struct kill *kill, struct lane *lane)
{
    struct tls_options tls;
    struct sql_login login = primary_session_login(&kill->forwards->host, &kill->victim, &tls);
    sql_client_close(kill->killer);
    kill->killer = sql_client_open(lane_loop(lane), lane, &login, on_login, kill);
}

void kills_add(struct forwards *forwards, struct primary_session victim)
{
    struct kill *kill = xmalloc(sizeof *kill);
    *kill = (struct kill){.forwards = forwards, .victim = victim};
    LIST_INSERT_HEAD(&forwards->kills, kill, link);
    log_in(kill, forwards->lane);
}

/* The kills begin again on a loop of their own, so that no other part of the relay gets a turn. */
void kills_finish(struct forwards *forwards)
{
    if (LIST_EMPTY(&forwards->kills))
        return;
    struct error err = {.message = "the relay is stopping"};
    struct event_base *loop = must_exist(event_base_new());
    struct lane *lane = lane_new(loop, "kill", STOP_THREADS, &err);
    for (struct kill *kill = LIST_FIRST(&forwards->kills); lane && kill;
         kill = LIST_NEXT(kill, link))
        log_in(kill, lane);
    event_base_loopexit(loop, &(struct timeval){STOP_MS / 1000, 0});
    while (lane && !LIST_EMPTY(&forwards->kills) && !event_base_got_exit(loop))
        event_base_loop(loop, EVLOOP_ONCE);
    for (struct kill *kill = LIST_FIRST(&forwards->kills), *next; kill; kill = next) {
        next = LIST_NEXT(kill, link);
        finish(kill, &err);
    }
    lane_free(lane);
    event_base_free(loop);
}
