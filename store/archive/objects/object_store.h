/*
 * Where the archive's objects are kept: a folder (file://) or a bucket (s3://).
 *
 * An object is created whole or not at all, is durable once that is reported, and is never
 * overwritten. Keys are relative to the URL's prefix, as in "binlog/1/bin.000007.zst". No part of a
 * key is empty or begins with a dot, and no key is also the folder of another.
 *
 * Every call is for the loop, copies its key, and calls `done` later, once, unless its job has been
 * cancelled (common/job.h). A cancelled read stops; a cancelled change may still be carried out.
 * Any number of calls may be in flight, and the store queues what it cannot start. It repeats a
 * request that fails for a passing reason, and gives up within about half a minute of silence.
 */
#pragma once

#include "common/buf.h"
#include "common/job.h"

struct archive_config;

enum object_status {
    OBJECT_OK,
    OBJECT_MISSING,     /* the store answers, and has no such object */
    OBJECT_CONFLICT,    /* the key exists with other bytes, which are left as they were */
    OBJECT_UNAVAILABLE, /* the store is away, slow, full or confused; try again later */
    OBJECT_REFUSED,     /* an operator must act: credentials, bucket, region, clock or rights */
};

struct object_entry {
    char *key;
    uint64_t size;
};

struct object_listing {
    struct object_entry *items;
    size_t count, capacity;
};
void object_listing_free(struct object_listing *listing);

/* Valid during `done`, which may keep `bytes` or `listing` by copying the struct and zeroing it. */
struct object_result {
    enum object_status status;
    struct error error;   /* unless OBJECT_OK: the action, the object's URL and the cause */
    struct buf bytes;     /* of a read */
    uint64_t object_size; /* of a read: the size of the whole object */
    struct object_listing listing; /* of a listing, sorted by strcmp */
};
typedef void object_done_fn(void *arg, struct object_result *result);

struct object_store;

/* Copies what it needs of the configuration, starts its own lane, and sends no request. */
MUST_CHECK struct object_store *
object_store_new(struct event_base *loop, const struct archive_config *config, struct error *err);
/* Takes the credentials of a reloaded configuration. */
void object_store_reconfigure(struct object_store *store, const struct archive_config *config);
/* Drops all calls in flight without their `done`. Not from a `done`; free uploads first. */
void object_store_free(struct object_store *store);

/* Since the start. Each attempt counts. */
struct object_counters {
    uint64_t requests, failed_requests, bytes_sent, bytes_received;
};
const struct object_counters *object_store_counters(const struct object_store *store);

/* Reading. Each call is one request, and gives fewer bytes only where the object ends. */

#define OBJECT_READ_MAX (64 * MIB)

struct job *object_read(struct object_store *store, const char *key, uint64_t offset, size_t size,
                        object_done_fn *done, void *arg);

#define OBJECT_LISTING_MAX 2000000

/* Every key below `folder`, at any depth. The folder is "" or ends in a slash. */
struct job *object_list(struct object_store *store, const char *folder, object_done_fn *done,
                        void *arg);

/* Changing. Creating an object that exists with the very same bytes is OBJECT_OK. */

/* Takes the content of `bytes`, and leaves it empty. */
struct job *object_create(struct object_store *store, const char *key, struct buf *bytes,
                          object_done_fn *done, void *arg);
/* A missing object is OBJECT_OK. */
struct job *object_delete(struct object_store *store, const char *key, object_done_fn *done,
                          void *arg);

/*
 * Creates an object of any size, and holds about OBJECT_PART_SIZE of it in memory. One that turns
 * out smaller than that costs one request. Make one call at a time; after a failure, only free it.
 */
struct object_upload;
#define OBJECT_PART_SIZE (8 * MIB)

MUST_CHECK struct object_upload *object_upload_new(struct object_store *store, const char *key);
/* Takes the content of `bytes`, and leaves it empty. `done` says that there is room for more. */
struct job *object_upload_write(struct object_upload *upload, struct buf *bytes,
                                object_done_fn *done, void *arg);
struct job *object_upload_finish(struct object_upload *upload, object_done_fn *done, void *arg);
/* At any time. Drops a pending `done`, and discards what is unfinished. NULL is fine. */
void object_upload_free(struct object_upload *upload);

/*
 * Discards the unfinished uploads that a killed process has left. It is for the prefix's one
 * writer, before its first upload. An upload also discards earlier ones of its own key.
 */
struct job *object_store_sweep(struct object_store *store, object_done_fn *done, void *arg);

/*
 * Proves that the store creates, reads, lists and deletes, and that it refuses to overwrite. It
 * uses a key of its own below "probe/".
 */
struct job *object_store_probe(struct object_store *store, object_done_fn *done, void *arg);
