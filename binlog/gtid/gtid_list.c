/* Keeps a list as a MySQL set. A MariaDB GTID's domain and server take the place of the uuid. */
#include "binlog/gtid/gtid_list.h"

#include "common/bytes.h"
#include "common/mem.h"

#include <ctype.h>

struct gtid_list {
    enum flavour flavour;
    struct gtid_set *set;
};

static struct gtid as_member(const struct gtid_list *list, const struct gtid *gtid)
{
    if (list->flavour == FLAVOUR_MYSQL)
        return *gtid;
    struct gtid member = {.number = MIN(MAX(gtid->number, 1U), GTID_MYSQL_MAX_NUMBER)};
    save_u32(member.uuid, gtid->domain);
    save_u32(member.uuid + 4, gtid->server_id);
    return member;
}

struct gtid_list *gtid_list_new(enum flavour flavour)
{
    struct gtid_list *list = xmalloc(sizeof *list);
    *list = (struct gtid_list){flavour, gtid_set_new(FLAVOUR_MYSQL)};
    return list;
}

void gtid_list_free(struct gtid_list *list)
{
    if (list)
        gtid_set_free(list->set);
    free(list);
}

static bool add_mariadb_item(struct gtid_list *list, char *item, struct error *err)
{
    char *dots = strstr(item, ".."), *rest = "";
    if (dots)
        *dots = '\0';
    struct gtid gtid;
    if (!gtid_parse(FLAVOUR_MARIADB, item, &gtid, err))
        return false;
    uint64_t first = gtid.number;
    if (dots)
        gtid.number = isdigit((unsigned char)dots[2]) ? strtoull(dots + 2, &rest, 10) : 0;
    if (*rest || !first || gtid.number < first || gtid.number >= GTID_MYSQL_MAX_NUMBER)
        return fail(err, "'%.60s' begins no range of transactions; write one as 0-1-5..9", item);
    struct gtid last = as_member(list, &gtid);
    gtid_set_add_range(list->set, &last, first);
    return true;
}

static bool read_mariadb_list(struct gtid_list *list, const char *text, struct error *err)
{
    static const char separators[] = ", \t\r\n";
    char *copy = xstrdup(text), *rest;
    bool ok = true;
    for (char *item = strtok_r(copy, separators, &rest); ok && item;
         item = strtok_r(NULL, separators, &rest))
        ok = add_mariadb_item(list, item, err);
    free(copy);
    return ok;
}

static bool read_mysql_set(struct gtid_list *list, const char *text, struct error *err)
{
    struct gtid_set *set = gtid_set_parse(FLAVOUR_MYSQL, text, err);
    if (set)
        gtid_set_merge(list->set, set);
    gtid_set_free(set);
    return set;
}

struct gtid_list *gtid_list_parse(enum flavour flavour, const char *text, struct error *err)
{
    struct gtid_list *list = gtid_list_new(flavour);
    if ((flavour == FLAVOUR_MYSQL ? read_mysql_set : read_mariadb_list)(list, text, err) &&
        (!gtid_set_is_empty(list->set) || fail(err, "it names no GTID")))
        return list;
    gtid_list_free(list);
    return NULL;
}

void gtid_list_add(struct gtid_list *list, const struct gtid *gtid)
{
    struct gtid member = as_member(list, gtid);
    gtid_set_add(list->set, &member);
}

bool gtid_list_has(const struct gtid_list *list, const struct gtid *gtid)
{
    struct gtid member = as_member(list, gtid);
    return gtid_set_has(list->set, &member);
}

static bool has_any_of(const struct gtid_list *list, const struct gtid_set *set, bool from_one)
{
    struct gtid_range range;
    for (struct gtid_cursor cursor = {0}; gtid_set_next(set, &cursor, &range);) {
        range.gtid.number = MAX(range.gtid.number, range.highest);
        struct gtid last = as_member(list, &range.gtid);
        if (gtid_set_has_any(list->set, &last,
                             from_one ? 1 : MIN(MAX(range.first, 1U), last.number)))
            return true;
    }
    return false;
}

bool gtid_list_meets(const struct gtid_list *list, const struct gtid_set *stretch)
{
    return has_any_of(list, stretch, false);
}

bool gtid_list_reaches_into(const struct gtid_list *list, const struct gtid_set *state)
{
    return has_any_of(list, state, list->flavour == FLAVOUR_MARIADB);
}

bool gtid_list_find_missing(const struct gtid_list *list, const struct gtid_list *found,
                            struct gtid *missing)
{
    struct gtid_set *lacking = gtid_set_missing(found->set, list->set);
    struct gtid_range range;
    bool has_one = gtid_set_next(lacking, &(struct gtid_cursor){0}, &range);
    gtid_set_free(lacking);
    if (!has_one)
        return false;
    *missing = range.gtid;
    if (list->flavour == FLAVOUR_MARIADB)
        *missing = (struct gtid){.domain = load_u32(range.gtid.uuid),
                                 .server_id = load_u32(range.gtid.uuid + 4)};
    missing->number = range.first;
    return true;
}
