/* The s3:// backend: it makes the requests for each call, and checks what the replies claim. */
#include "store/archive/objects/s3_exchange.h"

#include "common/clock.h"
#include "common/lane.h"
#include "common/mem.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#define LISTING_DEADLINE_MS (15 * 60 * 1000ULL)
/* AWS may send pages without a key, while it passes over deleted ones. */
#define EMPTY_PAGES_MAX 1000
#define SWEEP_ROUNDS_MAX 100
#define RECEIPT_MAX 256

struct bucket_call {
    struct s3_exchange exchange;
    struct object_call *call;
    bool needs_more; /* the reply that was just taken leads to another request */

    bool only_asks_size; /* of a read */

    char *next_token; /* of a listing, as are the next two */
    unsigned empty_pages;
    uint64_t started_at_ms;

    struct s3_document uploads; /* of a sweep, as are the next three */
    size_t uploads_done;
    unsigned rounds;
    bool lists_bucket;
};

static struct bucket_call *work_of(struct s3_exchange *exchange)
{
    return CONTAINER_OF(exchange, struct bucket_call, exchange);
}

static void bucket_drop(struct object_call *call)
{
    struct bucket_call *work = call->progress;
    s3_exchange_destroy(&work->exchange);
    free(work->next_token);
    s3_document_free(&work->uploads);
    free(work);
}

static void finish(struct s3_exchange *exchange)
{
    struct object_call *call = exchange->call;
    bucket_drop(call);
    object_call_finish(call);
}

/* Whether the last request went well and leads to another. If not, this finishes the call. */
static bool goes_on(struct s3_exchange *exchange)
{
    if (exchange->call->result.status == OBJECT_OK && work_of(exchange)->needs_more)
        return true;
    finish(exchange);
    return false;
}

static bool distrust(struct s3_exchange *exchange, const char *flaw)
{
    return fail_object(&exchange->call->result, OBJECT_UNAVAILABLE, "%s answers with %s",
                       exchange->client->address.origin, flaw);
}

/* Reading */

static bool take_range(struct s3_exchange *exchange, struct http_reply *reply,
                       const struct s3_document *document UNUSED)
{
    struct bucket_call *work = work_of(exchange);
    struct object_call *call = work->call;
    work->needs_more = false;
    /* This says that the range begins past the end, but not always where that end is. */
    if (reply->status == 416) {
        if (call->offset && !work->only_asks_size)
            work->needs_more = work->only_asks_size = true;
        return true;
    }

    /* Without a Content-Range, the body is the whole object. */
    size_t length = reply->body.len;
    struct s3_range got = {.whole = length};
    const char *header = http_reply_header(reply, "Content-Range");
    if (header ? !s3_range_parse(header, &got) || got.last - got.first + 1 != length
               : reply->status != 200)
        return distrust(exchange, "a range that does not match its bytes");
    uint64_t first = MIN(call->offset, got.whole);
    size_t size = MIN(call->size, got.whole - first);
    if (size && (first < got.first || first + size > got.first + length || work->only_asks_size))
        return distrust(exchange, "another range than it was asked for");
    buf_consume(&reply->body, size ? first - got.first : 0);
    call->result.object_size = got.whole;
    call->result.bytes = reply->body;
    call->result.bytes.len = size;
    reply->body = (struct buf){0};
    return true;
}

static void send_read(struct s3_exchange *exchange);

static void after_read(struct s3_exchange *exchange)
{
    if (goes_on(exchange))
        send_read(exchange);
}

static void send_read(struct s3_exchange *exchange)
{
    const struct object_call *call = exchange->call;
    bool only_asks_size = work_of(exchange)->only_asks_size || !call->size;
    uint64_t offset = only_asks_size ? 0 : call->offset;
    struct s3_request request = {"GET", call->key, .range_size = only_asks_size ? 1 : call->size,
                                 .take = take_range, .then = after_read};
    snprintf(request.range, sizeof request.range, "bytes=%" PRIu64 "-%" PRIu64, offset,
             offset + request.range_size - 1);
    s3_send(exchange, &request);
}

/* Listing */

