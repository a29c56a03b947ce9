/*
 * Where a tool finds the whole history: a data folder, and the archive for the files that are only
 * there. If the data folder is empty, or the archive is read-only and so may be ahead of it, the
 * folder is a temporary one that is rebuilt from the archive. It blocks.
 */
#pragma once

#include "config/config.h"

struct tool_source {
    char *data_dir;
    const struct storage *archive; /* for a catalogue's open_files.archive; or NULL */

    bool is_temporary;
    struct remote *remote;
    struct read_cache *cache;
};

/* The configuration must have the archive's secrets. The source is to be closed in any case. */
MUST_CHECK bool tool_source_open(struct tool_source *source, const struct config *config,
                                 struct error *err);
/* $TMPDIR, or else /var/tmp: what a tool puts there may be too large for a /tmp in memory. */
const char *tool_temporary_folder(void);
/* After the last handle to one of its files. */
void tool_source_close(struct tool_source *source);
