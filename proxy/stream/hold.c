/* Holds. The stream asks the hold before each transaction (copy.c), and its timer ends it. */
#include "proxy/stream/private.h"

#include "common/clock.h"

bool stream_hold(struct stream *stream, struct stream_hold hold, uint64_t at_most_ms)
{
    if (stream->hold.may_send || stream->phase == PHASE_END)
        return false;
    stream->hold = hold;
    stream->hold_until_ms = steady_ms() + at_most_ms;
    stream_arm_timer(stream);
    return true;
}

void stream_reconsider(struct stream *stream)
{
    if (stream->wait == WAIT_HOLD)
        stream_set_wait(stream, WAIT_NONE);
}

void stream_release(struct stream *stream)
{
    stream->hold = (struct stream_hold){0};
    stream->hold_until_ms = 0;
    stream_reconsider(stream);
}

void hold_break(struct stream *stream, const char *why)
{
    struct stream_hold hold = stream->hold;
    if (!hold.may_send)
        return;
    stream_release(stream);
    hold.broken(hold.arg, why);
}

struct log_position stream_next_position(const struct stream *stream)
{
    return stream->file ? binlog_file_position(stream->file, stream->offset)
                        : (struct log_position){0};
}
