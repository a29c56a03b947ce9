/* Hands rows to a join on a worker in batches, and fetches its result in portions. */
#include "diff/compare/spill.h"

#include "common/lane.h"
#include "common/mem.h"

#define JOIN_MEMORY (4 * MIB)
#define BATCH_BYTES MIB
#define SPARE_DISK (256 * MIB) /* so that a diff never makes retention delete binlogs */

struct spill {
    struct link *link;
    struct jobs jobs;
    struct buf waiting; /* for each row, a byte for its side, and its length and bytes */
    portion_fn *done;   /* NULL while rows are added */
    void *arg;

    /* The worker's, while a job is pending. */
    struct row_join *join;
    struct buf batch;
    bool wants_portion, succeeded;
    struct join_portion portion;
    struct error err;
};

static void work(void *arg)
{
    struct spill *spill = arg;
    spill->succeeded = true;
    for (struct reader in = reader_over(spill->batch.data, spill->batch.len);
         in.left && spill->succeeded;) {
        enum side side = read_u8(&in);
        struct slice row;
        row.bytes = read_lenenc_bytes(&in, &row.size);
        spill->succeeded = join_add(spill->join, side, row, &spill->err);
    }
    if (spill->succeeded && spill->wants_portion)
        spill->succeeded = join_next(spill->join, &spill->portion, &spill->err);
}

static void on_worked(void *arg);

static void submit(struct spill *spill)
{
    struct buf spent = spill->batch;
    spill->batch = spill->waiting;
    spill->waiting = spent;
    spill->waiting.len = 0;
    spill->wants_portion = spill->done != NULL;
    jobs_add(&spill->jobs,
             lane_submit(spill->link->host->lanes->background, work, on_worked, spill));
}

static void on_worked(void *arg)
{
    struct spill *spill = arg;
    if (!spill->succeeded) {
        link_fail(spill->link, FAULT_TABLE, "%s", spill->err.message);
    } else if (spill->wants_portion) {
        spill->done(spill->arg, &spill->portion);
    } else if (spill->done || spill->waiting.len >= BATCH_BYTES) {
        submit(spill);
        link_pause(spill->link, false);
    }
}

void spill_add(struct spill *spill, enum side side, struct slice row)
{
    buf_put_u8(&spill->waiting, side);
    buf_put_lenenc_bytes(&spill->waiting, row.bytes, row.size);
    if (spill->waiting.len < BATCH_BYTES)
        return;
    if (jobs_are_pending(&spill->jobs))
        link_pause(spill->link, true);
    else
        submit(spill);
}

void spill_next(struct spill *spill, portion_fn *done, void *arg)
{
    spill->done = done;
    spill->arg = arg;
    if (!jobs_are_pending(&spill->jobs))
        submit(spill);
}

struct spill *spill_new(struct link *link, const struct shape *shape)
{
    struct scratch_disk disk = link->host->disk(link->host->arg);
    struct spill *spill = xcalloc(1, sizeof *spill);
    spill->link = link;
    spill->join = join_new(&(struct join_settings){
        .key_count = shape->key_count,
        .field_count = shape->column_count - shape->is_multiset, /* the copies are not read */
        .is_multiset = shape->is_multiset,
        .memory = JOIN_MEMORY,
        .folder = disk.folder,
        .min_free = disk.min_free + SPARE_DISK,
    });
    return spill;
}

static void free_join(void *join)
{
    join_free(join);
}

static void release(void *arg)
{
    struct spill *spill = arg;
    buf_free(&spill->waiting);
    buf_free(&spill->batch);
    buf_free(&spill->portion.pairs);
    free(spill);
}

void spill_free(struct spill *spill)
{
    if (!spill)
        return;
    const struct diff_host *host = spill->link->host;
    /* Closing a large file blocks. The lane has one thread, so this follows all other work. */
    lane_submit(host->lanes->background, free_join, NULL, spill->join);
    free_later(host->loop, &spill->jobs, release, spill);
}
