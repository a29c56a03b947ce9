/* The watched tables: their list, what is owed on each, and their faults. */
#include "diff/watch/watch.h"

#include "common/clock.h"
#include "common/mem.h"

#define FAULTS_BORNE 1 /* DDL under way makes a statement fail once */
#define RETRY_MAX_MS 600000

static void table_watch_free(struct table_watch *table)
{
    diff_table_free(&table->named);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        definition_free(&table->definitions[side]);
    pass_place_free(&table->pass);
    free(table->error);
}

void tables_free(struct watch *watch)
{
    for (size_t i = 0; i < watch->table_count; i++)
        table_watch_free(&watch->tables[i]);
    free(watch->tables);
    free(watch->caveat);
}

struct table_watch *tables_find(const struct watch *watch, const struct diff_table *named)
{
    return watch->table_count ? bsearch(named, watch->tables, watch->table_count,
                                        sizeof *watch->tables, diff_compare_tables)
                              : NULL;
}

static char *find_caveat(const struct diff_job *job)
{
    const struct texts *patterns = &job->options.tables;
    const char *idle = plan_idle_pattern(patterns, job->tables, job->table_count);
    if (idle && patterns->count)
        return xasprintf(
            "no table matches '%s' of diff.watch.tables, or diff.user lacks the SELECT "
            "privilege",
            idle);
    if (omissions_have_unseen(&job->omissions))
        return xstrdup("diff.user may not see all tables; grant it SELECT on them, or name those "
                       "that it sees in diff.watch.tables");
    return NULL;
}

void tables_take_plan(struct watch *watch)
{
    struct diff_job *job = watch->job;
    struct table_watch *tables = xcalloc(job->table_count + 1, sizeof *tables);
    char *caveat = find_caveat(job);
    if (caveat && !(watch->caveat && strcmp(caveat, watch->caveat) == 0))
        diff_warn(job, "%s", caveat);
    for (size_t i = 0; i < job->table_count; i++) {
        struct table_watch *known = tables_find(watch, &job->tables[i]);
        if (known) {
            tables[i] = *known;
            *known = (struct table_watch){.named = known->named};
        }
        tables[i].named = job->tables[i];
        if (!known && watch->tables) /* its rows may have been in the log while it was unseen */
            table_owe(watch, &tables[i]);
    }
    tables_free(watch);
    watch->caveat = caveat;
    watch->tables = tables;
    watch->table_count = job->table_count;
    free(job->tables);
    job->tables = NULL;
    job->table_count = 0;
}

void table_owe(struct watch *watch, struct table_watch *table)
{
    if (!table->owed_since)
        table->owed_since = watch->round;
}

void table_note_unlisted(struct table_watch *table)
{
    table->lists_all = table->pass_lists_all = false;
}

uint64_t table_oldest_debt(const struct table_watch *table)
{
    return table->taken_since ? table->taken_since : table->owed_since;
}

bool table_is_failing(const struct table_watch *table)
{
    return table->faults > FAULTS_BORNE;
}

void table_note_fault(struct watch *watch, struct table_watch *table, const char *why)
{
    table->faults++;
    if (!table_is_failing(table))
        return;
    if (!table->error || strcmp(table->error, why) != 0)
        diff_warn(watch->job, "cannot compare %s.%s: %s", table->named.database, table->named.name,
                  why);
    diff_set_error(&table->error, why);
    uint64_t pause_ms = watch_config(watch)->every_ms << MIN(table->faults - FAULTS_BORNE - 1, 16);
    table->retry_at_ms = steady_ms() + MIN(pause_ms, RETRY_MAX_MS);
    if (!table->taken_since)
        table_owe(watch, table);
}
