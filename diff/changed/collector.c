/* Waits for both sides, runs a harvest over the log, and asks the source what that needs. */
#include "diff/changed/collector.h"

#include "common/clock.h"
#include "common/mem.h"
#include "diff/changed/harvest.h"

#define VISIBLE_WAIT_MS 10000
#define VISIBLE_POLL_MS 5

struct change_collector {
    struct link *link;
    struct pace *pace;
    struct collector_plan plan;
    unsigned owners; /* the caller, and each walk */
    struct harvest harvest;
    bool has_surveyed;

    struct log_position from;
    struct gtid_set *had;
    struct log_border border;
    uint64_t give_up_at_ms;
    bool has_hole;

    struct history_walk *walk;
    struct effect_survey *survey;
    size_t question; /* about harvest.asks_about */
};

static void release(void *arg)
{
    struct change_collector *collector = arg;
    if (--collector->owners > 0)
        return;
    harvest_free(&collector->harvest);
    gtid_set_free(collector->had);
    gtid_set_free(collector->border.gtids);
    free(collector);
}

static void end_walk(struct change_collector *collector)
{
    if (collector->walk)
        history_walk_free(collector->walk, release);
    collector->walk = NULL;
}

/* Answering the harvest. */

static void ask_next_question(struct change_collector *collector);

static void on_answer(void *arg, const struct sql_result *result)
{
    struct change_collector *collector = arg;
    catalogue_take_answer(collector->harvest.asks_about->described, collector->question++, result);
    ask_next_question(collector);
}

static void ask_next_question(struct change_collector *collector)
{
    struct harvest *harvest = &collector->harvest;
    struct changed_table *table = harvest->asks_about;
    if (collector->question < DEFINITION_QUESTIONS) {
        server_fetch(&collector->link->source,
                     catalogue_question(table->described, collector->question), on_answer,
                     collector);
        return;
    }
    table->is_described = true;
    harvest->set.described_count++;
    harvest->asks_about = NULL;
    history_walk_continue(collector->walk);
}

static void look_into_table(struct change_collector *collector, struct changed_table *table)
{
    struct described_table *described = table->described;
    table->is_wanted =
        diff_includes_table(&collector->link->job->options, described->database, described->name);
    table->is_classified = true;
    if (harvest_needs_definition(&collector->harvest, table)) {
        described->flavour = collector->link->flavour;
        collector->question = 0;
        ask_next_question(collector);
    } else {
        collector->harvest.asks_about = NULL;
        history_walk_continue(collector->walk);
    }
}

static void on_surveyed(void *arg)
{
    struct change_collector *collector = arg;
    survey_free(collector->survey);
    collector->survey = NULL;
    collector->has_surveyed = collector->harvest.is_survey_fresh = true;
    collector->harvest.asks_survey = false;
    collector->harvest.cascaded.count = 0;
    history_walk_continue(collector->walk);
}

static void start_survey(struct change_collector *collector)
{
    collector->survey =
        survey_start(collector->link, &collector->harvest.effects, on_surveyed, collector);
}

/* Walking. */

static enum visit_result visit(void *arg, struct change_reader *reader, struct error *err)
{
    return harvest_visit(&((struct change_collector *)arg)->harvest, reader, err);
}

static void on_file_done(void *arg, const struct binlog_file *file)
{
    ((struct change_collector *)arg)->has_hole |= file_hole_after(file) != NULL;
}

static void finish(struct change_collector *collector, const struct error *failure)
{
    struct log_border *border = &collector->border;
    const struct store *store = collector->link->host->store;
    for (uint32_t number = collector->from.timeline; number < border->end.timeline; number++)
        collector->has_hole |= store_timeline(store, number + 1)->hole != NULL;
    if (collector->has_hole)
        changed_set_widen_all(&collector->harvest.set, "the relay's log has a hole");
    border->resume = harvest_resume_at(&collector->harvest, border->end);
    end_walk(collector);
    collector->plan.collected(collector->plan.arg, true, failure);
}

static void on_pause(void *arg, bool is_at_end, const struct error *failure)
{
    struct change_collector *collector = arg;
    struct harvest *harvest = &collector->harvest;
    if (is_at_end || failure)
        finish(collector, failure);
    else if (harvest->asks_about)
        look_into_table(collector, harvest->asks_about);
    else if (harvest->asks_survey)
        start_survey(collector);
    else if (harvest->is_full)
        collector->plan.collected(collector->plan.arg, false, NULL);
    else
        history_walk_continue(collector->walk);
}

void collector_continue(struct change_collector *collector)
{
    changed_set_drop_keys(&collector->harvest.set);
    collector->harvest.is_full = false;
    history_walk_continue(collector->walk);
}

