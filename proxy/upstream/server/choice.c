/* Saves the chosen primary and account, and ranks them against the config file. */
#include "proxy/upstream/server/choice.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "store/state/lmdb_env.h"
#include "store/state/state.h"

#include <errmsg.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#define CHOICE_KEY "upstream/choice"
/* A record of format 1 has no number, and ends where this one stands. Later formats only append. */
#define CHOICE_FORMAT 2

static void put_text(struct buf *out, const char *text)
{
    buf_put_u8(out, text != NULL);
    if (text)
        buf_put_lenenc_bytes(out, text, strlen(text));
}

static char *read_text(struct reader *in)
{
    return read_u8(in) ? read_lenenc_text(in) : NULL;
}

static void put_address(struct buf *out, const struct address *address)
{
    buf_put(out, address->host, strlen(address->host) + 1);
    buf_put_u16(out, address->port);
}

static void read_address(struct reader *in, struct address *address)
{
    text_copy(address->host, sizeof address->host, read_cstring(in));
    address->port = read_u16(in);
}

static void encode(const struct choice *choice, struct buf *value)
{
    buf_put_u8(value, choice->is_stopped);
    put_address(value, &choice->address);
    put_address(value, &choice->configured);
    put_text(value, choice->user);
    put_text(value, choice->password);
    buf_put_u8(value, choice->requires_tls);
    if (choice->has_configured_account) {
        buf_put_u8(value, CHOICE_FORMAT);
        buf_put(value, &choice->configured_account, sizeof choice->configured_account);
    }
}

static bool decode(struct choice *choice, const struct buf *value)
{
    struct reader in = reader_over(value->data, value->len);
    choice->is_stopped = read_u8(&in);
    read_address(&in, &choice->address);
    read_address(&in, &choice->configured);
    choice->user = read_text(&in);
    choice->password = read_text(&in);
    choice->requires_tls = read_u8(&in);
    if (in.left && read_u8(&in) >= CHOICE_FORMAT) {
        const uint8_t *digest = read_bytes(&in, sizeof choice->configured_account);
        choice->has_configured_account = !in.failed;
        if (!in.failed)
            memcpy(&choice->configured_account, digest, sizeof choice->configured_account);
    }
    return !in.failed;
}

void choice_save(const struct choice *choice, struct state *state, done_fn *done, void *arg)
{
    struct buf value = {0};
    encode(choice, &value);
    struct state_batch *batch = state_batch_new();
    state_put(batch, CHOICE_KEY, value.data, value.len);
    state_commit(state, batch, done, arg);
    buf_free(&value);
}

bool choice_load(struct choice *choice, struct state *state, struct error *err)
{
    struct buf value = {0};
    bool ok = !state_get(state, CHOICE_KEY, &value) || decode(choice, &value) ||
              fail(err, "the saved choice of primary is of another version of binrelay");
    buf_free(&value);
    return ok;
}

void choice_strip_account(struct buf *record)
{
    struct choice whole = {0};
    decode(&whole, record);
    struct choice stripped = whole;
    stripped.user = stripped.password = NULL;
    stripped.has_configured_account = false;
    record->len = 0;
    encode(&stripped, record);
    choice_free(&whole);
}

bool choice_peek(struct choice *choice, const struct config *config, struct error *err)
{
    char *folder = xasprintf("%s/state", config->data_dir);
    struct state *state = NULL;
    bool ok = !lmdb_exists(folder) ||
              ((state = state_open_read_only(folder, err)) && choice_load(choice, state, err));
    state_close(state);
    free(folder);
    struct buf ignored = {0};
    choice_yield_to_config(choice, &config->primary, &ignored);
    buf_free(&ignored);
    return ok;
}

void choice_free(struct choice *choice)
{
    free(choice->user);
    free(choice->password);
    *choice = (struct choice){0};
}

static void digest_text(const struct account_digest *digest, const char *text, uint8_t *out)
{
    EVP_MD_CTX *hash = must_exist(EVP_MD_CTX_new());
    EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    EVP_DigestUpdate(hash, digest->salt, sizeof digest->salt);
    EVP_DigestUpdate(hash, text, strlen(text));
    EVP_DigestFinal_ex(hash, out, NULL);
    EVP_MD_CTX_free(hash);
}

static void note_configured_account(struct choice *choice, const struct primary_config *config)
{
    struct account_digest *digest = &choice->configured_account;
    if (!choice->has_configured_account)
        RAND_bytes(digest->salt, sizeof digest->salt); /* any salt shows a change */
    digest_text(digest, config->user, digest->user);
    digest_text(digest, config->password, digest->password);
    choice->has_configured_account = choice->user || choice->password;
}

/* Repeating what the file says leaves it to the file, where it can be changed later. */
static void override(char **chosen, const char *given, const char *configured)
{
    if (!given)
        return;
    free(*chosen);
    *chosen = strcmp(given, configured) == 0 ? NULL : xstrdup(given);
}

