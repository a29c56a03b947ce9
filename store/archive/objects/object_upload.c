/*
 * Creates an object, in one request or part by part.
 *
 * A backend reports a conflict whenever the key exists, which it also does after a reply was lost
 * and the request repeated. The upload then reads that object back and compares it with the digests
 * of its own parts, so no metadata has to be trusted.
 */
#include "store/archive/objects/object_call.h"

#include "common/lane.h"
#include "common/mem.h"

#include <assert.h>
#include <event2/event.h>
#include <openssl/sha.h>
#include <string.h>

#define PARTS_MAX 10000 /* S3's limit */

struct object_upload {
    struct object_task task;
    struct object_store *store;
    char *key;
    char *id;           /* of the backend's unfinished upload, or NULL */
    struct event *next; /* goes on from the loop, so that no `done` runs inside a call */

    struct buf input; /* the caller's bytes, of which `input_used` have gone into parts */
    size_t input_used;
    struct buf part;
    uint8_t part_digest[SHA256_BYTES];
    uint64_t size;       /* of the parts that are sent */
    struct buf digests;  /* theirs */
    struct buf receipts; /* theirs */
    uint64_t compared;   /* bytes of an existing object that have been found equal */

    bool is_busy; /* a step is under way, and only its end may free the upload */
    bool is_finishing;
    bool has_owner;
    struct job *job;
    object_done_fn *done;
    void *arg;
};

static void advance(struct object_upload *upload);

static void release_upload(struct object_task *task)
{
    struct object_upload *upload = CONTAINER_OF(task, struct object_upload, task);
    LIST_REMOVE(task, link);
    object_job_drop(&upload->job);
    event_free(upload->next);
    free(upload->key);
    free(upload->id);
    buf_free(&upload->input);
    buf_free(&upload->part);
    buf_free(&upload->digests);
    buf_free(&upload->receipts);
    free(upload);
}

static struct object_call *new_call(struct object_upload *upload, enum object_action action,
                                    object_done_fn *done)
{
    struct object_call *call = object_call_new(upload->store, action, upload->key, done, upload);
    call->upload_id = upload->id ? xstrdup(upload->id) : NULL;
    return call;
}

static void discard_unfinished(struct object_upload *upload, object_done_fn *done)
{
    object_call_start(new_call(upload, CALL_DISCARD, done));
    free(upload->id);
    upload->id = NULL;
}

static void end_upload(struct object_upload *upload)
{
    if (upload->id)
        discard_unfinished(upload, NULL);
    release_upload(&upload->task);
}

/* Ends the caller's present call. Its `done` may free the upload, or make the next call. */
static void answer(struct object_upload *upload, struct object_result *result)
{
    bool has_owner = upload->has_owner;
    upload->is_busy = false;
    object_job_finish(&upload->job, upload->done, upload->arg, result);
    if (!has_owner)
        end_upload(upload);
}

/* Whether to go on after a step. If not, the upload may be gone. */
static bool may_continue(struct object_upload *upload, struct object_result *result)
{
    if (result->status == OBJECT_OK && upload->job)
        return true;
    answer(upload, result);
    return false;
}

static void hash_part(void *arg)
{
    struct object_upload *upload = arg;
    SHA256(upload->part.data, upload->part.len, upload->part_digest);
}

static void hash_part_then(struct object_upload *upload, lane_fn *next)
{
    struct object_store *store = upload->store;
    jobs_add(&store->lane_jobs, lane_submit(store->lane, hash_part, next, upload));
}

/* Comparing with an object that was there first */

static void compare_next(void *arg, struct object_result *result);

static void answer_conflict(struct object_upload *upload)
{
    struct object_result result = {.status = OBJECT_CONFLICT};
    error_set(&result.error, 0, "cannot create %s/%s: it exists, with other bytes",
              upload->store->url, upload->key);
    answer(upload, &result);
}

static void on_existing_hashed(void *arg)
{
    struct object_upload *upload = arg;
    const uint8_t *ours = upload->digests.data + upload->compared / OBJECT_PART_SIZE * SHA256_BYTES;
    upload->compared += upload->part.len;
    buf_free(&upload->part);
    if (memcmp(upload->part_digest, ours, SHA256_BYTES) != 0)
        answer_conflict(upload);
    else if (upload->compared == upload->size)
        answer(upload, &(struct object_result){.status = OBJECT_OK});
    else
        compare_next(upload, NULL);
}

static void on_existing_read(void *arg, struct object_result *result)
{
    struct object_upload *upload = arg;
    if (result->status == OBJECT_MISSING) {
        result->status = OBJECT_UNAVAILABLE;
        error_set(
            &result->error, 0,
            "cannot create %s/%s: the store has turned the upload down, yet has no such object",
            upload->store->url, upload->key);
    }
    if (!may_continue(upload, result))
        return;
    if (result->object_size != upload->size) {
        answer_conflict(upload);
        return;
    }
    upload->part = result->bytes;
    result->bytes = (struct buf){0};
    hash_part_then(upload, on_existing_hashed);
}

