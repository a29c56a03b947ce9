/* Saves each watch's progress under "watch/<target>". */
#include "diff/watch/progress.h"

#include "common/log.h"
#include "common/mem.h"

#define FORMAT_VERSION 1
#define KEY_PREFIX "watch/"

void watch_point_copy(struct watch_point *to, const struct watch_point *from)
{
    gtid_set_free(to->border.gtids);
    *to = *from;
    to->border.gtids = gtid_set_copy(from->border.gtids);
}

void pass_place_free(struct pass_place *place)
{
    buf_free(&place->last_key);
    buf_free(&place->borders);
    *place = (struct pass_place){0};
}

void sweep_free(struct sweep *sweep)
{
    free(sweep->database);
    free(sweep->name);
    pass_place_free(&sweep->place);
    *sweep = (struct sweep){0};
}

void progress_free(struct watch_progress *progress)
{
    gtid_set_free(progress->verified.border.gtids);
    sweep_free(&progress->sweep);
    *progress = (struct watch_progress){0};
}

/* The saved form. */

static void put_position(struct buf *out, struct log_position position)
{
    buf_put_u32(out, position.timeline);
    buf_put_u32(out, position.file);
    buf_put_u64(out, position.offset);
}

static void read_position(struct reader *in, struct log_position *position)
{
    position->timeline = read_u32(in);
    position->file = read_u32(in);
    position->offset = read_u64(in);
}

static void put_sweep(struct buf *out, const struct sweep *sweep)
{
    buf_put_u64(out, (uint64_t)sweep->began_at_ms);
    buf_put_u64(out, sweep->done_rows);
    buf_put_u8(out, sweep->is_complete);
    buf_put_u8(out, sweep->name != NULL);
    if (!sweep->name)
        return;
    buf_put_lenenc_bytes(out, sweep->database, strlen(sweep->database));
    buf_put_lenenc_bytes(out, sweep->name, strlen(sweep->name));
    buf_put_u64(out, sweep->place.fingerprint);
    buf_put_u64(out, sweep->place.rows);
    buf_put_lenenc_bytes(out, sweep->place.last_key.data, sweep->place.last_key.len);
    buf_put_lenenc_bytes(out, sweep->place.borders.data, sweep->place.borders.len);
}

static void read_sweep(struct reader *in, struct sweep *sweep)
{
    sweep->began_at_ms = (int64_t)read_u64(in);
    sweep->done_rows = read_u64(in);
    sweep->is_complete = read_u8(in);
    if (!read_u8(in))
        return;
    sweep->database = read_lenenc_text(in);
    sweep->name = read_lenenc_text(in);
    sweep->place.fingerprint = read_u64(in);
    sweep->place.rows = read_u64(in);
    read_lenenc_into(in, &sweep->place.last_key);
    read_lenenc_into(in, &sweep->place.borders);
}

void progress_encode(const struct watch_progress *progress, struct buf *out)
{
    const struct log_border *border = &progress->verified.border;
    buf_put_u8(out, FORMAT_VERSION);
    buf_put_u8(out, progress->has_verified);
    buf_put_u64(out, (uint64_t)progress->verified.time_ms);
    put_position(out, border->end);
    put_position(out, border->resume);
    put_sweep(out, &progress->sweep);
    buf_put_u8(out, gtid_set_flavour(border->gtids));
    gtid_set_encode(border->gtids, out);
}

bool progress_decode(struct watch_progress *progress, struct reader in)
{
    struct log_border *border = &progress->verified.border;
    struct error ignored;
    if (read_u8(&in) != FORMAT_VERSION)
        return false;
    progress->has_verified = read_u8(&in);
    progress->verified.time_ms = (int64_t)read_u64(&in);
    read_position(&in, &border->end);
    read_position(&in, &border->resume);
    read_sweep(&in, &progress->sweep);
    uint8_t flavour = read_u8(&in);
    if (in.failed || flavour >= FLAVOUR_COUNT || !border->resume.timeline ||
        log_position_compare(border->resume, border->end) > 0)
        return false;
    border->gtids = gtid_set_new(flavour);
    return gtid_set_decode(border->gtids, &in, &ignored);
}

/* The state. */

static char *key_of(const struct address *target)
{
    return xasprintf(KEY_PREFIX "%s", address_format(target).text);
}

void progress_save(struct state *state, const struct address *target,
                   const struct watch_progress *progress)
{
    struct state_batch *batch = state_batch_new();
    struct buf value = {0};
    char *key = key_of(target);
    progress_encode(progress, &value);
    state_put(batch, key, value.data, value.len);
    state_commit(state, batch, NULL, NULL);
    free(key);
    buf_free(&value);
}

bool progress_load(struct state *state, const struct address *target,
                   struct watch_progress *progress)
{
    struct buf value = {0};
    char *key = key_of(target);
    bool is_there = state_get(state, key, &value);
    bool is_sound = is_there && progress_decode(progress, reader_over(value.data, value.len));
    if (is_there && !is_sound) {
        log_warning("leaving out the saved %s: it is malformed, or of another version", key);
        progress_free(progress);
    }
    free(key);
    buf_free(&value);
    return is_sound;
}

void progress_erase(struct state *state, const struct address *target)
{
    struct state_batch *batch = state_batch_new();
    char *key = key_of(target);
    state_delete(batch, key);
    state_commit(state, batch, NULL, NULL);
    free(key);
}

struct progress_tidier {
    struct state_batch *batch; /* NULL until there is something to erase */
    progress_test_fn *is_needed;
    void *arg;
};

static bool tidy_one(void *arg, const char *key, struct reader value)
{
    struct progress_tidier *tidier = arg;
    struct watch_progress progress = {0};
    struct address target;
    struct error ignored;
    if (address_parse(key + strlen(KEY_PREFIX), 0, &target, &ignored) &&
        progress_decode(&progress, value) &&
        !tidier->is_needed(tidier->arg, &target, progress.verified.time_ms)) {
        tidier->batch = tidier->batch ? tidier->batch : state_batch_new();
        state_delete(tidier->batch, key);
    }
    progress_free(&progress);
    return true;
}

void progress_tidy(struct state *state, progress_test_fn *is_needed, void *arg)
{
    struct progress_tidier tidier = {NULL, is_needed, arg};
    state_scan(state, KEY_PREFIX, tidy_one, &tidier);
    if (tidier.batch)
        state_commit(state, tidier.batch, NULL, NULL);
}
