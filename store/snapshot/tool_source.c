/* Gives a tool the data folder and the archive to read. */
#include "store/snapshot/tool_source.h"

#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"
#include "store/archive/rebuild.h"
#include "store/data_folder.h"
#include "store/state/lmdb_env.h"
#include "store/timeline_record.h"

#include <event2/event.h>
#include <unistd.h>

static bool has_binlogs(const char *data_dir)
{
    char *first = xasprintf("%s/binlog/1", data_dir), *state = xasprintf("%s/state", data_dir);
    struct error ignored; /* the tool meets it again when it loads the folder */
    struct state *records = lmdb_exists(state) ? state_open_read_only(state, &ignored) : NULL;
    bool has_any = access(first, F_OK) == 0 || (records && record_last_timeline(records));
    state_close(records);
    free(state);
    free(first);
    return has_any;
}

const char *tool_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}

static bool make_temporary_folder(struct tool_source *source, struct error *err)
{
    source->data_dir = xasprintf("%s/binrelay-XXXXXX", tool_temporary_folder());
    source->is_temporary = mkdtemp(source->data_dir) != NULL;
    return source->is_temporary ||
           fail_errno(err, "cannot create %s, which TMPDIR can move", source->data_dir);
}

static bool rebuild_folder(const struct tool_source *source, struct error *err)
{
    char *state_folder = xasprintf("%s/state", source->data_dir);
    char *binlog_folder = xasprintf("%s/binlog", source->data_dir);
    struct event_base *loop = must_exist(event_base_new());
    struct state *state = state_open(loop, state_folder, err);
    bool ok = state && rebuild_if_empty(source->remote, source->cache, binlog_folder, state, err) &&
              (record_last_timeline(state) ||
               fail(err, "the archive %s holds no binlog", remote_url(source->remote)));
    state_close(state);
    event_base_free(loop);
    free(binlog_folder);
    free(state_folder);
    return ok;
}

bool tool_source_open(struct tool_source *source, const struct config *config, struct error *err)
{
    *source = (struct tool_source){0};
    if (config->archive.url) {
        if (!(source->remote = remote_new(&config->archive, err)))
            return false;
        source->cache = read_cache_new(source->remote);
        source->archive = read_cache_storage(source->cache);
    }
    if (source->remote && (config->archive.read_only || !has_binlogs(config->data_dir)))
        return make_temporary_folder(source, err) && rebuild_folder(source, err);
    source->data_dir = xstrdup(config->data_dir);
    return folder_check_format(source->data_dir, err);
}

void tool_source_close(struct tool_source *source)
{
    struct error err;
    if (source->is_temporary && !disk_remove_tree(source->data_dir, &err))
        log_warning("%s", err.message);
    read_cache_free(source->cache);
    remote_free(source->remote);
    free(source->data_dir);
}
