/*
 * A compact form for the GTID sets of stretches that follow each other. Most sources just count on
 * from one stretch to the next, and then take one number. A set can be read only after those
 * before it.
 */
#pragma once

#include "binlog/gtid/gtid.h"

/* Where each source has got to. One series either writes or reads. */
struct gtid_series;

MUST_CHECK struct gtid_series *gtid_series_new(enum flavour flavour);
void gtid_series_free(struct gtid_series *series); /* NULL is fine */
void gtid_series_restart(struct gtid_series *series);
size_t gtid_series_source_count(const struct gtid_series *series);

void gtid_series_put(struct gtid_series *series, const struct gtid_set *set, struct buf *out);
/* Replaces the content of `set`. With NULL it passes over the set, which is much quicker. */
MUST_CHECK bool gtid_series_read(struct gtid_series *series, struct reader *in,
                                 struct gtid_set *set);
