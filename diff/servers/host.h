/* All that diffs need of the relay around them. proxy/ implements it. */
#pragma once

#include "changes/search/walk.h"
#include "common/scratch.h"
#include "config/config.h"
#include "store/store.h"

/* The texts are borrowed until the end of this turn of the loop. */
struct diff_primary {
    struct address address;
    const char *user, *password; /* its account now; NULL if diffs have one of their own */
    bool requires_tls;           /* by CHANGE MASTER, for that server and for that account */
    bool is_mirrored; /* the log that is stored is known to be that server's, right now */
};

/* A replica's stream, stopped before the first transaction that starts at or after a gate. */
struct diff_hold;

enum hold_status {
    HOLD_TAKEN,
    HOLD_NO_STREAM, /* that server does not follow this relay's current timeline */
    HOLD_BUSY,      /* another diff holds it */
};

struct hold_request {
    uint32_t server_id;
    const char *uuid; /* "" on MariaDB */
    struct log_position gate;
    uint64_t longest_ms; /* after which the stream goes on by itself */
};

typedef void diff_replica_fn(void *arg, const struct address *replica);

struct diff_host {
    struct event_base *loop;
    const struct lanes *lanes;
    struct state *state;
    struct store *store;

    void *arg;
    const struct diff_config *(*config)(void *arg);
    struct diff_primary (*primary)(void *arg);
    /* The data folder, and the free space below which retention deletes binlogs. */
    struct scratch_disk (*disk)(void *arg);
    bool (*history)(void *arg, struct history_host *history, struct error *err);
    void (*each_replica)(void *arg, diff_replica_fn *visit, void *visit_arg);
    /* Those of replicas.expected, connected or not. each_replica may give them too. */
    void (*each_expected)(void *arg, diff_replica_fn *visit, void *visit_arg);

    enum hold_status (*hold)(void *arg, const struct hold_request *request,
                             struct diff_hold **hold);
    void (*move_gate)(struct diff_hold *hold, struct log_position gate);
    /* False once the deadline has passed, or the stream has ended or changed timelines. */
    bool (*is_intact)(const struct diff_hold *hold);
    /* Also frees a hold that is no longer intact. */
    void (*release)(struct diff_hold *hold);
};
