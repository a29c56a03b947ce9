/*
 * The compressed protocol, for either end of a connection. It wraps the bytes of the packets in
 * frames of its own: a 3-byte size, a sequence number, and the 3-byte size of the content, or 0 if
 * that is stored as it is.
 *
 * Every call takes NULL for a connection that is not compressed, and then passes bytes through.
 */
#pragma once

#include "common/buf.h"
#include "common/protocol/channel.h"
#include "common/protocol/compressor.h"

#define COMPRESSED_HEADER_SIZE 7

struct compression {
    enum compression_method method;
    struct compressor *compressor; /* borrowed; NULL in a client */
    size_t frame_max;              /* of a frame that is received */
    size_t read_budget;            /* how much one read takes from the socket */
    bool discards_input;
    uint64_t bytes_received; /* from the socket */

    /* The frame that is being received. Its content is handed on as it comes. */
    enum { RECEIVING_HEADER, RECEIVING_STORED, RECEIVING_BODY, DECOMPRESSING } step;
    uint8_t header[COMPRESSED_HEADER_SIZE];
    size_t header_size, body_left, content_left;
    struct decompressor *decompressor; /* or NULL */
    struct buf piece;                  /* of the body */
    struct reader unused;              /* what the decompressor has left of that */

    struct buf frame_out;
    size_t frame_sent;
    size_t frame_content;  /* how many of the caller's bytes frame_out holds */
    uint8_t last_received; /* sequence numbers of frames */
    uint8_t next_to_send;
};

/* Both give NULL for COMPRESS_NONE. A server refuses frames above `frame_max`. */
MUST_CHECK struct compression *compression_for_server(enum compression_method method,
                                                      struct compressor *compressor,
                                                      size_t frame_max);
MUST_CHECK struct compression *compression_for_client(enum compression_method method);
void compression_free(struct compression *compression);

/* How many bytes it holds. Between frames that is none. */
size_t compression_memory(const struct compression *compression);

/*
 * As channel_read. It takes in only so much at a time, so it may say CHANNEL_AGAIN of a readable
 * socket. Damage may show only at the end of a frame, after some of its content has been read.
 */
MUST_CHECK enum channel_status compression_read(struct compression *compression,
                                                struct channel *channel, void *bytes, size_t size,
                                                size_t *moved, struct error *err);
/* As channel_has_pending, with what is still to be decompressed. */
bool compression_has_pending(const struct compression *compression, const struct channel *channel);

/* For a server. */

/* For a dump, which ignores what its client says: from now on input is read as it is. */
void compression_discard_input(struct compression *compression);
/* Numbers the next frame as the answer to the last one read. */
void compression_begin_answer(struct compression *compression);
/*
 * As channel_write, but it puts at most *allowance bytes on the socket, and subtracts those that it
 * does. When that reaches 0 it says CHANNEL_AGAIN. As for TLS, a call that repeats one which the
 * socket has turned down must not be allowed less than that one had left.
 */
MUST_CHECK enum channel_status compression_write(struct compression *compression,
                                                 struct channel *channel, const void *bytes,
                                                 size_t size, size_t *allowance, size_t *moved,
                                                 struct error *err);

/*
 * For a client: wraps the packets of one request, which lie in `out` from `begin` on, so that they
 * can be written to the channel. Requests are small, and are stored as they are.
 */
void compression_wrap_request(const struct compression *compression, struct buf *out, size_t begin);
