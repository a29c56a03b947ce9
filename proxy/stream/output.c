/* Writes a dump's packets, keeps what the socket does not take, and knows when to write next. */
#include "proxy/stream/output.h"

static bool write_some(struct stream_output *output, const struct buf *bytes, size_t *moved,
                       struct error *err)
{
    enum channel_status status = output->write(output->arg, bytes->data, bytes->len, moved, err);
    if (status != CHANNEL_OK && status != CHANNEL_AGAIN)
        return false;
    output->bytes_sent += *moved;
    return true;
}

bool output_flush(struct stream_output *output, uint64_t now_ms, struct error *err)
{
    struct buf *framed = output->framer.out;
    size_t moved = 0;
    bool ok = true;
    if (framed->len && !output_is_blocked(output)) {
        output->quiet_since_ms = now_ms;
        ok = write_some(output, framed, &moved, err);
    }
    if (ok && moved < framed->len)
        buf_put(&output->unsent, framed->data + moved, framed->len - moved);
    framed->len = 0;
    return ok;
}

bool output_resume(struct stream_output *output, uint64_t now_ms, struct error *err)
{
    size_t moved;
    if (!write_some(output, &output->unsent, &moved, err))
        return false;
    if (moved)
        output->quiet_since_ms = now_ms;
    buf_consume(&output->unsent, moved);
    if (!output_is_blocked(output))
        buf_free(&output->unsent);
    return true;
}

void output_excuse_wait(struct stream_output *output, uint64_t now_ms)
{
    output->quiet_since_ms = now_ms;
}

uint64_t output_write_deadline(const struct stream_output *output, uint64_t timeout_ms)
{
    return output_is_blocked(output) ? output->quiet_since_ms + timeout_ms : UINT64_MAX;
}

uint64_t output_heartbeat_deadline(const struct stream_output *output)
{
    if (!output->heartbeat_ms || output_is_blocked(output))
        return UINT64_MAX;
    return output->quiet_since_ms + output->heartbeat_ms;
}

bool output_take_heartbeat(struct stream_output *output, uint64_t now_ms)
{
    if (now_ms < output_heartbeat_deadline(output))
        return false;
    output->quiet_since_ms = now_ms;
    return true;
}

void output_free(struct stream_output *output)
{
    buf_free(&output->unsent);
}
