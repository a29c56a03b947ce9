/* Asks the primary about the tables, and then reads the log up to the moment of its last answer. */
#include "changes/undo/undo_private.h"

#include "common/clock.h"
#include "common/lane.h"
#include "common/mem.h"

#include <event2/event.h>
#include <poll.h>

#define CATCH_UP_POLL_MS 20

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void fail_all(struct undo *undo, const char *cause)
{
    for (size_t i = 0; i < undo->table_count; i++) {
        struct described_table *described = undo->tables[i]->described;
        if (!described->failure)
            described->failure = xstrdup(cause);
    }
}

/* Whether any table has got a definition. */
static bool ask_about_all(struct undo *undo, struct event_base *loop, struct catalogue_link *link)
{
    bool has_any = false;
    for (size_t i = 0; i < undo->table_count; i++) {
        struct undone_table *table = undo->tables[i];
        bool is_done = table->described->failure != NULL;
        if (!is_done)
            catalogue_link_describe(link, table->described, set_flag, &is_done);
        while (!is_done)
            event_base_loop(loop, EVLOOP_ONCE);
        table->has_cascaded = xcalloc(table->described->reference_count + 1, sizeof(bool));
        has_any |= !table->described->failure;
    }
    return has_any;
}

static bool has_reached_primary(const struct undo *undo, const struct catalogue_link *link)
{
    struct gtid_set *executed = gtid_set_new(undo->flavour);
    for (uint32_t i = undo->catalogue.count; i-- > 0;)
        history_add_reach(executed, undo->catalogue.timelines[i]);
    bool has_reached = catalogue_link_is_within(link, executed);
    gtid_set_free(executed);
    return has_reached;
}

static bool catch_up(struct undo *undo, const struct catalogue_link *link, struct error *err)
{
    for (uint64_t deadline_ms = steady_ms() + NAMING_CATCH_UP_MS;
         !has_reached_primary(undo, link);) {
        if (steady_ms() > deadline_ms) {
            fail_all(undo, NAMING_BEHIND);
            break;
        }
        poll(NULL, 0, CATCH_UP_POLL_MS);
        if (!undo_load_catalogue(undo, err) || !undo_survey_on(undo, err))
            return false;
    }
    return true;
}

bool undo_describe(struct undo *undo, struct error *err)
{
    if (!undo->request->login || !undo->table_count) {
        fail_all(undo, "this relay has no primary to ask");
        return true;
    }
    struct event_base *loop = must_exist(event_base_new());
    struct lane *lane = lane_new(loop, "login", 1, err);
    struct catalogue_link *link =
        lane ? catalogue_link_open(loop, lane, undo->request->login, true) : NULL;
    bool ok = link && (!ask_about_all(undo, loop, link) || catch_up(undo, link, err));
    catalogue_link_close(link);
    lane_free(lane);
    event_base_free(loop);
    return ok;
}
