/*
 * Single transactions, by their GTIDs. On MySQL that is a GTID set. A MariaDB set cannot leave a
 * number out, so there it is written as a list, in which 0-1-5..9 is a range.
 */
#pragma once

#include "binlog/gtid/gtid.h"

struct gtid_list;

MUST_CHECK struct gtid_list *gtid_list_new(enum flavour flavour);
/* Refuses an empty one. */
MUST_CHECK struct gtid_list *gtid_list_parse(enum flavour flavour, const char *text,
                                             struct error *err);
void gtid_list_free(struct gtid_list *list); /* NULL is fine */

void gtid_list_add(struct gtid_list *list, const struct gtid *gtid);
bool gtid_list_has(const struct gtid_list *list, const struct gtid *gtid);
/* Whether it may have a transaction of a stretch of the log that has these GTIDs. */
bool gtid_list_meets(const struct gtid_list *list, const struct gtid_set *stretch);
/* Whether it has a transaction of the history that has led to this state. */
bool gtid_list_reaches_into(const struct gtid_list *list, const struct gtid_set *state);
/* False if `found` has all of the list. Otherwise it gives the first GTID that it lacks. */
bool gtid_list_find_missing(const struct gtid_list *list, const struct gtid_list *found,
                            struct gtid *missing);
