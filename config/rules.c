/* Checks the rules that concern several keys, and fills the defaults that depend on other keys. */
#include "config/option.h"

#include "config/diff_options.h"

#include "common/mem.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool finish_password(const struct record_reader *reader, const char *key,
                            struct password *password, struct error *err)
{
    const struct user *user = reader->record;
    if (password->text && password_has_hash(password))
        return fail_key(reader, key, err, "the user '%s' has both a %s and a hash: keep one",
                        user->name, key);
    if (password->text)
        password_compute_hashes(password);
    return true;
}

bool finish_user(const struct record_reader *reader, struct error *err)
{
    struct user *user = reader->record;
    if (config_find_user(reader->loader->config, user->name) != user)
        return fail_key(reader, "name", err, "the user '%s' is repeated: keep one entry",
                        user->name);
    if (!finish_password(reader, "password", &user->password, err) ||
        !finish_password(reader, "previous_password", &user->previous, err))
        return false;
    if (!password_has_hash(&user->password))
        return fail_key(reader, "password", err,
                        "the user '%s' has no password: give password, password_file, "
                        "password_env, native_hash or sha2_hash",
                        user->name);
    /* The relay chooses the method before it knows which password the client has. */
    if (!user_has_native_hashes(user) && !user_has_sha2_hashes(user))
        return fail_key(reader, "name", err,
                        "the user '%s' has one kind of hash for its password and the other for its "
                        "previous password: give the same kind for both",
                        user->name);
    if (user->max_rate && user->max_rate < KIB)
        return fail_key(reader, "max_rate", err,
                        "%smax_rate is too little: the least is 1KiB a second, and 0 is no limit",
                        reader->prefix);
    if (line_of_key(reader, "hosts") && !user->hosts.count)
        return fail_key(reader, "hosts", err,
                        "%shosts is empty: list ranges, or remove it to allow any host",
                        reader->prefix);
    /* While the primary is away, a SHUTDOWN or a PURGE meant for it would hit the relay. */
    if (user->forward.user && user->role == ROLE_ADMIN)
        return fail_key(reader, "role", err,
                        "the user '%s' has forward, so it cannot be an admin of the relay: give it "
                        "the role replica, and administer as another user",
                        user->name);
    return check_pair(reader, "forward.user", "forward.password", err);
}

static bool check_targets(const struct record_reader *reader, const char *key,
                          const struct addresses *targets, struct error *err)
{
    for (size_t i = 0; i < targets->count; i++) {
        if (!targets->items[i].port && targets->count > 1)
            return fail_key(reader, key, err, "%s%s: write either all or addresses", reader->prefix,
                            key);
    }
    return true;
}

bool finish_schedule(const struct record_reader *reader, struct error *err)
{
    if (!line_of_key(reader, "at") == !line_of_key(reader, "every"))
        return fail_key(reader, "every", err, "a schedule needs either 'at' or 'every'");
    return check_targets(reader, "targets", &((struct schedule *)reader->record)->targets, err);
}

static bool finish_watch(const struct record_reader *reader, struct error *err)
{
    static const char *const others[] = {"diff.watch.tables", "diff.watch.every",
                                         "diff.watch.sweep", "diff.watch.with"};
    struct watch_config *watch = &((struct config *)reader->record)->diff.watch;
    for (size_t i = 0; i < ARRAY_LEN(others); i++) {
        if (!watch->targets.count && line_of_key(reader, others[i]))
            return fail_key(reader, others[i], err,
                            "%s needs diff.watch.targets: write all or addresses", others[i]);
    }
    struct diff_options options = diff_options_default();
    bool are_valid = diff_options_fill(&options, &watch->tables, &watch->with, err);
    bool would_end = options.row_limit || options.max_duration_ms || options.changed_since;
    diff_options_free(&options);
    if (!are_valid || would_end)
        return fail_key(reader, "diff.watch.with", err, "diff.watch: %s",
                        are_valid ? "row_limit, max_duration and changed_since are for a diff "
                                    "that ends, and the watch does not"
                                  : "it has too many tables or options");
    return check_targets(reader, "diff.watch.targets", &watch->targets, err);
}

bool check_pair(const struct record_reader *reader, const char *first, const char *second,
                struct error *err)
{
    bool has_first = line_of_key(reader, first);
    if (has_first == (line_of_key(reader, second) != 0))
        return true;
    const char *given = has_first ? first : second;
    return fail_key(reader, given, err, "%s needs %s too", given, has_first ? second : first);
}

