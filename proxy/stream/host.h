/* All that streams need of the relay around them. proxy/stream_host.c implements it. */
#pragma once

#include "config/config.h"
#include "index/sparse/sparse.h"

struct stream;

/* What the primary last said that it has. All of it is borrowed until the end of this turn. */
struct primary_gtids {
    const struct gtid_set *executed;  /* NULL if the primary is not known to be mirrored now */
    const struct gtid_set *slave_pos; /* MariaDB, else NULL */
    const char *owned;                /* MySQL's @@GLOBAL.gtid_owned, else "" */
    uint64_t asked_at_ms;             /* steady_ms when the query was sent */
};

struct stream_host {
    struct event_base *loop;
    const struct config *const *config; /* a reload replaces it, so keep no pointer across turns */
    struct store *store;
    struct sparse *index;

    void *arg;
    /* Whether the link is running and has met no error, so that a question may get an answer. */
    bool (*can_ask_primary)(void *arg);
    /* Has the primary asked for its GTIDs. The host then calls streams_primary_seen. */
    void (*ask_primary)(void *arg);
    struct primary_gtids (*primary_gtids)(void *arg);

    /* A replica has asked for all that follows `position`. `who` names it for the log. */
    void (*replica_started)(void *arg, const struct gtid_set *position, const char *who);
    /* Whatever has ended it, the stream is about to be freed. */
    void (*stream_ended)(void *arg, const struct stream *stream);
    void (*damage_found)(void *arg, const struct binlog_file *file);
};
