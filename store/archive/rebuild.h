/*
 * Fills an empty data folder from the archive. Finished files get only their records and stay in
 * the archive. The newest file, and any other that is still in pieces, is downloaded.
 */
#pragma once

#include "store/archive/contents.h"
#include "store/archive/reader.h"

/* The keys of the state that the manifest has too, besides the records of files. Then NULL. */
extern const char *const archived_prefixes[];
/* The one record that may hold a password. */
#define CHOICE_PREFIX "upstream/choice"

/* Does nothing if the folder has a timeline, or the archive no file. It blocks. */
MUST_CHECK bool rebuild_if_empty(struct remote *remote, struct read_cache *cache,
                                 const char *binlog_folder, struct state *state, struct error *err);

/*
 * How far the archive had come when a data folder took its history from it. If it is still there,
 * that folder's relay may become the writer.
 */
struct rebuild_mark {
    uint64_t manifest_number;
    struct log_position end;
};
struct rebuild_mark rebuild_mark_of(const struct archive_contents *contents);
bool rebuild_marks_equal(struct rebuild_mark a, struct rebuild_mark b);
void rebuild_mark_put(struct state_batch *batch, struct rebuild_mark mark);
/* Zero if there is none. */
struct rebuild_mark rebuild_mark_get(struct state *state);
