/* Carries a request to a peer as the statement PEER REQUEST, or hands it to this relay. */
#include "proxy/failover/relay_client.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>

struct relay_client {
    struct failover *failover;
    struct address address; /* a port of 0 for this relay */
    struct relay_status status;

    struct peer_request request;
    done_fn *done;
    void *arg;

    struct sql_client *sql;
    uint64_t retry_until_ms; /* the connection is an old one, which a restart may have closed */

    struct event *next_turn;
    struct jobs jobs;
};

static void obey(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct relay_client *client = arg;
    struct error err;
    if (!member_obey(client->failover, &client->request, &err)) {
        client->done(client->arg, &err);
        return;
    }
    member_describe(client->failover, &client->status);
    if (request_needs_save(&client->request))
        jobs_add(&client->jobs, member_save(client->failover, client->done, client->arg));
    else
        client->done(client->arg, NULL);
}

static uint64_t timeout_of(const struct relay_client *client)
{
    return failover_config(client->failover)->peers.timeout_ms;
}

static void log_in(struct relay_client *client);

static void give_up(struct relay_client *client, const struct error *failure)
{
    struct error err = *failure;
    sql_client_close(client->sql);
    client->sql = NULL;
    if (sql_is_connection_failure(&err) && steady_ms() < client->retry_until_ms)
        log_in(client); /* every request may be repeated */
    else
        client->done(client->arg, &err);
}

static void on_answer(void *arg, const struct sql_result *result, const struct error *failure)
{
    struct relay_client *client = arg;
    const char *text = result ? sql_value(result, 0, 0) : NULL;
    struct relay_status fresh = {0};
    struct error err;
    if (failure && failure->code == ERROR_SYNTAX) {
        error_set(&err, failure->code, "it is no binrelay, or one that is too old to be a peer");
        give_up(client, &err);
    } else if (failure) {
        give_up(client, failure);
    } else if (!relay_status_parse(text ? text : "", &fresh, &err)) {
        relay_status_clear(&fresh);
        error_wrap(&err, "cannot read its status");
        give_up(client, &err);
    } else {
        relay_status_clear(&client->status);
        client->status = fresh;
        client->done(client->arg, NULL);
    }
}

static void send_request(struct relay_client *client)
{
    char *request = peer_request_format(&client->request);
    struct buf sql = {0};
    buf_put_text(&sql, "PEER REQUEST ");
    sql_put_string(&sql, request);
    sql_fetch(client->sql, buf_text(&sql), timeout_of(client), on_answer, client);
    buf_free(&sql);
    free(request);
}

static void on_login(void *arg, const struct error *failure)
{
    if (failure)
        give_up(arg, failure);
    else
        send_request(arg);
}

static void log_in(struct relay_client *client)
{
    const struct failover_host *host = &client->failover->host;
    const struct peers_config *config = &(*host->config)->peers;
    /* A reload may have taken the account away while a round runs. */
    struct sql_login login = {.address = client->address,
                              .user = config->user ? config->user : "",
                              .password = config->password ? config->password : "",
                              .tls = &config->tls,
                              .timeout_ms = config->timeout_ms};
    client->retry_until_ms = 0;
    client->sql = sql_client_open(host->loop, host->login_lane, &login, on_login, client);
}

void relay_client_ask(struct relay_client *client, const struct peer_request *request,
                      done_fn *done, void *arg)
{
    client->request = *request;
    client->done = done;
    client->arg = arg;
    if (!client->address.port) {
        timer_start(client->next_turn, 0);
    } else if (client->sql) {
        client->retry_until_ms = steady_ms() + timeout_of(client) / 2;
        send_request(client);
    } else {
        log_in(client);
    }
}

const struct relay_status *relay_client_status(const struct relay_client *client)
{
    return &client->status;
}

struct relay_client *relay_client_new(struct failover *failover, const struct address *address)
{
    struct relay_client *client = xcalloc(1, sizeof *client);
    client->failover = failover;
    if (address)
        client->address = *address;
    client->next_turn = must_exist(evtimer_new(failover->host.loop, obey, client));
    return client;
}

void relay_client_free(struct relay_client *client)
{
    if (!client)
        return;
    jobs_cancel(&client->jobs);
    sql_client_close(client->sql);
    event_free(client->next_turn);
    relay_status_clear(&client->status);
    free(client);
}
