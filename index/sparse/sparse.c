/* Opens the sparse index, keeps it in step with the store, rebuilds it and reports its status. */
#include "index/sparse/sparse_private.h"

#include "common/log.h"
#include "common/mem.h"

void sparse_rebuild(struct sparse *index)
{
    indexer_forget(index, NULL);
    coverage_clear_all(index);
    records_reset(index->records, index->span_size);
    indexer_wake(index);
}

void sparse_set_span(struct sparse *index, uint64_t span_size)
{
    if (span_size == index->span_size)
        return;
    index->span_size = span_size;
    sparse_rebuild(index);
}

void sparse_rebuild_because(struct sparse *index, const struct binlog_file *file,
                            const struct error *cause)
{
    if (file)
        log_warning("rebuilding the index in the background: it is wrong about %s: %s", file->label,
                    cause->message);
    else
        log_warning("rebuilding the index in the background: %s", cause->message);
    sparse_rebuild(index);
}

static bool resume(struct sparse *index, struct coverage *coverage)
{
    struct error err;
    if (indexer_resume(index, coverage, &err))
        return true;
    sparse_rebuild_because(index, coverage->file, &err);
    return false;
}

static void on_appended(void *arg, struct binlog_file *file, const struct txn *txns, size_t count)
{
    struct sparse *index = arg;
    indexer_take(index, coverage_of(index, file), txns, count);
}

static void on_file_begun(void *arg, struct binlog_file *file)
{
    struct sparse *index = arg;
    coverage_add(index, file);
    if (index->file_count > 1)
        indexer_finish_file(index, &index->files[index->file_count - 2]);
}

static void on_durable_moved(void *arg)
{
    struct sparse *index = arg;
    records_save(index->records, false);
}

static void on_file_purged(void *arg, struct binlog_file *file)
{
    struct sparse *index = arg;
    indexer_forget(index, file);
    coverage_remove_oldest(index);
    records_forget_file(index->records, file);
    indexer_wake(index);
}

static void on_file_imported(void *arg, struct binlog_file *file)
{
    struct sparse *index = arg;
    coverage_add_oldest(index, file);
    indexer_wake(index);
}

static void on_local_freed(void *arg, struct binlog_file *file)
{
    struct sparse *index = arg;
    struct coverage *coverage = coverage_of(index, file);
    indexer_forget(index, file);
    if (!coverage->is_complete) {
        index->stuck_count -= coverage->is_stuck;
        coverage->is_stuck = false;
        resume(index, coverage);
    }
    records_forget_file(index->records, file);
    indexer_wake(index);
}

static void on_cut_back(void *arg, struct binlog_file *file, const struct error *cause UNUSED)
{
    struct sparse *index = arg;
    indexer_forget(index, file);
    records_trim_file(index->records, file);
    resume(index, coverage_of(index, file));
    indexer_wake(index);
}

static void on_room(void *arg)
{
    indexer_wake(arg);
}

static void on_damage(void *arg, const struct error *cause)
{
    sparse_rebuild_because(arg, NULL, cause);
}

struct sparse *sparse_open(struct event_base *loop, const char *folder, struct store *store,
                           const struct lanes *lanes, uint64_t span_size)
{
    struct sparse *index = xmalloc(sizeof *index);
    *index = (struct sparse){
        .loop = loop,
        .store = store,
        .lanes = *lanes,
        .span_size = span_size,
        .observer = {.appended = on_appended,
                     .file_begun = on_file_begun,
                     .durable_moved = on_durable_moved,
                     .file_purged = on_file_purged,
                     .file_imported = on_file_imported,
                     .local_freed = on_local_freed,
                     .cut_back = on_cut_back,
                     .arg = index},
    };
    index->records = records_open(loop, folder, store, lanes->background, span_size,
                                  (struct records_owner){on_room, on_damage, index});
    indexer_start(index);
    for (struct binlog_file *file = store_oldest_file(store); file;
         file = store_file_after(store, file))
        coverage_add(index, file);
    for (size_t i = 0; i < index->file_count && resume(index, &index->files[i]); i++)
        continue;
    store_observe(store, &index->observer);
    indexer_wake(index);
    return index;
}

void sparse_close(struct sparse *index)
{
    if (!index)
        return;
    store_unobserve(index->store, &index->observer);
    indexer_stop(index);
    records_close(index->records);
    while (index->file_count)
        coverage_remove_oldest(index);
    for (size_t i = 0; i < index->group_count; i++)
        summary_free(index->groups[i].summary);
    sliding_free(&index->file_memory);
    sliding_free(&index->group_memory);
    free(index);
}

struct sparse_status sparse_status(const struct sparse *index)
{
    struct records_usage usage = records_usage(index->records);
    struct sparse_status status = {.trouble = usage.trouble,
                                   .span_size = index->span_size,
                                   .records = usage.count,
                                   .index_bytes = usage.bytes,
                                   .log_bytes =
                                       store_bytes_after(index->store, (struct log_position){0}),
                                   .uncovered_bytes = index->uncovered_bytes,
                                   .lookups = index->lookups,
                                   .fallback_scans = index->fallback_scans};
    if (index->stuck_count && !status.trouble)
        status.trouble = index->trouble.message;
    status.state = status.trouble ? "failing" : status.uncovered_bytes ? "building" : "ready";
    if (!status.trouble)
        status.trouble = "";
    return status;
}
