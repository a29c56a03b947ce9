/*
 * The file:// backend. An object is written and synced under a name of its own in ".unfinished",
 * and then moved to its key by a step that fails if the key exists. So a crash leaves either the
 * whole object or a file that the next sweep deletes. All of it runs on the store's lane.
 */
#include "store/archive/objects/object_call.h"

#include "common/clock.h"
#include "common/disk.h"
#include "common/lane.h"
#include "common/mem.h"
#include "config/config.h"

#include <dirent.h>
#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNFINISHED_FOLDER ".unfinished"
/* A worker cannot be taken out of a hung mount, but its caller need not wait with it. */
#define DEADLINE_S 30
#define DEPTH_MAX 16

struct archive_folder {
    const char *root;
    atomic_bool has_seen_root;
    pthread_mutex_t names; /* keeps a delete from removing the folder that a create has just made */
};

struct folder_work {
    struct event *deadline;
    atomic_bool is_overdue;
};

static struct archive_folder *folder_of(const struct object_call *call)
{
    return call->store->backend_state;
}

static char *unfinished_path(const struct object_call *call, const char *id)
{
    return xasprintf("%s/" UNFINISHED_FOLDER "/%s", folder_of(call)->root, id);
}

/* A root that has vanished is a mount that is gone. It must not look like an empty archive. */
static bool check_root(struct archive_folder *folder, struct error *err)
{
    bool was_there = folder->has_seen_root;
    if (access(folder->root, F_OK) == 0)
        folder->has_seen_root = true;
    else if (was_there || errno != ENOENT)
        return fail_errno(err, "cannot reach the folder %s", folder->root);
    return true;
}

/* Reading */

static bool read_open(struct object_call *call, int fd, const char *path)
{
    struct object_result *result = &call->result;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return fail_errno(&result->error, "cannot examine the file");
    if (!S_ISREG(status.st_mode))
        return fail_object(result, OBJECT_REFUSED, "it is no regular file");
    uint64_t whole = result->object_size = (uint64_t)status.st_size;
    uint64_t offset = MIN(call->offset, whole);
    size_t size = MIN(call->size, whole - offset);
    result->bytes = (struct buf){.data = xmalloc(size + 1), .capacity = size + 1};
    return disk_read(fd, path, result->bytes.data, size, offset, &result->bytes.len,
                     &result->error);
}

static bool read_object(struct object_call *call, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && errno == ENOENT)
        return fail_object(&call->result, OBJECT_MISSING, "there is no such object");
    if (fd < 0)
        return fail_errno(&call->result.error, "cannot open the file");
    bool ok = read_open(call, fd, path);
    close(fd);
    return ok;
}

static bool list_folder(struct object_call *call, const char *folder, unsigned depth);

static bool list_entry(struct object_call *call, const char *folder, DIR *entries, const char *name,
                       unsigned depth)
{
    struct stat status;
    if (fstatat(dirfd(entries), name, &status, 0) != 0)
        return errno == ENOENT || fail_errno(&call->result.error, "cannot examine %s", name);
    if (S_ISREG(status.st_mode))
        return object_listing_add(&call->result, xasprintf("%s%s", folder, name),
                                  (uint64_t)status.st_size);
    /* The root of a mount has a lost+found, which only root may read. */
    if (!S_ISDIR(status.st_mode) || depth == DEPTH_MAX || strcmp(name, "lost+found") == 0)
        return true;
    char *inner = xasprintf("%s%s/", folder, name);
    bool ok = list_folder(call, inner, depth + 1);
    free(inner);
    return ok;
}

static bool list_folder(struct object_call *call, const char *folder, unsigned depth)
{
    struct error *err = &call->result.error;
    char *path = xasprintf("%s/%s", folder_of(call)->root, folder);
    DIR *entries = opendir(path);
    bool ok = entries || errno == ENOENT || fail_errno(err, "cannot open %s", path);
    while (ok && entries) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry) {
            ok = errno == 0 || fail_errno(err, "cannot read %s", path);
            break;
        }
        ok = entry->d_name[0] == '.' || list_entry(call, folder, entries, entry->d_name, depth);
    }
    if (entries)
        closedir(entries);
    free(path);
    return ok;
}

/* Creating */

static bool make_parent(const char *path, struct error *err)
{
    char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    bool ok = disk_make_folder(parent, err);
    free(parent);
    return ok;
}

/* The first part makes the file. Each is synced, so that no burst of writes builds up. */
static bool write_part(struct object_call *call, const char *unfinished)
{
    struct archive_folder *folder = folder_of(call);
    struct error *err = &call->result.error;
    pthread_mutex_lock(&folder->names);
    bool ok = make_parent(unfinished, err);
    pthread_mutex_unlock(&folder->names);
    if (!ok)
        return false;
    int fd = open(unfinished, O_WRONLY | O_CLOEXEC | (call->offset ? 0 : O_CREAT | O_EXCL), 0600);
    if (fd < 0)
        return fail_errno(err, "cannot write %s", unfinished);
    ok = disk_write(fd, unfinished, call->body.data, call->body.len, call->offset, err) &&
         disk_sync(fd, unfinished, err);
    close(fd);
    return ok;
}

/* NFS lacks the first way, and file systems without hard links the second. */
static bool move_unless_taken(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    if ((errno != EINVAL && errno != ENOSYS) || link(from, to) != 0)
        return false;
    unlink(from);
    return true;
}

