/* Decides on transactions by their GTIDs, and on tables by their names. */
#include "changes/filter.h"

#include "common/mem.h"
#include "common/pattern.h"

#include <ctype.h>

void change_filter_enter(struct change_filter *filter, const struct timeline *timeline)
{
    if (filter->timeline == timeline)
        return;
    if (filter->timeline) {
        struct gtid_set *reach = timeline_reach(filter->timeline);
        if (filter->earlier)
            history_add_missing(reach, filter->earlier);
        gtid_set_free(filter->earlier);
        filter->earlier = reach;
    }
    filter->timeline = timeline;
    gtid_set_free(filter->kept);
    filter->kept = timeline->kept && !filter->wants_lost ? gtid_set_copy(timeline->kept) : NULL;
}

void change_filter_free(struct change_filter *filter)
{
    gtid_set_free(filter->kept);
    gtid_set_free(filter->earlier);
    filter->kept = filter->earlier = NULL;
    filter->timeline = NULL;
}

bool change_filter_has_txn(const struct change_filter *filter, const struct gtid *gtid)
{
    return (!filter->only || gtid_list_has(filter->only, gtid)) &&
           (!filter->had || !gtid_position_has(filter->had, gtid)) &&
           (!filter->kept || gtid_set_has(filter->kept, gtid)) &&
           (!filter->earlier || !gtid_set_has(filter->earlier, gtid));
}

bool change_filter_picks_txns(const struct change_filter *filter)
{
    return filter->only || filter->had || filter->earlier;
}

bool change_filter_passes_over(const struct change_filter *filter, const struct gtid_set *stretch)
{
    return (filter->only && !gtid_list_meets(filter->only, stretch)) ||
           (filter->had && gtid_position_covers(filter->had, stretch)) ||
           (filter->earlier && gtid_set_covers(filter->earlier, stretch));
}

static bool has_patterns(const struct change_filter *filter)
{
    return filter->tables && filter->tables->count;
}

bool change_filter_has_table(const struct change_filter *filter, const char *full_name)
{
    for (size_t i = 0; has_patterns(filter) && i < filter->tables->count; i++) {
        if (pattern_matches(filter->tables->items[i], full_name))
            return true;
    }
    return !has_patterns(filter);
}

static char *fold(char *text)
{
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return text;
}

static bool pattern_has_named(const char *given, const struct named_table *table)
{
    char *pattern = fold(xstrdup(given));
    char *name = fold(xasprintf("%s.%s", table->database, table->name));
    char *dot = strchr(pattern, '.');
    if (dot && dot[1] && strcmp(table->name, "*") == 0)
        memcpy(dot, ".*", sizeof ".*");
    bool matches = pattern_matches(pattern, name);
    free(name);
    free(pattern);
    return matches;
}

bool change_filter_has_named(const struct change_filter *filter, const struct named_table *table)
{
    for (size_t i = 0; has_patterns(filter) && i < filter->tables->count; i++) {
        if (pattern_has_named(filter->tables->items[i], table))
            return true;
    }
    return !has_patterns(filter);
}