/* The key without the archive's prefix, or NULL unless it begins with the call's key. */
static const char *own_key(const struct s3_exchange *exchange, const struct s3_entry *entry)
{
    const char *prefix = exchange->client->address.prefix, *wanted = exchange->call->key;
    if (strncmp(entry->key, prefix, strlen(prefix)) != 0)
        return NULL;
    const char *key = entry->key + strlen(prefix);
    return strncmp(key, wanted, strlen(wanted)) == 0 ? key : NULL;
}

static void add_prefix_parameter(struct s3_exchange *exchange)
{
    char *prefix = xasprintf("%s%s", exchange->client->address.prefix, exchange->call->key);
    s3_add_parameter(exchange, "prefix", prefix);
    free(prefix);
}

static bool is_text(const char *text, const char *expected)
{
    return text && strcmp(text, expected) == 0;
}

static bool check_page(struct s3_exchange *exchange, const struct s3_document *page)
{
    const struct bucket_call *work = work_of(exchange);
    bool is_last = is_text(page->is_truncated, "false");
    if (!s3_document_is(page, "ListBucketResult") ||
        !(is_last || is_text(page->is_truncated, "true")))
        return distrust(exchange, "no valid listing");
    for (size_t i = 0; i < page->entry_count; i++) {
        if (!own_key(exchange, &page->entries[i]) || !page->entries[i].has_size)
            return distrust(exchange, "a listing of other keys than it was asked for");
    }
    if (!is_last && (!page->next_token || is_text(work->next_token, page->next_token) ||
                     work->empty_pages > EMPTY_PAGES_MAX ||
                     steady_ms() - work->started_at_ms > LISTING_DEADLINE_MS))
        return distrust(exchange, "a listing that does not end");
    return true;
}

static bool take_page(struct s3_exchange *exchange, struct http_reply *reply UNUSED,
                      const struct s3_document *page)
{
    struct bucket_call *work = work_of(exchange);
    if (!check_page(exchange, page))
        return false;
    for (size_t i = 0; i < page->entry_count; i++) {
        const char *key = own_key(exchange, &page->entries[i]);
        bool marks_folder = !*key || key[strlen(key) - 1] == '/'; /* web consoles make those */
        if (!marks_folder &&
            !object_listing_add(&work->call->result, xstrdup(key), page->entries[i].size))
            return false;
    }
    work->empty_pages = page->entry_count ? 0 : work->empty_pages + 1;
    work->needs_more = is_text(page->is_truncated, "true");
    free(work->next_token);
    work->next_token = work->needs_more ? xstrdup(page->next_token) : NULL;
    return true;
}

static void send_list(struct s3_exchange *exchange);

static void after_page(struct s3_exchange *exchange)
{
    if (goes_on(exchange))
        send_list(exchange);
}

static void send_list(struct s3_exchange *exchange)
{
    if (work_of(exchange)->next_token)
        s3_add_parameter(exchange, "continuation-token", work_of(exchange)->next_token);
    s3_add_parameter(exchange, "list-type", "2");
    add_prefix_parameter(exchange);
    s3_send(exchange, &(struct s3_request){"GET", .take = take_page, .then = after_page});
}

/* Deleting */

static bool take_anything(struct s3_exchange *exchange UNUSED, struct http_reply *reply UNUSED,
                          const struct s3_document *document UNUSED)
{
    return true;
}

static void accept_missing(struct s3_exchange *exchange)
{
    if (exchange->call->result.status == OBJECT_MISSING)
        exchange->call->result.status = OBJECT_OK;
}

static void after_delete(struct s3_exchange *exchange)
{
    accept_missing(exchange);
    finish(exchange);
}

/* Deletes the object, or only its unfinished upload if there is an id. */
static void send_delete(struct s3_exchange *exchange, const char *key, const char *upload_id,
                        void (*then)(struct s3_exchange *exchange))
{
    if (upload_id)
        s3_add_parameter(exchange, "uploadId", upload_id);
    s3_send(exchange, &(struct s3_request){"DELETE", key, .take = take_anything, .then = then});
}

/*
 * Sweeping. MinIO lists unfinished uploads by their exact key or all of them, but not by a prefix,
 * so a sweep ends with a look at the whole bucket. A reply that is lost leaves an upload whose id
 * nobody knows, so each new one sweeps its own key. A failure of either is passed over.
 */

