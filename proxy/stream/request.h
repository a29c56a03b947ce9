/* A dump request: the command's packet, and what the session set before it. No I/O. */
#pragma once

#include "binlog/event.h"
#include "store/timeline.h"

/* What a MariaDB client says that it understands, in @mariadb_slave_capability. */
enum replica_capability {
    CAPABILITY_NONE,
    CAPABILITY_ANNOTATE,
    CAPABILITY_HOLES,
    CAPABILITY_CHECKPOINT,
    CAPABILITY_GTID,
};

struct stream_request {
    enum flavour flavour;
    uint32_t server_id;
    char uuid[64]; /* or "" */
    char file[BINLOG_NAME_MAX + 1];
    uint64_t offset;
    struct gtid_set *gtids;       /* NULL for a dump by file and position */
    uint32_t timeline;            /* or 0 if it names none */
    struct log_position told_end; /* as in its session */
    uint64_t heartbeat_ms;        /* or 0 for none */

    bool stops_at_end;
    bool knows_checksums, first_has_checksum;
    bool is_semi_sync;

    bool wants_heartbeat_v2; /* MySQL */

    /* MariaDB. A MySQL request has the values that change nothing. */
    enum replica_capability capability;
    bool wants_annotations;
    bool skips_marked; /* events logged with skip_replication */
    bool is_strict, ignores_duplicates;
    struct gtid_set *until;  /* or NULL */
    bool stops_before_until; /* SQL_BEFORE_GTIDS: the GTIDs in `until` are themselves not sent */
};

/* What the client has set before its request. */
struct session_variables {
    /* Gives the value that SQL would for "@" and this name, or NULL. */
    const char *(*get)(const void *arg, const char *name);
    const void *arg;
};

/* Every name that request_parse asks for; then NULL. */
extern const char *const *const request_variable_names[FLAVOUR_COUNT];

/* What the first bytes of a request say, whatever its variables are. */
struct request_head {
    uint64_t offset; /* 0 in a COM_BINLOG_DUMP_GTID */
    bool stops_at_end;
};
struct request_head request_peek(struct reader packet);

/* The packet includes its command byte. The request must be freed, whatever the result. */
MUST_CHECK bool request_parse(struct stream_request *request, enum flavour flavour,
                              struct reader packet, struct session_variables variables,
                              struct error *err);
void request_free(struct stream_request *request);