static void start_walk(void *arg)
{
    static const struct summary_keys all_stretches;
    struct change_collector *collector = arg;
    const struct diff_host *host = collector->link->host;
    struct history_host history;
    struct error err;
    if (!host->history(host->arg, &history, &err)) {
        link_fail(collector->link, FAULT_PASSING, "%s", err.message);
        return;
    }
    collector->harvest.room.disk = history.disk;
    collector->owners++;
    collector->walk = history_walk_new(
        &history, (struct history_plan){{.had = collector->had, .wants_lost = true},
                                        &all_stretches,
                                        collector->from,
                                        collector->border.end,
                                        visit,
                                        on_file_done,
                                        on_pause,
                                        collector});
    if (collector->has_surveyed)
        history_walk_continue(collector->walk);
    else
        start_survey(collector);
}

/*
 * A primary sends a transaction before it shows it. If its row were read too early, it would agree
 * with that of a replica that has skipped the change.
 */

static void fail_unseen(struct link *link)
{
    link_fail(link, FAULT_PASSING, "%s does not show what it has logged", link->source.name);
}

static void on_source_waited(void *arg, const struct sql_result *answer)
{
    if (wait_succeeded(answer))
        start_walk(arg);
    else
        fail_unseen(((struct change_collector *)arg)->link);
}

static void await_source(void *arg);

static void on_source_position(void *arg, const struct sql_result *result)
{
    struct change_collector *collector = arg;
    struct log_position shown;
    if (!link_read_position(collector->link, sql_value(result, 0, 1), sql_value(result, 1, 1),
                            &shown))
        return;
    if (log_position_compare(shown, collector->border.end) >= 0)
        pace_await_xa(collector->pace, start_walk, collector);
    else if (steady_ms() < collector->give_up_at_ms)
        pace_sleep(collector->pace, VISIBLE_POLL_MS, await_source, collector);
    else
        fail_unseen(collector->link);
}

static void await_source(void *arg)
{
    struct change_collector *collector = arg;
    struct server *source = &collector->link->source;
    const char *snapshot_position = collector->link->dialect->snapshot_position;
    if (source->is_primary && snapshot_position)
        server_fetch(source, xstrdup(snapshot_position), on_source_position, collector);
    else
        server_wait_for(source, collector->border.gtids, VISIBLE_WAIT_MS, on_source_waited,
                        collector);
}

static void on_caught_up(void *arg)
{
    ((struct change_collector *)arg)->give_up_at_ms = steady_ms() + VISIBLE_WAIT_MS;
    await_source(arg);
}

void collector_read(struct change_collector *collector, const struct log_border *start,
                    struct gtid_set *had)
{
    const struct store *store = collector->link->host->store;
    harvest_restart(&collector->harvest, start->end);
    gtid_set_free(collector->had);
    gtid_set_free(collector->border.gtids);
    collector->had = had;
    collector->from = start->resume;
    collector->has_hole = false;
    collector->border =
        (struct log_border){store_written(store), .gtids = gtid_set_copy(store_executed(store))};
    collector->link->timeout_ms = STATEMENT_TIMEOUT_MS;
    if (link_check_primary(collector->link))
        pace_catch_up(collector->pace, on_caught_up, collector);
}

struct changed_set *collector_changes(struct change_collector *collector)
{
    return &collector->harvest.set;
}

const struct log_border *collector_border(const struct change_collector *collector)
{
    return &collector->border;
}

struct change_collector *collector_new(struct link *link, struct pace *pace,
                                       struct collector_plan plan)
{
    struct change_collector *collector = xmalloc(sizeof *collector);
    *collector = (struct change_collector){
        .link = link,
        .pace = pace,
        .plan = plan,
        .owners = 1,
        .harvest = {plan.key_bytes_max, .pauses_when_full = plan.pauses_when_full},
    };
    return collector;
}

void collector_free(struct change_collector *collector)
{
    if (!collector)
        return;
    survey_free(collector->survey);
    end_walk(collector);
    release(collector);
}

/* Finding a start. */

static bool opens_within(const void *position, const struct binlog_file *file)
{
    return history_is_passed(position, file->header.opening);
}

bool log_find_after(const struct store *store, const struct gtid_set *position,
                    struct log_position *place, struct error *err)
{
    const struct binlog_file *oldest = store_oldest_file(store);
    if (!opens_within(position, oldest))
        return fail(err, "the relay's log begins after %s",
                    gtid_set_brief(oldest->header.opening).text);
    *place = store_written(store);
    for (uint32_t number = oldest->timeline->number; number <= place->timeline; number++) {
        const struct timeline *timeline = store_timeline(store, number);
        if (!timeline->file_count || history_is_passed(position, timeline->state))
            continue;
        const struct binlog_file *file = timeline_last_passing(timeline, opens_within, position);
        *place = binlog_file_position(file ? file : timeline_first_file(timeline), 0);
        break;
    }
    return true;
}
