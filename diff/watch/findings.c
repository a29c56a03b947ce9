/*
 * Shows a watch's findings as a completed diff, so that SHOW DIFF and REPAIR DIFF serve for them.
 * That diff keeps its id until all of its findings have cleared.
 *
 * A table's new details are saved under a number that the diff does not use yet. One commit then
 * saves the record with that number and erases the old one, so a kill leaves either whole.
 */
#include "diff/watch/watch.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/record/history.h"

#include <inttypes.h>

struct diff_job *findings_job(const struct watch *watch)
{
    return history_watched(diff_engine_jobs(watch->engine), &watch->job->target);
}

const struct diff_table *findings_of(const struct watch *watch, const struct table_watch *table)
{
    const struct diff_job *job = findings_job(watch);
    const struct diff_table *shown = job ? diff_job_find_table(job, &table->named) : NULL;
    return shown && diff_table_has_findings(shown) ? shown : NULL;
}

bool findings_are_full(const struct watch *watch, const struct table_watch *table)
{
    const struct diff_table *shown = table->overflowed_at ? findings_of(watch, table) : NULL;
    return shown && shown->is_cut_short &&
           2 * diff_rows_differing(&shown->counts) > table->overflowed_at;
}

static void commit(struct watch *watch, struct state_batch *batch)
{
    state_commit(watch->host->state, batch, NULL, NULL);
}

uint32_t findings_begin(struct watch *watch)
{
    struct diff_job *job = findings_job(watch);
    if (!job) {
        struct diff_request request = {watch->job->target, diff_options_copy(&watch->job->options),
                                       false};
        job = watch->check.reserved = diff_reserve(watch->engine, &request);
    }
    watch->job->id = job->id;
    uint32_t number = 0;
    for (size_t i = 0; i < job->table_count; i++)
        number = MAX(number, job->tables[i].number + 1);
    return number;
}

static void end_saving(struct watch *watch)
{
    watch->job->id = 0;
    watch->check.reserved = NULL;
}

void findings_discard(struct watch *watch, const struct diff_table *record)
{
    struct diff_job *reserved = watch->check.reserved;
    if (!watch->job->id)
        return;
    struct state_batch *batch = state_batch_new();
    diff_erase_details(batch, watch->job, record);
    if (reserved) {
        diff_erase_job(batch, reserved);
        diff_job_free(reserved);
    }
    commit(watch, batch);
    end_saving(watch);
}

/* Showing. */

static void log_change(struct diff_job *job, const struct diff_table *old,
                       const struct diff_table *table)
{
    uint64_t rows = diff_rows_differing(&table->counts);
    if (table->error)
        diff_warn(job, "%s.%s: %s", table->database, table->name, table->error);
    else if (rows > diff_rows_differing(&old->counts))
        diff_warn(job, "%s.%s has %s%" PRIu64 " row%s", table->database, table->name,
                  table->is_cut_short ? "at least " : "", rows,
                  rows == 1 ? " that differs" : "s that differ");
    else if (!diff_table_has_findings(table))
        diff_log(job, "%s.%s has no findings any more", table->database, table->name);
}

/* The table's place in the job, which is zeroed if it is new. */
static struct diff_table *make_place(struct diff_job *job, const struct diff_table *table,
                                     struct state_batch *batch)
{
    struct diff_table *place = diff_job_find_table(job, table);
    if (place) {
        diff_erase_table(batch, job, place);
        return place;
    }
    job->tables = xrealloc(job->tables, (job->table_count + 1) * sizeof *job->tables);
    for (place = job->tables + job->table_count++;
         place > job->tables && diff_compare_tables(place - 1, table) > 0; place--)
        *place = place[-1];
    *place = (struct diff_table){0};
    return place;
}

static void replace_table(struct watch *watch, struct diff_job *job, struct diff_table *table)
{
    struct state_batch *batch = state_batch_new();
    struct diff_table *place = make_place(job, table, batch);
    log_change(job, place, table);
    table->repair.repaired_rows = place->repair.repaired_rows;
    job->ended_at = table->updated_at = wall_ms() / 1000;
    diff_table_free(place);
    *place = *table;
    *table = (struct diff_table){0};
    job->revision++;
    diff_put_table(batch, job, place);
    diff_put_job(batch, job);
    commit(watch, batch);
}

bool findings_show(struct watch *watch, struct diff_table *record)
{
    struct diff_job *reserved = watch->check.reserved;
    struct diff_job *job = reserved ? reserved : diff_engine_find(watch->engine, watch->job->id);
    if (!job || diff_job_is_unfinished(job)) {
        link_fail(watch->link, FAULT_PASSING, "diff %" PRIu64 " %s", watch->job->id,
                  job ? "is being repaired" : "has been deleted");
        return false;
    }
    if (reserved)
        diff_log(job, "created by the watch");
    diff_options_free(&job->options);
    job->options = diff_options_copy(&watch->job->options);
    struct table_watch *table = watch->check.table;
    if (table->is_shown && !findings_of(watch, table))
        table_owe(watch, table); /* the earlier ones have been deleted */
    table->is_shown = diff_table_has_findings(record);
    replace_table(watch, job, record);
    end_saving(watch);
    if (reserved)
        diff_adopt(watch->engine, job);
    return true;
}

void findings_reconcile(struct watch *watch)
{
    for (size_t i = 0; i < watch->table_count; i++) {
        struct table_watch *table = &watch->tables[i];
        if (table->is_shown && !findings_of(watch, table))
            table_owe(watch, table);
        table->is_shown = false;
    }
    struct diff_job *job = findings_job(watch);
    for (size_t i = 0; job && i < job->table_count; i++) {
        const struct diff_table *old = &job->tables[i];
        struct table_watch *table = tables_find(watch, old);
        if (table)
            table->is_shown = diff_table_has_findings(old);
        if (table || !diff_table_has_findings(old) || diff_job_is_unfinished(job))
            continue;
        struct diff_table cleared = {old->number, xstrdup(old->database), xstrdup(old->name),
                                     .state = DIFF_COMPLETED};
        replace_table(watch, job, &cleared);
    }
}
