/* Wraps the file system calls: it repeats short reads and writes, and names the file in errors. */
#include "common/disk.h"

#include "common/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

bool disk_read(int fd, const char *name, void *bytes, size_t size, uint64_t offset, size_t *got,
               struct error *err)
{
    for (*got = 0; *got < size;) {
        ssize_t count = pread(fd, (uint8_t *)bytes + *got, size - *got, (off_t)(offset + *got));
        if (count == 0)
            break;
        if (count > 0)
            *got += (size_t)count;
        else if (errno != EINTR)
            return fail_errno(err, "cannot read %s at offset %" PRIu64, name, offset + *got);
    }
    return true;
}

bool disk_write(int fd, const char *name, const void *bytes, size_t size, uint64_t offset,
                struct error *err)
{
    for (size_t put = 0; put < size;) {
        ssize_t count = pwrite(fd, (const uint8_t *)bytes + put, size - put, (off_t)(offset + put));
        if (count >= 0)
            put += (size_t)count;
        else if (errno != EINTR)
            return fail_errno(err, "cannot write %s at offset %" PRIu64, name, offset + put);
    }
    return true;
}

bool disk_sync(int fd, const char *name, struct error *err)
{
    return fdatasync(fd) == 0 || fail_errno(err, "cannot sync %s", name);
}

bool disk_sync_folder(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot open the folder %s", path);
    bool ok = fsync(fd) == 0 || fail_errno(err, "cannot sync the folder %s", path);
    close(fd);
    return ok;
}

bool disk_sync_parent(const char *path, struct error *err)
{
    char *copy = xstrdup(path);
    bool ok = disk_sync_folder(dirname(copy), err);
    free(copy);
    return ok;
}

static bool make_one_folder(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) || fail(err, "%s is not a folder", path);
    if (mkdir(path, 0700) != 0)
        return fail_errno(err, "cannot create the folder %s", path);
    return disk_sync_parent(path, err);
}

bool disk_make_folder(const char *path, struct error *err)
{
    char *prefix = xstrdup(path);
    bool ok = true;
    for (char *at = prefix; ok && *at; at++) {
        if (*at != '/' || at == prefix)
            continue;
        *at = '\0';
        ok = make_one_folder(prefix, err);
        *at = '/';
    }
    free(prefix);
    return ok && make_one_folder(path, err);
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

bool disk_remove_tree(const char *path, struct error *err)
{
    return nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           fail_errno(err, "cannot remove the folder %s", path);
}

/* This uses read and not pread, because a password or a configuration may come from a pipe. */
static bool load_open(int fd, const char *path, size_t limit, struct buf *content,
                      struct error *err)
{
    const size_t step = 16 * KIB;
    for (size_t total = 0; total <= limit;) {
        ssize_t count = read(fd, buf_reserve(content, step), step);
        if (count == 0)
            return true;
        if (count < 0 && errno != EINTR)
            return fail_errno(err, "cannot read %s", path);
        content->len += (size_t)MAX(count, 0);
        total += (size_t)MAX(count, 0);
    }
    return fail(err, "%s is larger than the limit of %zu bytes", path, limit);
}

bool disk_load(const char *path, size_t limit, struct buf *content, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot open %s", path);
    bool ok = load_open(fd, path, limit, content, err);
    close(fd);
    return ok;
}

static bool write_synced(const char *path, const void *bytes, size_t size, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(err, "cannot create %s", path);
    bool ok = disk_write(fd, path, bytes, size, 0, err) && disk_sync(fd, path, err);
    close(fd);
    return ok;
}

bool disk_replace(const char *path, const void *bytes, size_t size, struct error *err)
{
    char *unfinished = xasprintf("%s" DISK_UNFINISHED_SUFFIX, path);
    bool ok = write_synced(unfinished, bytes, size, err) &&
              (rename(unfinished, path) == 0 || fail_errno(err, "cannot create %s", path));
    if (!ok)
        unlink(unfinished);
    free(unfinished);
    return ok && disk_sync_parent(path, err);
}
