/*
 * Takes a client through its login:
 *
 * greeting > [TLS request > TLS] > response > [switch of method > proof] > OK or error
 *
 * The relay has the hash that caching_sha2_password's fast path needs, so no client is ever
 * asked for the password itself.
 */
#include "proxy/wire/internal.h"

#include "common/mem.h"
#include "proxy/wire/codec/handshake.h"

#include <openssl/hmac.h>
#include <openssl/ssl.h>

void login_greet(struct session *session)
{
    struct exchange *exchange = session->exchange;
    struct error err;
    if (!nonce_make(&exchange->login.nonce, &err)) {
        session_dismiss(session, &err);
        return;
    }
    enum flavour flavour = handlers_of(session)->flavour(session->listener->host.arg);
    exchange->login.method = handshake_default_method(flavour);
    handshake_put_greeting(&exchange->out, &session->sequence, flavour,
                           handlers_of(session)->version(session->listener->host.arg), session->id,
                           &exchange->login.nonce);
}

/* The handshake itself happens inside the reads that follow. */
static bool start_tls(struct session *session, struct error *err)
{
    if (session->channel.tls)
        return fail_code(err, ERROR_BAD_HANDSHAKE, "Bad handshake: TLS is already on");
    SSL *tls = must_exist(SSL_new(session->listener->tls));
    channel_use_tls(&session->channel, tls);
    SSL_set_accept_state(tls);
    session->listener->stats.tls_handshakes++;
    return SSL_set_fd(tls, session->channel.fd) || fail(err, "cannot start TLS");
}

static bool check_transport(const struct session *session, struct error *err)
{
    const struct server_tls_config *config = &listener_config(session->listener)->tls;
    const SSL *tls = session->channel.tls;
    if (!tls && config->required)
        return fail_code(err, ERROR_TLS_REQUIRED,
                         "This relay takes only connections with TLS (tls.required): turn it on in "
                         "the client, or with MASTER_SSL=1 or SOURCE_SSL=1 on a replica");
    if (tls && config->ca && !SSL_get0_peer_certificate(tls))
        return fail_code(err, ERROR_ACCESS_DENIED,
                         "Access denied: this relay asks for a client certificate (tls.ca)");
    return true;
}

/*
 * The user of the claimed name, or else a decoy: a real user, always the same for one name. An
 * unknown name thus meets the same packets and the same work as some known one.
 */
static const struct user *claimed_user(const struct session *session, bool *is_real)
{
    const struct config *config = listener_config(session->listener);
    const struct listener *listener = session->listener;
    const char *name = session->exchange->login.user;
    uint8_t digest[SHA256_SIZE] = {0};
    HMAC(EVP_sha256(), listener->decoy_key, sizeof listener->decoy_key, (const uint8_t *)name,
         strlen(name), digest, NULL);
    const struct user *decoy = &config->users.items[load_u32(digest) % config->users.count];
    const struct user *user = config_find_user(config, name);
    *is_real = user && strlen(name) <= SESSION_USER_MAX;
    return *is_real ? user : decoy;
}

static void put_success(struct session *session)
{
    struct exchange *exchange = session->exchange;
    if (exchange->login.method == AUTH_SHA2)
        handshake_put_sha2_success(&exchange->out, &session->sequence);
    packet_put_ok(&exchange->out, &session->sequence, session->status,
                  exchange->login.endorsement.text);
}

void session_finish_login(struct session *session, const struct error *failure)
{
    session_set_command(session, COMMAND_SLEEP);
    session_wake(session);
    if (failure)
        session_dismiss(session, failure);
    else
        put_success(session);
}

static void finish_login(struct session *session, const struct user *user,
                         const struct password *proven)
{
    struct login *login = &session->exchange->login;
    SSL *tls = session->channel.tls;
    uint8_t fingerprint[SHA256_SIZE];
    if (login->method != AUTH_SHA2 && tls &&
        X509_digest(SSL_get_certificate(tls), EVP_sha256(), fingerprint, NULL))
        login->endorsement = password_endorse(proven, &login->nonce, fingerprint);

    text_copy(session->user, sizeof session->user, user->name);
    session->role = user->role;
    session_begin(session);
    log_debug("connection %u is %s", session->id, session_name(session).text);
    if (proven == &user->previous)
        log_info("user '%s' has logged in from %s with its previous password", user->name,
                 session->peer.host);
    if (!user->forward.user) {
        put_success(session);
        return;
    }
    session->state = SESSION_LENT;
    handlers_of(session)->forward(session->listener->host.arg, session, &login->wishes);
}

static bool check_proof(struct session *session, const uint8_t *proof, size_t size,
                        struct error *err)
{
    const struct login *login = &session->exchange->login;
    bool is_real;
    const struct user *user = claimed_user(session, &is_real);
    const struct password *proven =
        password_proven_by(user, login->method, &login->nonce, proof, size);
    bool is_allowed = user_allows_host(user, &session->socket_peer.any);
    if (is_real && proven && !is_allowed)
        log_warning("%s is not among the hosts of user '%s'", session->peer.host, user->name);
    if (!is_real || !proven || !is_allowed)
        return fail_code(err, ERROR_ACCESS_DENIED,
                         "Access denied for user '%s'@'%s' (using password: %s)", login->user,
                         session->peer.host, size > 1 ? "YES" : "NO");
    if (!listener_admit(session, user->role, err))
        return false;
    finish_login(session, user, proven);
    return true;
}

static bool take_response(struct session *session, const uint8_t *payload, size_t size,
                          struct error *err)
{
    struct login *login = &session->exchange->login;
    struct handshake_response response;
    if (!handshake_parse_response(payload, size, &response, err))
        return false;
    if (response.is_tls_request)
        return start_tls(session, err);
    if (!check_transport(session, err))
        return false;
    text_copy(login->user, sizeof login->user, response.user);
    text_copy(session->database, sizeof session->database, response.database);
    session->compress = response.compression;
    login->wishes.capabilities = response.session_capabilities;
    login->wishes.collation = response.collation;
    text_copy(login->wishes.database, sizeof login->wishes.database, response.database);

    /*
     * The client's own choice comes first: a MariaDB replica can only do the native method, and
     * MySQL 9 only the other. One that turns down the greeting's method sends no proof yet.
     */
    bool is_real;
    enum auth_method proposed = login->method;
    login->method = auth_method_for(claimed_user(session, &is_real),
                                    response.method == AUTH_OTHER ? proposed : response.method);
    bool has_proof = response.method == login->method && login->method == proposed;
    if (has_proof || !response.can_switch_method)
        return check_proof(session, response.proof, response.proof_size, err);
    handshake_put_switch(&session->exchange->out, &session->sequence, login->method, &login->nonce);
    login->step = AWAITING_PROOF;
    return true;
}

void login_take_packet(struct session *session, const uint8_t *payload, size_t size)
{
    struct error err;
    bool ok = session->exchange->login.step == AWAITING_RESPONSE
                  ? take_response(session, payload, size, &err)
                  : check_transport(session, &err) && check_proof(session, payload, size, &err);
    if (!ok)
        session_dismiss(session, &err);
}
