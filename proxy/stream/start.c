/* Finds the timeline and the file in which a dump starts, or says why there is none. */
#include "proxy/stream/start.h"

#include "common/mem.h"
#include "common/protocol/packet.h"

#include <inttypes.h>

/* A replica can have these before gtid_executed does. */
static void add_owned(struct gtid_set *set, const char *text)
{
    struct gtid_set *owned = gtid_set_parse_owned(text);
    if (!gtid_set_is_empty(owned))
        gtid_set_unite(set, owned);
    gtid_set_free(owned);
}

/* The replica's GTIDs that a forced switch has lost and that have not come back since, or NULL. */
static struct gtid_set *find_lost(const struct store *store, const struct gtid_set *position,
                                  const struct known_history *known)
{
    for (uint32_t number = 1; number < store_timeline_count(store); number++) {
        const struct timeline *timeline = store_timeline(store, number);
        if (!timeline->kept)
            continue;
        struct gtid_set *ahead = gtid_set_missing(known->stored, position);
        struct gtid_set *never_stored = gtid_set_missing(timeline->state, ahead);
        struct gtid_set *given_up = gtid_set_missing(never_stored, ahead);
        struct gtid_set *lost =
            gtid_set_missing(known->primary ? known->primary : known->stored, given_up);
        gtid_set_free(given_up);
        gtid_set_free(never_stored);
        gtid_set_free(ahead);
        if (!gtid_set_is_empty(lost))
            return lost;
        gtid_set_free(lost);
    }
    return NULL;
}

enum position_status start_check_position(const struct store *store, struct filter *filter,
                                          struct primary_gtids answer, bool has_started,
                                          bool is_final, struct error *err)
{
    struct gtid_set *primary = answer.executed ? gtid_set_copy(answer.executed) : NULL;
    if (primary)
        add_owned(primary, answer.owned);
    struct known_history known = {.stored = store_executed(store),
                                  .origin = &store_current(store)->origin,
                                  .primary = primary,
                                  .slave_pos = answer.slave_pos,
                                  .has_started = has_started};
    struct gtid_set *lost = find_lost(store, filter->position, &known);
    enum position_status status = POSITION_AHEAD;
    if (!lost) {
        status = filter->rules->check(filter, &known, err);
    } else if (primary || is_final) {
        status = POSITION_REFUSED;
        error_set(err, ERROR_BINLOG_FATAL,
                  "the replica has diverged: it has transactions that were lost in a forced switch "
                  "of primary; rebuild it, or run a diff to see what differs. They are %s",
                  gtid_set_brief(lost).text);
    }
    gtid_set_free(lost);
    gtid_set_free(primary);
    return status;
}

static bool has_what_files_lack(const struct filter *filter, const struct timeline *timeline)
{
    return gtid_position_covers(filter->position, timeline->base) &&
           (!timeline->hole || gtid_position_covers(filter->position, timeline->hole));
}

static bool can_start_in(const void *arg, const struct binlog_file *file)
{
    const struct filter *filter = arg;
    return filter->rules->can_start_in(filter, file);
}

/* As a server chooses: the newest file before which the replica lacks nothing. */
static struct binlog_file *start_file_in(const struct filter *filter,
                                         const struct timeline *timeline)
{
    if (!has_what_files_lack(filter, timeline))
        return NULL;
    return timeline_last_passing(timeline, can_start_in, filter);
}

static bool refuse_as_purged(const struct store *store, const struct filter *filter,
                             struct error *err)
{
    const struct timeline *current = store_current(store);
    struct gtid_set *gone = store_purged(store);
    struct gtid_set *needed = gtid_set_missing(filter->position, gone);
    if (gtid_set_is_empty(needed)) {
        history_add_missing(gone, timeline_first_file(current)->header.opening);
        history_add_missing(gone, current->base);
        gtid_set_free(needed);
        needed = gtid_set_missing(filter->position, gone);
    }
    error_set(
        err, ERROR_BINLOG_FATAL,
        "the replica needs transactions that are purged, or were never in the relay's "
        "binlogs; restore it from a newer backup, or use a source that has them. It lacks %.200s "
        "and is at '%.100s'",
        gtid_set_brief(needed).text, gtid_set_brief(filter->position).text);
    gtid_set_free(needed);
    gtid_set_free(gone);
    return false;
}

bool start_find_by_gtid(const struct store *store, const struct filter *filter, uint32_t first,
                        struct start_point *start, struct error *err)
{
    *start = (struct start_point){.offset = BINLOG_MAGIC_SIZE};
    uint32_t last = store_timeline_count(store);
    for (uint32_t number = first; number <= last; number++) {
        const struct timeline *timeline = store_timeline(store, number);
        bool is_named = number == filter->request->timeline;
        if (number < last && !is_named && timeline_is_passed(timeline, filter->position)) {
            start->skips_original |= timeline->kept != NULL;
            continue;
        }
        start->file = start_file_in(filter, timeline);
        if (start->file || is_named)
            break;
        start->skips_original = true;
    }
    return start->file ? file_hole_check_start(store, start->file, filter->position, err)
                       : refuse_as_purged(store, filter, err);
}

