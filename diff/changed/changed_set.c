/* Keeps each changed key once, and counts the memory that all of them take. */
#include "diff/changed/changed_set.h"

#include "common/mem.h"

#include <search.h>

#define TABLES_MAX 50000
#define TABLES_KEPT_MAX 4000 /* from one stretch to the next */
#define KEY_OVERHEAD 32      /* in a chunk, beside its bytes */
#define CHEAP_KEYS 20000
#define ROWS_PER_LOOKUP 8 /* that a server reads in order in the time of one lookup */

static int compare_names(const void *a, const void *b)
{
    const struct changed_table *one = a, *other = b;
    return described_table_compare(one->described, other->described);
}

struct changed_table *changed_set_find(const struct changed_set *set, const char *database,
                                       const char *name)
{
    struct described_table names = {(char *)database, .name = (char *)name};
    struct changed_table **found =
        tfind(&(struct changed_table){.described = &names}, &set->by_name, compare_names);
    return found ? *found : NULL;
}

struct changed_table *changed_set_enter(struct changed_set *set, const char *database,
                                        const char *name)
{
    struct changed_table *table = changed_set_find(set, database, name);
    if (table)
        return table;
    if (set->count == TABLES_MAX) {
        changed_set_widen_all(set, "too many tables have changed");
        return NULL;
    }
    struct described_table names = {xstrdup(database), .name = xstrdup(name)};
    table = xmalloc(sizeof *table);
    *table = (struct changed_table){xmemdup(&names, sizeof names),
                                    .hash = table_text_hash(database, name)};
    set->tables =
        array_grow(set->tables, &set->capacity, set->count + 1, sizeof(struct changed_table *));
    set->tables[set->count++] = table;
    return *(struct changed_table **)must_exist(tsearch(table, &set->by_name, compare_names));
}

/* Keys. */

static size_t bytes_of_keys(const struct changed_table *table)
{
    return table->keys.texts.bytes.len + table->keys.texts.count * KEY_OVERHEAD;
}

void changed_set_add_key(struct changed_set *set, struct changed_table *table, struct slice key)
{
    if (chunk_find(&table->keys.texts, key))
        return;
    chunk_add(&table->keys.texts, key, 1);
    table->key_count++;
    set->key_bytes += key.size + KEY_OVERHEAD;
}

static void drop_keys(struct changed_set *set, struct changed_table *table)
{
    set->key_bytes -= bytes_of_keys(table);
    chunk_free(&table->keys.texts);
}

void changed_set_drop_keys(struct changed_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        drop_keys(set, set->tables[i]);
}

bool changed_table_outweighs(const struct changed_table *table, uint64_t estimate)
{
    return table->key_count > MAX(CHEAP_KEYS, estimate / ROWS_PER_LOOKUP);
}

/* Whole tables. */

void changed_set_widen(struct changed_set *set, struct changed_table *table)
{
    table->is_whole = true;
    drop_keys(set, table);
}

void changed_set_widen_largest(struct changed_set *set)
{
    struct changed_table *largest = set->tables[0];
    for (size_t i = 1; i < set->count; i++) {
        if (bytes_of_keys(set->tables[i]) > bytes_of_keys(largest))
            largest = set->tables[i];
    }
    changed_set_widen(set, largest);
}

void changed_set_widen_all(struct changed_set *set, const char *why)
{
    if (!set->why_all_whole)
        set->why_all_whole = why;
}

static void add_hash(struct changed_set *set, struct summary_keys *hashes, uint32_t hash)
{
    if (hashes->count < TABLES_MAX)
        summary_keys_add(hashes, hash);
    else
        changed_set_widen_all(set, "statements have changed too many tables");
}

void changed_set_widen_by_hash(struct changed_set *set, uint32_t hash)
{
    add_hash(set, &set->whole, hash);
}

void changed_set_note_ddl(struct changed_set *set, uint32_t hash)
{
    set->has_ddl = true;
    add_hash(set, &set->named_by_ddl, hash);
}

static bool is_named_in(const struct summary_keys *hashes, const char *database, const char *name)
{
    return hashes->count && (summary_keys_have(hashes, table_text_hash(database, name)) ||
                             summary_keys_have(hashes, table_text_hash(database, "*")));
}

bool changed_set_is_whole(const struct changed_set *set, const char *database, const char *name)
{
    const struct changed_table *table = changed_set_find(set, database, name);
    return set->why_all_whole || (table && table->is_whole) ||
           is_named_in(&set->whole, database, name);
}

const struct logged_keys *changed_set_keys(const struct changed_set *set, const char *database,
                                           const char *name)
{
    static const struct logged_keys none;
    const struct changed_table *table = changed_set_find(set, database, name);
    if (table && table->keys.texts.count)
        return &table->keys;
    return summary_keys_have(&set->named_by_ddl, table_text_hash(database, name)) ? &none : NULL;
}

/* Forgetting. */

static void forget_table(struct changed_set *set, struct changed_table *table)
{
    tdelete(table, &set->by_name, compare_names);
    set->described_count -= table->is_described;
    described_table_free(table->described);
    free(table->keys.column);
    free(table);
}

void changed_set_restart(struct changed_set *set)
{
    bool forgets_all = set->why_all_whole || set->count > TABLES_KEPT_MAX;
    size_t kept = 0;
    changed_set_drop_keys(set);
    for (size_t i = 0; i < set->count; i++) {
        struct changed_table *table = set->tables[i];
        table->is_whole = false;
        table->key_count = 0;
        if (forgets_all || table->is_stale ||
            is_named_in(&set->named_by_ddl, table->described->database, table->described->name))
            forget_table(set, table);
        else
            set->tables[kept++] = table;
    }
    set->count = kept;
    set->whole.count = set->named_by_ddl.count = 0;
    set->has_ddl = false;
    set->why_all_whole = NULL;
}

void changed_set_free(struct changed_set *set)
{
    changed_set_drop_keys(set);
    for (size_t i = 0; i < set->count; i++)
        forget_table(set, set->tables[i]);
    free(set->tables);
    free(set->whole.items);
    free(set->named_by_ddl.items);
}
