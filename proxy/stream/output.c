/* Writes a dump's packets, keeps what the socket does not take, and knows when to write next. */
#include "proxy/stream/output.h"

static bool write_some(struct stream_output *output, const uint8_t *bytes, size_t size,
                       size_t *moved, struct error *err)
{
    enum channel_status status = output->write(output->arg, bytes, size, moved, err);
    if (status != CHANNEL_OK && status != CHANNEL_AGAIN)
        return false;
    output->bytes_sent += *moved;
    return true;
}

static bool write_or_keep(struct stream_output *output, const uint8_t *bytes, size_t size,
                          uint64_t now_ms, struct error *err)
{
    size_t moved = 0;
    if (size && !output_is_blocked(output)) {
        output->quiet_since_ms = now_ms;
        if (!write_some(output, bytes, size, &moved, err))
            return false;
    }
    if (moved < size)
        buf_put(&output->unsent, bytes + moved, size - moved);
    return true;
}

bool output_flush(struct stream_output *output, uint64_t now_ms, struct error *err)
{
    struct framer *framer = &output->framer;
    bool ok = write_or_keep(output, framer->lent.at, framer->lent.left, now_ms, err) &&
              write_or_keep(output, framer->out->data, framer->out->len, now_ms, err);
    framer->lent = (struct reader){0};
    framer->out->len = 0;
    return ok;
}

bool output_resume(struct stream_output *output, uint64_t now_ms, struct error *err)
{
    size_t moved;
    if (!write_some(output, output->unsent.data, output->unsent.len, &moved, err))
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
