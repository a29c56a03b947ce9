/*
 * The link to the primary. It mirrors the primary's binlogs into the store, proves on every
 * connection that they continue what is stored, acknowledges only what is durable, and begins a
 * new timeline when another history takes over. It retries by itself until it is stopped.
 */
#pragma once

#include "binlog/gtid/gtid.h"
#include "common/address.h"
#include "proxy/upstream/server/choice.h"
#include "proxy/upstream/server/cluster.h"

struct upstream;

/* After the store has opened. The first connection is made from a later turn of the loop. */
MUST_CHECK struct upstream *upstream_start(struct upstream_context context, struct error *err);
/* After store_drain, state_drain and the closing of every session; before the lanes are freed. */
void upstream_free(struct upstream *upstream); /* NULL is fine */
/*
 * Takes a new configuration, and reconnects only if the change calls for that. Appends a line to
 * `report` for each changed key that replaces, or gives way to, what a statement has chosen.
 */
void upstream_reload(struct upstream *upstream, const struct config *config, struct buf *report);
/* Stands in for primary.semi_sync until the next reload. */
void upstream_set_semi_sync(struct upstream *upstream, bool is_on);

/* What the link leaves to the next program at a restart. */
struct upstream_handover {
    int dump_socket;                /* of a dump that was acknowledging, or -1 */
    bool sets_semi_sync, semi_sync; /* as upstream_set_semi_sync has left them */
};
/* After the loop's last turn, and before upstream_free. */
struct upstream_handover upstream_hand_over(struct upstream *upstream);
/* Just after upstream_start. It takes the socket. */
void upstream_take_over(struct upstream *upstream, struct upstream_handover handover);

/* A key of the config file in whose place a statement has chosen something. */
struct chosen_setting {
    const char *statement; /* NULL if the file's value is in force */
    bool is_secret;        /* the value is then left empty */
    char value[sizeof(struct address_text)];
};
struct chosen_setting upstream_chosen_setting(const struct upstream *upstream, const char *key);

/* The texts are never NULL, and are borrowed until the end of this turn of the loop. */
struct upstream_status {
    /* stopped, connecting, verifying, mirroring, waiting to retry, refused, diverged, disk fault */
    const char *state;
    bool is_running;   /* not stopped by STOP REPLICA */
    bool is_mirroring; /* IO_Running: Yes if this, else Connecting if is_running, else No */
    bool is_refused;   /* diverged, in a circle, or it lacks or has purged transactions */
    bool has_disk_fault;
    bool is_cut_off;     /* the primary is away or refused, and the next attempt has not begun */
    bool is_catching_up; /* from a peer */

    struct address address;
    const char *user;
    const char *tls_mode;     /* as primary.tls.mode */
    bool needs_tls;           /* the mode allows no connection without it */
    bool uses_tls;            /* on the current connection */
    bool was_told_to_use_tls; /* by CHANGE MASTER */
    const char *compression;  /* of the current connection, as primary.compress */
    uint64_t heartbeat_ms, retry_ms;

    int last_errno; /* 0, "" and 0 once mirroring goes on */
    const char *last_error;
    int64_t last_error_at; /* seconds since 1970 */

    uint64_t lag_seconds;                                  /* known only while is_mirroring */
    uint64_t heartbeats, reconnects, acks, bytes_received; /* since the start of the process */
    uint64_t link_bytes; /* the same, of all that the dumps received, before decompression */

    bool wants_semi_sync;     /* primary.semi_sync, or what SET GLOBAL chose */
    bool is_acknowledging;    /* this connection is a semi-sync one */
    bool is_semi_sync_missed; /* the primary has semi-sync on, and the relay does not acknowledge */
};
struct upstream_status upstream_status(const struct upstream *upstream);

/*
 * The operations of STOP REPLICA, START REPLICA and CHANGE MASTER. Each takes effect at once, and
 * calls `done`, which may be NULL, from a later turn when it will also survive a restart.
 */

/* No acknowledgement leaves after this call. */
void upstream_stop(struct upstream *upstream, done_fn *done, void *arg);
/*
 * With `force`, the next primary that is reached is followed even at a loss. If a witness is given
 * a new primary, `done` also waits until that is followed or has failed, for half a second at most.
 * A caller who then opens that server for writes does not get ahead of its rotation.
 */
void upstream_resume(struct upstream *upstream, bool force, done_fn *done, void *arg);

/* Fails, without calling `done`, unless the link is stopped. */
MUST_CHECK bool upstream_change_primary(struct upstream *upstream,
                                        const struct primary_change *change, done_fn *done,
                                        void *arg, struct error *err);

/* For proxy/failover, which decides through observer.admits what the link may follow. */

/* Ends the link, and makes no other for so long. No acknowledgement leaves after this call. */
void upstream_pause(struct upstream *upstream, uint64_t for_ms);
/* Cuts short a pause, or the wait before a retry. */
void upstream_retry_now(struct upstream *upstream);
/* Reports why the server that was not admitted is refused, unless the relay mirrors by now. */
void upstream_refuse(struct upstream *upstream, const struct error *cause);
/* Chooses that server as CHANGE MASTER would. With `starts` it also does what START REPLICA does.
 */
void upstream_follow(struct upstream *upstream, const struct address *address, bool starts);
/*
 * Mirrors that peer in place of the primary until the relay holds `goal`, or until that fails, and
 * then goes on as before. It does nothing while such a catch-up is under way.
 */
void upstream_catch_up(struct upstream *upstream, const struct address *peer,
                       const struct gtid_set *goal);
/* NULL unless it mirrors. Borrowed as the status is. */
const struct facts *upstream_primary_facts(const struct upstream *upstream);
/* The link's own login. It points into `tls`, and is borrowed as the status is. */
struct sql_login upstream_login(const struct upstream *upstream, struct tls_options *tls);

/* What the primary last said of itself. The sets are borrowed until the end of this turn. */
struct primary_view {
    bool is_known;                    /* only while that server, no relay, is mirrored */
    const struct gtid_set *executed;  /* MariaDB: @@gtid_binlog_state */
    const struct gtid_set *slave_pos; /* MariaDB, else NULL */
    const struct gtid_set *purged;    /* MySQL, else NULL */
    const char *owned;                /* MySQL: @@GLOBAL.gtid_owned as it was given, else "" */
    const struct cluster_settings *cluster;
    uint64_t settings_asked_at_ms; /* as asked_at_ms, for `cluster` */
    uint64_t asked_at_ms;          /* steady_ms when the query was sent */
};
/* It is asked about once a second. The observer is told of each answer or failure. */
struct primary_view upstream_primary_view(const struct upstream *upstream);
/* Has it asked afresh, with a query that is sent after this call. Requests are coalesced. */
void upstream_refresh_view(struct upstream *upstream);

/* The last value seen of one of the primary's noted_names (peer.h). NULL until it is known. */
const char *upstream_primary_setting(const struct upstream *upstream, const char *name);

/* The password that goes with the status's user. Borrowed as the status is. */
const char *upstream_password(const struct upstream *upstream);
/* As choice_reader_login, for the present primary. */
struct sql_login upstream_reader_login(const struct upstream *upstream, struct tls_options *tls);
/* As peer_open: another connection to the primary, with the login of the link. */
MUST_CHECK struct peer *upstream_open_peer(const struct upstream *upstream, done_fn *done,
                                           void *arg);