static void send_list_uploads(struct s3_exchange *exchange);

static bool is_left_over(struct bucket_call *work, const struct s3_entry *entry)
{
    struct object_call *call = work->call;
    const char *key = own_key(&work->exchange, entry);
    if (!key || !entry->upload_id)
        return false;
    return call->action == CALL_SWEEP ||
           (strcmp(key, call->key) == 0 &&
            !is_text(entry->upload_id, buf_text(&call->result.bytes)));
}

static void discard_next(struct s3_exchange *exchange)
{
    struct bucket_call *work = work_of(exchange);
    struct object_result *result = &work->call->result;
    accept_missing(exchange);
    while (result->status == OBJECT_OK && work->uploads_done < work->uploads.entry_count) {
        const struct s3_entry *entry = &work->uploads.entries[work->uploads_done++];
        if (is_left_over(work, entry)) {
            send_delete(exchange, own_key(exchange, entry), entry->upload_id, discard_next);
            return;
        }
    }
    bool has_more =
        is_text(work->uploads.is_truncated, "true") && ++work->rounds < SWEEP_ROUNDS_MAX;
    if (result->status == OBJECT_OK && !work->lists_bucket &&
        (has_more || work->call->action == CALL_SWEEP)) {
        work->lists_bucket = !has_more;
        send_list_uploads(exchange);
        return;
    }
    if (work->call->action == CALL_BEGIN || work->lists_bucket)
        result->status = OBJECT_OK;
    finish(exchange);
}

static bool take_uploads(struct s3_exchange *exchange, struct http_reply *reply,
                         const struct s3_document *document)
{
    return (s3_document_is(document, "ListMultipartUploadsResult") &&
            s3_document_parse(reply->body.data, reply->body.len, &work_of(exchange)->uploads)) ||
           distrust(exchange, "no valid listing of uploads");
}

static void send_list_uploads(struct s3_exchange *exchange)
{
    struct bucket_call *work = work_of(exchange);
    s3_document_free(&work->uploads);
    work->uploads_done = 0;
    if (!work->lists_bucket)
        add_prefix_parameter(exchange);
    s3_add_parameter(exchange, "uploads", "");
    s3_send(exchange, &(struct s3_request){"GET", .take = take_uploads, .then = discard_next});
}

/* Creating */

static bool take_upload_id(struct s3_exchange *exchange, struct http_reply *reply UNUSED,
                           const struct s3_document *document)
{
    if (!document->upload_id || !*document->upload_id)
        return distrust(exchange, "no id for the upload");
    buf_put_text(&exchange->call->result.bytes, document->upload_id);
    work_of(exchange)->needs_more = true;
    return true;
}

static void after_begin(struct s3_exchange *exchange)
{
    if (goes_on(exchange))
        send_list_uploads(exchange);
}

static void send_begin(struct s3_exchange *exchange)
{
    const struct object_call *call = exchange->call;
    s3_add_parameter(exchange, "uploads", "");
    s3_send(exchange, &(struct s3_request){"POST", call->key, &call->body, .take = take_upload_id,
                                           .then = after_begin});
}

static uint64_t part_number(const struct object_call *call)
{
    return call->offset / OBJECT_PART_SIZE + 1;
}

/* A part's receipt is its element in the request that completes the upload. */
static bool take_etag(struct s3_exchange *exchange, struct http_reply *reply,
                      const struct s3_document *document UNUSED)
{
    struct object_call *call = exchange->call;
    const char *etag = http_reply_header(reply, "ETag");
    if (!etag || strlen(etag) > RECEIPT_MAX || strpbrk(etag, "<>&"))
        return distrust(exchange, "no valid ETag");
    if (call->action == CALL_ADD_PART)
        buf_printf(&call->result.bytes,
                   "<Part><PartNumber>%" PRIu64 "</PartNumber><ETag>%s</ETag></Part>",
                   part_number(call), etag);
    return true;
}

static bool take_completion(struct s3_exchange *exchange, struct http_reply *reply UNUSED,
                            const struct s3_document *document)
{
    return s3_document_is(document, "CompleteMultipartUploadResult") ||
           distrust(exchange, "no valid end of the upload");
}

