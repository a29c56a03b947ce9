/*
 * What the store asks of a backend. A call carries all that it needs, so a backend keeps no state
 * between two calls, and a call may outlive whoever made it.
 */
#pragma once

#include "store/archive/objects/object_store.h"

#define SHA256_BYTES 32

enum object_action {
    CALL_READ,
    CALL_LIST, /* in any order */
    CALL_DELETE,
    CALL_SWEEP,
    /* This and CALL_COMPLETE give OBJECT_CONFLICT if the key may exist, with whatever bytes. */
    CALL_CREATE,
    CALL_BEGIN,    /* the result's bytes are the new upload's id */
    CALL_ADD_PART, /* the result's bytes are the part's receipt */
    CALL_COMPLETE, /* the body is the receipts, in order */
    CALL_DISCARD,
};

struct object_call {
    struct object_store *store;
    enum object_action action;
    char *key;       /* or the folder */
    char *upload_id; /* or NULL */
    uint64_t offset; /* of a read or a part */
    size_t size;     /* of a read */
    struct buf body;
    uint8_t body_sha256[SHA256_BYTES]; /* of an object or a part */
    struct object_result result;       /* a backend's error gives only the cause */

    void *progress;  /* the backend's */
    struct job *job; /* NULL once it is answered */
    object_done_fn *done;
    void *arg;
    LIST_ENTRY(object_call) link;
};

struct object_backend {
    MUST_CHECK bool (*open)(struct object_store *store, const struct archive_config *config,
                            struct error *err);
    void (*reconfigure)(struct object_store *store, const struct archive_config *config);
    /* Leads to object_call_finish, later. */
    void (*start)(struct object_call *call);
    /* Tells its workers to stop waiting. This and `reconfigure` may be NULL. */
    void (*interrupt)(struct object_store *store);
    /* Both come once the lane has stopped: the first for each unfinished call, then the second. */
    void (*drop)(struct object_call *call);
    void (*close)(struct object_store *store);
};
extern const struct object_backend folder_backend, bucket_backend;

/* Something of several calls, such as an upload. The store frees those that are left at its end. */
struct object_task {
    void (*release)(struct object_task *task);
    LIST_ENTRY(object_task) link;
};

struct object_store {
    struct event_base *loop;
    struct lane *lane;
    struct jobs lane_jobs;
    char *url;
    const struct object_backend *backend;
    void *backend_state;
    struct object_counters counters;
    LIST_HEAD(, object_call) calls;
    LIST_HEAD(, object_task) tasks;
};

/* The caller fills in the rest, and then hands the call to the backend with object_call_start. */
struct object_call *object_call_new(struct object_store *store, enum object_action action,
                                    const char *key, object_done_fn *done, void *arg);
struct job *object_call_start(struct object_call *call);
/* False once its job is cancelled or answered. */
bool object_call_is_wanted(const struct object_call *call);
/* Answers before the work is through, which must still lead to object_call_finish. */
void object_call_answer(struct object_call *call, struct object_result *result);
/* Answers with call->result, and frees the call. */
void object_call_finish(struct object_call *call);

/* Finishes a job from job_new(NULL, NULL), and calls `done` unless the job was cancelled. */
void object_job_finish(struct job **job, object_done_fn *done, void *arg,
                       struct object_result *result);
/* Finishes such a job, if there is one, without a word to its owner. */
void object_job_drop(struct job **job);

/* For `return fail_object(result, OBJECT_REFUSED, ...)`. */
#define fail_object(result, new_status, ...) \
    ((result)->status = (new_status), fail(&(result)->error, __VA_ARGS__))

/* Takes the key. False, with the result's error filled, at OBJECT_LISTING_MAX. */
MUST_CHECK bool object_listing_add(struct object_result *result, char *key, uint64_t size);

/* 32 hex digits that no other process picks. */
struct unique_name {
    char text[33];
};
struct unique_name unique_name_new(void);
