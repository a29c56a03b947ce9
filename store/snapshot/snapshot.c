/* Loads a data folder's catalogue for a tool. */
#include "store/snapshot/snapshot.h"

#include "common/mem.h"
#include "store/state/lmdb_env.h"

#include <errno.h>

/* A running relay may purge a file between the listing of its folder and its opening. */
#define ATTEMPTS 5

bool snapshot_load(struct catalogue *catalogue, const char *data_dir, bool ignores_state,
                   struct error *err)
{
    char *state_folder = xasprintf("%s/state", data_dir);
    char *binlog_folder = xasprintf("%s/binlog", data_dir);
    struct state *state = NULL;
    bool ok = false;
    if (ignores_state || !lmdb_exists(state_folder) ||
        (state = state_open_read_only(state_folder, err))) {
        int attempt = 0;
        do
            ok = catalogue_load(catalogue, binlog_folder, state, err);
        while (!ok && err->sys_errno == ENOENT && ++attempt < ATTEMPTS);
    }
    state_close(state);
    free(binlog_folder);
    free(state_folder);
    return ok;
}

uint64_t snapshot_bytes(const struct catalogue *catalogue)
{
    const struct binlog_file *newest =
        catalogue->count ? timeline_last_file(catalogue->timelines[catalogue->count - 1]) : NULL;
    return newest ? newest->bytes_before + newest->size : 0;
}
