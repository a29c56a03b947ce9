/*
 * Turns SINCE and UNTIL into places in the log. A time stands for the first transaction that is not
 * earlier. A position stands for the last transaction of each source that it names: the range
 * begins at the first of those, and ends with the last.
 */
#include "changes/search/search_private.h"

#include "common/clock.h"

/* "uuid:100" names one transaction, but as a point it means that source's first hundred. */
static void fill_from_one(struct gtid_set *position)
{
    struct gtid_set *given = gtid_set_copy(position);
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(given, &cursor, &range);)
        gtid_set_add_range(position, &range.gtid, 1);
    gtid_set_free(given);
}

bool search_point_parse(struct search_point *point, enum flavour flavour, const char *text,
                        struct error *err)
{
    uint64_t ago_ms;
    point->is_given = true;
    if (utc_parse(text, &point->time))
        return true;
    if (duration_parse(text, &ago_ms, err)) {
        point->time = wall_ms() / 1000 - (int64_t)(ago_ms / 1000);
        return true;
    }
    if (!(point->position = gtid_set_parse(flavour, text, err)))
        return fail(err,
                    "'%.80s' is no point in the log; write a time in UTC such as '2026-01-31 "
                    "23:59:59', a duration such as '30m', or a GTID position",
                    text);
    if (flavour == FLAVOUR_MYSQL)
        fill_from_one(point->position);
    return true;
}

static void find_next(struct search *search);

static void note_since(struct search *search, const struct located *answer)
{
    bool is_earliest =
        !search->from.timeline || log_position_compare(answer->position, search->from) < 0;
    if (answer->is_found && is_earliest)
        search->from = answer->position;
    if (!answer->is_found && !search->point->position)
        search->from = search->to;
}

static void note_until(struct search *search, const struct located *answer)
{
    struct log_position end = answer->position;
    end.offset += search->point->position != NULL;
    if (!answer->is_found || (search->is_to_found && log_position_compare(end, search->to) < 0))
        return;
    search->to = end;
    search->is_to_found = true;
}

static void on_located(void *arg, const struct located *answer, const struct error *failure)
{
    struct search *search = arg;
    search->lookup = NULL;
    if (failure) {
        search_report(search, failure);
        return;
    }
    (search->point == &search->request.since ? note_since : note_until)(search, answer);
    find_next(search);
}

/* Starts the point's next lookup, if it has one left. */
static bool look_up(struct search *search)
{
    struct sparse *index = search->host.history.index;
    struct search_point *point = search->point;
    struct gtid_range range;
    if (point->position && gtid_set_next(point->position, &search->source, &range))
        search->lookup = locate_gtid(index, &range.gtid, on_located, search);
    else if (!point->position && point->is_given && search->source.source++ == 0)
        search->lookup = locate_time(index, point->time, on_located, search);
    return search->lookup != NULL;
}

/* An UNTIL that the log has not reached ends with the log. One that it has purged holds nothing. */
static void settle_range(struct search *search)
{
    const struct search_request *request = &search->request;
    struct store *store = search->host.history.store;
    const struct gtid_set *until = request->until.position, *executed = store_executed(store);
    if (until && executed && !gtid_position_covers(executed, until))
        search->to = store_written(store);
    else if (until && !search->is_to_found)
        search->to = (struct log_position){0};
    if (executed && !request->since.is_given && !request->only)
        search->from = binlog_file_position(store_oldest_local_file(store), 0);
}

static void find_next(struct search *search)
{
    if (look_up(search))
        return;
    if (search->point == &search->request.since) {
        search->point = &search->request.until;
        search->source = (struct gtid_cursor){0};
        if (look_up(search))
            return;
    }
    settle_range(search);
    search_begin(search);
}

void range_find(struct search *search)
{
    search->to = store_written(search->host.history.store);
    search->point = &search->request.since;
    find_next(search);
}
