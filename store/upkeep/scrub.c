/* Checks the finished files in the background, and keeps the list of those that are damaged. */
#include "store/upkeep/scrub.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/scan.h"

#include <event2/event.h>

#define SLICE_MAX MIB
#define IDLE_MS 1000
#define FIRST_PAUSE_MS 2000
#define LONGEST_PAUSE_MS (3600 * 1000)
#define DAMAGES_MAX 1000

struct scrub {
    struct store *store;
    struct scrub_owner owner;
    struct store_observer observer;
    struct event *timer;

    /* The round, and the file that goes before it. An offset of 0 stands for the header. */
    struct log_position round, suspect;
    struct log_position postponed; /* a suspect that was still being written */
    struct log_position *reading;
    struct scan *scan;
    uint64_t repairs_before_slice;
    struct log_position unreadable; /* the file of the last such warning */

    struct damage *damages;
    size_t damage_count, damage_capacity;
    bool is_repairing;
    const struct binlog_file *repaired; /* NULL once it is purged */
    uint64_t checked_bytes, repaired_files;
};

/* The list of damage */

static struct damage *damage_of(const struct scrub *scrub, const struct binlog_file *file)
{
    for (size_t i = 0; i < scrub->damage_count; i++)
        if (scrub->damages[i].file == file)
            return &scrub->damages[i];
    return NULL;
}

static void forget_damage(struct scrub *scrub, const struct binlog_file *file)
{
    struct damage *damage = damage_of(scrub, file);
    if (!damage)
        return;
    free(damage->cause);
    free(damage->obstacle);
    size_t later = (size_t)(scrub->damages + --scrub->damage_count - damage);
    memmove(damage, damage + 1, later * sizeof *damage);
}

static void note_damage(struct scrub *scrub, struct binlog_file *file, uint64_t offset,
                        const char *cause)
{
    if (damage_of(scrub, file))
        return;
    bool is_list_full = scrub->damage_count == DAMAGES_MAX;
    if (is_list_full)
        log_error("%s; the relay does not fetch the file again while %d others are damaged", cause,
                  DAMAGES_MAX);
    else
        log_error("%s; the relay tries to fetch the file again", cause);
    /* A round that is past the damage would reach the file's end, and take it for mended. */
    if (scrub->round.timeline == file->timeline->number && scrub->round.file == file->number)
        scrub->round.offset = 0;
    if (is_list_full)
        return;
    scrub->damages = array_grow(scrub->damages, &scrub->damage_capacity, scrub->damage_count + 1,
                                sizeof *scrub->damages);
    scrub->damages[scrub->damage_count++] = (struct damage){.file = file,
                                                            .offset = offset,
                                                            .found_at = wall_ms() / 1000,
                                                            .cause = xstrdup(cause),
                                                            .pause_ms = FIRST_PAUSE_MS};
}

static void on_file_gone(void *arg, struct binlog_file *file)
{
    struct scrub *scrub = arg;
    forget_damage(scrub, file);
    if (scrub->repaired == file)
        scrub->repaired = NULL;
}

/* Repairs */

static void start_due_repair(struct scrub *scrub)
{
    for (size_t i = 0; i < scrub->damage_count && !scrub->is_repairing; i++) {
        struct damage *damage = &scrub->damages[i];
        if (damage->repair_at_ms > steady_ms())
            continue;
        scrub->is_repairing = true;
        scrub->repaired = damage->file;
        scrub->owner.repair(scrub->owner.arg, damage->file);
    }
}

void scrub_repair_ended(struct scrub *scrub, const struct error *failure)
{
    struct damage *damage = damage_of(scrub, scrub->repaired);
    scrub->is_repairing = false;
    scrub->repaired = NULL;
    if (!damage)
        return;
    if (!failure) {
        log_info("%s has been fetched again, and is whole", damage->file->label);
        scrub->repaired_files++;
        forget_damage(scrub, damage->file);
        return;
    }
    if (!damage->obstacle || strcmp(damage->obstacle, failure->message) != 0)
        log_error("cannot repair %s: %s; copy it from a backup or another relay, or purge it",
                  damage->file->label, failure->message);
    free(damage->obstacle);
    damage->obstacle = xstrdup(failure->message);
    damage->repair_at_ms = steady_ms() + damage->pause_ms;
    damage->pause_ms = MIN(2 * damage->pause_ms, LONGEST_PAUSE_MS);
}

/* Reading */

static void leave_file(struct scrub *scrub, struct log_position *place)
{
    if (place == &scrub->suspect)
        *place = (struct log_position){0};
    else
        *place = (struct log_position){place->timeline, place->file + 1, 0};
}

/*
 * A header that was bad at the start is not read again before a repair or a restart. A repair puts
 * its copy in place a moment before it reports, and is then the one to tell.
 */
static bool is_mended_by_hand(const struct scrub *scrub, const struct binlog_file *file)
{
    return damage_of(scrub, file) && !file->has_bad_header && file != scrub->repaired;
}

static void warn_of_unreadable(struct scrub *scrub, const struct scan_slice *slice)
{
    struct log_position file = binlog_file_position(slice->file, 0);
    if (log_position_compare(file, scrub->unreadable) != 0)
        log_warning("the background check passes over a file until its next round: %s",
                    slice->failure->message);
    scrub->unreadable = file;
}

