/*
 * Which transactions and tables a reader of the history wants. Timelines overlap, so it takes only
 * the first copy of a transaction, and it leaves out what a forced switch has lost.
 */
#pragma once

#include "binlog/gtid/gtid_list.h"
#include "binlog/query.h"
#include "config/config.h"
#include "store/timeline.h"

/* A zeroed one wants everything. */
struct change_filter {
    /* These three are borrowed, and each may be NULL. */
    const struct gtid_list *only;
    const struct gtid_set *had; /* a position, whose transactions are left out */
    const struct texts *tables; /* patterns; without any, all tables */
    bool wants_lost;            /* also what a forced switch has lost */

    const struct timeline *timeline; /* the one being read */
    struct gtid_set *kept, *earlier; /* copies, so that a worker may use them */
};

/* For each timeline in turn, before its first file. */
void change_filter_enter(struct change_filter *filter, const struct timeline *timeline);
void change_filter_free(struct change_filter *filter);

bool change_filter_has_txn(const struct change_filter *filter, const struct gtid *gtid);
/* Whether it leaves out any transaction, and whether all of a stretch with these GTIDs. */
bool change_filter_picks_txns(const struct change_filter *filter);
bool change_filter_passes_over(const struct change_filter *filter, const struct gtid_set *stretch);

bool change_filter_has_table(const struct change_filter *filter, const char *full_name);
/* A statement may spell a name in other capitals than the server does. */
bool change_filter_has_named(const struct change_filter *filter, const struct named_table *table);
