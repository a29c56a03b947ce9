/*
 * Adds transactions to the files' trees. They come in two ways: straight from the store while the
 * tree is level with the newest file, and otherwise from slices that a worker reads. Either way the
 * loop adds them.
 */
#include "index/sparse/sparse_private.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/mem.h"

#include <event2/event.h>

#define ARRIVALS_MAX 8192
#define STUCK_RETRY_MS 10000

static void clear_txns(struct txn_list *list)
{
    free(list->items);
    *list = (struct txn_list){0};
}

/* Adds transactions for as long as they follow on and there is room. A slice reads the rest. */
static void grow_tree(struct sparse *index, struct coverage *coverage, const struct txn *txns,
                      size_t count)
{
    if (!coverage->tree)
        coverage->tree =
            tree_new(index->records, coverage->file, coverage->summary, index->span_size);
    for (size_t i = 0; i < count; i += tree_add(coverage->tree, &txns[i], count - i)) {
        if (txns[i].start != tree_end(coverage->tree) || records_are_full(index->records))
            break;
    }
}

void indexer_take(struct sparse *index, struct coverage *coverage, const struct txn *txns,
                  size_t count)
{
    if (index->scan_file != coverage->file) {
        grow_tree(index, coverage, txns, count);
        if (coverage_end(coverage) != coverage->file->size)
            indexer_wake(index);
    } else if (count && index->arrivals.count + count <= ARRIVALS_MAX) {
        txn_list_append(&index->arrivals, txns, count);
    }
    coverage_recount(index, coverage);
}

void indexer_finish_file(struct sparse *index, struct coverage *coverage)
{
    if (coverage->tree && tree_end(coverage->tree) == coverage->file->size &&
        coverage->file != store_newest_file(index->store)) {
        tree_seal(coverage->tree);
        tree_free(coverage->tree);
        coverage->tree = NULL;
        coverage->end = coverage->file->size;
        records_save(index->records, true);
    }
    coverage_recount(index, coverage);
}

/* Follows the widest nodes from the file's header on. A tree adopts only the full ones. */
static bool follow_records(struct records_search *search, struct coverage *coverage,
                           struct error *err)
{
    struct tree *tree = coverage->tree;
    coverage->end = search->saved.file->header.end;
    for (unsigned level = NODE_LEVELS - 1;;) {
        struct node node;
        enum find_status status = records_find(search, coverage->end, level, &node, err);
        if (status != FIND_HERE)
            return status != FIND_FAILED;
        if (tree && node.is_partial) {
            if (node.level == 0)
                return true;
            level = node.level - 1;
            continue;
        }
        if (tree)
            tree_adopt(tree, &node);
        else
            summary_add(coverage->summary, node.span.gtids, node.span.latest_time);
        coverage->end = node.span.end;
        level = NODE_LEVELS - 1;
    }
}

bool indexer_resume(struct sparse *index, struct coverage *coverage, struct error *err)
{
    struct binlog_file *file = coverage->file;
    coverage_clear(coverage);
    if (file->archived) {
        coverage_recount(index, coverage);
        return true;
    }
    struct records_search search = records_search_in(index->records, file);
    bool ok = follow_records(&search, coverage, err);
    bool may_grow = coverage->end < file->size || file == store_newest_file(index->store);
    if (ok && may_grow && coverage->end > file->header.end) {
        coverage->tree = tree_new(index->records, file, coverage->summary, index->span_size);
        ok = follow_records(&search, coverage, err);
    }
    records_search_end(&search);
    if (ok)
        coverage_recount(index, coverage);
    return ok;
}

static void get_stuck(struct sparse *index, struct coverage *coverage, const struct error *cause)
{
    if (strcmp(cause->message, index->trouble.message) != 0)
        log_warning("cannot index the rest of a file: %s", cause->message);
    coverage->is_stuck = true;
    index->stuck_count++;
    index->trouble = *cause;
    timer_start(index->retry, STUCK_RETRY_MS);
}

static void use_slice(void *arg, const struct scan_slice *slice)
{
    struct sparse *index = arg;
    struct coverage *coverage = coverage_of(index, slice->file);
    grow_tree(index, coverage, slice->txns, slice->txn_count);
    grow_tree(index, coverage, index->arrivals.items, index->arrivals.count);
    if (slice->failure)
        get_stuck(index, coverage, slice->failure);
    indexer_finish_file(index, coverage);
    indexer_forget(index, NULL);
    records_save(index->records, false);
    indexer_wake(index);
}

static void on_wake(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct sparse *index = arg;
    if (index->scan || records_are_full(index->records))
        return;
    for (; index->uncovered_bytes && index->work_below > 0; index->work_below--) {
        const struct coverage *coverage = &index->files[index->work_below - 1];
        if (coverage->is_stuck || !coverage->uncovered)
            continue;
        index->scan = scan_new((struct scan_plan){.lane = index->lanes.background,
                                                  .unit = SCAN_TXNS,
                                                  .on_slice = use_slice,
                                                  .arg = index});
        index->scan_file = coverage->file;
        scan_seek(index->scan, coverage->file, coverage_end(coverage), coverage->file->size);
        scan_read(index->scan, SCAN_SLICE_BYTES);
        return;
    }
    index->work_below = 0;
}

void indexer_wake(struct sparse *index)
{
    if (!evtimer_pending(index->wake, NULL))
        timer_start(index->wake, 0);
}

void indexer_forget(struct sparse *index, const struct binlog_file *file)
{
    if (file && index->scan_file != file)
        return;
    scan_free(index->scan, NULL);
    index->scan = NULL;
    index->scan_file = NULL;
    clear_txns(&index->arrivals);
}

/* Descriptors may have been freed, or the file repaired. */
static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *arg)
{
    struct sparse *index = arg;
    for (size_t i = 0; i < index->file_count; i++)
        index->files[i].is_stuck = false;
    index->stuck_count = 0;
    index->work_below = index->file_count;
    indexer_wake(index);
}

void indexer_start(struct sparse *index)
{
    index->wake = must_exist(evtimer_new(index->loop, on_wake, index));
    index->retry = must_exist(evtimer_new(index->loop, on_retry, index));
}

void indexer_stop(struct sparse *index)
{
    indexer_forget(index, NULL);
    event_free(index->retry);
    event_free(index->wake);
}