static bool publish(struct object_call *call, const char *unfinished, const char *path)
{
    struct archive_folder *folder = folder_of(call);
    struct error *err = &call->result.error;
    pthread_mutex_lock(&folder->names);
    bool ok = make_parent(path, err);
    bool is_moved = ok && move_unless_taken(unfinished, path);
    if (ok && !is_moved && errno != EEXIST)
        ok = fail_errno(err, "cannot move the file into place");
    /* An object that was there may be from a process that was killed before this sync. */
    ok = ok && disk_sync_parent(path, err);
    pthread_mutex_unlock(&folder->names);
    return ok && (is_moved || fail_object(&call->result, OBJECT_CONFLICT, "it exists"));
}

static bool create_object(struct object_call *call, const char *unfinished, const char *path)
{
    if (write_part(call, unfinished) && publish(call, unfinished, path))
        return true;
    unlink(unfinished);
    return false;
}

/* Deleting */

/* Also removes the folders that this leaves empty. */
static bool delete_object(struct object_call *call, char *path)
{
    struct archive_folder *folder = folder_of(call);
    struct error *err = &call->result.error;
    pthread_mutex_lock(&folder->names);
    bool ok = unlink(path) == 0 ? disk_sync_parent(path, err)
                                : errno == ENOENT || fail_errno(err, "cannot remove the file");
    for (char *slash; ok && (slash = strrchr(path, '/')) > path + strlen(folder->root);) {
        *slash = '\0';
        if (rmdir(path) != 0)
            break;
    }
    pthread_mutex_unlock(&folder->names);
    return ok;
}

static bool sweep(struct object_call *call)
{
    bool ok = list_folder(call, UNFINISHED_FOLDER "/", DEPTH_MAX);
    struct object_listing *listing = &call->result.listing;
    for (size_t i = 0; ok && i < listing->count; i++) {
        char *path = xasprintf("%s/%s", folder_of(call)->root, listing->items[i].key);
        ok = unlink(path) == 0 || errno == ENOENT ||
             fail_errno(&call->result.error, "cannot remove %s", path);
        free(path);
    }
    object_listing_free(listing);
    return ok;
}

/* A call's way through the lane */

static bool perform(struct object_call *call, const char *unfinished, char *path)
{
    switch (call->action) {
    case CALL_READ:
        return read_object(call, path);
    case CALL_LIST:
        return list_folder(call, call->key, 0);
    case CALL_DELETE:
        return delete_object(call, path);
    case CALL_SWEEP:
        return sweep(call);
    case CALL_CREATE:
        return create_object(call, unfinished, path);
    case CALL_BEGIN:
        buf_put_text(&call->result.bytes, strrchr(unfinished, '/') + 1);
        break;
    case CALL_ADD_PART:
        return write_part(call, unfinished);
    case CALL_COMPLETE:
        return publish(call, unfinished, path);
    case CALL_DISCARD:
        unlink(unfinished);
        break;
    }
    return true;
}

static void run_call(void *arg)
{
    struct object_call *call = arg;
    struct object_result *result = &call->result;
    if (((struct folder_work *)call->progress)->is_overdue)
        return;
    char *path = xasprintf("%s/%s", folder_of(call)->root, call->key);
    char *unfinished = call->upload_id ? unfinished_path(call, call->upload_id)
                                       : unfinished_path(call, unique_name_new().text);
    bool ok = check_root(folder_of(call), &result->error) && perform(call, unfinished, path);
    if (!ok && result->status == OBJECT_OK) {
        int cause = result->error.sys_errno;
        bool is_lasting = cause == EACCES || cause == EPERM || cause == EROFS || cause == ENOTDIR;
        result->status = is_lasting ? OBJECT_REFUSED : OBJECT_UNAVAILABLE;
    }
    free(unfinished);
    free(path);
}

static void folder_drop(struct object_call *call)
{
    struct folder_work *work = call->progress;
    event_free(work->deadline);
    free(work);
}

static void on_call_run(void *arg)
{
    struct object_call *call = arg;
    struct object_counters *counters = &call->store->counters;
    enum object_status status = call->result.status;
    counters->requests++;
    counters->failed_requests += status == OBJECT_UNAVAILABLE || status == OBJECT_REFUSED;
    counters->bytes_sent += call->body.len;
    counters->bytes_received += call->result.bytes.len;
    folder_drop(call);
    object_call_finish(call);
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct object_call *call = arg;
    ((struct folder_work *)call->progress)->is_overdue = true;
    struct object_result result = {.status = OBJECT_UNAVAILABLE};
    error_set(&result.error, 0, "the file system has not answered for %d seconds", DEADLINE_S);
    object_call_answer(call, &result);
}

static void folder_start(struct object_call *call)
{
    struct object_store *store = call->store;
    struct folder_work *work = call->progress = xcalloc(1, sizeof *work);
    work->deadline = must_exist(evtimer_new(store->loop, on_deadline, call));
    timer_start(work->deadline, DEADLINE_S * 1000ULL);
    jobs_add(&store->lane_jobs, lane_submit(store->lane, run_call, on_call_run, call));
}

static bool folder_open(struct object_store *store, const struct archive_config *config UNUSED,
                        struct error *err UNUSED)
{
    struct archive_folder *folder = store->backend_state = xcalloc(1, sizeof *folder);
    folder->root = store->url + strlen(ARCHIVE_FILE_SCHEME);
    pthread_mutex_init(&folder->names, NULL);
    return true;
}

static void folder_close(struct object_store *store)
{
    struct archive_folder *folder = store->backend_state;
    pthread_mutex_destroy(&folder->names);
    free(folder);
}

const struct object_backend folder_backend = {
    .open = folder_open, .start = folder_start, .drop = folder_drop, .close = folder_close};
