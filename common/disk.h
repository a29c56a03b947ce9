/* Whole reads and writes, and changes that survive a power loss. All of these block. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

/* `name` is only for the error's text. *got is below `size` only at the end of the file. */
MUST_CHECK bool disk_read(int fd, const char *name, void *bytes, size_t size, uint64_t offset,
                          size_t *got, struct error *err);
MUST_CHECK bool disk_write(int fd, const char *name, const void *bytes, size_t size,
                           uint64_t offset, struct error *err);
MUST_CHECK bool disk_sync(int fd, const char *name, struct error *err);
MUST_CHECK bool disk_sync_folder(const char *path, struct error *err);
/* Makes the creation or removal of `path` durable. */
MUST_CHECK bool disk_sync_parent(const char *path, struct error *err);

/* Makes the folder and its missing parents, durably. The folder is private to its owner. */
MUST_CHECK bool disk_make_folder(const char *path, struct error *err);
/* Removes a folder with all in it, if it is there. It follows no link. */
MUST_CHECK bool disk_remove_tree(const char *path, struct error *err);
/* Appends a file of at most `limit` bytes to `content`. */
MUST_CHECK bool disk_load(const char *path, size_t limit, struct buf *content, struct error *err);
/* After a crash the file is either as before or whole. It is private to its owner. */
MUST_CHECK bool disk_replace(const char *path, const void *bytes, size_t size, struct error *err);
/* What disk_replace adds to the name while it writes. */
#define DISK_UNFINISHED_SUFFIX ".new"
