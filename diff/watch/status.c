/* Says how far behind a watch is, what it has found, and what holds it up. */
#include "diff/watch/watch.h"

#include "common/clock.h"
#include "common/mem.h"

#include <inttypes.h>

/* A change waits for the next round, which then takes some time. More than this is worth a word. */
#define USUAL_ROUNDS 2
#define SLACK_MS 3000

static uint64_t lag_of(const struct watch *watch)
{
    const struct watch_point *verified = &watch->progress.verified;
    if (gtid_set_equal(verified->border.gtids, store_executed(watch->host->store)))
        return 0;
    return (uint64_t)MAX(wall_ms() - verified->time_ms, 0);
}

static bool is_behind(const struct watch *watch)
{
    return lag_of(watch) > USUAL_ROUNDS * watch_config(watch)->every_ms + SLACK_MS;
}

static const struct table_watch *find_failing(const struct watch *watch)
{
    for (size_t i = 0; i < watch->table_count; i++) {
        if (table_is_failing(&watch->tables[i]))
            return &watch->tables[i];
    }
    return NULL;
}

static const struct table_watch *find_longest_owed(const struct watch *watch)
{
    const struct table_watch *longest = NULL;
    for (size_t i = 0; i < watch->table_count; i++) {
        uint64_t debt = table_oldest_debt(&watch->tables[i]);
        if (debt && (!longest || debt < table_oldest_debt(longest)))
            longest = &watch->tables[i];
    }
    return longest;
}

/* Completes the phrase "the watch is behind: ...". */
static char *explain_lag(const struct watch *watch)
{
    const struct diff_job *job = watch->job, *shown = findings_job(watch);
    const struct table_watch *failing = find_failing(watch), *owed = find_longest_owed(watch);
    if (job->error)
        return xstrdup(job->error);
    if (job->waits_for[0])
        return xasprintf("it pauses while %s", job->waits_for);
    if (shown && diff_job_is_unfinished(shown))
        return xasprintf("it waits for the repair of diff %" PRIu64, shown->id);
    if (failing)
        return xasprintf("it cannot compare %s.%s: %s", failing->named.database,
                         failing->named.name, failing->error);
    if (shown && diff_summarise(shown).counts.rows[VERDICT_UNVERIFIED])
        return xasprintf("diff %" PRIu64 " has rows that cannot be decided", shown->id);
    if (owed)
        return xasprintf("it is comparing %s.%s whole", owed->named.database, owed->named.name);
    return xstrdup("it has many changed rows to check");
}

static char *describe_trouble(const struct watch *watch)
{
    if (!is_behind(watch) && !watch->job->error && !find_failing(watch))
        return watch->caveat ? xstrdup(watch->caveat) : NULL;
    char *why = explain_lag(watch);
    char *trouble = xasprintf("the watch is %s: %s", is_behind(watch) ? "behind" : "held up", why);
    free(why);
    return trouble;
}

static bool has_drift(const struct diff_job *shown)
{
    for (size_t i = 0; shown && i < shown->table_count; i++) {
        const struct diff_table *table = &shown->tables[i];
        if (diff_table_differs(table) ||
            (table->is_cut_short && !table->counts.rows[VERDICT_UNVERIFIED]))
            return true;
    }
    return false;
}

void watch_report(const struct watch *watch, watch_status_fn *visit, void *arg)
{
    const struct diff_job *shown = findings_job(watch);
    const struct watch_progress *progress = &watch->progress;
    struct diff_summary summary = shown ? diff_summarise(shown) : (struct diff_summary){0};
    char *trouble = describe_trouble(watch);
    visit(arg, &(struct watch_status){
                   .target = &watch->job->target,
                   .verified = progress->has_verified ? progress->verified.border.gtids : NULL,
                   .lag_ms = lag_of(watch),
                   .has_drift = has_drift(shown),
                   .drifted_rows = diff_rows_differing(&summary.counts),
                   .diff_id = shown ? shown->id : 0,
                   .error = trouble,
               });
    free(trouble);
}

void watch_log_lag(struct watch *watch)
{
    if (watch->is_behind == is_behind(watch))
        return;
    watch->is_behind = !watch->is_behind;
    char *why = watch->is_behind ? explain_lag(watch) : NULL;
    if (why)
        diff_warn(watch->job, "has fallen behind: %s", why);
    else
        diff_log(watch->job, "has caught up");
    free(why);
}
