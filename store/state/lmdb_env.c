/* Opens, commits to and reads an LMDB environment, with a checksum on every value. */
#include "store/state/lmdb_env.h"

#include "common/disk.h"
#include "common/mem.h"
#include "common/reader.h"
#include "store/state/lmdb_guard.h"
#include "store/state/lmdb_probe.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DATA_FILE "data.mdb"
#define LOCK_FILE "lock.mdb"
#define FIRST_MAP_SIZE (4 * MIB)
#define FIRST_CACHE_MAP_SIZE (512 * KIB)

struct lmdb {
    char *folder;
    enum lmdb_mode mode;
    MDB_env *env;
    /* Growing moves the map, so it waits for the views, which hold this for reading. */
    pthread_rwlock_t map_lock;
    atomic_int fatal; /* the status that has made the environment unusable, or 0 */
};

/* 0 for a status that means damage. */
static int errno_of(int status)
{
    switch (status) {
    case MDB_READERS_FULL:
        return EBUSY;
    case MDB_BAD_VALSIZE:
        return EINVAL;
    default:
        return MAX(status, 0);
    }
}

/* These two always return false. */
static bool fail_damaged(struct error *err, const char *folder, const char *how)
{
    return fail(err, "%s/" DATA_FILE " is damaged (%s)", folder, how);
}

static bool fail_lmdb(struct error *err, const char *action, const char *folder, int status)
{
    if (status == LMDB_FAULT)
        return fail_damaged(err, folder, "it is cut short or overwritten");
    if (status == MDB_CORRUPTED)
        return fail_damaged(err, folder, "a page or a checksum is wrong");
    errno = errno_of(status);
    if (errno == 0)
        return fail_damaged(err, folder, mdb_strerror(status));
    return fail_errno(err, "cannot %s %s/" DATA_FILE, action, folder);
}

/* Reads the first pages before it takes a lock or memory, so that a fault there leaves neither. */
static int begin_txn(MDB_env *env, unsigned flags, MDB_txn **txn)
{
    MDB_envinfo info;
    int status = mdb_env_info(env, &info);
    return status ? status : mdb_txn_begin(env, NULL, flags, txn);
}

/* Opening */

/* Under another name first, so that an empty or partial file always means damage. */
static bool create_file(const char *folder, struct error *err)
{
    char *path = xasprintf("%s/" DATA_FILE, folder);
    char *unfinished = xasprintf("%s" DISK_UNFINISHED_SUFFIX, path);
    unlink(unfinished);
    MDB_env *env = NULL;
    int status = mdb_env_create(&env);
    if (status == 0)
        status = mdb_env_open(env, unfinished, MDB_NOSUBDIR | MDB_NOLOCK, 0600);
    if (status == 0)
        status = mdb_env_sync(env, 1);
    mdb_env_close(env);
    if (status == 0 && rename(unfinished, path) != 0)
        status = errno;
    free(unfinished);
    free(path);
    return status == 0 ? disk_sync_folder(folder, err) : fail_lmdb(err, "create", folder, status);
}

/* LMDB gives the main tree its compare function only when that tree is opened. */
static int open_main_tree(MDB_env *env)
{
    MDB_txn *txn;
    MDB_dbi tree;
    int status = mdb_txn_begin(env, NULL, MDB_RDONLY, &txn);
    if (status != 0)
        return status;
    status = mdb_dbi_open(txn, NULL, 0, &tree);
    mdb_txn_abort(txn);
    return status;
}

static int open_env(void *arg)
{
    /* No MDB_WRITEMAP: with it a full disk would be a fault in place of an error. */
    static const unsigned flags[] = {
        [LMDB_DURABLE] = 0, [LMDB_CACHE] = MDB_NOMETASYNC, [LMDB_READ_ONLY] = MDB_RDONLY};
    struct lmdb *db = arg;
    int status = mdb_env_create(&db->env);
    if (status != 0)
        return status;
    mdb_env_set_assert(db->env, lmdb_guard_assertion);
    mdb_env_set_mapsize(db->env, db->mode == LMDB_CACHE ? FIRST_CACHE_MAP_SIZE : FIRST_MAP_SIZE);
    status = mdb_env_open(db->env, db->folder, flags[db->mode] | MDB_NOTLS, 0600);
    return status == 0 ? open_main_tree(db->env) : status;
}

