/*
 * The sending side of a dump. Its packets are framed in a buffer that all dumps share and are
 * written at once, so a dump keeps only the bytes that its socket did not take.
 */
#pragma once

#include "common/protocol/channel.h"
#include "proxy/stream/frame.h"

/* As channel_write. */
typedef enum channel_status output_write_fn(void *arg, const void *bytes, size_t size,
                                            size_t *moved, struct error *err);

/* Set all but the last two fields, and zero those. */
struct stream_output {
    struct framer framer;
    output_write_fn *write;
    void *arg;
    uint64_t heartbeat_ms;   /* or 0 for none */
    uint64_t quiet_since_ms; /* the last write, or the last time that a heartbeat was due */

    struct buf unsent;
    uint64_t bytes_sent;
};

/* These two fail if the connection is lost. */

/* Writes what has been framed, behind any unsent bytes, and empties the shared buffer. */
MUST_CHECK bool output_flush(struct stream_output *output, uint64_t now_ms, struct error *err);
/* Writes unsent bytes, once the socket has room again. */
MUST_CHECK bool output_resume(struct stream_output *output, uint64_t now_ms, struct error *err);

static inline bool output_is_blocked(const struct stream_output *output)
{
    return output->unsent.len > 0;
}

/* The write timeout begins anew, after a wait that was not the client's fault. */
void output_excuse_wait(struct stream_output *output, uint64_t now_ms);

/* Each deadline is UINT64_MAX while there is none. */
uint64_t output_write_deadline(const struct stream_output *output, uint64_t timeout_ms);
uint64_t output_heartbeat_deadline(const struct stream_output *output);
/* Whether a heartbeat is due. If so the next period begins, also if none can be framed now. */
bool output_take_heartbeat(struct stream_output *output, uint64_t now_ms);

void output_free(struct stream_output *output);
