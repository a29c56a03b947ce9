/* Tries each operation of a store on one small object, and judges what the store answers. */
#include "store/archive/objects/object_call.h"

#include "common/mem.h"

#include <string.h>

#define PROBE_FOLDER "probe/"
#define PROBE_CONTENT "binrelay is trying this store, and will delete this object.\n"
#define PROBE_READ_OFFSET 9
#define PROBE_READ_SIZE 6

struct object_probe {
    struct object_task task;
    struct object_store *store;
    char *key;
    struct object_result verdict; /* the first failure, kept while the object is deleted */
    struct job *job;
    object_done_fn *done;
    void *arg;
};

static void release_probe(struct object_task *task)
{
    struct object_probe *probe = CONTAINER_OF(task, struct object_probe, task);
    LIST_REMOVE(task, link);
    object_job_drop(&probe->job);
    free(probe->key);
    free(probe);
}

static void on_deleted(void *arg, struct object_result *result)
{
    struct object_probe *probe = arg;
    object_job_finish(&probe->job, probe->done, probe->arg,
                      probe->verdict.status == OBJECT_OK ? result : &probe->verdict);
    release_probe(&probe->task);
}

static void clean_up(struct object_probe *probe, const struct object_result *result)
{
    probe->verdict = (struct object_result){.status = result->status, .error = result->error};
    object_delete(probe->store, probe->key, on_deleted, probe);
}

static void reject(const struct object_probe *probe, struct object_result *result, const char *flaw)
{
    result->status = OBJECT_REFUSED;
    error_set(&result->error, 0, "%s cannot hold an archive: %s", probe->store->url, flaw);
}

static void on_listed(void *arg, struct object_result *result)
{
    struct object_probe *probe = arg;
    bool is_listed = false;
    for (size_t i = 0; i < result->listing.count; i++)
        is_listed = is_listed || strcmp(result->listing.items[i].key, probe->key) == 0;
    if (result->status == OBJECT_OK && !is_listed)
        reject(probe, result, "it does not list an object that it has just stored");
    clean_up(probe, result);
}

static void on_read(void *arg, struct object_result *result)
{
    struct object_probe *probe = arg;
    if (result->status == OBJECT_OK &&
        (result->bytes.len != PROBE_READ_SIZE ||
         memcmp(result->bytes.data, &PROBE_CONTENT[PROBE_READ_OFFSET], PROBE_READ_SIZE) != 0))
        reject(probe, result, "it gives back other bytes than it was given");
    if (result->status == OBJECT_OK)
        object_list(probe->store, PROBE_FOLDER, on_listed, probe);
    else
        clean_up(probe, result);
}

static void on_created_again(void *arg, struct object_result *result)
{
    struct object_probe *probe = arg;
    if (result->status == OBJECT_OK)
        reject(probe, result,
               "it ignores conditional writes (If-None-Match), so a second relay could overwrite "
               "history");
    if (result->status == OBJECT_CONFLICT)
        object_read(probe->store, probe->key, PROBE_READ_OFFSET, PROBE_READ_SIZE, on_read, probe);
    else
        clean_up(probe, result);
}

static struct job *create_with(struct object_probe *probe, const char *text, object_done_fn *done)
{
    struct buf bytes = {0};
    buf_put_text(&bytes, text);
    return object_create(probe->store, probe->key, &bytes, done, probe);
}

static void on_created(void *arg, struct object_result *result)
{
    if (result->status == OBJECT_OK)
        create_with(arg, "This must not replace the first object.\n", on_created_again);
    else
        on_deleted(arg, result);
}

struct job *object_store_probe(struct object_store *store, object_done_fn *done, void *arg)
{
    struct object_probe *probe = xmalloc(sizeof *probe);
    *probe = (struct object_probe){.task.release = release_probe,
                                   .store = store,
                                   .key = xasprintf(PROBE_FOLDER "%s", unique_name_new().text),
                                   .job = job_new(NULL, NULL),
                                   .done = done,
                                   .arg = arg};
    LIST_INSERT_HEAD(&store->tasks, &probe->task, link);
    create_with(probe, PROBE_CONTENT, on_created);
    return probe->job;
}
