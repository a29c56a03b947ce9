/* Gives retention its limits from the configuration, and tells it what the streams still need. */
#include "proxy/upkeep/retention.h"

#include "config/config.h"
#include "proxy/stream/stream.h"
#include "store/store.h"

#include <inttypes.h>
#include <stdio.h>

static struct retention_policy configured_policy(void *arg)
{
    const struct config *config = *((const struct upkeep_host *)arg)->config;
    return (struct retention_policy){.max_age_ms = config->retention.max_age_ms,
                                     .max_size = config->retention.max_size,
                                     .min_free = config->retention.min_free,
                                     .archive_max_age_ms =
                                         config->archive.read_only ? 0 : config->archive.max_age_ms,
                                     .min_age_ms = config->retention.min_age_ms};
}

static bool oldest_streamed(void *arg, struct log_position *position, struct keeper_text *keeper)
{
    const struct upkeep_host *host = arg;
    const struct binlog_file *oldest = store_oldest_file(host->store);
    bool is_found = false;
    for (struct stream *stream = NULL; (stream = streams_next(host->streams, stream));) {
        struct stream_status status = stream_status(stream);
        /* Until it has been admitted, it may turn out to need any file. */
        if (status.position.timeline == 0 && status.by_gtid && oldest)
            status.position = binlog_file_position(oldest, 0);
        if (status.position.timeline == 0 ||
            (is_found && log_position_compare(status.position, *position) >= 0))
            continue;
        is_found = true;
        *position = status.position;
        snprintf(keeper->text, sizeof keeper->text, "the connected replica with server id %" PRIu32,
                 status.server_id);
    }
    return is_found;
}

struct retention *retention_start(struct upkeep_host *host, struct error *err)
{
    return retention_new(
        host->loop, host->store, host->state, host->lane,
        (struct retention_owner){configured_policy, oldest_streamed, host, host->archive}, err);
}
