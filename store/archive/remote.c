/* Runs the object store on its own thread, and passes calls and results between threads. */
#include "store/archive/remote.h"

#include "common/clock.h"
#include "common/mem.h"

#include <errno.h>
#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define DELETES_AT_ONCE 16

/* On the store's thread. It gives NULL if the call is complete already. */
typedef struct job *call_start_fn(struct remote_call *call);

struct remote_call {
    struct remote *remote;
    call_start_fn *start;
    bool is_local; /* it sends no request, and so also runs after the stop */
    char *key;
    uint64_t offset;
    size_t size;
    struct buf bytes;
    struct remote_upload *upload;
    const struct archive_config *config;

    struct object_result result;
    atomic_bool is_done;
    atomic_int owners; /* the caller, and the store's thread */
    TAILQ_ENTRY(remote_call) link;
};
TAILQ_HEAD(call_queue, remote_call);

struct remote {
    char *url;
    struct age_recipients recipients;
    struct age_identities identities;
    pthread_t thread;
    int bell;

    pthread_mutex_t lock; /* of the next four */
    pthread_cond_t call_done;
    struct call_queue waiting;
    struct object_counters counters;
    bool is_closing;
    _Atomic uint64_t stop_at_ms;

    /* These are the thread's own. */
    struct event_base *loop;
    struct event *on_bell, *stop_timer;
    struct object_store *store;
    struct call_queue running;
    struct jobs jobs;
};

void remote_release(struct remote_call *call)
{
    if (!call || --call->owners)
        return;
    buf_free(&call->bytes);
    buf_free(&call->result.bytes);
    object_listing_free(&call->result.listing);
    free(call->key);
    free(call);
}

/* The store's thread */

static void complete(struct remote_call *call)
{
    struct remote *remote = call->remote;
    TAILQ_REMOVE(&remote->running, call, link);
    pthread_mutex_lock(&remote->lock);
    remote->counters = *object_store_counters(remote->store);
    call->is_done = true;
    pthread_mutex_unlock(&remote->lock);
    pthread_cond_broadcast(&remote->call_done);
    remote_release(call);
}

static void on_result(void *arg, struct object_result *result)
{
    struct remote_call *call = arg;
    call->result = *result;
    result->bytes = (struct buf){0};
    result->listing = (struct object_listing){0};
    complete(call);
}

static void fail_running(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct remote *remote = arg;
    jobs_cancel(&remote->jobs);
    for (struct remote_call *call = TAILQ_FIRST(&remote->running), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        call->result.status = OBJECT_UNAVAILABLE;
        error_set(&call->result.error, 0, "the relay is stopping");
        complete(call);
    }
}

static struct remote_call *take_waiting(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    struct remote_call *call = TAILQ_FIRST(&remote->waiting);
    if (call)
        TAILQ_REMOVE(&remote->waiting, call, link);
    else if (remote->is_closing)
        event_base_loopbreak(remote->loop);
    pthread_mutex_unlock(&remote->lock);
    return call;
}

static void start_waiting(evutil_socket_t fd, short what, void *arg)
{
    struct remote *remote = arg;
    eventfd_t rings;
    eventfd_read(remote->bell, &rings);
    uint64_t now_ms = steady_ms(), stop_at_ms = remote->stop_at_ms;
    for (struct remote_call *call; (call = take_waiting(remote));) {
        TAILQ_INSERT_TAIL(&remote->running, call, link);
        if (now_ms >= stop_at_ms && !call->is_local)
            continue;
        struct job *job = call->start(call);
        jobs_add(&remote->jobs, job);
        if (!job)
            complete(call);
    }
    if (now_ms >= stop_at_ms)
        fail_running(fd, what, remote);
    else if (stop_at_ms != UINT64_MAX)
        timer_start(remote->stop_timer, stop_at_ms - now_ms);
}

static void *run_store(void *arg)
{
    struct remote *remote = arg;
    event_base_dispatch(remote->loop);
    fail_running(-1, 0, remote);
    return NULL;
}

static struct job *start_read(struct remote_call *call)
{
    return object_read(call->remote->store, call->key, call->offset, call->size, on_result, call);
}

static struct job *start_list(struct remote_call *call)
{
    return object_list(call->remote->store, call->key, on_result, call);
}

static struct job *start_create(struct remote_call *call)
{
    return object_create(call->remote->store, call->key, &call->bytes, on_result, call);
}

