/*
 * The configuration as one validated value, with every default filled in. Members are named after
 * their keys, and config/options.c says what each means. Durations are in milliseconds, sizes in
 * bytes, and paths are absolute. Text is NULL only where a comment says so.
 */
#pragma once

#include "common/address.h"
#include "common/buf.h"
#include "common/log.h"
#include "common/protocol/compressor.h"
#include "common/protocol/tls_options.h"
#include "config/age_keys.h"
#include "config/texts.h"
#include "config/user.h"

struct addresses {
    struct address *items;
    size_t count;
};

/* In a list of targets, the word "all" stands alone, as an address without a port. */
static inline bool targets_say_all(const struct addresses *targets)
{
    return targets->count && !targets->items[0].port;
}

struct users {
    struct user *items;
    size_t count;
};

/* A diff that starts by itself. */
struct schedule {
    uint64_t every_ms;        /* 0 if it runs daily */
    uint64_t at_ms;           /* when daily: after midnight, UTC */
    struct addresses targets; /* none, like "all", means every registered replica */
    struct addresses exclude_targets;
    struct texts tables; /* "db.t" or "db.*"; none means all */
    struct texts with;   /* options of the diff, each "name=value" */
};

struct schedules {
    struct schedule *items;
    size_t count;
};

struct primary_config {
    struct address address;
    char *user, *password;
    char *start_from; /* START_FROM_OLDEST, START_FROM_LATEST, or GTIDs of one of the flavours */
    bool semi_sync, allow_circle;
    enum compression_method compress;
    struct addresses candidates;
    struct tls_options tls;
    uint64_t heartbeat_ms, retry_min_ms, retry_max_ms, connect_timeout_ms, failover_grace_ms;
};
#define START_FROM_OLDEST "oldest"
#define START_FROM_LATEST "latest"

/* For each enum tls_mode, as the file names it; then NULL. */
extern const char *const tls_mode_names[];

struct peers_config {
    struct addresses addresses;
    char *user, *password; /* both NULL without addresses */
    uint64_t timeout_ms;
    struct tls_options tls;
};

struct failover_config {
    char *user, *password; /* both NULL if no promotion is possible */
    uint64_t timeout_ms;
    struct {
        char *user, *password; /* both NULL to take one of `users` */
    } replica;
};

/* TLS on the relay's own port. */
struct server_tls_config {
    bool required;
    char *cert, *key; /* both NULL for a self-signed certificate */
    char *ca;         /* NULL, or what clients' certificates are checked against */
};

struct watch_config {
    struct addresses targets;    /* none means no watch; "all" is each registered or expected one */
    struct texts tables, with;   /* as a schedule's */
    uint64_t every_ms, sweep_ms; /* a sweep of 0 means none */
};

struct diff_config {
    char *user, *password; /* by default the primary's */
    struct address source; /* port 0 means whichever server is the primary */
    struct tls_options tls;
    struct {
        char *user, *password; /* both NULL if the relay may write nothing */
    } repair;
    uint32_t max_running, history;
    struct schedules schedule;
    struct watch_config watch;
};

struct archive_config {
    char *url;                 /* NULL if there is no archive; it does not end in a slash */
    char *endpoint;            /* NULL for AWS's; it does not end in a slash */
    char *region, *ca;         /* each may be NULL */
    char *credentials_command; /* NULL, as are the next three, if the file does not give it */
    char *access_key_id, *secret_access_key, *session_token;
    struct age_recipients recipients; /* none means no encryption */
    char *identity;                   /* NULL, or the text of an identity file */
    struct age_identities identities; /* the keys in that text */
    uint64_t interval_ms, max_age_ms; /* a max_age of 0 means no limit */
    bool read_only;                   /* the port of primary.address may then be 0, for none */
};
#define ARCHIVE_FILE_SCHEME "file://"
#define ARCHIVE_S3_SCHEME "s3://"
bool archive_region_is_valid(const char *text);

struct config {
    char *path;            /* of the file */
    struct texts warnings; /* "FILE:LINE: doubt", for whoever loaded it to show */

    char *cluster; /* or NULL */
    uint32_t server_id;
    struct addresses listen; /* at least one */
    struct address report_address;
    char *data_dir;
    char *version_suffix;
    struct primary_config primary;
    struct peers_config peers;
    struct failover_config failover;
    struct users users;
    struct server_tls_config tls;
    struct {
        uint32_t max_connections;
        uint64_t login_timeout_ms, write_timeout_ms, idle_timeout_ms;
    } limits;
    struct {
        bool assume_current_timeline;
        struct addresses expected;
        uint64_t pin_for_ms; /* 0 means no pin */
    } replicas;
    struct {
        uint64_t span;
    } index;
    struct {
        uint64_t max_age_ms, max_size, min_free, min_age_ms; /* 0 means no such limit */
    } retention;
    struct archive_config archive;
    struct {
        uint64_t rate; /* bytes a second; 0 means off */
    } scrub;
    struct {
        uint64_t expire_after_ms;
        uint32_t max_open;
    } gaps;
    struct diff_config diff;
    struct {
        struct address listen; /* port 0 means off */
    } metrics;
    struct {
        struct address listen; /* port 0 means off */
        bool tls;
    } web;
    struct {
        enum log_level level;
        enum log_format format;
    } log;
};

/* Blocks on small files. An error reads "FILE:LINE: cause", and never holds a secret. */
MUST_CHECK struct config *config_load(const char *path, struct error *err);
/* For a reload. It refuses a pipe or a device in place of any file, since those may never end. */
MUST_CHECK struct config *config_load_again(const char *path, struct error *err);
/* For tools that only need to find the relay. Passwords in files or variables are left empty. */
MUST_CHECK struct config *config_load_without_secrets(const char *path, struct error *err);
void config_free(struct config *config); /* NULL is fine */

/* Whether diffs log in with another account than the primary's. */
bool diffs_have_own_account(const struct config *config);

/* NULL if there is none. */
const struct user *config_find_user(const struct config *config, const char *name);

/* Visits every key with its value as text, secrets masked, as in "users[0].name". */
typedef void config_visit_fn(void *arg, const char *key, const char *value, bool is_reloadable);
void config_show(const struct config *config, config_visit_fn *visit, void *arg);

/* Gives the keys that need a restart their running values, and reports a line for each change. */
void config_reconcile(struct config *fresh, const struct config *running, struct buf *report);
#define NEEDS_RESTART "needs a restart, and keeps its old value"

/* "90s", "1h30m", "7d" and "64KiB", "10GB", as the file and the statements take and show them. */
MUST_CHECK bool duration_parse(const char *text, uint64_t *ms, struct error *err);
MUST_CHECK bool size_parse(const char *text, uint64_t *bytes, struct error *err);
struct unit_text {
    char text[32];
};
struct unit_text duration_format(uint64_t ms);
struct unit_text size_format(uint64_t bytes);

/* Takes true, yes, on and 1, and their opposites, in any case. */
MUST_CHECK bool boolean_parse(const char *text, bool *truth);
/* Fails unless the text has the form "db.table" or "db.*". */
MUST_CHECK bool table_pattern_check(const char *text, struct error *err);