static struct lmdb *open_existing(const char *folder, enum lmdb_mode mode, struct error *err)
{
    lmdb_guard_install();
    lmdb_guard_admit_thread();
    struct lmdb *db = xcalloc(1, sizeof *db);
    db->folder = xstrdup(folder);
    pthread_rwlock_init(&db->map_lock, NULL);
    db->mode = mode;
    int status = lmdb_guard(open_env, db);
    if (status == 0)
        return db;
    fail_lmdb(err, "open", folder, status);
    lmdb_close(db);
    return NULL;
}

/* -1, with errno set, if there is no file. */
static off_t data_size(const char *folder)
{
    char *path = xasprintf("%s/" DATA_FILE, folder);
    struct stat status;
    off_t size = stat(path, &status) == 0 ? status.st_size : -1;
    free(path);
    return size;
}

bool lmdb_exists(const char *folder)
{
    return data_size(folder) >= 0 || errno != ENOENT;
}

struct lmdb *lmdb_open(const char *folder, enum lmdb_mode mode, struct error *err)
{
    if (mode != LMDB_READ_ONLY && !lmdb_exists(folder))
        return lmdb_open_empty(folder, mode, err);
    off_t size = data_size(folder);
    if (size < 0)
        fail_lmdb(err, "open", folder, errno);
    else if (size == 0)
        fail_damaged(err, folder, "it is empty");
    else if (!lmdb_probe(folder))
        fail_lmdb(err, "open", folder, MDB_CORRUPTED);
    else
        return open_existing(folder, mode, err);
    return NULL;
}

static void remove_file(const char *folder, const char *name)
{
    char *path = xasprintf("%s/%s", folder, name);
    unlink(path);
    free(path);
}

struct lmdb *lmdb_open_empty(const char *folder, enum lmdb_mode mode, struct error *err)
{
    /* The lock file holds the number of the last commit, and a tool may have the old one open. */
    remove_file(folder, DATA_FILE);
    remove_file(folder, LOCK_FILE);
    if (!disk_make_folder(folder, err) || !create_file(folder, err))
        return NULL;
    return open_existing(folder, mode, err);
}

static int close_env(void *env)
{
    mdb_env_close(env);
    return 0;
}

void lmdb_close(struct lmdb *db)
{
    if (!db)
        return;
    lmdb_guard_admit_thread();
    lmdb_guard(close_env, db->env);
    pthread_rwlock_destroy(&db->map_lock);
    free(db->folder);
    free(db);
}

struct measuring {
    MDB_env *env;
    MDB_stat stat;
};

static int measure(void *arg)
{
    struct measuring *measuring = arg;
    return mdb_env_stat(measuring->env, &measuring->stat);
}

struct lmdb_usage lmdb_usage(struct lmdb *db)
{
    struct measuring measuring = {.env = db->env};
    if (db->fatal || lmdb_guard(measure, &measuring) != 0)
        return (struct lmdb_usage){0};
    off_t size = data_size(db->folder);
    return (struct lmdb_usage){measuring.stat.ms_entries, (uint64_t)MAX(size, 0)};
}

static int double_map(void *env)
{
    MDB_envinfo info;
    int status = mdb_env_info(env, &info);
    return status ? status : mdb_env_set_mapsize(env, 2 * info.me_mapsize);
}

static int grow_map(struct lmdb *db)
{
    pthread_rwlock_wrlock(&db->map_lock);
    int status = lmdb_guard(double_map, db->env);
    if (status != 0)
        db->fatal = status; /* the old map is gone */
    pthread_rwlock_unlock(&db->map_lock);
    return status;
}

/* Writing */

enum step { STEP_PUT, STEP_DELETE, STEP_DELETE_PREFIX };

static void add_step(struct lmdb_batch *batch, enum step step, const void *key, size_t key_size)
{
    buf_put_u8(&batch->steps, step);
    buf_put_lenenc_bytes(&batch->steps, key, key_size);
}

