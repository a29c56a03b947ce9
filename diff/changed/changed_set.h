/*
 * What a stretch of the log has changed: for each table the keys of its rows, or that it must be
 * compared whole. No I/O.
 *
 * A statement may spell a name in other capitals than the server does, so what it changes is kept
 * by table_text_hash. Two names with one hash cost only a needless comparison.
 */
#pragma once

#include "changes/catalogue_link.h"
#include "diff/sql/query.h"
#include "index/tables/summary.h"

/* A table that the log has had rows of. */
struct changed_table {
    struct described_table *described; /* has only the names until `is_described` */
    uint32_t hash;
    bool is_classified, is_wanted; /* the second is known once the first is set */
    bool is_described, is_stale;
    bool is_noticed; /* the caller's */

    bool is_whole;
    struct logged_keys keys;
    uint64_t key_count; /* also those that have been dropped as checked */
};

/* A zeroed one is empty. */
struct changed_set {
    struct changed_table **tables;
    size_t count, capacity;
    void *by_name; /* a tsearch tree */
    size_t key_bytes, described_count;

    struct summary_keys whole, named_by_ddl;
    bool has_ddl;
    const char *why_all_whole; /* NULL, or completes the phrase "since ..." */
};
void changed_set_free(struct changed_set *set);
/* For the next stretch. It keeps the definitions that DDL has not outdated. */
void changed_set_restart(struct changed_set *set);
/* Makes room for more of the same stretch. */
void changed_set_drop_keys(struct changed_set *set);

/* Adds the table unless it is there. NULL if there are too many, so that all count as whole. */
struct changed_table *changed_set_enter(struct changed_set *set, const char *database,
                                        const char *name);
/* `key` is a row of logged_keys. */
void changed_set_add_key(struct changed_set *set, struct changed_table *table, struct slice key);
void changed_set_widen(struct changed_set *set, struct changed_table *table);
void changed_set_widen_largest(struct changed_set *set);
void changed_set_widen_by_hash(struct changed_set *set, uint32_t hash);
void changed_set_widen_all(struct changed_set *set, const char *why);
void changed_set_note_ddl(struct changed_set *set, uint32_t hash);

/* NULL if the log has had no rows of it. */
struct changed_table *changed_set_find(const struct changed_set *set, const char *database,
                                       const char *name);
bool changed_set_is_whole(const struct changed_set *set, const char *database, const char *name);
/*
 * For a table that is not whole. NULL if it has not changed. No keys at all mean that only its
 * definition is to be compared: CREATE TABLE IF NOT EXISTS may have made it, or have done nothing.
 */
const struct logged_keys *changed_set_keys(const struct changed_set *set, const char *database,
                                           const char *name);
/* Whether looking up its keys would cost more than reading a table of about that many rows. */
bool changed_table_outweighs(const struct changed_table *table, uint64_t estimate);
