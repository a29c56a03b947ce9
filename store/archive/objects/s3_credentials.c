/* Keeps the key for S3, and renews it by the configured command before it expires. */
#include "store/archive/objects/s3_credentials.h"

#include "common/clock.h"
#include "common/lane.h"
#include "common/mem.h"
#include "config/config.h"
#include "store/archive/objects/shell_command.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>
#include <time.h>

/* AWS's own clients renew this long before the end. */
#define RENEW_EARLY_S 900
/* How long a command that has failed is left alone. */
#define RERUN_AFTER_MS 2000

struct s3_credentials {
    struct lane *lane;
    void (*on_renewed)(void *arg);
    void *arg;

    const char *origin;
    char *command;        /* or NULL */
    struct s3_key key;    /* its id is NULL if there is none */
    struct error failure; /* why there is none */
    uint64_t got_at_ms;   /* on the steady clock, as is the next */
    uint64_t next_run_ms; /* the earliest */
    int64_t renew_at;     /* seconds since 1970, or 0 for never */

    struct jobs renewal;
    struct shell_command run; /* the worker's, during a renewal */
};

/* Keys */

void s3_key_free(struct s3_key *key)
{
    free(key->id);
    free(key->secret);
    free(key->token);
    *key = (struct s3_key){0};
}

/* The id and the token go into headers, where a line break would begin another header. */
static bool is_one_word(const char *text)
{
    while (isgraph((unsigned char)*text))
        text++;
    return !*text;
}

static bool fill_key(struct s3_key *key, const char *id, const char *secret, const char *token,
                     struct error *err)
{
    if (!is_one_word(id) || (token && !is_one_word(token)))
        return fail(err, "the key's id or its session token holds a space or a line break");
    *key = (struct s3_key){.id = xstrdup(id),
                           .secret = xstrdup(secret),
                           .token = token && *token ? xstrdup(token) : NULL};
    return true;
}

/* RFC 3339, as in 2026-01-31T23:59:59.5+01:00. */
static bool parse_expiry(const char *text, int64_t *seconds)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (rest && *rest)
        rest = strptime(rest, "%z", &parts);
    long ahead_of_utc = parts.tm_gmtoff;
    *seconds = timegm(&parts) - ahead_of_utc;
    return rest && !*rest && *seconds > 0;
}

bool s3_key_parse(const void *bytes, size_t size, struct s3_key *key, struct error *err)
{
    json_t *root = size ? json_loadb(bytes, size, 0, NULL) : NULL;
    const char *id = json_string_value(json_object_get(root, "AccessKeyId"));
    const char *secret = json_string_value(json_object_get(root, "SecretAccessKey"));
    const char *token = json_string_value(json_object_get(root, "SessionToken"));
    const json_t *expiry = json_object_get(root, "Expiration");
    int64_t expires_at = 0;
    bool ok;
    if (!id || !*id || !secret || !*secret)
        ok = fail(err, "its output is no JSON object with an AccessKeyId and a SecretAccessKey");
    else if (expiry && !json_is_null(expiry) &&
             !(json_is_string(expiry) && parse_expiry(json_string_value(expiry), &expires_at)))
        ok = fail(err, "the Expiration in its output is no time such as 2026-01-31T23:59:59Z");
    else
        ok = fill_key(key, id, secret, token, err);
    if (ok)
        key->expires_at = expires_at;
    json_decref(root);
    return ok;
}

/* Sources */