/* A completion that is repeated finds no upload if the first one has worked. */
static void after_body(struct s3_exchange *exchange)
{
    struct object_call *call = exchange->call;
    if (call->result.status == OBJECT_MISSING)
        call->result.status = call->action == CALL_COMPLETE ? OBJECT_CONFLICT : OBJECT_UNAVAILABLE;
    finish(exchange);
}

/* Object Lock demands the MD5, and some stores check no other digest. */
static void prepare_body(void *arg)
{
    struct bucket_call *work = arg;
    struct object_call *call = work->call;
    if (call->action == CALL_COMPLETE) {
        struct buf parts = call->body;
        call->body = (struct buf){0};
        buf_printf(&call->body,
                   "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">%s"
                   "</CompleteMultipartUpload>",
                   buf_text(&parts));
        buf_free(&parts);
        SHA256(call->body.data, call->body.len, call->body_sha256);
    }
    memcpy(work->exchange.body_sha256, call->body_sha256, SHA256_BYTES);
    uint8_t md5[16];
    if (EVP_Digest(call->body.data, call->body.len, md5, NULL, EVP_md5(), NULL))
        EVP_EncodeBlock((uint8_t *)work->exchange.body_md5, md5, sizeof md5);
}

static void send_body(void *arg)
{
    struct bucket_call *work = arg;
    const struct object_call *call = work->call;
    if (call->action == CALL_ADD_PART) {
        char number[24];
        snprintf(number, sizeof number, "%" PRIu64, part_number(call));
        s3_add_parameter(&work->exchange, "partNumber", number);
    }
    if (call->upload_id)
        s3_add_parameter(&work->exchange, "uploadId", call->upload_id);
    bool completes = call->action == CALL_COMPLETE;
    s3_send(&work->exchange,
            &(struct s3_request){completes ? "POST" : "PUT", call->key, &call->body,
                                 .is_conditional = call->action != CALL_ADD_PART,
                                 .take = completes ? take_completion : take_etag,
                                 .then = after_body});
}

/* The backend */

static void bucket_start(struct object_call *call)
{
    struct object_store *store = call->store;
    struct bucket_call *work = call->progress = xmalloc(sizeof *work);
    *work = (struct bucket_call){.call = call, .started_at_ms = steady_ms()};
    s3_exchange_init(&work->exchange, store->backend_state, call);
    switch (call->action) {
    case CALL_READ:
        send_read(&work->exchange);
        break;
    case CALL_LIST:
        send_list(&work->exchange);
        break;
    case CALL_DELETE:
    case CALL_DISCARD:
        send_delete(&work->exchange, call->key, call->upload_id, after_delete);
        break;
    case CALL_SWEEP:
        send_list_uploads(&work->exchange);
        break;
    case CALL_BEGIN:
        send_begin(&work->exchange);
        break;
    case CALL_CREATE:
    case CALL_ADD_PART:
    case CALL_COMPLETE:
        jobs_add(&store->lane_jobs, lane_submit(store->lane, prepare_body, send_body, work));
        break;
    }
}

static struct s3_client *client_of(const struct object_store *store)
{
    return store->backend_state;
}

static bool bucket_open(struct object_store *store, const struct archive_config *config,
                        struct error *err)
{
    store->backend_state = xmalloc(sizeof(struct s3_client));
    if (s3_client_open(client_of(store), store, config, err))
        return true;
    free(store->backend_state);
    return false;
}

static void bucket_reconfigure(struct object_store *store, const struct archive_config *config)
{
    s3_credentials_reconfigure(client_of(store)->credentials, config);
}

static void bucket_interrupt(struct object_store *store)
{
    s3_credentials_interrupt(client_of(store)->credentials);
}

static void bucket_close(struct object_store *store)
{
    s3_client_close(client_of(store));
    free(store->backend_state);
}

const struct object_backend bucket_backend = {.open = bucket_open,
                                              .reconfigure = bucket_reconfigure,
                                              .start = bucket_start,
                                              .interrupt = bucket_interrupt,
                                              .drop = bucket_drop,
                                              .close = bucket_close};