void choice_change(struct choice *choice, const struct primary_config *config,
                   const struct primary_change *change)
{
    if (!choice->address.port)
        choice->address = choice->configured = config->address;
    if (change->host)
        text_copy(choice->address.host, sizeof choice->address.host, change->host);
    if (change->port)
        choice->address.port = change->port;
    override(&choice->user, change->user, config->user);
    override(&choice->password, change->password, config->password);
    note_configured_account(choice, config);
    if (change->sets_tls)
        choice->requires_tls = change->requires_tls;
}

static void forget(char **chosen)
{
    free(*chosen);
    *chosen = NULL;
}

static bool yield_account(struct choice *choice, const struct primary_config *config,
                          struct buf *report)
{
    bool was_noted = choice->has_configured_account;
    struct account_digest was = choice->configured_account;
    const struct account_digest *is = &choice->configured_account;
    note_configured_account(choice, config);
    if (!was_noted || memcmp(&was, is, sizeof was) == 0)
        return was_noted != choice->has_configured_account;

    if (memcmp(was.user, is->user, sizeof was.user) != 0) {
        forget(&choice->user);
        forget(&choice->password);
        buf_put_text(report, "primary.user and primary.password replace the account that CHANGE "
                             "MASTER chose\n");
    } else if (!choice->user) {
        forget(&choice->password);
        buf_put_text(report, "primary.password replaces the password that CHANGE MASTER chose\n");
    } else if (choice->password) {
        buf_put_text(report, "primary.password is not in use, since CHANGE MASTER has chosen "
                             "another user. To return to the file's account, give it in CHANGE "
                             "MASTER\n");
    }
    note_configured_account(choice, config);
    return true;
}

bool choice_yield_to_config(struct choice *choice, const struct primary_config *config,
                            struct buf *report)
{
    if (choice->sets_semi_sync && choice->semi_sync != config->semi_sync)
        buf_put_text(report, "primary.semi_sync replaces what SET GLOBAL chose\n");
    choice->sets_semi_sync = false;
    if (!choice->address.port || address_equal(&choice->configured, &config->address))
        return yield_account(choice, config, report);

    buf_printf(report,
               "primary.address has been changed to %s, and replaces what CHANGE MASTER "
               "chose\n",
               address_format(&config->address).text);
    bool is_stopped = choice->is_stopped;
    choice_free(choice);
    choice->is_stopped = is_stopped;
    return true;
}

bool choice_has_other_address(const struct choice *choice)
{
    return choice->address.port && !address_equal(&choice->address, &choice->configured);
}

bool choice_wants_semi_sync(const struct choice *choice, const struct primary_config *config)
{
    return choice->sets_semi_sync ? choice->semi_sync : config->semi_sync;
}

void choice_explain(const struct choice *choice, struct error *failure)
{
    int code = failure->code;
    const char *note = NULL;
    if (sql_is_unreachable(failure) && choice_has_other_address(choice))
        note = "This address was chosen by CHANGE MASTER or a promotion, in place of "
               "primary.address";
    else if (code == ERROR_ACCESS_DENIED && choice->user)
        note = "This account was chosen by CHANGE MASTER, in place of primary.user";
    else if (code == ERROR_ACCESS_DENIED && choice->password)
        note = "The password was chosen by CHANGE MASTER, in place of primary.password";
    else if (code == CR_SSL_CONNECTION_ERROR && choice->requires_tls)
        note = "CHANGE MASTER has made TLS required, with MASTER_SSL";
    if (note)
        error_set(failure, code, "%s. %s", failure->message, note);
}

struct sql_login choice_login(const struct choice *choice, const struct primary_config *config,
                              struct tls_options *tls)
{
    *tls = config->tls;
    if (choice->requires_tls)
        tls->mode = MAX(tls->mode, TLS_MODE_REQUIRED);
    return (struct sql_login){
        .address = choice->address.port ? choice->address : config->address,
        .user = choice->user ? choice->user : config->user,
        .password = choice->password ? choice->password : config->password,
        .tls = tls,
        .timeout_ms = config->connect_timeout_ms,
    };
}

struct sql_login choice_reader_login(const struct choice *choice, const struct config *config,
                                     struct tls_options *tls)
{
    struct sql_login login = choice_login(choice, &config->primary, tls);
    *tls = config->diff.tls;
    if (choice->requires_tls)
        tls->mode = MAX(tls->mode, TLS_MODE_REQUIRED);
    if (diffs_have_own_account(config)) {
        login.user = config->diff.user;
        login.password = config->diff.password;
    }
    return login;
}

struct peer *choice_connect(const struct choice *choice, const struct upstream_context *context,
                            done_fn *done, void *arg)
{
    struct tls_options tls;
    struct sql_login login = choice_login(choice, &context->config->primary, &tls);
    login.compress = context->config->primary.compress;
    return peer_open(context->loop, context->lanes->login, &login, done, arg);
}
