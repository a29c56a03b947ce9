/* A real store, with its state and lanes, in a temporary folder. */
#pragma once

#include "store/store.h"
#include "tests/unit/support/binlog_maker.h"

struct temp_store {
    char folder[256];
    struct event_base *loop;
    struct lanes lanes;
    struct state *state;
    struct store *store;
};

/* These end the test on any failure. The struct must stay where it is. */
void temp_store_create(struct temp_store *fixture);
void temp_store_destroy(struct temp_store *fixture);
/* Closes the store and the state, and opens them again. */
void temp_store_close(struct temp_store *fixture);
void temp_store_open(struct temp_store *fixture);
/* A path inside the folder, to be freed. */
char *temp_store_path(const struct temp_store *fixture, const char *relative);

/* Begins the maker's current file, in a new timeline if `start` is given or there is none yet. */
void temp_store_begin(struct temp_store *fixture, const struct binlog_maker *maker,
                      const char *name, const struct timeline_start *start);
/* Appends what the maker's file has beyond the store's. */
void temp_store_catch_up(struct temp_store *fixture, const struct binlog_maker *maker);

/* The sparse index in its folder, with that span. The caller closes it. */
struct sparse *temp_store_open_index(struct temp_store *temp, uint64_t span_size);
