/* Picks out the few commands of a forwarded session that do not simply go to the primary. No I/O.
 */
#pragma once

#include "binlog/event.h"
#include "proxy/sql/token.h"

/* So many bytes of a command decide. A longer statement goes to the primary unread. */
#define ROUTE_PEEK KIB

enum route_kind {
    ROUTE_PRIMARY,
    ROUTE_POSITION, /* to the primary, whose answer names a binlog position */
    ROUTE_KILL,     /* depends on whose id it is */
    ROUTE_FILE,     /* about one binlog file: depends on whether the relay has all of it */
    ROUTE_FILES,    /* to the relay, which should first have the primary's newest file */
    ROUTE_DUMP,     /* to the relay, with the session's variables */
    ROUTE_RELAY,
};

struct route {
    enum route_kind kind;
    uint64_t id;                    /* ROUTE_KILL */
    size_t id_start, id_end;        /* and where it stands in the payload */
    char file[BINLOG_NAME_MAX + 1]; /* ROUTE_FILE */
};

/* `size` is that of the whole payload, of which the first ROUTE_PEEK bytes must be there. */
struct route route_of(const uint8_t *payload, size_t size, struct token_dialect dialect);
/* Appends the packet of a ROUTE_KILL, with another id in it. */
void route_put_kill(struct buf *out, const uint8_t *payload, size_t size, const struct route *route,
                    uint32_t id);
