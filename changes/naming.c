/* Keeps the tables that the primary has described, and the place of the last DDL on each table. */
#include "changes/naming.h"

#include "common/mem.h"

#include <search.h>

#define DESCRIBED_MAX 10000
#define RESHAPED_MAX 100000

struct reshaped_table {
    uint32_t hash;
    struct log_position at;
    struct gtid gtid;
};

static int compare_hashes(const void *a, const void *b)
{
    uint32_t one = *(const uint32_t *)a, other = *(const uint32_t *)b;
    return (one > other) - (one < other);
}

static void free_described(void *table)
{
    described_table_free(table);
}

void naming_free(struct naming *naming)
{
    tdestroy(naming->described, free_described);
    tdestroy(naming->reshaped, free);
}

struct described_table *naming_find(const struct naming *naming, const struct row_table *table)
{
    struct described_table wanted = {.database = table->database, .name = table->name};
    struct described_table **found = tfind(&wanted, &naming->described, described_table_compare);
    return found ? *found : NULL;
}

struct described_table *naming_add(struct naming *naming, const struct row_table *table)
{
    struct described_table *added = xmalloc(sizeof *added);
    *added = (struct described_table){xstrdup(table->database), .name = xstrdup(table->name)};
    if (++naming->described_count > DESCRIBED_MAX)
        added->failure = xasprintf("the primary is asked about %d tables at most", DESCRIBED_MAX);
    return *(struct described_table **)must_exist(
        tsearch(added, &naming->described, described_table_compare));
}

/* DDL */

static struct reshaped_table *find_reshaped(const struct naming *naming, uint32_t hash)
{
    struct reshaped_table **found = tfind(&hash, &naming->reshaped, compare_hashes);
    return found ? *found : NULL;
}

struct ddl_visit {
    struct naming *naming;
    const struct read_txn *txn;
};

static void note_table(void *arg, const struct named_table *table)
{
    const struct ddl_visit *visit = arg;
    struct naming *naming = visit->naming;
    struct reshaped_table last = {table_text_hash(table->database, table->name), visit->txn->start,
                                  visit->txn->gtid};
    struct reshaped_table *known = find_reshaped(naming, last.hash);
    if (!table->is_reshaped)
        return;
    if (!known && naming->reshaped_count == RESHAPED_MAX) {
        naming->unsure_before = last.at;
        return;
    }
    if (!known) {
        naming->reshaped_count++;
        void *node = tsearch(xmemdup(&last, sizeof last), &naming->reshaped, compare_hashes);
        known = *(struct reshaped_table **)must_exist(node);
    }
    *known = last;
}

void naming_note_item(struct naming *naming, const struct change_reader *reader)
{
    if (reader->item == ITEM_QUERY && reader->query_kind == QUERY_DDL)
        query_each_table(&reader->query, note_table, &(struct ddl_visit){naming, &reader->txn});
}

void naming_note_file(struct naming *naming, const struct binlog_file *file)
{
    if (file_hole_after(file))
        naming->unsure_before = binlog_file_position(file, UINT64_MAX);
    else if (file->timeline->hole && naming->unsure_before.timeline < file->timeline->number)
        naming->unsure_before = (struct log_position){.timeline = file->timeline->number};
}

/* Naming */

static void note_last_ddl(const struct naming *naming, struct mapped_table *mapped,
                          const char *name)
{
    const struct row_table *logged = mapped->logged;
    const struct reshaped_table *last =
        find_reshaped(naming, table_text_hash(logged->database, name));
    if (!last || log_position_compare(last->at, mapped->defined_after) <= 0)
        return;
    mapped->defined_after = last->at;
    free(mapped->why_undefined);
    mapped->why_undefined = xasprintf("it has had DDL since, last in %s",
                                      gtid_format(logged->flavour, &last->gtid).text);
}

static void define(struct naming *naming, struct mapped_table *mapped)
{
    const struct described_table *described = naming_find(naming, mapped->logged);
    struct error err;
    mapped->was_named = true;
    mapped->defined_after = naming->unsure_before;
    mapped->why_undefined = xstrdup("the relay does not know all the DDL since");
    note_last_ddl(naming, mapped, mapped->logged->name);
    note_last_ddl(naming, mapped, "*");
    mapped->defined = row_table_parse(mapped->logged->flavour, mapped->map, &err);
    if (described->failure)
        error_set(&err, 0, "%s", described->failure);
    else if (row_table_define(mapped->defined, &described->definition, &err))
        return;
    row_table_free(mapped->defined);
    mapped->defined = NULL;
    free(mapped->why_undefined);
    mapped->why_undefined = xstrdup(err.message);
}

/* The rows of CREATE TABLE ... SELECT come after that DDL, in its own transaction. */
const struct row_table *naming_table_at(struct naming *naming, struct mapped_table *mapped,
                                        struct log_position place)
{
    if (!mapped->was_named)
        define(naming, mapped);
    bool is_defined = mapped->defined && log_position_compare(place, mapped->defined_after) >= 0;
    return is_defined ? mapped->defined : mapped->logged;
}
