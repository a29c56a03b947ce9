/* Keeps, saves and looks up the holes between the files of a timeline. */
#include "store/file_hole.h"

#include "common/mem.h"
#include "common/protocol/packet.h"
#include "common/search.h"
#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>

#define RECORD_FORMAT 1

const char *const hole_cause_texts[HOLE_CAUSE_COUNT] = {
    [HOLE_ANONYMOUS] = "transactions without GTIDs, which the primary does not send while its "
                       "gtid_mode is ON",
    [HOLE_FORCED] = "events that the primary could not send, given up with START REPLICA FORCE",
    [HOLE_UNRECORDED] = "events that an earlier release passed over, probably transactions from "
                        "before gtid_mode was ON",
};

/* Looking up */

static bool has_lower_number(const void *hole, const void *number)
{
    return ((const struct file_hole *)hole)->number < *(const uint32_t *)number;
}

static size_t index_of(const struct file_holes *holes, uint32_t number)
{
    return lower_bound(holes->items, holes->count, sizeof *holes->items, &number, has_lower_number);
}

bool file_hole_is_open(const struct timeline *timeline, const struct file_hole *hole)
{
    const struct binlog_file *file = timeline_find_number(timeline, hole->number);
    return !file || file->size <= hole->offset;
}

const struct file_hole *file_hole_after(const struct binlog_file *file)
{
    const struct file_holes *holes = &file->timeline->file_holes;
    size_t at = index_of(holes, file->number);
    const struct file_hole *hole = at < holes->count ? &holes->items[at] : NULL;
    return hole && hole->number == file->number && file->size <= hole->offset ? hole : NULL;
}

const struct file_hole *file_hole_before(const struct timeline *timeline,
                                         const struct binlog_file *file)
{
    const struct file_holes *holes = &timeline->file_holes;
    for (size_t at = file ? index_of(holes, file->number) : holes->count; at-- > 0;) {
        if (file_hole_is_open(timeline, &holes->items[at]))
            return &holes->items[at];
    }
    return NULL;
}

void file_holes_add_missing(const struct timeline *timeline, struct gtid_set *gtids)
{
    for (size_t i = 0; i < timeline->file_holes.count; i++) {
        const struct file_hole *hole = &timeline->file_holes.items[i];
        if (!gtid_set_is_empty(hole->missing) && file_hole_is_open(timeline, hole))
            history_add_missing(gtids, hole->missing);
    }
}

/* A replica that is ahead of the relay has GTIDs of the primary that `history` still lacks. */
static bool meets_history(const struct gtid_set *gtids, const struct gtid_set *history,
                          const struct origin *origin)
{
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(gtids, &cursor, &range);) {
        if (gtid_set_has_any(history, &range.gtid, range.first) ||
            memcmp(range.gtid.uuid, origin->uuid, UUID_SIZE) == 0)
            return true;
    }
    return false;
}

bool file_hole_is_passed(const struct timeline *timeline, const struct file_hole *hole,
                         const struct gtid_set *position, const struct gtid_set *history)
{
    if (!gtid_position_covers(position, hole->after))
        return false;
    if (timeline->origin.flavour == FLAVOUR_MARIADB)
        return true; /* every transaction has a GTID there */
    struct gtid_set *not_before = gtid_set_missing(hole->after, position);
    struct gtid_set *later = gtid_set_missing(timeline->base, not_before);
    bool is_passed = meets_history(later, history, &timeline->origin);
    gtid_set_free(later);
    gtid_set_free(not_before);
    return is_passed;
}

void file_hole_describe(const struct file_hole *hole, struct error *err)
{
    error_set(err, ERROR_BINLOG_FATAL, "the relay has a hole after %s:%" PRIu64 ", of %s",
              hole->name, hole->offset, hole_cause_texts[hole->cause]);
}

/* Streams */

static bool refuse(const struct file_hole *hole, const char *reason, struct error *err)
{
    char next[BINLOG_NAME_MAX + 1];
    file_hole_describe(hole, err);
    return fail_code(err, ERROR_BINLOG_FATAL,
                     "%s; %srestore the replica from a newer backup. If it has them, start it by "
                     "file and position at %s:4",
                     err->message, reason, binlog_name_after(hole->name, next) ? next : "");
}

bool file_hole_check_end(const struct binlog_file *file, struct error *err)
{
    const struct file_hole *hole = file_hole_after(file);
    return !hole || refuse(hole, "", err);
}

/* A replica that is past the last hole is past them all. A forced switch begins another history. */
bool file_hole_check_start(const struct store *store, const struct binlog_file *start,
                           const struct gtid_set *position, struct error *err)
{
    const struct timeline *timeline = start->timeline;
    const struct file_hole *hole = file_hole_before(timeline, start);
    while (!hole && (timeline = store_timeline(store, timeline->number - 1)) && !timeline->kept)
        hole = file_hole_before(timeline, NULL);
    return !hole || !gtid_position_covers(position, hole->after) ||
           file_hole_is_passed(timeline, hole, position, store_executed(store)) ||
           refuse(hole, "the replica's GTIDs do not show that it has them, so ", err);
}

/* Adding */

static void clear_hole(struct file_hole *hole)
{
    free(hole->name);
    gtid_set_free(hole->missing);
    gtid_set_free(hole->after);
}

void file_holes_free(struct file_holes *holes)
{
    for (size_t i = 0; i < holes->count; i++)
        clear_hole(&holes->items[i]);
    free(holes->items);
}

