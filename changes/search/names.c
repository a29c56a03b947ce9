/*
 * Gets a search the definition of a table, when it meets the first row of it:
 *
 *   1. Ask the primary.
 *   2. Wait until the relay's log has all that the primary had then.
 *   3. Read the DDL in the log up to there, with a second walk.
 */
#include "changes/search/search_private.h"

#include "common/clock.h"
#include "common/mem.h"

#include <event2/event.h>

#define CATCH_UP_POLL_MS 5

const struct row_table *names_table_of(struct search *search, const struct change_reader *reader)
{
    struct mapped_table *mapped = reader->table;
    if (mapped->was_named || naming_find(&search->naming, mapped->logged))
        return naming_table_at(&search->naming, mapped, reader->txn.start);
    search->unnamed = mapped->logged;
    search->unnamed_at = reader->txn.start;
    return NULL;
}

static void finish(struct search *search)
{
    search->unnamed = NULL;
    search_resume(search);
}

/* Step 3 */

static enum visit_result note_item(void *arg, struct change_reader *reader,
                                   struct error *err UNUSED)
{
    naming_note_item(&((struct search *)arg)->naming, reader);
    return VISIT_GO_ON;
}

static void note_file(void *arg, const struct binlog_file *file)
{
    naming_note_file(&((struct search *)arg)->naming, file);
}

static void on_ddl_pause(void *arg, bool is_at_end, const struct error *failure)
{
    struct search *search = arg;
    const struct store *store = search->host.history.store;
    if (failure) {
        search_report(search, failure);
    } else if (is_at_end) {
        naming_note_file(&search->naming, store_newest_file(store));
        finish(search);
    } else {
        history_walk_continue(search->ddl_walk);
    }
}

static void read_ddl(struct search *search)
{
    if (!search->ddl_walk) {
        summary_keys_add(&search->ddl_keys, SUMMARY_KEY_OF_DDL);
        search->ddl_walk = history_walk_new(&search->host.history,
                                            (struct history_plan){.keys = &search->ddl_keys,
                                                                  .from = search->unnamed_at,
                                                                  .visit = note_item,
                                                                  .file_done = note_file,
                                                                  .on_pause = on_ddl_pause,
                                                                  .arg = search});
        search->owners++;
    }
    history_walk_extend(search->ddl_walk, store_written(search->host.history.store));
    history_walk_continue(search->ddl_walk);
}

/* Step 2. A relay that has once been too far behind is not waited for again. */

static void await_log(void *arg)
{
    struct search *search = arg;
    struct described_table *described = search->described;
    if (!search->give_up_at_ms)
        search->give_up_at_ms = steady_ms() + NAMING_CATCH_UP_MS;
    if (!described->failure &&
        catalogue_link_is_within(search->link, store_executed(search->host.history.store))) {
        search->give_up_at_ms = 0;
        read_ddl(search);
    } else if (!described->failure && steady_ms() < search->give_up_at_ms) {
        timer_start(search->timer, CATCH_UP_POLL_MS);
    } else {
        if (described->failure)
            search->give_up_at_ms = 0;
        else
            described->failure = xstrdup(NAMING_BEHIND);
        finish(search);
    }
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *search)
{
    await_log(search);
}

/* Step 1 */

static bool open_link(struct search *search)
{
    const struct search_host *host = &search->host;
    struct event_base *loop = lane_loop(host->login_lane);
    struct sql_login login;
    struct tls_options tls;
    if (!host->get_login(host->arg, &login, &tls))
        return false;
    search->link = catalogue_link_open(loop, host->login_lane, &login, false);
    search->timer = must_exist(evtimer_new(loop, on_timer, search));
    return true;
}

void names_ask(struct search *search)
{
    struct described_table *described = naming_add(&search->naming, search->unnamed);
    search->described = described;
    if (!described->failure && !search->link && !open_link(search))
        described->failure = xstrdup("this relay has no primary to ask");
    if (described->failure)
        finish(search);
    else
        catalogue_link_describe(search->link, described, await_log, search);
}
