/* Reads the durable state on the loop, and commits changes to it on a lane of its own. */
#include "store/state/state.h"

#include "common/lane.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/state/lmdb_env.h"

#include <string.h>

#define WAY_BACK                                                                              \
    "restore state/ from a backup, or move it away: the timelines are then rebuilt from the " \
    "binlog folders, and pins, gaps, diffs and the chosen primary are lost"

struct state {
    struct lmdb *db;
    struct lane *writer; /* NULL when read-only */
    void (*changed)(void *arg);
    void *changed_arg;
};

struct state_batch {
    struct lmdb_batch changes;

    /* From state_commit on. */
    struct state *state;
    struct job *job;
    bool is_saved;
    struct error failure;
};

static void add_way_back(struct error *err)
{
    if (err->sys_errno == 0)
        error_set(err, 0, "%s; " WAY_BACK, err->message);
}

/* The probe gives up on a large file, and every value must have been checked. */
static bool check_values(struct lmdb *db, struct error *err)
{
    struct lmdb_view view = {.db = db};
    enum lmdb_status status = lmdb_seek(&view, "", 0, err);
    while (status == LMDB_FOUND)
        status = lmdb_next(&view, err);
    lmdb_view_end(&view);
    return status == LMDB_END;
}

static struct state *open_checked(const char *folder, enum lmdb_mode mode, struct error *err)
{
    struct lmdb *db = lmdb_open(folder, mode, err);
    if (!db || !check_values(db, err)) {
        add_way_back(err);
        lmdb_close(db);
        return NULL;
    }
    struct state *state = xcalloc(1, sizeof *state);
    state->db = db;
    return state;
}

struct state *state_open(struct event_base *loop, const char *folder, struct error *err)
{
    struct state *state = open_checked(folder, LMDB_DURABLE, err);
    if (state && !(state->writer = lane_new(loop, "state", 1, err))) {
        state_close(state);
        return NULL;
    }
    return state;
}

struct state *state_open_read_only(const char *folder, struct error *err)
{
    return open_checked(folder, LMDB_READ_ONLY, err);
}

void state_drain(struct state *state)
{
    if (state->writer)
        lane_drain(state->writer);
}

void state_close(struct state *state)
{
    if (!state)
        return;
    lane_free(state->writer);
    lmdb_close(state->db);
    free(state);
}

/* A read fails only if the file was damaged under the running relay. */
static void end_read(struct lmdb_view *view, enum lmdb_status status, struct error *err)
{
    lmdb_view_end(view);
    if (status != LMDB_FAILED)
        return;
    add_way_back(err);
    log_error("%s", err->message);
}

bool state_get(struct state *state, const char *key, struct buf *value)
{
    struct error err;
    struct lmdb_view view = {.db = state->db};
    size_t size = strlen(key);
    enum lmdb_status status = lmdb_seek(&view, key, size, &err);
    bool is_there =
        status == LMDB_FOUND && view.key.len == size && lmdb_key_starts_with(&view, key, size);
    if (is_there)
        buf_put(value, view.value.data, view.value.len);
    end_read(&view, status, &err);
    return is_there;
}

void state_scan(struct state *state, const char *prefix, state_entry_fn *each, void *arg)
{
    struct error err;
    struct lmdb_view view = {.db = state->db};
    size_t size = strlen(prefix);
    enum lmdb_status status = lmdb_seek(&view, prefix, size, &err);
    while (status == LMDB_FOUND && lmdb_key_starts_with(&view, prefix, size) &&
           each(arg, buf_text(&view.key), reader_over(view.value.data, view.value.len)))
        status = lmdb_next(&view, &err);
    end_read(&view, status, &err);
}

struct state_batch *state_batch_new(void)
{
    return xcalloc(1, sizeof(struct state_batch));
}

void state_batch_free(struct state_batch *batch)
{
    if (batch)
        lmdb_batch_free(&batch->changes);
    free(batch);
}

void state_put(struct state_batch *batch, const char *key, const void *value, size_t size)
{
    lmdb_put(&batch->changes, key, strlen(key), value, size);
}

void state_delete(struct state_batch *batch, const char *key)
{
    lmdb_delete(&batch->changes, key, strlen(key));
}

void state_delete_prefix(struct state_batch *batch, const char *prefix)
{
    lmdb_delete_prefix(&batch->changes, prefix, strlen(prefix));
}

static bool save(struct lmdb *db, const struct state_batch *batch, struct error *err)
{
    if (lmdb_commit(db, &batch->changes, err))
        return true;
    add_way_back(err);
    return false;
}

static void run_commit(void *arg)
{
    struct state_batch *batch = arg;
    batch->is_saved = save(batch->state->db, batch, &batch->failure);
}

static void finish_commit(void *arg)
{
    struct state_batch *batch = arg;
    if (batch->state->changed)
        batch->state->changed(batch->state->changed_arg);
    if (!job_finish(batch->job, batch->is_saved ? NULL : &batch->failure) && !batch->is_saved)
        log_error("cannot save the relay's state: %s", batch->failure.message);
    state_batch_free(batch);
}

struct job *state_commit(struct state *state, struct state_batch *batch, done_fn *done, void *arg)
{
    batch->state = state;
    batch->job = job_new(done, arg);
    lane_submit(state->writer, run_commit, finish_commit, batch);
    return batch->job;
}

bool state_commit_now(struct state *state, struct state_batch *batch, struct error *err)
{
    state_drain(state);
    bool ok = save(state->db, batch, err);
    state_batch_free(batch);
    return ok;
}

void state_watch(struct state *state, void (*changed)(void *arg), void *arg)
{
    state->changed = changed;
    state->changed_arg = arg;
}
