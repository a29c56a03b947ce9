/* Where a bucket is, and AWS's Signature Version 4 for a request to it. There is no I/O here. */
#pragma once

#include "common/buf.h"
#include "store/archive/objects/s3_credentials.h"

struct s3_address {
    char *origin;      /* the scheme, the host and perhaps a port */
    char *bucket_path; /* "/bucket", or "" where the host names the bucket */
    char *bucket, *region;
    char *prefix; /* of every key: "", or it ends in a slash */
};

MUST_CHECK bool s3_address_of(const struct archive_config *config, struct s3_address *address,
                              struct error *err);
void s3_address_free(struct s3_address *address);
/* With the port, if the origin names one. */
const char *s3_host(const struct s3_address *address);

/* Appends the text in the one percent-encoding that a signature allows. */
void s3_escape(struct buf *out, const char *text, bool keeps_slashes);

struct s3_message {
    const char *method;
    const char *path, *query;   /* escaped; the query is sorted, and each name has its '=' */
    const uint8_t *body_sha256; /* 32 bytes */
    /* Each of these three may be NULL. */
    const char *content_md5, *if_none_match, *range;
};

/* Appends all the headers, as lines of "name:value". `now` is in seconds since 1970. */
void s3_sign(const struct s3_address *address, const struct s3_key *key,
             const struct s3_message *message, int64_t now, struct buf *headers);