static bool check_web(const struct record_reader *reader, struct error *err)
{
    const struct config *config = reader->record;
    if (address_equal(&config->web.listen, &config->metrics.listen))
        return fail_key(reader, "web.listen", err,
                        "web.listen is also metrics.listen: give it a port of its own");
    if (config->tls.required && !config->web.tls)
        return fail_key(reader, "web.listen", err,
                        "tls.required forbids a login without TLS: set web.tls to true");
    return true;
}

static bool check_listeners(const struct record_reader *reader, struct error *err)
{
    const struct config *config = reader->record;
    const struct addresses *listen = &config->listen;
    if (!listen->count)
        return fail_key(reader, "listen", err, "listen is empty: give an address, or remove it");
    for (size_t i = 0; i < listen->count; i++) {
        const struct address *address = &listen->items[i];
        for (size_t k = 0; k < i; k++) {
            if (address_equal(address, &listen->items[k]))
                return fail_key(reader, "listen", err, "listen names %s twice",
                                address_format(address).text);
        }
        if (address_equal(address, &config->metrics.listen))
            return fail_key(reader, "metrics.listen", err,
                            "metrics.listen is also in listen: give it a port of its own");
        if (address_equal(address, &config->web.listen))
            return fail_key(reader, "web.listen", err,
                            "web.listen is also in listen: give it a port of its own");
        if (address_equal(address, &config->primary.address))
            return fail_key(reader, "primary.address", err,
                            "primary.address is the relay's own, in listen: name the primary");
    }
    return !config->web.listen.port || check_web(reader, err);
}

/* If the file sets only one bound, the default of the other moves so that they stay in order. */
static bool order_retry_bounds(const struct record_reader *reader, struct error *err)
{
    struct primary_config *primary = &((struct config *)reader->record)->primary;
    if (primary->retry_min_ms <= primary->retry_max_ms)
        return true;
    if (!line_of_key(reader, "primary.retry_min"))
        primary->retry_min_ms = primary->retry_max_ms;
    else if (!line_of_key(reader, "primary.retry_max"))
        primary->retry_max_ms = primary->retry_min_ms;
    else
        return fail_key(reader, "primary.retry_max", err,
                        "primary.retry_max is less than primary.retry_min");
    return true;
}

static bool inherit_diff_password(const struct record_reader *reader, struct error *err)
{
    struct config *config = reader->record;
    if (config->diff.password)
        return true;
    if (strcmp(config->diff.user, config->primary.user) != 0)
        return fail_key(reader, "diff.user", err,
                        "diff.user needs diff.password, password_file or password_env");
    config->diff.password = xstrdup(config->primary.password);
    return true;
}

static bool check_failover(const struct record_reader *reader, struct error *err)
{
    const struct peers_config *peers = &((const struct config *)reader->record)->peers;
    if (peers->addresses.count && !peers->user)
        return fail_key(reader, "peers.addresses", err, "peers.addresses needs peers.user too");
    for (size_t i = 0; i < peers->addresses.count; i++) {
        for (size_t k = 0; k < i; k++) {
            if (address_equal(&peers->addresses.items[i], &peers->addresses.items[k]))
                return fail_key(reader, "peers.addresses", err, "peers.addresses names %s twice",
                                address_format(&peers->addresses.items[i]).text);
        }
    }
    return check_pair(reader, "peers.user", "peers.password", err) &&
           check_pair(reader, "peers.tls.cert", "peers.tls.key", err) &&
           check_pair(reader, "failover.user", "failover.password", err) &&
           check_pair(reader, "failover.replica.user", "failover.replica.password", err);
}

bool diffs_have_own_account(const struct config *config)
{
    return strcmp(config->diff.user, config->primary.user) != 0 ||
           strcmp(config->diff.password, config->primary.password) != 0;
}

bool finish_config(const struct record_reader *reader, struct error *err)
{
    struct config *config = reader->record;
    if (!config->users.count)
        return fail_key(reader, "users", err, "users is empty: nobody could log in");
    if (!check_listeners(reader, err) || !check_failover(reader, err))
        return false;
    if (!config->report_address.port) {
        if (gethostname(config->report_address.host, HOST_MAX) != 0)
            return fail_key(reader, "report_address", err,
                            "this host has no name: set report_address");
        config->report_address.port = config->listen.items[0].port;
    }
    return check_pair(reader, "tls.cert", "tls.key", err) &&
           check_pair(reader, "primary.tls.cert", "primary.tls.key", err) &&
           check_pair(reader, "diff.tls.cert", "diff.tls.key", err) &&
           check_pair(reader, "diff.repair.user", "diff.repair.password", err) &&
           finish_archive(reader, err) && order_retry_bounds(reader, err) &&
           finish_watch(reader, err) && inherit_diff_password(reader, err);
}
