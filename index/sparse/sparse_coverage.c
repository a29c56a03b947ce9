/*
 * Keeps what the index knows about whole files: how far each is covered, and a summary of each file
 * and of each group of files. So neither a lookup nor the status has to look at every file.
 */
#include "index/sparse/sparse_private.h"

#include "common/search.h"

static bool is_of_earlier_file(const void *item, const void *file)
{
    const struct coverage *coverage = item;
    return log_position_compare(binlog_file_position(coverage->file, 0),
                                binlog_file_position(file, 0)) < 0;
}

struct coverage *coverage_of(const struct sparse *index, const struct binlog_file *file)
{
    if (index->file_count && index->files[index->file_count - 1].file == file)
        return &index->files[index->file_count - 1]; /* each append asks for this one */
    size_t at = lower_bound(index->files, index->file_count, sizeof *index->files, file,
                            is_of_earlier_file);
    return at < index->file_count && index->files[at].file == file ? &index->files[at] : NULL;
}

static struct file_group *group_of(const struct sparse *index, size_t at)
{
    return &index->groups[(index->purged_in_group + at) / GROUP_FILES];
}

static void complete(struct sparse *index, size_t at)
{
    struct coverage *coverage = &index->files[at];
    struct file_group *group = group_of(index, at);
    const struct summary *summary = coverage->summary;
    enum flavour flavour = gtid_set_flavour(summary->gtids);
    if (!group->summary)
        group->summary = summary_new(flavour);
    if (gtid_set_flavour(group->summary->gtids) != flavour)
        return; /* a foreign file, which no lookup may pass over */
    summary_add(group->summary, summary->gtids, summary->latest_time);
    group->settled++;
    coverage->is_complete = true;
}

void coverage_recount(struct sparse *index, struct coverage *coverage)
{
    size_t at = (size_t)(coverage - index->files);
    uint64_t uncovered = coverage->file->size - MIN(coverage_end(coverage), coverage->file->size);
    index->uncovered_bytes += uncovered - coverage->uncovered;
    coverage->uncovered = uncovered;
    if (uncovered)
        index->work_below = MAX(index->work_below, at + 1);
    else if (!coverage->is_complete && !coverage->tree && !coverage->file->has_bad_header &&
             coverage->file != store_newest_file(index->store))
        complete(index, at);
}

void coverage_clear(struct coverage *coverage)
{
    tree_free(coverage->tree);
    summary_free(coverage->summary);
    coverage->tree = NULL;
    coverage->summary = summary_new(coverage->file->header.flavour);
    coverage->end = coverage->file->header.end;
    /* An archived file needs no records here: it has an outline. */
    const struct archived_copy *archived = coverage->file->archived;
    if (archived) {
        summary_add(coverage->summary, archived->gtids, archived->latest_time);
        coverage->end = coverage->file->size;
    }
}

void coverage_clear_all(struct sparse *index)
{
    for (size_t i = 0; i < index->group_count; i++) {
        summary_free(index->groups[i].summary);
        index->groups[i] = (struct file_group){.settled = i == 0 ? index->purged_in_group : 0};
    }
    index->stuck_count = 0;
    for (size_t i = 0; i < index->file_count; i++) {
        struct coverage *coverage = &index->files[i];
        coverage->is_complete = coverage->is_stuck = false;
        coverage_clear(coverage);
        coverage_recount(index, coverage);
    }
}

void coverage_add(struct sparse *index, struct binlog_file *file)
{
    if (index->purged_in_group + index->file_count == index->group_count * GROUP_FILES) {
        index->groups = sliding_grow(&index->group_memory, index->groups, index->group_count,
                                     sizeof *index->groups);
        index->groups[index->group_count++] = (struct file_group){0};
    }
    index->files =
        sliding_grow(&index->file_memory, index->files, index->file_count, sizeof *index->files);
    struct coverage *coverage = &index->files[index->file_count++];
    *coverage = (struct coverage){.file = file};
    coverage_clear(coverage);
}

/* It takes the place of a purged file in its group, where that had counted as settled. */
void coverage_add_oldest(struct sparse *index, struct binlog_file *file)
{
    if (index->purged_in_group == 0) {
        index->groups = sliding_grow_front(&index->group_memory, index->groups,
                                           index->group_count++, sizeof *index->groups);
        index->groups[0] = (struct file_group){.settled = GROUP_FILES};
        index->purged_in_group = GROUP_FILES;
    }
    index->purged_in_group--;
    index->groups[0].settled--;
    index->work_below++;
    index->files = sliding_grow_front(&index->file_memory, index->files, index->file_count++,
                                      sizeof *index->files);
    index->files[0] = (struct coverage){.file = file};
    coverage_clear(index->files);
    coverage_recount(index, index->files);
}

void coverage_remove_oldest(struct sparse *index)
{
    const struct coverage *oldest = index->files++;
    index->file_count--;
    index->uncovered_bytes -= oldest->uncovered;
    index->stuck_count -= oldest->is_stuck;
    index->work_below -= index->work_below > 0;
    index->groups[0].settled += !oldest->is_complete;
    tree_free(oldest->tree);
    summary_free(oldest->summary);
    if (++index->purged_in_group < GROUP_FILES)
        return;
    summary_free(index->groups++->summary);
    index->group_count--;
    index->purged_in_group = 0;
}

static bool summary_passes(const struct summary *summary, span_test_fn *can_pass, void *arg)
{
    struct span span = {
        .gtids = summary->gtids, .latest_time = summary->latest_time, .has_others = true};
    return can_pass(arg, &span);
}

/* The newest file is never complete, so the walk ends there at the latest. */
struct binlog_file *sparse_skip_files(const struct sparse *index, struct binlog_file *file,
                                      span_test_fn *can_pass, void *arg)
{
    size_t at = (size_t)(coverage_of(index, file) - index->files);
    for (const struct file_group *tested = NULL; index->files[at].is_complete;) {
        const struct file_group *group = group_of(index, at);
        if (group != tested && group->settled == GROUP_FILES &&
            summary_passes(group->summary, can_pass, arg))
            at += GROUP_FILES - (index->purged_in_group + at) % GROUP_FILES;
        else if (summary_passes(index->files[at].summary, can_pass, arg))
            at++;
        else
            break;
        tested = group;
    }
    return index->files[at].file;
}
