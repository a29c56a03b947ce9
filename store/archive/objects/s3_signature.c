/* Signs with OpenSSL, because libcurl's own signer gets queries and some paths wrong. */
#include "store/archive/objects/s3_signature.h"

#include "common/mem.h"
#include "config/config.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define DEFAULT_REGION "us-east-1"
#define ALGORITHM "AWS4-HMAC-SHA256"

/* Addresses */

static const char *region_of(const struct archive_config *config)
{
    const char *candidates[] = {config->region, getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION")};
    for (size_t i = 0; i < ARRAY_LEN(candidates); i++) {
        if (candidates[i] && *candidates[i])
            return candidates[i];
    }
    return DEFAULT_REGION;
}

bool s3_address_of(const struct archive_config *config, struct s3_address *address,
                   struct error *err)
{
    const char *region = region_of(config);
    if (!archive_region_is_valid(region))
        return fail(err, "AWS_REGION or AWS_DEFAULT_REGION is '%.60s', which is no region", region);
    const char *start = config->url + strlen(ARCHIVE_S3_SCHEME), *slash = strchrnul(start, '/');
    char *bucket = xstrndup(start, (size_t)(slash - start));
    /* AWS wants the bucket in the host's name, but its certificate covers only one plain label. */
    bool is_in_host =
        !config->endpoint && !bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")];
    *address = (struct s3_address){
        .origin = config->endpoint ? xstrdup(config->endpoint)
                                   : xasprintf("https://%s%ss3.%s.amazonaws.com%s",
                                               is_in_host ? bucket : "", is_in_host ? "." : "",
                                               region, strncmp(region, "cn-", 3) == 0 ? ".cn" : ""),
        .bucket_path = is_in_host ? xstrdup("") : xasprintf("/%s", bucket),
        .bucket = bucket,
        .region = xstrdup(region),
        .prefix = *slash ? xasprintf("%s/", slash + 1) : xstrdup(""),
    };
    return true;
}

void s3_address_free(struct s3_address *address)
{
    free(address->origin);
    free(address->bucket_path);
    free(address->bucket);
    free(address->region);
    free(address->prefix);
}

const char *s3_host(const struct s3_address *address)
{
    return strrchr(address->origin, '/') + 1;
}

void s3_escape(struct buf *out, const char *text, bool keeps_slashes)
{
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        if (isalnum(*at) || strchr("-._~", *at) || (*at == '/' && keeps_slashes))
            buf_put_u8(out, *at);
        else
            buf_printf(out, "%%%02X", *at);
    }
}

/* Signatures */

struct digest_text {
    char text[2 * SHA256_DIGEST_LENGTH + 1];
};

static struct digest_text digest_format(const uint8_t digest[SHA256_DIGEST_LENGTH])
{
    struct digest_text hex;
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        snprintf(hex.text + 2 * i, 3, "%02x", digest[i]);
    return hex;
}

/* Appends the headers that are signed, in their sorted order, and lists their names. */
static void put_signed_headers(const struct s3_address *address, const struct s3_key *key,
                               const struct s3_message *message, const char *time,
                               struct buf *lines, struct buf *names)
{
    struct digest_text body = digest_format(message->body_sha256);
    const char *const headers[][2] = {
        {"content-md5", message->content_md5},     {"host", s3_host(address)},
        {"if-none-match", message->if_none_match}, {"range", message->range},
        {"x-amz-content-sha256", body.text},       {"x-amz-date", time},
        {"x-amz-security-token", key->token},
    };
    for (size_t i = 0; i < ARRAY_LEN(headers); i++) {
        if (!headers[i][1])
            continue;
        buf_printf(lines, "%s:%s\n", headers[i][0], headers[i][1]);
        buf_printf(names, "%s%s", names->len ? ";" : "", headers[i][0]);
    }
}

/* Each part of the scope, and last the text, is signed with the signature of the one before. */
static struct digest_text sign_in_scope(const char *secret, const char *scope, const char *text)
{
    uint8_t signature[SHA256_DIGEST_LENGTH];
    struct buf key = {0};
    buf_printf(&key, "AWS4%s", secret);
    for (const char *part = scope; *part;) {
        size_t length = strcspn(part, "/");
        HMAC(EVP_sha256(), key.data, (int)key.len, (const uint8_t *)part, length, signature, NULL);
        key.len = 0;
        buf_put(&key, signature, sizeof signature);
        part += length + (part[length] == '/');
    }
    HMAC(EVP_sha256(), key.data, (int)key.len, (const uint8_t *)text, strlen(text), signature,
         NULL);
    buf_free(&key);
    return digest_format(signature);
}

void s3_sign(const struct s3_address *address, const struct s3_key *key,
             const struct s3_message *message, int64_t now, struct buf *headers)
{
    char time[sizeof "20260131T235959Z"];
    struct tm parts;
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){now}, &parts));

    struct buf lines = {0}, names = {0};
    put_signed_headers(address, key, message, time, &lines, &names);
    char *request =
        xasprintf("%s\n%s\n%s\n%s\n%s\n%s", message->method, message->path, message->query,
                  buf_text(&lines), buf_text(&names), digest_format(message->body_sha256).text);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256((const uint8_t *)request, strlen(request), digest);
    char *scope = xasprintf("%.8s/%s/s3/aws4_request", time, address->region);
    char *text = xasprintf(ALGORITHM "\n%s\n%s\n%s", time, scope, digest_format(digest).text);

    buf_printf(headers,
               "%sauthorization:" ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s\n",
               buf_text(&lines), key->id, scope, buf_text(&names),
               sign_in_scope(key->secret, scope, text).text);
    free(text);
    free(scope);
    free(request);
    buf_free(&names);
    buf_free(&lines);
}
