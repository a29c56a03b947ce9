/* The storage of binlogs as plain files in their timeline's folder. It is private to store/. */
#pragma once

#include "store/storage.h"

extern const struct storage local_storage;

const char *local_file_path(const struct binlog_file *file);
/* A handle to any file at all, outside the catalogue. Its header and size are zero. */
MUST_CHECK struct binlog_handle *local_file_open_path(const char *path);
/* Gives the file's first handle a descriptor that is open already. The last handle closes it. */
void local_file_take(const struct binlog_handle *handle, int fd);
/*
 * After another file has been renamed over this one: has all handles read the new one, which is
 * open as `fd`. The caller keeps `fd`. It blocks while the old file's blocks are freed.
 */
void local_file_replace(const struct binlog_handle *handle, int fd);
