/*
 * Finds a file by its opening set, without testing every file.
 *
 * Opening sets usually grow from file to file, which allows a binary search. But MariaDB's numbers
 * can go backwards, it can forget a domain, and a damaged header tells nothing. So each timeline is
 * divided into runs of files within which the sets do grow, and the search takes one run at a time.
 */
#include "store/timeline.h"

#include "common/search.h"

static bool mariadb_entry_grows(const struct gtid_range *entry, const struct gtid_set *later)
{
    struct gtid_range same, newest;
    if (!gtid_set_find_server(later, entry->gtid.domain, entry->gtid.server_id, &same) ||
        !gtid_set_find_newest(later, entry->gtid.domain, &newest) ||
        same.gtid.number < entry->gtid.number)
        return false;
    bool has_moved = same.gtid.number > entry->gtid.number;
    if (!has_moved && !entry->is_newest)
        return !same.is_newest;
    return newest.gtid.number >= same.gtid.number;
}

static bool opening_grows(const struct binlog_file *earlier, const struct binlog_file *later)
{
    const struct gtid_set *from = earlier->header.opening, *to = later->header.opening;
    if (earlier->has_bad_header || later->has_bad_header ||
        earlier->header.flavour != later->header.flavour)
        return false;
    if (later->header.flavour == FLAVOUR_MYSQL)
        return gtid_set_covers(to, from);
    struct gtid_range entry;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(from, &cursor, &entry);) {
        if (!mariadb_entry_grows(&entry, to))
            return false;
    }
    return true;
}

void timeline_assign_runs(struct timeline *timeline, size_t from)
{
    struct binlog_file **files = timeline->files;
    for (size_t i = from; i < timeline->file_count; i++)
        files[i]->run = i == 0 ? 0 : files[i - 1]->run + !opening_grows(files[i - 1], files[i]);
}

void timeline_assign_first_run(struct timeline *timeline)
{
    struct binlog_file **files = timeline->files;
    if (opening_grows(files[0], files[1]))
        files[0]->run = files[1]->run;
    else
        timeline_assign_runs(timeline, 0);
}

static bool is_in_earlier_run(const void *file, const void *run)
{
    return (*(struct binlog_file *const *)file)->run < *(const uint32_t *)run;
}

static size_t start_of_run(const struct timeline *timeline, uint32_t run)
{
    return lower_bound(timeline->files, timeline->file_count, sizeof(struct binlog_file *), &run,
                       is_in_earlier_run);
}

struct opening_test {
    file_test_fn *passes;
    const void *arg;
};

static bool passes_test(const void *file, const void *arg)
{
    const struct opening_test *test = arg;
    return test->passes(test->arg, *(struct binlog_file *const *)file);
}

/* The index of the first file from `start` to `end`, all of one run, that fails. */
static size_t first_failing(const struct timeline *timeline, size_t start, size_t end,
                            struct opening_test test)
{
    return start + lower_bound(timeline->files + start, end - start, sizeof(struct binlog_file *),
                               &test, passes_test);
}

struct binlog_file *timeline_last_passing(const struct timeline *timeline, file_test_fn *passes,
                                          const void *arg)
{
    for (size_t end = timeline->file_count, start; end > 0; end = start) {
        if (passes(arg, timeline->files[end - 1])) /* most replicas are near the end */
            return timeline->files[end - 1];
        start = start_of_run(timeline, timeline->files[end - 1]->run);
        size_t failing =
            first_failing(timeline, start, end - 1, (struct opening_test){passes, arg});
        if (failing > start)
            return timeline->files[failing - 1];
    }
    return NULL;
}

struct binlog_file *timeline_last_before_failing(const struct timeline *timeline,
                                                 file_test_fn *passes, const void *arg)
{
    for (size_t start = 1, end; start < timeline->file_count; start = end) {
        end = start_of_run(timeline, timeline->files[start]->run + 1);
        size_t failing = first_failing(timeline, start, end, (struct opening_test){passes, arg});
        if (failing < end)
            return timeline->files[failing - 1];
    }
    return NULL;
}