static bool have_same_base(const char *a, const char *b)
{
    size_t length = (size_t)(strrchr(a, '.') - a);
    return strncmp(a, b, length + 1) == 0 && !strchr(b + length + 1, '.');
}

/*
 * Whether the timeline's primary may have had a file of this name, stored or not. The current one
 * may be any number of files ahead, and an ended one had announced the file after its last.
 */
static bool could_own(const struct timeline *timeline, bool is_current, const char *name)
{
    const struct binlog_file *last = timeline_last_file(timeline);
    uint32_t number;
    if (!last || timeline_find_name(timeline, name))
        return true;
    return binlog_name_parse(name, &number) && have_same_base(last->name, name) &&
           (is_current || number <= last->number + 1);
}

/*
 * Whether the client starts at the place, or the file, that SHOW MASTER STATUS has named to it. Any
 * other offset in a file of that name may be one that it has saved under an earlier primary.
 */
static bool starts_as_told(const struct store *store, const struct stream_request *request)
{
    struct log_position told = request->told_end;
    const struct timeline *timeline = store_timeline(store, told.timeline);
    uint32_t number;
    /* The primary may have told a forwarded client of a file that is not stored yet. */
    return timeline && could_own(timeline, timeline == store_current(store), request->file) &&
           binlog_name_parse(request->file, &number) && number == told.file &&
           (request->offset == told.offset || request->offset == BINLOG_MAGIC_SIZE);
}

static const struct timeline *timeline_meant(const struct store *store,
                                             const struct stream_request *request,
                                             bool assumes_current, struct error *err)
{
    const struct timeline *current = store_current(store), *owner = NULL;
    if (request->timeline) {
        error_set(err, ERROR_BINLOG_FATAL,
                  "the relay has no timeline %" PRIu32 "; see SHOW TIMELINES", request->timeline);
        return store_timeline(store, request->timeline);
    }
    if (starts_as_told(store, request))
        return store_timeline(store, request->told_end.timeline);
    if (assumes_current || !request->file[0])
        return current;
    for (uint32_t number = 1; number <= current->number; number++) {
        const struct timeline *timeline = store_timeline(store, number);
        if (!could_own(timeline, timeline == current, request->file))
            continue;
        if (owner) {
            error_set(
                err, ERROR_BINLOG_FATAL,
                "the relay has followed several primaries, and '%s' may be a file of timeline "
                "%" PRIu32 " or %" PRIu32 "; replicate by GTID, or SET @binrelay_timeline "
                "first, or set replicas.assume_current_timeline on the relay",
                request->file, owner->number, number);
            return NULL;
        }
        owner = timeline;
    }
    return owner ? owner : current;
}

static enum position_status unknown_file(const struct timeline *timeline, const char *name,
                                         struct error *err)
{
    const struct binlog_file *last = timeline_last_file(timeline);
    uint32_t number;
    error_set(err, ERROR_BINLOG_FATAL,
              "the relay has no binlog file '%s': it is purged, or never existed; see SHOW BINARY "
              "LOGS, and start from a position that is listed",
              name);
    bool may_come = last && binlog_name_parse(name, &number) && have_same_base(last->name, name) &&
                    number > last->number;
    return may_come ? POSITION_AHEAD : POSITION_REFUSED;
}

static enum position_status find_in(const struct timeline *timeline,
                                    const struct stream_request *request, struct start_point *start,
                                    struct error *err)
{
    *start =
        (struct start_point){.offset = request->offset,
                             .file = request->file[0] ? timeline_find_name(timeline, request->file)
                                                      : timeline_first_file(timeline)};
    if (!start->file)
        return unknown_file(timeline, request->file, err);
    if (start->offset >= BINLOG_MAGIC_SIZE && start->offset <= start->file->size)
        return POSITION_VALID;
    error_set(err, ERROR_BINLOG_FATAL,
              "position %" PRIu64 " is impossible in %s, which runs from 4 to %" PRIu64
              "; correct the replica's position",
              start->offset, start->file->name, start->file->size);
    bool may_come =
        start->offset > start->file->size && start->file == timeline_last_file(timeline);
    return may_come ? POSITION_AHEAD : POSITION_REFUSED;
}

enum position_status start_find_by_file(const struct store *store,
                                        const struct stream_request *request, bool assumes_current,
                                        struct start_point *start, struct error *err)
{
    const struct timeline *timeline = timeline_meant(store, request, assumes_current, err);
    if (!timeline)
        return POSITION_REFUSED;
    enum position_status status = find_in(timeline, request, start, err);
    bool has_ended = timeline != store_current(store);
    return status == POSITION_AHEAD && has_ended ? POSITION_REFUSED : status;
}