void lmdb_put(struct lmdb_batch *batch, const void *key, size_t key_size, const void *value,
              size_t value_size)
{
    add_step(batch, STEP_PUT, key, key_size);
    buf_put_lenenc(&batch->steps, value_size + LMDB_CRC_SIZE);
    buf_put(&batch->steps, value, value_size);
    buf_put_u32(&batch->steps, lmdb_crc((MDB_val){key_size, (void *)key}, value, value_size));
}

void lmdb_delete(struct lmdb_batch *batch, const void *key, size_t key_size)
{
    add_step(batch, STEP_DELETE, key, key_size);
}

void lmdb_delete_prefix(struct lmdb_batch *batch, const void *prefix, size_t prefix_size)
{
    add_step(batch, STEP_DELETE_PREFIX, prefix, prefix_size);
}

void lmdb_batch_free(struct lmdb_batch *batch)
{
    buf_free(&batch->steps);
}

static MDB_val read_val(struct reader *steps)
{
    MDB_val val;
    val.mv_data = (void *)read_lenenc_bytes(steps, &val.mv_size);
    return val;
}

static bool starts_with(MDB_val key, const void *prefix, size_t size)
{
    return size == 0 || (key.mv_size >= size && memcmp(key.mv_data, prefix, size) == 0);
}

static int delete_prefix(MDB_cursor *cursor, MDB_val prefix)
{
    for (;;) {
        MDB_val key = prefix, value;
        int status = mdb_cursor_get(cursor, &key, &value, key.mv_size ? MDB_SET_RANGE : MDB_FIRST);
        if (status == 0 && !starts_with(key, prefix.mv_data, prefix.mv_size))
            return MDB_NOTFOUND;
        if (status != 0 || (status = mdb_cursor_del(cursor, 0)) != 0)
            return status;
    }
}

static int apply_step(MDB_cursor *cursor, struct reader *steps)
{
    enum step step = read_u8(steps);
    MDB_val key = read_val(steps);
    if (step == STEP_PUT) {
        MDB_val value = read_val(steps);
        return mdb_cursor_put(cursor, &key, &value, 0);
    }
    int status = step == STEP_DELETE
                     ? mdb_del(mdb_cursor_txn(cursor), mdb_cursor_dbi(cursor), &key, NULL)
                     : delete_prefix(cursor, key);
    return status == MDB_NOTFOUND ? 0 : status;
}

struct commit {
    struct lmdb *db;
    const struct lmdb_batch *batch;
    MDB_txn *txn; /* while it is open */
};

static int apply_batch(void *arg)
{
    struct commit *commit = arg;
    MDB_cursor *cursor;
    int dead_readers; /* a tool that was killed would keep freed pages from being used again */
    int status = mdb_reader_check(commit->db->env, &dead_readers);
    if (status == 0)
        status = begin_txn(commit->db->env, 0, &commit->txn);
    if (status == 0)
        status = mdb_cursor_open(commit->txn, LMDB_MAIN_TREE, &cursor);
    struct reader steps = reader_over(commit->batch->steps.data, commit->batch->steps.len);
    while (status == 0 && steps.left)
        status = apply_step(cursor, &steps);
    if (status != 0)
        return status;
    status = mdb_txn_commit(commit->txn);
    commit->txn = NULL;
    return status;
}

static int abort_txn(void *txn)
{
    mdb_txn_abort(txn);
    return 0;
}

static int try_commit(struct lmdb *db, const struct lmdb_batch *batch)
{
    struct commit commit = {.db = db, .batch = batch};
    int status = lmdb_guard(apply_batch, &commit);
    if (commit.txn)
        lmdb_guard(abort_txn, commit.txn);
    if (status == LMDB_FAULT)
        db->fatal = status;
    return status;
}

static int try_to_read(void *env)
{
    MDB_txn *txn;
    int status = begin_txn(env, MDB_RDONLY, &txn);
    if (status == 0)
        mdb_txn_abort(txn);
    return status;
}

