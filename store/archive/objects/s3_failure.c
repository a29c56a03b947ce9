/* Says what a failed request means, in words that tell an operator what to change. */
#include "store/archive/objects/s3_exchange.h"

#include "common/clock.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

/* AWS refuses a request that was signed further from its own time. */
#define CLOCK_SKEW_MAX_S 900

enum s3_trouble {
    TROUBLE_UNKNOWN,
    TROUBLE_PASSING,
    TROUBLE_FULL,
    TROUBLE_NO_OBJECT,
    TROUBLE_KEY_TAKEN,
    TROUBLE_NO_UPLOAD,
    TROUBLE_NO_BUCKET,
    TROUBLE_REGION,
    TROUBLE_CLOCK,
    TROUBLE_KEY_ID,
    TROUBLE_SECRET,
    TROUBLE_TOKEN,
    TROUBLE_RIGHTS,
    TROUBLE_UNSUPPORTED,
};

static const struct {
    const char *code;
    enum s3_trouble trouble;
} known_codes[] = {
    {"AccessDenied", TROUBLE_RIGHTS},
    {"AuthorizationHeaderMalformed", TROUBLE_REGION},
    {"BadDigest", TROUBLE_PASSING},
    {"ConditionalRequestConflict", TROUBLE_PASSING},
    {"ExpiredToken", TROUBLE_TOKEN},
    {"IllegalLocationConstraintException", TROUBLE_REGION},
    {"IncompleteBody", TROUBLE_PASSING},
    {"InternalError", TROUBLE_PASSING},
    {"InvalidAccessKeyId", TROUBLE_KEY_ID},
    {"InvalidBucketName", TROUBLE_NO_BUCKET},
    {"InvalidRegion", TROUBLE_REGION},
    {"InvalidToken", TROUBLE_TOKEN},
    {"InvalidTokenId", TROUBLE_TOKEN},
    {"MalformedXML", TROUBLE_PASSING}, /* MinIO parses a damaged body before it checks the digest */
    {"NoSuchBucket", TROUBLE_NO_BUCKET},
    {"NoSuchKey", TROUBLE_NO_OBJECT},
    {"NoSuchUpload", TROUBLE_NO_UPLOAD},
    {"NotImplemented", TROUBLE_UNSUPPORTED},
    {"OperationAborted", TROUBLE_PASSING},
    {"PermanentRedirect", TROUBLE_REGION},
    {"PreconditionFailed", TROUBLE_KEY_TAKEN},
    {"QuotaExceeded", TROUBLE_FULL},
    {"RequestTimeTooSkewed", TROUBLE_CLOCK},
    {"RequestTimeout", TROUBLE_PASSING},
    {"SignatureDoesNotMatch", TROUBLE_SECRET},
    {"SlowDown", TROUBLE_PASSING},
    {"TemporaryRedirect", TROUBLE_REGION},
    {"TokenRefreshRequired", TROUBLE_TOKEN},
    {"XAmzContentSHA256Mismatch", TROUBLE_PASSING},
    {"XMinioAdminBucketQuotaExceeded", TROUBLE_FULL},
    {"XMinioStorageFull", TROUBLE_FULL},
};

/* By how many seconds this host is ahead of the store, or 0 if the reply does not tell. */
static int64_t clock_skew(const struct http_reply *reply)
{
    const char *date = http_reply_header(reply, "Date");
    time_t theirs = date ? curl_getdate(date, NULL) : -1;
    return theirs < 0 ? 0 : wall_ms() / 1000 - theirs;
}

static enum s3_trouble trouble_of(const struct http_reply *reply, const char *code)
{
    if (reply->status == 403 && llabs(clock_skew(reply)) > CLOCK_SKEW_MAX_S)
        return TROUBLE_CLOCK;
    for (size_t i = 0; code && i < ARRAY_LEN(known_codes); i++) {
        if (strcmp(code, known_codes[i].code) == 0)
            return known_codes[i].trouble;
    }
    switch (reply->status) {
    case 412:
        return TROUBLE_KEY_TAKEN;
    case 501:
        return TROUBLE_UNSUPPORTED;
    case 507:
        return TROUBLE_FULL;
    case 200: /* a completion that has failed after its status was sent */
    case 408:
    case 429:
        return TROUBLE_PASSING;
    default:
        return reply->status >= 500 ? TROUBLE_PASSING : TROUBLE_UNKNOWN;
    }
}

static void describe_region(const struct s3_client *client, const struct http_reply *reply,
                            const struct s3_document *document, struct buf *text)
{
    const char *ours = client->address.region, *theirs = document->region;
    if (!theirs || strcmp(theirs, ours) == 0)
        theirs = http_reply_header(reply, "x-amz-bucket-region");
    if (theirs && *theirs && strcmp(theirs, ours) != 0)
        buf_printf(text, "the bucket's region is %.60s, not %s: set archive.region", theirs, ours);
    else
        buf_printf(text,
                   "the store does not take the region %s here: check archive.region and "
                   "archive.endpoint",
                   ours);
}

