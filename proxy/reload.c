/* Applies a changed configuration file to the running relay. */
#include "proxy/reload.h"

#include "config/config.h"
#include "index/sparse/sparse.h"
#include "proxy/failover/failover.h"
#include "proxy/health/health.h"
#include "proxy/relay.h"
#include "proxy/stream/stream.h"
#include "proxy/upstream/upstream.h"
#include "proxy/wire/listener.h"
#include "store/archive/archive.h"

#include <string.h>

void reload_log_settings(const struct config *config)
{
    log_configure(config->log.level, config->log.format);
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning("%s", config->warnings.items[i]);
}

/* Nothing here may fail. A part that reads relay->config when it needs a value has no line. */
static void apply(struct relay *relay, struct buf *changes)
{
    reload_log_settings(relay->config);
    sparse_set_span(relay->index, relay->config->index.span);
    if (relay->archive)
        archive_reload(relay->archive, &relay->config->archive);
    upstream_reload(relay->upstream, relay->config, changes);
    streams_reload(relay->streams);
    failover_reload(relay->failover);
    health_reload(relay->health);
}

static void log_changes(const char *path, const char *changes)
{
    for (const char *line = changes; *line;) {
        size_t length = strcspn(line, "\n");
        bool is_pending = memmem(line, length, NEEDS_RESTART, strlen(NEEDS_RESTART));
        log_write(is_pending ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO, "%.*s", (int)length, line);
        line += length + 1;
    }
    log_info("reloaded %s%s", path, *changes ? "" : ", in which no key has changed");
}

static bool switch_config(struct relay *relay, struct buf *changes, struct error *err)
{
    struct config *old = relay->config, *fresh = config_load_again(old->path, err);
    if (!fresh)
        return false;
    config_reconcile(fresh, old, changes);
    struct listener_reload *prepared = listener_prepare_reload(fresh, err);
    if (!prepared) {
        config_free(fresh);
        return false;
    }
    relay->config = fresh;
    listener_commit_reload(relay->listener, prepared);
    apply(relay, changes);
    config_free(old);
    return true;
}

bool relay_reload(struct relay *relay, struct buf *report, struct error *err)
{
    struct buf changes = {0};
    bool ok = switch_config(relay, &changes, err);
    relay->last_reload_failed = !ok;
    if (ok) {
        log_changes(relay->config->path, buf_text(&changes));
        buf_put_text(report, buf_text(&changes));
        for (size_t i = 0; i < relay->config->warnings.count; i++)
            buf_printf(report, "%s\n", relay->config->warnings.items[i]);
    } else {
        error_wrap(err, "cannot reload, so nothing has changed");
        log_error("%s", err->message);
    }
    buf_free(&changes);
    return ok;
}