static struct job *start_delete(struct remote_call *call)
{
    return object_delete(call->remote->store, call->key, on_result, call);
}

static struct job *start_sweep(struct remote_call *call)
{
    return object_store_sweep(call->remote->store, on_result, call);
}

static struct job *start_probe(struct remote_call *call)
{
    return object_store_probe(call->remote->store, on_result, call);
}

static struct job *start_upload_write(struct remote_call *call)
{
    struct remote_upload *upload = call->upload;
    if (!upload->upload)
        upload->upload = object_upload_new(call->remote->store, upload->key);
    return object_upload_write(upload->upload, &call->bytes, on_result, call);
}

static struct job *start_upload_finish(struct remote_call *call)
{
    return object_upload_finish(call->upload->upload, on_result, call);
}

static struct job *end_upload(struct remote_call *call)
{
    object_upload_free(call->upload->upload);
    return NULL;
}

static struct job *reconfigure(struct remote_call *call)
{
    object_store_reconfigure(call->remote->store, call->config);
    return NULL;
}

/* Calls, from any thread */

static struct remote_call *submit(struct remote_call request, const char *key, struct buf *bytes)
{
    struct remote *remote = request.remote;
    struct remote_call *call = xmemdup(&request, sizeof request);
    call->key = key ? xstrdup(key) : NULL;
    call->owners = 2;
    if (bytes) {
        call->bytes = *bytes;
        *bytes = (struct buf){0};
    }
    pthread_mutex_lock(&remote->lock);
    TAILQ_INSERT_TAIL(&remote->waiting, call, link);
    pthread_mutex_unlock(&remote->lock);
    eventfd_write(remote->bell, 1);
    return call;
}

struct remote_call *remote_read(struct remote *remote, const char *key, uint64_t offset,
                                size_t size)
{
    return submit((struct remote_call){remote, start_read, .offset = offset, .size = size}, key,
                  NULL);
}

static struct remote_call *remote_list(struct remote *remote, const char *folder)
{
    return submit((struct remote_call){remote, .start = start_list}, folder, NULL);
}

struct remote_call *remote_create(struct remote *remote, const char *key, struct buf *bytes)
{
    return submit((struct remote_call){remote, .start = start_create}, key, bytes);
}

static struct remote_call *remote_delete(struct remote *remote, const char *key)
{
    return submit((struct remote_call){remote, .start = start_delete}, key, NULL);
}

struct remote_call *remote_sweep(struct remote *remote)
{
    return submit((struct remote_call){remote, .start = start_sweep}, NULL, NULL);
}

struct remote_call *remote_probe(struct remote *remote)
{
    return submit((struct remote_call){remote, .start = start_probe}, NULL, NULL);
}

struct remote_call *remote_upload_write(struct remote *remote, struct remote_upload *upload,
                                        struct buf *bytes)
{
    return submit((struct remote_call){remote, start_upload_write, .upload = upload}, NULL, bytes);
}

struct remote_call *remote_upload_finish(struct remote *remote, struct remote_upload *upload)
{
    return submit((struct remote_call){remote, start_upload_finish, .upload = upload}, NULL, NULL);
}

static void run_local(struct remote_call request)
{
    request.is_local = true;
    struct remote_call *call = submit(request, NULL, NULL);
    remote_wait(call);
    remote_release(call);
}

void remote_upload_end(struct remote *remote, struct remote_upload *upload)
{
    run_local((struct remote_call){remote, end_upload, .upload = upload});
}

void remote_reconfigure(struct remote *remote, const struct archive_config *config)
{
    run_local((struct remote_call){remote, reconfigure, .config = config});
}

bool remote_is_done(const struct remote_call *call)
{
    return call->is_done;
}

struct object_result *remote_wait(struct remote_call *call)
{
    struct remote *remote = call->remote;
    pthread_mutex_lock(&remote->lock);
    while (!call->is_done)
        pthread_cond_wait(&remote->call_done, &remote->lock);
    pthread_mutex_unlock(&remote->lock);
    return &call->result;
}

enum object_status remote_finish(struct remote_call *call, struct error *err)
{
    const struct object_result *result = remote_wait(call);
    enum object_status status = result->status;
    if (status != OBJECT_OK)
        *err = result->error;
    remote_release(call);
    return status;
}

