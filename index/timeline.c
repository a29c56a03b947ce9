#include "index/timeline.h"

#include "common/mem.h"
#include "common/search.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int log_position_compare(struct log_position a, struct log_position b)
{
    if (a.timeline != b.timeline)
        return compare_numbers(a.timeline, b.timeline);
    return a.file != b.file ? compare_numbers(a.file, b.file) : compare_numbers(a.offset, b.offset);
}

static bool has_lower_number(const void *file, const void *number)
{
    return (*(struct binlog_file *const *)file)->number < *(const uint64_t *)number;
}

struct binlog_file *timeline_file_from(const struct timeline *timeline, uint64_t number)
{
    size_t at = lower_bound(timeline->files, timeline->file_count, sizeof *timeline->files, &number,
                            has_lower_number);
    return at < timeline->file_count ? timeline->files[at] : NULL;
}

struct binlog_file *timeline_find_number(const struct timeline *timeline, uint32_t number)
{
    struct binlog_file *file = timeline_file_from(timeline, number);
    return file && file->number == number ? file : NULL;
}

struct binlog_file *timeline_find_name(const struct timeline *timeline, const char *name)
{
    uint32_t number;
    if (!binlog_name_parse(name, &number))
        return NULL;
    struct binlog_file *file = timeline_find_number(timeline, number);
    return file && strcmp(file->name, name) == 0 ? file : NULL;
}

struct binlog_file *timeline_file_after(const struct timeline *timeline, uint32_t number)
{
    return timeline_file_from(timeline, (uint64_t)number + 1);
}

struct binlog_file *timeline_first_file(const struct timeline *timeline)
{
    return timeline->file_count ? timeline->files[0] : NULL;
}

struct binlog_file *timeline_last_file(const struct timeline *timeline)
{
    return timeline->file_count ? timeline->files[timeline->file_count - 1] : NULL;
}

void history_add_missing(struct gtid_set *history, const struct gtid_set *other)
{
    struct gtid_set *missing = gtid_set_missing(history, other);
    if (!gtid_set_is_empty(missing))
        gtid_set_unite(history, missing);
    gtid_set_free(missing);
}

/*
 * A MariaDB replica starts right after its own GTID. If another server has written to that domain
 * since, even with a lower number, the place lies further back than the numbers say.
 */
static bool is_overtaken(const struct gtid_set *position, const struct gtid_set *state)
{
    struct gtid_range own, seen;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(position, &cursor, &own);) {
        if (own.is_newest &&
            gtid_set_find_server(state, own.gtid.domain, own.gtid.server_id, &seen) &&
            seen.gtid.number == own.gtid.number && !seen.is_newest)
            return true;
    }
    return false;
}

bool history_is_passed(const struct gtid_set *position, const struct gtid_set *state)
{
    enum flavour flavour = gtid_set_flavour(position);
    if (flavour != gtid_set_flavour(state))
        return true; /* a pin that was made before the first contact */
    return gtid_position_covers(position, state) &&
           !(flavour == FLAVOUR_MARIADB && is_overtaken(position, state));
}

/* A MariaDB entry that went past `kept` falls back to it. Subtraction alone would drop it. */
static void restore_kept_entries(struct gtid_set *common, const struct gtid_set *lost,
                                 const struct gtid_set *kept)
{
    struct gtid_set *entry = gtid_set_new(FLAVOUR_MARIADB);
    struct gtid_range range, kept_range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(lost, &cursor, &range);) {
        if (!gtid_set_find_server(kept, range.gtid.domain, range.gtid.server_id, &kept_range))
            continue;
        gtid_set_clear(entry);
        gtid_set_add(entry, &kept_range.gtid);
        gtid_set_unite(common, entry);
    }
    gtid_set_free(entry);
}

struct gtid_set *timeline_reach(const struct timeline *timeline)
{
    struct gtid_set *all = gtid_set_copy(timeline->state);
    history_add_missing(all, timeline->base);
    if (!timeline->kept)
        return all;
    struct gtid_set *lost = gtid_set_missing(timeline->kept, all);
    struct gtid_set *common = gtid_set_missing(lost, all);
    if (timeline->origin.flavour == FLAVOUR_MARIADB)
        restore_kept_entries(common, lost, timeline->kept);
    gtid_set_free(lost);
    gtid_set_free(all);
    return common;
}

static void free_file_if_unused(struct binlog_file *file)
{
    if (!file->is_purged || file->holders)
        return;
    gtid_set_free(file->header.opening);
    free(file->path);
    free(file);
}

bool binlog_file_hold(struct binlog_file *file, struct error *err)
{
    if (!file->holders && (file->fd = open(file->path, O_RDONLY | O_CLOEXEC)) < 0)
        return fail_errno(err, "cannot open %s", file->path);
    file->holders++;
    return true;
}

void binlog_file_release(struct binlog_file *file)
{
    assert(file->holders);
    if (--file->holders)
        return;
    close(file->fd);
    file->fd = -1;
    free_file_if_unused(file);
}

struct timeline *timeline_new(const char *binlog_folder, uint32_t number)
{
    struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->number = number;
    timeline->folder = xasprintf("%s/%" PRIu32, binlog_folder, number);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    for (size_t i = 0; i < timeline->file_count; i++)
        binlog_file_retire(timeline->files[i]);
    free(timeline->files);
    gtid_set_free(timeline->state);
    gtid_set_free(timeline->base);
    gtid_set_free(timeline->kept);
    gtid_set_free(timeline->hole);
    free(timeline->folder);
    free(timeline);
}

struct binlog_file *timeline_add_file(struct timeline *timeline, const char *name, uint32_t number,
                                      struct binlog_header header)
{
    struct binlog_file *file = xmalloc(sizeof *file);
    *file = (struct binlog_file){.timeline = timeline,
                                 .path = xasprintf("%s/%s", timeline->folder, name),
                                 .number = number,
                                 .header = header,
                                 .size = header.end,
                                 .fd = -1};
    file->name = file->path + strlen(timeline->folder) + 1;
    timeline->files = array_grow(timeline->files, &timeline->file_capacity,
                                 timeline->file_count + 1, sizeof(struct binlog_file *));
    timeline->files[timeline->file_count++] = file;
    return file;
}

void timeline_remove_first_file(struct timeline *timeline)
{
    timeline->file_count--;
    memmove(timeline->files, timeline->files + 1,
            timeline->file_count * sizeof(struct binlog_file *));
}

void binlog_file_retire(struct binlog_file *file)
{
    file->is_purged = true;
    free_file_if_unused(file);
}
