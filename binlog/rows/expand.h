/*
 * Undoes the servers' compression. Each form states its plain size, and that is checked against
 * what the compressed bytes could hold at all before any room is taken.
 */
#pragma once

#include "binlog/event.h"
#include "common/scratch.h"

/* Replaces MariaDB's compressed rows, or a compressed QUERY event's text, by the plain bytes. */
MUST_CHECK bool mariadb_expand(struct reader *bytes, struct scratch *room, struct error *err);
/* The same for the value of a COMPRESSED column. */
MUST_CHECK bool mariadb_expand_value(struct reader *value, struct scratch *room, struct error *err);

/* Reads the events inside MySQL's TRANSACTION_PAYLOAD. Start it as {.room.disk = disk}. */
struct payload_reader {
    struct reader input;
    uint64_t left; /* plain bytes; 0 once all events have been read */
    bool is_compressed;
    void *zstd;
    struct scratch room;
};

/* The body must stay until the last event has been read. */
MUST_CHECK bool payload_begin(struct payload_reader *payload, struct reader body,
                              struct error *err);
/* The event is whole, and valid until the next call. */
MUST_CHECK bool payload_next(struct payload_reader *payload, struct binlog_event *event,
                             struct error *err);
void payload_free(struct payload_reader *payload);