bool remote_list_now(struct remote *remote, const char *folder, struct object_listing *listing,
                     struct error *err)
{
    struct remote_call *call = remote_list(remote, folder);
    struct object_result *result = remote_wait(call);
    *listing = result->listing;
    result->listing = (struct object_listing){0};
    return remote_finish(call, err) == OBJECT_OK;
}

bool remote_delete_all(struct remote *remote, const struct object_listing *objects,
                       struct error *err)
{
    bool ok = true;
    for (size_t next = 0; ok && next < objects->count;) {
        struct remote_call *calls[DELETES_AT_ONCE];
        size_t count = 0;
        for (; count < DELETES_AT_ONCE && next < objects->count; next++) {
            if (objects->items[next].key)
                calls[count++] = remote_delete(remote, objects->items[next].key);
        }
        for (size_t i = 0; i < count; i++)
            ok &= remote_finish(calls[i], err) == OBJECT_OK;
    }
    return ok;
}

/* Starting and stopping */

static void destroy(struct remote *remote)
{
    object_store_free(remote->store);
    event_free(remote->stop_timer);
    event_free(remote->on_bell);
    event_base_free(remote->loop);
    close(remote->bell);
    pthread_cond_destroy(&remote->call_done);
    pthread_mutex_destroy(&remote->lock);
    age_identities_free(&remote->identities);
    free(remote->recipients.items);
    free(remote->url);
    free(remote);
}

static bool start_thread(struct remote *remote, struct error *err)
{
    /* The thread inherits a mask that leaves every signal to the relay's loop. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pthread_create(&remote->thread, NULL, run_store, remote);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = status;
    if (status != 0)
        return fail_errno(err, "cannot start the archive's thread");
    pthread_setname_np(remote->thread, "archive-store");
    return true;
}

static void copy_keys(struct remote *remote, const struct archive_config *config)
{
    size_t recipients = config->recipients.count, identities = config->identities.count;
    if (recipients)
        remote->recipients = (struct age_recipients){
            xmemdup(config->recipients.items, recipients * sizeof(struct age_recipient)),
            recipients};
    if (identities)
        remote->identities = (struct age_identities){
            xmemdup(config->identities.items, identities * sizeof(struct age_identity)),
            identities};
}

struct remote *remote_new(const struct archive_config *config, struct error *err)
{
    int bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (bell < 0) {
        error_set_errno(err, "cannot start the archive's thread");
        return NULL;
    }
    struct remote *remote = xcalloc(1, sizeof *remote);
    remote->url = xstrdup(config->url);
    remote->bell = bell;
    remote->stop_at_ms = UINT64_MAX;
    copy_keys(remote, config);
    pthread_mutex_init(&remote->lock, NULL);
    pthread_cond_init(&remote->call_done, NULL);
    TAILQ_INIT(&remote->waiting);
    TAILQ_INIT(&remote->running);
    remote->loop = must_exist(event_base_new());
    remote->stop_timer = must_exist(evtimer_new(remote->loop, fail_running, remote));
    remote->on_bell =
        must_exist(event_new(remote->loop, bell, EV_READ | EV_PERSIST, start_waiting, remote));
    event_add(remote->on_bell, NULL);
    if ((remote->store = object_store_new(remote->loop, config, err)) && start_thread(remote, err))
        return remote;
    destroy(remote);
    return NULL;
}

void remote_stop_after(struct remote *remote, uint64_t delay_ms)
{
    remote->stop_at_ms = steady_ms() + delay_ms;
    eventfd_write(remote->bell, 1);
}

void remote_free(struct remote *remote)
{
    if (!remote)
        return;
    pthread_mutex_lock(&remote->lock);
    remote->is_closing = true;
    pthread_mutex_unlock(&remote->lock);
    remote_stop_after(remote, 0);
    pthread_join(remote->thread, NULL);
    destroy(remote);
}

const char *remote_url(const struct remote *remote)
{
    return remote->url;
}

const struct age_recipients *remote_recipients(const struct remote *remote)
{
    return &remote->recipients;
}

const struct age_identities *remote_identities(const struct remote *remote)
{
    return &remote->identities;
}

struct object_counters remote_counters(struct remote *remote)
{
    pthread_mutex_lock(&remote->lock);
    struct object_counters counters = remote->counters;
    pthread_mutex_unlock(&remote->lock);
    return counters;
}
