/* Timelines and their files: finding, adding and removing them, and how long each lives. */
#include "store/timeline.h"

#include "common/mem.h"
#include "common/search.h"
#include "store/local_file.h"

#include <inttypes.h>
#include <openssl/rand.h>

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

struct timeline *timeline_new(const char *binlog_folder, uint32_t number)
{
    struct timeline *timeline = xcalloc(1, sizeof *timeline);
    timeline->number = number;
    timeline->folder = xasprintf("%s/%" PRIu32, binlog_folder, number);
    if (RAND_bytes((unsigned char *)&timeline->nonce, sizeof timeline->nonce) != 1)
        abort();
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    if (!timeline)
        return;
    for (size_t i = 0; i < timeline->file_count; i++)
        binlog_file_retire(timeline->files[i]);
    sliding_free(&timeline->file_memory);
    gtid_set_free(timeline->state);
    gtid_set_free(timeline->base);
    gtid_set_free(timeline->kept);
    gtid_set_free(timeline->hole);
    file_holes_free(&timeline->file_holes);
    free(timeline->folder);
    free(timeline);
}

static struct binlog_file *new_file(struct timeline *timeline, const char *name, uint32_t number,
                                    struct binlog_header header)
{
    struct binlog_file *file = binlog_file_new(&local_storage, timeline->open_files,
                                               xasprintf("%s/%s", timeline->folder, name), name);
    file->timeline = timeline;
    file->number = number;
    file->header = header;
    file->size = header.end;
    return file;
}

struct binlog_file *timeline_add_file(struct timeline *timeline, const char *name, uint32_t number,
                                      struct binlog_header header)
{
    struct binlog_file *file = new_file(timeline, name, number, header);
    timeline->files = sliding_grow(&timeline->file_memory, timeline->files, timeline->file_count,
                                   sizeof(struct binlog_file *));
    timeline->files[timeline->file_count++] = file;
    return file;
}

struct binlog_file *timeline_add_first_file(struct timeline *timeline, const char *name,
                                            uint32_t number, struct binlog_header header)
{
    timeline->files = sliding_grow_front(&timeline->file_memory, timeline->files,
                                         timeline->file_count++, sizeof(struct binlog_file *));
    return timeline->files[0] = new_file(timeline, name, number, header);
}

void timeline_remove_first_file(struct timeline *timeline)
{
    timeline->file_count--;
    timeline->files++;
}
