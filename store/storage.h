/*
 * What lies behind store/binlog_file.h. A kind of storage is one `struct storage`, and each file
 * has one. Only the store includes this.
 */
#pragma once

#include "common/lane.h"
#include "store/binlog_file.h"

/*
 * A `source` is the kind's own state for one file. It exists while the file has handles, and is
 * shared by them all, so several workers and the loop may read through it at once.
 */
struct storage {
    /* On the loop, so without I/O. The source must not refer to `file` afterwards. */
    void *(*open)(const struct binlog_file *file);
    /* On a worker, once no read is left. */
    void (*close)(void *source);
    /* On the loop. It gives at least one byte, or else READ_COLD, and leaves errors to `read`. */
    enum read_status (*read_cached)(void *source, uint64_t offset, void *bytes, size_t size,
                                    size_t *got);
    /* On a worker. *got is below `size` only where the stored bytes end. */
    enum read_status (*read)(void *source, uint64_t offset, void *bytes, size_t size, size_t *got,
                             struct error *err);
    /* On a worker: a hint that a reader will go on from this offset. */
    void (*read_ahead)(void *source, uint64_t offset);
    /* On the loop, or NULL. It stays valid for as long as the source. */
    struct reader (*outline)(void *source);
};

/* The files of one catalogue that have handles. A zeroed one is right for a tool. */
struct open_files {
    const struct lanes *lanes;     /* without them there is no fetch, and a close blocks */
    const struct storage *archive; /* of the files without a local copy; NULL if none is set up */
    LIST_HEAD(, stored_file) members;
};
/* Lets the handles that are still open outlive the catalogue and its lanes. */
void open_files_detach(struct open_files *open_files);

/* Takes `label`, which must end in `name`. `open_files` may be NULL. */
MUST_CHECK struct binlog_file *binlog_file_new(const struct storage *storage,
                                               struct open_files *open_files, char *label,
                                               const char *name);
/* Marks the file as purged, and frees it at once or with its last handle. */
void binlog_file_retire(struct binlog_file *file);
void *binlog_handle_source(const struct binlog_handle *handle);
