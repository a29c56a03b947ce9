/* Looks at the start of one of a server's files, without storing or acknowledging anything. */
#pragma once

#include "proxy/upstream/dump.h"
#include "proxy/upstream/file_head.h"

struct scout;

struct sighting {
    const char *name;
    /* These two are NULL for a request by GTID position, which only finds the file's name. */
    const struct file_head *head;
    const struct gtid_set *base; /* for a timeline that would begin with this file */
};

/* Exactly one of the two is NULL. The sighting lasts as long as the scout. */
typedef void scout_done_fn(void *arg, const struct sighting *sighting, const struct error *failure);

/* Spends the peer as dump_start does. The caller closes the scout, and may do so inside `done`. */
MUST_CHECK struct scout *scout_start(struct event_base *loop, struct peer *peer,
                                     const struct dump_request *request, scout_done_fn *done,
                                     void *arg);
void scout_close(struct scout *scout); /* NULL is fine */
