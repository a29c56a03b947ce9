/* Turns the store's operations into calls of its backend, and answers them. */
#include "store/archive/objects/object_call.h"

#include "common/lane.h"
#include "common/mem.h"
#include "config/config.h"

#include <assert.h>
#include <inttypes.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <string.h>

/* With several, a sync or the hash of a part does not keep the reads waiting. */
#define LANE_THREADS 4

struct object_store *object_store_new(struct event_base *loop, const struct archive_config *config,
                                      struct error *err)
{
    struct lane *lane = lane_new(loop, "objects", LANE_THREADS, err);
    if (!lane)
        return NULL;
    bool is_bucket = strncmp(config->url, ARCHIVE_S3_SCHEME, strlen(ARCHIVE_S3_SCHEME)) == 0;
    struct object_store *store = xmalloc(sizeof *store);
    *store = (struct object_store){
        .loop = loop,
        .lane = lane,
        .url = xstrdup(config->url),
        .backend = is_bucket ? &bucket_backend : &folder_backend,
    };
    if (store->backend->open(store, config, err))
        return store;
    lane_free(lane);
    free(store->url);
    free(store);
    return NULL;
}

void object_store_reconfigure(struct object_store *store, const struct archive_config *config)
{
    if (store->backend->reconfigure)
        store->backend->reconfigure(store, config);
}

static void free_call(struct object_call *call)
{
    LIST_REMOVE(call, link);
    object_job_drop(&call->job);
    free(call->key);
    free(call->upload_id);
    buf_free(&call->body);
    buf_free(&call->result.bytes);
    object_listing_free(&call->result.listing);
    free(call);
}

void object_store_free(struct object_store *store)
{
    if (!store)
        return;
    jobs_cancel(&store->lane_jobs);
    if (store->backend->interrupt)
        store->backend->interrupt(store);
    lane_free(store->lane);
    for (struct object_call *call = LIST_FIRST(&store->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        store->backend->drop(call);
        free_call(call);
    }
    for (struct object_task *task = LIST_FIRST(&store->tasks), *next; task; task = next) {
        next = LIST_NEXT(task, link);
        task->release(task);
    }
    store->backend->close(store);
    free(store->url);
    free(store);
}

const struct object_counters *object_store_counters(const struct object_store *store)
{
    return &store->counters;
}

struct unique_name unique_name_new(void)
{
    uint64_t halves[2];
    if (RAND_bytes((uint8_t *)halves, sizeof halves) != 1)
        abort();
    struct unique_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64, halves[0], halves[1]);
    return name;
}

/* Listings */

bool object_listing_add(struct object_result *result, char *key, uint64_t size)
{
    struct object_listing *listing = &result->listing;
    if (listing->count == OBJECT_LISTING_MAX) {
        free(key);
        return fail_object(result, OBJECT_REFUSED, "it has more than %d objects",
                           OBJECT_LISTING_MAX);
    }
    listing->items =
        array_grow(listing->items, &listing->capacity, listing->count + 1, sizeof *listing->items);
    listing->items[listing->count++] = (struct object_entry){key, size};
    return true;
}

void object_listing_free(struct object_listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->items[i].key);
    free(listing->items);
    *listing = (struct object_listing){0};
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct object_entry *)a)->key, ((const struct object_entry *)b)->key);
}

/* Not every store lists in byte order, and two pages may overlap. */
static void sort_listing(struct object_listing *listing)
{
    if (!listing->count)
        return;
    qsort(listing->items, listing->count, sizeof *listing->items, compare_entries);
    size_t kept = 1;
    for (size_t i = 1; i < listing->count; i++) {
        if (compare_entries(&listing->items[i], &listing->items[kept - 1]) == 0)
            free(listing->items[i].key);
        else
            listing->items[kept++] = listing->items[i];
    }
    listing->count = kept;
}

/* Calls */

void object_job_drop(struct job **job)
{
    if (*job)
        job_finish(*job, NULL);
    *job = NULL;
}

void object_job_finish(struct job **job, object_done_fn *done, void *arg,
                       struct object_result *result)
{
    bool is_awaited = *job && !job_is_cancelled(*job);
    object_job_drop(job);
    if (is_awaited && done)
        done(arg, result);
}

struct object_call *object_call_new(struct object_store *store, enum object_action action,
                                    const char *key, object_done_fn *done, void *arg)
{
    struct object_call *call = xmalloc(sizeof *call);
    *call = (struct object_call){.store = store,
                                 .action = action,
                                 .key = xstrdup(key),
                                 .job = job_new(NULL, NULL),
                                 .done = done,
                                 .arg = arg};
    LIST_INSERT_HEAD(&store->calls, call, link);
    return call;
}

struct job *object_call_start(struct object_call *call)
{
    call->store->backend->start(call);
    return call->job;
}

bool object_call_is_wanted(const struct object_call *call)
{
    return call->job && !job_is_cancelled(call->job);
}

void object_call_answer(struct object_call *call, struct object_result *result)
{
    static const char *const verbs[] = {
        [CALL_READ] = "read",
        [CALL_LIST] = "list",
        [CALL_DELETE] = "delete",
        [CALL_CREATE] = "create",
        [CALL_SWEEP] = "discard the unfinished uploads in",
        [CALL_BEGIN] = "upload",
        [CALL_ADD_PART] = "upload",
        [CALL_COMPLETE] = "upload",
        [CALL_DISCARD] = "discard the unfinished upload of",
    };
    if (result->status == OBJECT_OK)
        sort_listing(&result->listing);
    else
        error_wrap(&result->error, "cannot %s %s/%s", verbs[call->action], call->store->url,
                   call->key);
    object_job_finish(&call->job, call->done, call->arg, result);
}

void object_call_finish(struct object_call *call)
{
    object_call_answer(call, &call->result);
    free_call(call);
}

/* The operations that are one call */

struct job *object_read(struct object_store *store, const char *key, uint64_t offset, size_t size,
                        object_done_fn *done, void *arg)
{
    assert(size <= OBJECT_READ_MAX);
    struct object_call *call = object_call_new(store, CALL_READ, key, done, arg);
    call->offset = offset;
    call->size = size;
    return object_call_start(call);
}

struct job *object_list(struct object_store *store, const char *folder, object_done_fn *done,
                        void *arg)
{
    return object_call_start(object_call_new(store, CALL_LIST, folder, done, arg));
}

struct job *object_delete(struct object_store *store, const char *key, object_done_fn *done,
                          void *arg)
{
    return object_call_start(object_call_new(store, CALL_DELETE, key, done, arg));
}

struct job *object_store_sweep(struct object_store *store, object_done_fn *done, void *arg)
{
    return object_call_start(object_call_new(store, CALL_SWEEP, "", done, arg));
}