static void describe_clock(const struct http_reply *reply, struct buf *text)
{
    int64_t skew = clock_skew(reply);
    if (llabs(skew) < 60)
        buf_put_text(text, "this host's clock is too far from the store's: set it right");
    else
        buf_printf(text, "this host's clock is %lld minutes %s the store's: set it right",
                   (llabs(skew) + 30) / 60, skew > 0 ? "ahead of" : "behind");
}

static void describe(const struct s3_client *client, enum s3_trouble trouble,
                     const struct http_reply *reply, const struct s3_document *document,
                     struct buf *text)
{
    const struct s3_address *address = &client->address;
    const char *source = s3_credentials_origin(client->credentials);
    switch (trouble) {
    case TROUBLE_UNKNOWN:
        buf_printf(text,
                   document->code ? "%s refuses the request"
                                  : "%s does not answer as S3 does: check archive.endpoint",
                   address->origin);
        break;
    case TROUBLE_PASSING:
        buf_printf(text, "%s keeps failing", address->origin);
        break;
    case TROUBLE_FULL:
        buf_put_text(text, "the store is full");
        break;
    case TROUBLE_NO_OBJECT:
        buf_put_text(text, "there is no such object");
        break;
    case TROUBLE_KEY_TAKEN:
        buf_put_text(text, "it exists");
        break;
    case TROUBLE_NO_UPLOAD:
        buf_put_text(text, "the store has discarded the unfinished upload");
        break;
    case TROUBLE_NO_BUCKET:
        buf_printf(text, "%s has no bucket '%s': create it, or correct archive.url",
                   address->origin, address->bucket);
        break;
    case TROUBLE_REGION:
        describe_region(client, reply, document, text);
        break;
    case TROUBLE_CLOCK:
        describe_clock(reply, text);
        break;
    case TROUBLE_KEY_ID:
        buf_printf(text, "the store does not know the access key id from %s", source);
        break;
    case TROUBLE_SECRET:
        buf_printf(text, "the secret access key from %s is wrong", source);
        break;
    case TROUBLE_TOKEN:
        buf_printf(text, "the session token from %s is wrong or has expired", source);
        break;
    case TROUBLE_RIGHTS:
        buf_printf(text, "the access key from %s lacks the right to do that", source);
        break;
    case TROUBLE_UNSUPPORTED:
        buf_put_text(text, "the store lacks a feature that the archive needs, such as conditional "
                           "writes (If-None-Match)");
        break;
    }
}

static enum object_status status_of(enum s3_trouble trouble)
{
    switch (trouble) {
    case TROUBLE_PASSING:
    case TROUBLE_FULL:
        return OBJECT_UNAVAILABLE;
    case TROUBLE_NO_OBJECT:
    case TROUBLE_NO_UPLOAD:
        return OBJECT_MISSING;
    case TROUBLE_KEY_TAKEN:
        return OBJECT_CONFLICT;
    default:
        return OBJECT_REFUSED;
    }
}

static enum s3_remedy explain_answer(const struct s3_client *client, const struct http_reply *reply,
                                     const struct s3_document *document,
                                     struct object_result *result)
{
    enum s3_trouble trouble = trouble_of(reply, document->code);
    struct buf text = {0};
    describe(client, trouble, reply, document, &text);
    buf_printf(&text, " (HTTP %ld", reply->status);
    if (document->code)
        buf_printf(&text, " %.60s", document->code);
    /* A store may quote the request, and so the token. */
    bool adds_something = trouble == TROUBLE_UNKNOWN || trouble == TROUBLE_REGION;
    if (adds_something && document->message &&
        !s3_credentials_appear_in(client->credentials, document->message))
        buf_printf(&text, ": %.300s", document->message);
    (void)fail_object(result, status_of(trouble), "%s)", buf_text(&text));
    buf_free(&text);

    if (trouble == TROUBLE_KEY_ID || trouble == TROUBLE_SECRET || trouble == TROUBLE_TOKEN)
        return REMEDY_NEW_KEY;
    return trouble == TROUBLE_PASSING ? REMEDY_RETRY : REMEDY_NONE;
}

enum s3_remedy s3_explain(const struct s3_client *client, const struct http_reply *reply,
                          const struct s3_document *document, struct object_result *result)
{
    const char *origin = client->address.origin;
    if (reply->outcome == HTTP_UNTRUSTED) {
        (void)fail_object(result, OBJECT_REFUSED,
                          "the certificate of %s is not trusted, see archive.ca: %s", origin,
                          reply->cause);
        return REMEDY_NONE;
    }
    if (reply->outcome == HTTP_BROKEN)
        (void)fail_object(result, OBJECT_UNAVAILABLE, "no answer from %s: %s", origin,
                          reply->cause);
    else if (reply->outcome == HTTP_TOO_LONG && reply->status / 100 == 2)
        (void)fail_object(result, OBJECT_UNAVAILABLE, "%s sends more than it was asked for",
                          origin);
    else
        return explain_answer(client, reply, document, result);
    return REMEDY_RETRY;
}