static void compare_next(void *arg, struct object_result *result UNUSED)
{
    struct object_upload *upload = arg;
    object_read(upload->store, upload->key, upload->compared, OBJECT_PART_SIZE, on_existing_read,
                upload);
}

/* Sending */

static void on_created(void *arg, struct object_result *result)
{
    struct object_upload *upload = arg;
    if (result->status == OBJECT_OK) {
        free(upload->id);
        upload->id = NULL;
    }
    if (result->status != OBJECT_CONFLICT)
        answer(upload, result);
    else if (upload->id)
        discard_unfinished(upload, compare_next);
    else
        compare_next(upload, NULL);
}

static void on_part_added(void *arg, struct object_result *result)
{
    struct object_upload *upload = arg;
    buf_put(&upload->receipts, result->bytes.data, result->bytes.len);
    if (may_continue(upload, result))
        advance(upload);
}

/* Without an unfinished upload, the part is the whole object. */
static void send_part(void *arg)
{
    struct object_upload *upload = arg;
    struct object_call *call = upload->id ? new_call(upload, CALL_ADD_PART, on_part_added)
                                          : new_call(upload, CALL_CREATE, on_created);
    call->offset = upload->size;
    call->body = upload->part;
    memcpy(call->body_sha256, upload->part_digest, SHA256_BYTES);
    buf_put(&upload->digests, upload->part_digest, SHA256_BYTES);
    upload->size += upload->part.len;
    upload->part = (struct buf){0};
    object_call_start(call);
}

static void on_begun(void *arg, struct object_result *result)
{
    struct object_upload *upload = arg;
    if (result->status == OBJECT_OK)
        upload->id = buf_take_text(&result->bytes);
    if (may_continue(upload, result))
        advance(upload);
}

static void complete(struct object_upload *upload)
{
    struct object_call *call = new_call(upload, CALL_COMPLETE, on_created);
    call->body = upload->receipts;
    upload->receipts = (struct buf){0};
    object_call_start(call);
}

/* Every part but the last has exactly the same size, which some stores demand. */
static void fill_part(struct object_upload *upload)
{
    struct buf *input = &upload->input;
    size_t size = MIN(input->len - upload->input_used, OBJECT_PART_SIZE - upload->part.len);
    if (size)
        buf_put(&upload->part, input->data + upload->input_used, size);
    upload->input_used += size;
    if (upload->input_used == input->len) {
        buf_free(input);
        upload->input_used = 0;
    }
}

static void advance(struct object_upload *upload)
{
    struct object_result result = {.status = OBJECT_OK};
    fill_part(upload);
    bool is_full = upload->part.len == OBJECT_PART_SIZE;
    if (upload->part.len && upload->size == (uint64_t)PARTS_MAX * OBJECT_PART_SIZE) {
        (void)fail_object(&result, OBJECT_REFUSED, "cannot upload %s/%s: it has more than %d parts",
                          upload->store->url, upload->key, PARTS_MAX);
        answer(upload, &result);
    } else if (!is_full && !upload->is_finishing) {
        answer(upload, &result);
    } else if (is_full && !upload->id) {
        object_call_start(new_call(upload, CALL_BEGIN, on_begun));
    } else if (upload->part.len || !upload->id) {
        hash_part_then(upload, send_part);
    } else {
        complete(upload);
    }
}

static void on_next(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    if (may_continue(arg, &(struct object_result){.status = OBJECT_OK}))
        advance(arg);
}

/* The caller's side */

struct object_upload *object_upload_new(struct object_store *store, const char *key)
{
    struct object_upload *upload = xmalloc(sizeof *upload);
    *upload = (struct object_upload){
        .task.release = release_upload, .store = store, .key = xstrdup(key), .has_owner = true};
    upload->next = must_exist(evtimer_new(store->loop, on_next, upload));
    LIST_INSERT_HEAD(&store->tasks, &upload->task, link);
    return upload;
}

struct job *object_upload_write(struct object_upload *upload, struct buf *bytes,
                                object_done_fn *done, void *arg)
{
    assert(!upload->is_busy);
    upload->input = *bytes;
    *bytes = (struct buf){0};
    upload->is_busy = true;
    upload->job = job_new(NULL, NULL);
    upload->done = done;
    upload->arg = arg;
    event_active(upload->next, EV_TIMEOUT, 0);
    return upload->job;
}

struct job *object_upload_finish(struct object_upload *upload, object_done_fn *done, void *arg)
{
    upload->is_finishing = true;
    return object_upload_write(upload, &(struct buf){0}, done, arg);
}

void object_upload_free(struct object_upload *upload)
{
    if (!upload)
        return;
    upload->has_owner = false;
    object_job_drop(&upload->job);
    if (!upload->is_busy)
        end_upload(upload);
}

struct job *object_create(struct object_store *store, const char *key, struct buf *bytes,
                          object_done_fn *done, void *arg)
{
    struct object_upload *upload = object_upload_new(store, key);
    upload->has_owner = false;
    upload->is_finishing = true;
    return object_upload_write(upload, bytes, done, arg);
}
