/*
 * Where the key for S3 comes from: the configuration, else its credentials_command, else the AWS_*
 * variables. No metadata service is ever asked.
 */
#pragma once

#include "common/job.h"

#include <stdint.h>

struct archive_config;
struct lane;

struct s3_key {
    char *id, *secret;
    char *token;        /* or NULL */
    int64_t expires_at; /* seconds since 1970, or 0 for never */
};

/* Reads the JSON of AWS's credential_process. No error quotes it. */
MUST_CHECK bool s3_key_parse(const void *bytes, size_t size, struct s3_key *key, struct error *err);
void s3_key_free(struct s3_key *key);

struct s3_credentials;

/* `on_renewed` is called after each run of the command, whatever its outcome. */
MUST_CHECK struct s3_credentials *s3_credentials_new(struct lane *lane,
                                                     const struct archive_config *config,
                                                     void (*on_renewed)(void *arg), void *arg);
void s3_credentials_reconfigure(struct s3_credentials *credentials,
                                const struct archive_config *config);
/* Ends a running command. The lane must be drained between this and s3_credentials_free. */
void s3_credentials_interrupt(struct s3_credentials *credentials);
void s3_credentials_free(struct s3_credentials *credentials);

enum credentials_state {
    CREDENTIALS_READY,
    CREDENTIALS_PENDING, /* ask again after `on_renewed` */
    CREDENTIALS_FAILED,
};
/* The key is valid until the loop goes on. This starts the command whenever that is due. */
MUST_CHECK enum credentials_state s3_credentials_get(struct s3_credentials *credentials,
                                                     const struct s3_key **key, struct error *err);
/* Says that the store has refused what was signed at that steady time. True if a retry may help. */
bool s3_credentials_refused(struct s3_credentials *credentials, uint64_t signed_at_ms);
/* How a message names their source. */
const char *s3_credentials_origin(const struct s3_credentials *credentials);
/* Whether the text holds the present secret or token, and so must not be shown. */
bool s3_credentials_appear_in(const struct s3_credentials *credentials, const char *text);
