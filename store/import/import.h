/*
 * Puts an older binlog in front of the history, while the relay runs. `binrelay import` has copied
 * it into the data folder (store/import/staging.h).
 */
#pragma once

#include "store/store.h"

struct retention;

struct import_host {
    struct event_base *loop;
    struct lane *lane;
    struct store *store;
    struct retention *retention;
    const char *data_dir; /* it is copied */
};

struct importer;

MUST_CHECK struct importer *importer_new(struct import_host host);
void importer_free(struct importer *importer); /* NULL is fine */

/* Takes the staged file of that name, one at a time. `done` says that it is served and durable. */
MUST_CHECK struct job *importer_take(struct importer *importer, const char *name, done_fn *done,
                                     void *arg, struct error *err);
