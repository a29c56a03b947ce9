/* What the relay sends to ask a server for a binlog dump. No I/O. */
#pragma once

#include "proxy/upstream/server/peer.h"

/* How a lasting dump presents the relay. */
struct dump_identity {
    uint32_t server_id;      /* as it registers */
    uint32_t dump_server_id; /* in the request; the server ends any other dump that has it */
    const uint8_t *uuid;
    const struct address *report_address;
    uint64_t heartbeat_ms;
    bool asks_for_semi_sync; /* this acknowledges all that lies before the request's offset */
};

struct dump_params {
    const char *file; /* "" for the oldest */
    uint32_t offset;
    const struct gtid_set *position; /* or NULL; in place of those two, only to learn the file */
    uint32_t relay_timeline;         /* of a peer that is a relay, or 0 */
    uint64_t timeout_ms;             /* for each step before events flow */
    /* NULL for a probe, which ends at the end of the log and displaces no other dump. */
    const struct dump_identity *identity;
    uint64_t *link_bytes; /* or NULL; counts what is received, before it is decompressed */
};

/* They are sent in this order. */
struct dump_request {
    struct buf setup;        /* a SET statement */
    struct buf registration; /* the payload of a COM_REGISTER_SLAVE; empty for a probe */
    struct buf command;      /* the payload of the dump's own command */
};

MUST_CHECK struct dump_request dump_request_build(const struct dump_params *params,
                                                  const struct facts *facts);
void dump_request_free(struct dump_request *request);
