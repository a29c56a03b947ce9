/* The accounts that may log in to the relay. */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct sockaddr;

/* Each role may do all that the ones before it may. */
enum role {
    ROLE_MONITOR, /* reads status */
    ROLE_REPLICA, /* also streams the log */
    ROLE_ADMIN,
};

/* An IPv6 network. An IPv4 one is stored in its mapped form, ::ffff:a.b.c.d. */
struct host_range {
    uint8_t network[16];
    unsigned prefix_bits;
};

struct host_ranges {
    struct host_range *items;
    size_t count;
};

#define SHA1_SIZE 20
#define SHA256_SIZE 32

struct password_hash {
    bool is_known; /* a password gives both hashes, but a file may state just one */
    uint8_t bytes[SHA256_SIZE];
};

struct password {
    char *text;                       /* never empty; NULL if the file states hashes */
    struct password_hash native_hash; /* SHA1(SHA1(text)), in the first SHA1_SIZE bytes */
    struct password_hash sha2_hash;   /* SHA256(SHA256(text)) */
};

struct user {
    char *name; /* unique */
    enum role role;
    struct host_ranges hosts; /* none means any */
    uint64_t max_rate;        /* bytes a second; 0 means no limit */
    struct password password;
    struct password previous; /* also accepted, during a rotation; usually it has no hash */
    struct {
        char *user, *password; /* both NULL unless its statements go to the primary */
    } forward;
};

static inline bool password_has_hash(const struct password *password)
{
    return password->native_hash.is_known || password->sha2_hash.is_known;
}

const char *role_name(enum role role);
/* `peer` is an IPv4 or IPv6 socket address. */
bool user_allows_host(const struct user *user, const struct sockaddr *peer);
/* Sets both hashes from the text. */
void password_compute_hashes(struct password *password);
/* Whether all of the user's passwords can be checked by the native method, or by the other. */
bool user_has_native_hashes(const struct user *user);
bool user_has_sha2_hashes(const struct user *user);

/* "10.0.0.0/8", "::1" or "192.168.1.7". */
MUST_CHECK bool host_range_parse(const char *text, struct host_range *range, struct error *err);
struct host_range_text {
    char text[64];
};
struct host_range_text host_range_format(const struct host_range *range);