/* Takes the hole's name and sets. It replaces an earlier hole of the same file. */
static const struct file_hole *insert(struct file_holes *holes, struct file_hole hole)
{
    size_t at = index_of(holes, hole.number);
    if (at < holes->count && holes->items[at].number == hole.number) {
        clear_hole(&holes->items[at]);
    } else {
        holes->items = array_grow(holes->items, &holes->capacity, holes->count + 1, sizeof hole);
        memmove(holes->items + at + 1, holes->items + at, (holes->count++ - at) * sizeof hole);
    }
    holes->items[at] = hole;
    return &holes->items[at];
}

/* Release 0.1.0 left a file only if no GTID was missing, so only the last file can lack any. */
static const struct file_hole *add(struct binlog_file *file, enum hole_cause cause,
                                   const struct gtid_set *after)
{
    struct timeline *timeline = file->timeline;
    bool is_last = file == timeline_last_file(timeline);
    struct file_hole hole = {
        .name = xstrdup(file->name),
        .number = file->number,
        .offset = file->size,
        .cause = cause,
        .missing = gtid_set_missing(is_last ? timeline->state : after, after),
        .after = gtid_set_copy(after),
    };
    return insert(&timeline->file_holes, hole);
}

/* Records */

struct hole_key {
    char text[40];
};

static struct hole_key key_of(const struct timeline *timeline, const char *prefix)
{
    struct hole_key key;
    snprintf(key.text, sizeof key.text, "%s%" PRIu32 "/", prefix, timeline->number);
    return key;
}

static void put_hole(struct state_batch *batch, const struct timeline *timeline,
                     const struct file_hole *hole)
{
    struct buf value = {0};
    buf_put_u8(&value, RECORD_FORMAT);
    buf_put(&value, hole->name, strlen(hole->name) + 1);
    buf_put_u64(&value, hole->offset);
    buf_put_u8(&value, (uint8_t)hole->cause);
    gtid_set_encode(hole->missing, &value);
    gtid_set_encode(hole->after, &value);
    char *key = xasprintf("%s%" PRIu32, key_of(timeline, HOLE_PREFIX).text, hole->number);
    state_put(batch, key, value.data, value.len);
    free(key);
    buf_free(&value);
}

struct job *file_hole_record(struct state *state, struct binlog_file *file, enum hole_cause cause,
                             const struct gtid_set *after, done_fn *done, void *arg)
{
    struct state_batch *batch = state_batch_new();
    put_hole(batch, file->timeline, add(file, cause, after));
    return state_commit(state, batch, done, arg);
}

void file_holes_mark_all_recorded(struct state *state, struct timeline *timeline)
{
    struct file_holes *holes = &timeline->file_holes;
    struct state_batch *batch = state_batch_new();
    for (size_t i = 0; i < holes->count; i++)
        put_hole(batch, timeline, &holes->items[i]);
    state_put(batch, key_of(timeline, HOLES_RECORDED_PREFIX).text, &(uint8_t){RECORD_FORMAT}, 1);
    holes->are_all_recorded = true;
    state_commit(state, batch, NULL, NULL);
}

struct hole_loading {
    struct timeline *timeline;
    bool is_sound;
};

static bool read_hole(void *arg, const char *key UNUSED, struct reader in)
{
    struct hole_loading *loading = arg;
    enum flavour flavour = loading->timeline->origin.flavour;
    uint8_t format = read_u8(&in);
    struct file_hole hole = {.missing = gtid_set_new(flavour), .after = gtid_set_new(flavour)};
    hole.name = xstrdup(read_cstring(&in));
    hole.offset = read_u64(&in);
    hole.cause = read_u8(&in);
    struct error ignored;
    loading->is_sound = format == RECORD_FORMAT && hole.cause < HOLE_CAUSE_COUNT &&
                        gtid_set_decode(hole.missing, &in, &ignored) &&
                        gtid_set_decode(hole.after, &in, &ignored) && !in.failed &&
                        binlog_name_parse(hole.name, &hole.number);
    if (loading->is_sound)
        insert(&loading->timeline->file_holes, hole);
    else
        clear_hole(&hole);
    return loading->is_sound;
}

/*
 * Release 0.1.0 stored only the header of a file from before gtid_mode was ON, and recorded
 * nothing. A whole file ends with a ROTATE or a STOP event, unless the primary crashed, and then
 * the next one announces a restart. Only the primary can tell of a file that was left later in the
 * history, since there a purge leaves the same trace.
 */
static void add_unrecorded(struct timeline *timeline)
{
    for (size_t i = 0; i + 1 < timeline->file_count; i++) {
        struct binlog_file *file = timeline->files[i];
        const struct binlog_file *next = timeline->files[i + 1];
        if (file->has_bad_header || next->has_bad_header ||
            !gtid_set_is_empty(next->header.opening))
            continue;
        if (file->size == file->header.end && next->number == file->number + 1 &&
            !next->header.follows_restart && !file_hole_after(file))
            add(file, HOLE_UNRECORDED, next->header.opening);
    }
}

bool file_holes_load(struct timeline *timeline, struct state *state, struct error *err)
{
    struct hole_loading loading = {timeline, true};
    struct file_holes *holes = &timeline->file_holes;
    if (state) {
        struct buf mark = {0};
        holes->are_all_recorded =
            state_get(state, key_of(timeline, HOLES_RECORDED_PREFIX).text, &mark);
        buf_free(&mark);
        state_scan(state, key_of(timeline, HOLE_PREFIX).text, read_hole, &loading);
    }
    if (!holes->are_all_recorded && timeline->origin.flavour == FLAVOUR_MYSQL)
        add_unrecorded(timeline);
    return loading.is_sound ||
           fail(err,
                "the record of a hole in timeline %" PRIu32 " is malformed, or from a newer "
                "release",
                timeline->number);
}
