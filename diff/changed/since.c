/* Finds the point of changed_since in the log, and collects what has changed from there on. */
#include "diff/changed/since.h"

#include "changes/search/search.h"
#include "common/mem.h"
#include "diff/changed/collector.h"
#include "index/sparse/locate.h"

#include <inttypes.h>

#define KEY_BYTES_MAX (16 * MIB)

struct changes_since {
    struct link *link;
    struct change_collector *collector;
    int64_t time;
    struct lookup *lookup;
    step_fn *done;
    void *arg;
};

static void give_up(struct changes_since *since, const struct error *cause)
{
    link_fail(since->link, FAULT_LASTING,
              "cannot tell which rows have changed since '%.200s': %s. A diff without "
              "changed_since compares all rows",
              since->link->job->options.changed_since, cause->message);
}

static void on_collected(void *arg, bool is_complete UNUSED, const struct error *failure)
{
    struct changes_since *since = arg;
    if (failure)
        give_up(since, failure);
    else
        since->done(since->arg);
}

static void read_from(struct changes_since *since, struct log_position place, struct gtid_set *had)
{
    collector_read(since->collector, &(struct log_border){place, place, NULL}, had);
}

/* A search by time passes over what a forced switch has lost, which a replica may have applied. */
static struct log_position include_lost(const struct changes_since *since,
                                        struct log_position place)
{
    const struct store *store = since->link->host->store;
    for (uint32_t number = 1; number <= place.timeline; number++) {
        const struct timeline *timeline = store_timeline(store, number);
        const struct binlog_file *file = timeline->kept ? timeline_first_file(timeline) : NULL;
        while (file && file->closed_at && file->closed_at < since->time)
            file = timeline_file_after(timeline, file->number);
        if (file && log_position_compare(binlog_file_position(file, 0), place) < 0)
            return binlog_file_position(file, 0);
    }
    return place;
}

static void on_located(void *arg, const struct located *answer, const struct error *failure)
{
    struct changes_since *since = arg;
    since->lookup = NULL;
    if (failure) {
        give_up(since, failure);
        return;
    }
    struct log_position end = store_written(since->link->host->store);
    read_from(since, include_lost(since, answer->is_found ? answer->position : end), NULL);
}

/* A duration counts back from the job's creation, so that each attempt starts at the same place. */
static bool parse_point(const struct link *link, struct search_point *point, struct error *err)
{
    const struct diff_job *job = link->job;
    uint64_t ago_ms;
    if (!duration_parse(job->options.changed_since, &ago_ms, err))
        return search_point_parse(point, link->flavour, job->options.changed_since, err);
    point->time = job->created_at - (int64_t)((ago_ms + 999) / 1000);
    return true;
}

void since_read(struct changes_since *since, step_fn *done, void *arg)
{
    const struct diff_host *host = since->link->host;
    struct search_point point = {0};
    struct history_host history;
    struct log_position place;
    struct error err;
    since->done = done;
    since->arg = arg;
    if (!parse_point(since->link, &point, &err) || !host->history(host->arg, &history, &err) ||
        (point.position && !log_find_after(host->store, point.position, &place, &err))) {
        gtid_set_free(point.position);
        give_up(since, &err);
    } else if (point.position) {
        read_from(since, place, point.position);
    } else {
        since->time = point.time;
        since->lookup = locate_time(history.index, point.time, on_located, since);
    }
}

const struct logged_keys *since_keys(struct changes_since *since, const struct diff_table *table)
{
    const struct changed_set *set = collector_changes(since->collector);
    const struct changed_table *changed = changed_set_find(set, table->database, table->name);
    if (changed_set_is_whole(set, table->database, table->name) ||
        (changed && changed_table_outweighs(changed, table->estimate)))
        return NULL;
    return changed_set_keys(set, table->database, table->name);
}

void since_select_tables(struct changes_since *since, struct diff_job *job)
{
    const struct changed_set *set = collector_changes(since->collector);
    size_t kept = 0, whole = 0;
    uint64_t key_count = 0;
    for (size_t i = 0; i < job->table_count; i++) {
        struct diff_table *table = &job->tables[i];
        const struct logged_keys *keys = since_keys(since, table);
        if (!changed_set_keys(set, table->database, table->name) &&
            !changed_set_is_whole(set, table->database, table->name)) {
            diff_table_free(table);
            continue;
        }
        whole += !keys;
        key_count += keys ? keys->texts.count : 0;
        table->number = (uint32_t)kept;
        job->tables[kept++] = *table;
    }
    job->table_count = kept;
    if (set->why_all_whole)
        diff_log(job, "all rows are compared, since %s", set->why_all_whole);
    else
        diff_log(job, "changed since then: %" PRIu64 " rows by their keys, and %zu whole table%s",
                 key_count, whole, whole == 1 ? "" : "s");
}

struct changes_since *since_new(struct link *link, struct pace *pace)
{
    struct changes_since *since = xcalloc(1, sizeof *since);
    since->link = link;
    since->collector = collector_new(
        link, pace, (struct collector_plan){KEY_BYTES_MAX, false, on_collected, since});
    return since;
}

void since_free(struct changes_since *since)
{
    if (!since)
        return;
    locate_cancel(since->lookup);
    collector_free(since->collector);
    free(since);
}
