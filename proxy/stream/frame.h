/* Turns events into the packets of a dump, and makes the events that no file holds. No I/O. */
#pragma once

#include "binlog/event.h"
#include "common/protocol/packet.h"
#include "proxy/stream/request.h"

enum heartbeat_form { HEARTBEAT_MARIADB, HEARTBEAT_V1, HEARTBEAT_V2 };

struct framer {
    struct buf *out;
    struct reader lent; /* a shared block's packets, which come before those in `out` */
    uint32_t server_id; /* the relay's, for the events that it makes */
    uint8_t sequence;
    uint8_t prefix_size; /* before each event: a zero, and for semi-sync two more bytes */
    bool has_checksums;  /* as the last format description sent */
    enum heartbeat_form heartbeat_form;

    /* Of an event that is framed in pieces: what is left of its payload, and of the open packet. */
    size_t payload_left, packet_left;
    bool packet_is_full;
};

/* `sequence` is the number of the first packet. */
struct framer framer_new(struct buf *out, const struct stream_request *request, uint32_t server_id,
                         uint8_t sequence);

/* The bytes that wait to be written. */
static inline size_t framer_size(const struct framer *framer)
{
    return framer->lent.left + framer->out->len;
}

#define FRAME_PREFIX_MAX 3
/* A semi-sync replica is never asked for an acknowledgement. */
#define FRAME_PREFIX_BYTES "\x00\xef\x00"

/* Both the source of frame_event and `out` need this much room past the event. */
#define FRAME_SLACK 128

/*
 * The hot path, for an event below the size of a packet. It returns the end of what it wrote.
 * Most events are small, and a copy of fixed size spares them a call and its branches.
 */
static inline uint8_t *frame_event(uint8_t *to, const uint8_t *event, uint32_t size,
                                   uint8_t sequence, size_t prefix_size)
{
    packet_save_header(to, size + prefix_size, sequence);
    memcpy(to + PACKET_HEADER_SIZE, FRAME_PREFIX_BYTES, FRAME_PREFIX_MAX + 1);
    to += PACKET_HEADER_SIZE + prefix_size;
    if (size <= FRAME_SLACK / 2)
        memcpy(to, event, FRAME_SLACK / 2);
    else if (size <= FRAME_SLACK)
        memcpy(to, event, FRAME_SLACK);
    else
        memcpy(to, event, size);
    return to + size;
}

/* An event of any size: announce it, then give all its bytes in pieces. */
void frame_begin(struct framer *framer, uint32_t size);
void frame_piece(struct framer *framer, const uint8_t *bytes, size_t size);

void frame_rotate(struct framer *framer, const char *file, uint64_t offset);
void frame_heartbeat(struct framer *framer, const char *file, uint64_t offset);
void frame_gtid_list(struct framer *framer, const struct gtid_set *state, uint64_t offset,
                     bool until_is_reached);

/*
 * The dump's last packet: an error, or with NULL the end of the data. Inside an event no packet can
 * begin, so there it frames nothing and the client sees only the connection's end.
 */
void frame_end(struct framer *framer, const struct error *failure);

/* A stored format description, changed as a replica that has seen it before needs it. */
struct format_changes {
    bool hides_restart;
    bool is_out_of_place; /* the stream goes on further into the file */
};
void frame_format(struct framer *framer, const uint8_t *event, size_t size,
                  struct format_changes changes);

/*
 * For clients from before MariaDB's own events: a BEGIN or an event without effect, of the same
 * size so that their positions stay right. False if no such event has that size.
 */
MUST_CHECK bool frame_as_begin(struct framer *framer, const struct binlog_event *event);
MUST_CHECK bool frame_as_filler(struct framer *framer, const struct binlog_event *event);
