/* Works out which GTIDs a timeline has reached, and whether a replica still needs it. */
#include "store/timeline.h"

void history_add_missing(struct gtid_set *history, const struct gtid_set *other)
{
    struct gtid_set *missing = gtid_set_missing(history, other);
    if (!gtid_set_is_empty(missing))
        gtid_set_unite(history, missing);
    gtid_set_free(missing);
}

/*
 * A MariaDB replica starts right after its own GTID. If another server has written to that domain
 * since, even with a lower number, the place lies further back than the numbers say.
 */
static bool is_overtaken(const struct gtid_set *position, const struct gtid_set *state)
{
    struct gtid_range own, seen;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(position, &cursor, &own);) {
        if (own.is_newest &&
            gtid_set_find_server(state, own.gtid.domain, own.gtid.server_id, &seen) &&
            seen.gtid.number == own.gtid.number && !seen.is_newest)
            return true;
    }
    return false;
}

bool history_is_passed(const struct gtid_set *position, const struct gtid_set *state)
{
    enum flavour flavour = gtid_set_flavour(position);
    if (flavour != gtid_set_flavour(state))
        return true; /* a pin in another relay's state/ */
    return gtid_position_covers(position, state) &&
           !(flavour == FLAVOUR_MARIADB && is_overtaken(position, state));
}

/* A MariaDB entry that went past `kept` falls back to it. Subtraction alone would drop it. */
static void restore_kept_entries(struct gtid_set *common, const struct gtid_set *lost,
                                 const struct gtid_set *kept)
{
    struct gtid_set *entry = gtid_set_new(FLAVOUR_MARIADB);
    struct gtid_range range, kept_range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(lost, &cursor, &range);) {
        if (!gtid_set_find_server(kept, range.gtid.domain, range.gtid.server_id, &kept_range))
            continue;
        gtid_set_clear(entry);
        gtid_set_add(entry, &kept_range.gtid);
        gtid_set_unite(common, entry);
    }
    gtid_set_free(entry);
}

struct gtid_set *history_narrowed(const struct gtid_set *history, const struct gtid_set *kept)
{
    struct gtid_set *lost = gtid_set_missing(kept, history);
    struct gtid_set *common = gtid_set_missing(lost, history);
    if (gtid_set_flavour(history) == FLAVOUR_MARIADB)
        restore_kept_entries(common, lost, kept);
    gtid_set_free(lost);
    return common;
}

struct gtid_set *timeline_reach(const struct timeline *timeline)
{
    struct gtid_set *all = gtid_set_copy(timeline->state);
    history_add_missing(all, timeline->base);
    if (!timeline->kept)
        return all;
    struct gtid_set *reach = history_narrowed(all, timeline->kept);
    gtid_set_free(all);
    return reach;
}

void history_add_reach(struct gtid_set *history, const struct timeline *timeline)
{
    struct gtid_set *reach = timeline_reach(timeline);
    history_add_missing(history, reach);
    gtid_set_free(reach);
}

bool timeline_is_passed(const struct timeline *timeline, const struct gtid_set *position)
{
    struct gtid_set *reach = timeline_reach(timeline);
    bool is_passed = history_is_passed(position, reach);
    gtid_set_free(reach);
    return is_passed;
}