static void take_fixed_key(struct s3_credentials *credentials, const char *id, const char *secret,
                           const char *token)
{
    struct error *failure = &credentials->failure;
    if (!id || !*id || !secret || !*secret)
        error_set(failure, 0,
                  "there are no credentials: set archive.access_key_id and secret_access_key, or "
                  "archive.credentials_command, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    else if (!fill_key(&credentials->key, id, secret, token, failure))
        error_wrap(failure, "%s", credentials->origin);
}

void s3_credentials_reconfigure(struct s3_credentials *credentials,
                                const struct archive_config *config)
{
    const char *command = config->credentials_command;
    if (command && credentials->command && strcmp(command, credentials->command) == 0)
        return;
    s3_key_free(&credentials->key);
    free(credentials->command);
    credentials->command = command ? xstrdup(command) : NULL;
    credentials->next_run_ms = 0;
    if (command) {
        credentials->origin = "archive.credentials_command";
    } else if (config->access_key_id) {
        credentials->origin = "the configuration";
        take_fixed_key(credentials, config->access_key_id, config->secret_access_key,
                       config->session_token);
    } else {
        credentials->origin = "the AWS_* variables";
        take_fixed_key(credentials, getenv("AWS_ACCESS_KEY_ID"), getenv("AWS_SECRET_ACCESS_KEY"),
                       getenv("AWS_SESSION_TOKEN"));
    }
}

struct s3_credentials *s3_credentials_new(struct lane *lane, const struct archive_config *config,
                                          void (*on_renewed)(void *arg), void *arg)
{
    struct s3_credentials *credentials = xmalloc(sizeof *credentials);
    *credentials = (struct s3_credentials){.lane = lane, .on_renewed = on_renewed, .arg = arg};
    s3_credentials_reconfigure(credentials, config);
    return credentials;
}

void s3_credentials_interrupt(struct s3_credentials *credentials)
{
    jobs_cancel(&credentials->renewal);
    credentials->run.is_interrupted = true;
}

void s3_credentials_free(struct s3_credentials *credentials)
{
    s3_key_free(&credentials->key);
    free(credentials->command);
    free(credentials->run.line);
    buf_free(&credentials->run.output);
    free(credentials);
}

/* Renewal */

static void run_command(void *arg)
{
    shell_command_run(&((struct s3_credentials *)arg)->run);
}

/* After a failure the old key stays, for as long as it is valid. */
static bool take_output(struct s3_credentials *credentials, struct error *err)
{
    struct shell_command *run = &credentials->run;
    struct s3_key key;
    if (!run->has_succeeded)
        return fail(err, "%s", run->failure.message);
    if (!s3_key_parse(run->output.data, run->output.len, &key, err))
        return false;
    int64_t now = wall_ms() / 1000;
    if (key.expires_at && key.expires_at <= now) {
        error_set(err, 0, "it gives a key that expired at %s UTC: check it, and this host's clock",
                  utc_format(key.expires_at).text);
        s3_key_free(&key);
        return false;
    }
    s3_key_free(&credentials->key);
    credentials->key = key;
    credentials->got_at_ms = steady_ms();
    credentials->renew_at =
        key.expires_at ? key.expires_at - MIN(RENEW_EARLY_S, (key.expires_at - now) / 2) : 0;
    return true;
}

static void on_command_run(void *arg)
{
    struct s3_credentials *credentials = arg;
    struct shell_command *run = &credentials->run;
    if (credentials->command && strcmp(credentials->command, run->line) == 0) {
        bool ok = take_output(credentials, &credentials->failure);
        if (!ok)
            error_wrap(&credentials->failure, "archive.credentials_command has failed");
        credentials->next_run_ms = ok ? 0 : steady_ms() + RERUN_AFTER_MS;
    }
    free(run->line);
    run->line = NULL;
    buf_free(&run->output);
    credentials->on_renewed(credentials->arg);
}

static void renew(struct s3_credentials *credentials)
{
    if (jobs_are_pending(&credentials->renewal) || steady_ms() < credentials->next_run_ms)
        return;
    credentials->run.line = xstrdup(credentials->command);
    jobs_add(&credentials->renewal,
             lane_submit(credentials->lane, run_command, on_command_run, credentials));
}

enum credentials_state s3_credentials_get(struct s3_credentials *credentials,
                                          const struct s3_key **key, struct error *err)
{
    int64_t now = wall_ms() / 1000;
    if (credentials->key.expires_at && credentials->key.expires_at <= now)
        s3_key_free(&credentials->key);
    bool is_due = credentials->renew_at && credentials->renew_at <= now;
    if (credentials->command && (!credentials->key.id || is_due))
        renew(credentials);
    *key = &credentials->key;
    if (credentials->key.id)
        return CREDENTIALS_READY;
    if (jobs_are_pending(&credentials->renewal))
        return CREDENTIALS_PENDING;
    *err = credentials->failure;
    return CREDENTIALS_FAILED;
}

bool s3_credentials_refused(struct s3_credentials *credentials, uint64_t signed_at_ms)
{
    if (!credentials->command)
        return false;
    if (signed_at_ms >= credentials->got_at_ms)
        s3_key_free(&credentials->key);
    return true;
}

const char *s3_credentials_origin(const struct s3_credentials *credentials)
{
    return credentials->origin;
}

bool s3_credentials_appear_in(const struct s3_credentials *credentials, const char *text)
{
    const struct s3_key *key = &credentials->key;
    return (key->secret && strstr(text, key->secret)) || (key->token && strstr(text, key->token));
}