static void judge_slice(struct scrub *scrub, const struct scan_slice *slice)
{
    struct binlog_file *file = slice->file;
    if (slice->status == SCAN_MORE) {
        scrub->reading->offset = slice->end;
        return;
    }
    leave_file(scrub, scrub->reading);
    if (slice->status == SCAN_DAMAGED) {
        note_damage(scrub, file, slice->end, slice->failure->message);
    } else if (slice->status == SCAN_UNAVAILABLE) {
        warn_of_unreadable(scrub, slice);
    } else if (is_mended_by_hand(scrub, file)) {
        log_info("%s is whole again", file->label);
        forget_damage(scrub, file);
    }
}

static void finish_slice(void *arg, const struct scan_slice *slice)
{
    struct scrub *scrub = arg;
    uint64_t bytes = slice->end - slice->start;
    uint64_t rate = scrub->owner.rate(scrub->owner.arg);
    scrub->checked_bytes += bytes;
    /* What a slice has seen of a file that was being replaced is out of date. */
    if (!slice->file->is_purged && scrub->repairs_before_slice == scrub->repaired_files)
        judge_slice(scrub, slice);
    scan_seek(scrub->scan, NULL, 0, 0);
    start_due_repair(scrub);
    bool is_urgent = scrub->suspect.timeline || !rate;
    timer_start(scrub->timer, is_urgent ? 0 : MAX(bytes * 1000 / rate, 1));
}

/* The first finished local file at or after the place, which is moved to it. */
static struct binlog_file *file_at(const struct scrub *scrub, struct log_position *place)
{
    struct binlog_file *file = store_file_from(scrub->store, *place);
    if (file && file->archived) {
        struct binlog_file *local = store_oldest_local_file(scrub->store);
        if (log_position_compare(binlog_file_position(local, 0), *place) > 0)
            file = local;
    }
    while (file && file->archived)
        file = store_file_after(scrub->store, file);
    if (!file || file == store_newest_file(scrub->store)) {
        *place = (struct log_position){0};
        return NULL;
    }
    if (file->timeline->number != place->timeline || file->number != place->file)
        *place = binlog_file_position(file, 0);
    return file;
}

static void take_up_postponed(struct scrub *scrub)
{
    struct log_position place = scrub->postponed;
    if (scrub->suspect.timeline || !place.timeline || !file_at(scrub, &place))
        return;
    scrub->suspect = place;
    scrub->postponed = (struct log_position){0};
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct scrub *scrub = arg;
    start_due_repair(scrub);
    take_up_postponed(scrub);
    uint64_t rate = scrub->owner.rate(scrub->owner.arg);
    bool has_suspect = scrub->suspect.timeline != 0;
    struct log_position *place = scrub->reading = has_suspect ? &scrub->suspect : &scrub->round;
    struct binlog_file *file = rate || has_suspect ? file_at(scrub, place) : NULL;
    if (!file) {
        timer_start(scrub->timer, IDLE_MS);
        return;
    }
    scrub->repairs_before_slice = scrub->repaired_files;
    scan_seek(scrub->scan, file, place->offset, file->size);
    scan_read(scrub->scan, has_suspect ? SLICE_MAX : MIN(rate / 4, SLICE_MAX));
}

void scrub_suspect(struct scrub *scrub, const struct binlog_file *file)
{
    if (file == store_newest_file(scrub->store)) {
        take_up_postponed(scrub);
        scrub->postponed = binlog_file_position(file, 0);
        return;
    }
    if (scrub->suspect.timeline || file->is_purged || file->archived || damage_of(scrub, file))
        return;
    scrub->suspect = binlog_file_position(file, 0);
    if (!scan_is_reading(scrub->scan))
        timer_start(scrub->timer, 0);
}

static void note_defects(struct scrub *scrub)
{
    for (struct binlog_file *file = store_oldest_file(scrub->store); file;
         file = store_file_after(scrub->store, file)) {
        if (file->defect)
            note_damage(scrub, file, file->defect_offset, file->defect);
    }
}

/* Starting anywhere, a relay that is often restarted still gets to all its files. */
static struct log_position any_place(const struct store *store)
{
    struct log_position place = {0};
    uint64_t count = 0;
    for (const struct binlog_file *file = store_oldest_file(store); file;
         file = store_file_after(store, file))
        count++;
    uint64_t skipped = count ? steady_us() % count : 0;
    for (const struct binlog_file *file = store_oldest_file(store); file && skipped-- > 0;
         file = store_file_after(store, file))
        place = binlog_file_position(file, 0);
    return place;
}

struct scrub *scrub_new(struct event_base *loop, struct store *store, struct lane *lane,
                        struct scrub_owner owner)
{
    struct scrub *scrub = xmalloc(sizeof *scrub);
    *scrub = (struct scrub){
        .store = store,
        .owner = owner,
        .observer = {.file_purged = on_file_gone, .local_freed = on_file_gone, .arg = scrub},
        .round = any_place(store)};
    scrub->scan = scan_new((struct scan_plan){
        .lane = lane, .unit = SCAN_EVENTS, .on_slice = finish_slice, .arg = scrub});
    scrub->timer = must_exist(evtimer_new(loop, on_tick, scrub));
    note_defects(scrub);
    timer_start(scrub->timer, IDLE_MS);
    store_observe(store, &scrub->observer);
    return scrub;
}

void scrub_free(struct scrub *scrub)
{
    scan_free(scrub->scan, NULL);
    store_unobserve(scrub->store, &scrub->observer);
    while (scrub->damage_count)
        forget_damage(scrub, scrub->damages[0].file);
    event_free(scrub->timer);
    free(scrub->damages);
    free(scrub);
}

struct scrub_status scrub_status(const struct scrub *scrub)
{
    return (struct scrub_status){scrub->damages, scrub->damage_count, scrub->checked_bytes,
                                 scrub->repaired_files};
}
