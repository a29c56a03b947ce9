/* Looks at the start of one of a server's files, without storing or acknowledging anything. */
#pragma once

#include "proxy/upstream/dump/dump.h"
#include "proxy/upstream/dump/file_head.h"

struct file_probe;

struct probed_file {
    const char *name;
    /* These two are NULL for a request by GTID position, which only finds the file's name. */
    const struct file_head *head;
    const struct gtid_set *base; /* for a timeline that would begin with this file */
};

/* Exactly one of the two is NULL. The members of `probed` last as long as the probe. */
typedef void file_probe_done_fn(void *arg, const struct probed_file *probed,
                                const struct error *failure);

/* Spends the peer as dump_start does. The caller closes the probe, and may do so inside `done`. */
MUST_CHECK struct file_probe *file_probe_start(struct event_base *loop, struct peer *peer,
                                               const struct dump_params *request,
                                               file_probe_done_fn *done, void *arg);
void file_probe_close(struct file_probe *probe); /* NULL is fine */