/* After a failed write of its meta page, LMDB refuses all until it is opened again. */
static void reopen_if_panicked(struct lmdb *db)
{
    if ((db->fatal ? db->fatal : lmdb_guard(try_to_read, db->env)) != MDB_PANIC)
        return;
    pthread_rwlock_wrlock(&db->map_lock);
    lmdb_guard(close_env, db->env);
    db->env = NULL;
    db->fatal = lmdb_guard(open_env, db) == 0 ? 0 : MDB_PANIC;
    pthread_rwlock_unlock(&db->map_lock);
}

bool lmdb_commit(struct lmdb *db, const struct lmdb_batch *batch, struct error *err)
{
    lmdb_guard_admit_thread();
    if (db->fatal)
        reopen_if_panicked(db);
    int status = db->fatal ? db->fatal : try_commit(db, batch);
    while (status == MDB_MAP_FULL && (status = grow_map(db)) == 0)
        status = try_commit(db, batch);
    if (status != 0)
        reopen_if_panicked(db);
    return status == 0 || fail_lmdb(err, "write", db->folder, status);
}

/* Reading */

static int open_cursor(void *arg)
{
    struct lmdb_view *view = arg;
    int status = begin_txn(view->db->env, MDB_RDONLY, &view->txn);
    return status ? status : mdb_cursor_open(view->txn, LMDB_MAIN_TREE, &view->cursor);
}

static int begin_view(struct lmdb_view *view)
{
    struct lmdb *db = view->db;
    for (;;) {
        pthread_rwlock_rdlock(&db->map_lock);
        int status = db->fatal ? db->fatal : lmdb_guard(open_cursor, view);
        if (!view->txn)
            pthread_rwlock_unlock(&db->map_lock);
        /* Only a tool sees this, when the relay has written past the end of the tool's map. */
        if (status != MDB_MAP_RESIZED || (status = grow_map(db)) != 0)
            return status;
    }
}

struct move {
    struct lmdb_view *view;
    MDB_val key;
    MDB_cursor_op operation;
};

static int move_cursor(void *arg)
{
    struct move *move = arg;
    struct lmdb_view *view = move->view;
    MDB_val stored;
    int status = mdb_cursor_get(view->cursor, &move->key, &stored, move->operation);
    if (status != 0)
        return status;
    if (!lmdb_entry_is_intact(move->key, stored))
        return MDB_CORRUPTED;
    view->key.len = view->value.len = 0;
    buf_put(&view->key, move->key.mv_data, move->key.mv_size);
    buf_put(&view->value, stored.mv_data, stored.mv_size - LMDB_CRC_SIZE);
    return 0;
}

static enum lmdb_status move_view(struct move move, struct error *err)
{
    int status = move.view->txn ? 0 : begin_view(move.view);
    if (status == 0)
        status = lmdb_guard(move_cursor, &move);
    if (status == 0 || status == MDB_NOTFOUND)
        return status == 0 ? LMDB_FOUND : LMDB_END;
    fail_lmdb(err, "read", move.view->db->folder, status);
    return LMDB_FAILED;
}

enum lmdb_status lmdb_seek(struct lmdb_view *view, const void *key, size_t key_size,
                           struct error *err)
{
    MDB_val wanted = {key_size, (void *)key};
    return move_view((struct move){view, wanted, key_size ? MDB_SET_RANGE : MDB_FIRST}, err);
}

enum lmdb_status lmdb_next(struct lmdb_view *view, struct error *err)
{
    return move_view((struct move){.view = view, .operation = MDB_NEXT}, err);
}

bool lmdb_key_starts_with(const struct lmdb_view *view, const void *prefix, size_t prefix_size)
{
    return starts_with((MDB_val){view->key.len, view->key.data}, prefix, prefix_size);
}

void lmdb_view_end(struct lmdb_view *view)
{
    if (view->txn) {
        mdb_cursor_close(view->cursor);
        lmdb_guard(abort_txn, view->txn);
        pthread_rwlock_unlock(&view->db->map_lock);
    }
    buf_free(&view->key);
    buf_free(&view->value);
    *view = (struct lmdb_view){.db = view->db};
}
