/* Copies and decompresses a binlog into the data folder, without crowding the running relay. */
#include "store/import/staging.h"

#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#define CHUNK_SIZE (128 * KIB)
/* The relay's own syncs would wait behind a larger burst of writes. */
#define SYNC_EVERY (8 * MIB)
#define RESERVE_MIN (64 * MIB)

char *staging_folder_of(const char *data_dir)
{
    return xasprintf("%s/import", data_dir);
}

/* The tool may run as root, and the relay as its own user. */
static bool hand_to_relay(const struct staging *staging, int fd, const char *path,
                          struct error *err)
{
    return geteuid() == staging->owner || fchown(fd, staging->owner, staging->group) == 0 ||
           fail_errno(err, "cannot give %s to the owner of the data folder", path);
}

bool staging_open(struct staging *staging, const char *data_dir, uint64_t min_free,
                  struct error *err)
{
    *staging =
        (struct staging){staging_folder_of(data_dir), -1, .reserve = MAX(min_free, RESERVE_MIN)};
    struct stat status;
    if (stat(data_dir, &status) != 0)
        return fail_errno(err, "cannot examine %s", data_dir);
    staging->owner = status.st_uid;
    staging->group = status.st_gid;
    if (!disk_make_folder(staging->folder, err))
        return false;
    int fd = open(staging->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(err, "cannot open %s", staging->folder);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0) {
        close(fd);
        return fail(err, "another import is under way");
    }
    staging->lock = fd;
    return hand_to_relay(staging, fd, staging->folder, err);
}

void staging_close(struct staging *staging)
{
    struct error err;
    if (staging->lock >= 0 && !disk_remove_tree(staging->folder, &err))
        log_warning("%s", err.message);
    if (staging->lock >= 0)
        close(staging->lock);
    free(staging->folder);
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length > strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

size_t staging_name_length(const char *name)
{
    bool is_compressed = ends_with(name, ".gz") || ends_with(name, ".zst");
    return is_compressed ? (size_t)(strrchr(name, '.') - name) : strlen(name);
}

/* Copying */

struct stager {
    const struct staging *staging;
    struct staged_copy *copy;
    int from, to;
    uint64_t synced;
    uint8_t chunk[CHUNK_SIZE];
};

static bool check_room(const struct staging *staging, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(staging->lock, &disk) != 0)
        return fail_errno(err, "cannot examine %s", staging->folder);
    return (uint64_t)disk.f_bavail * disk.f_frsize >= staging->reserve + SYNC_EVERY ||
           fail(err, "the data folder's disk is too full for it");
}

static bool write_chunk(struct stager *stager, size_t size, struct error *err)
{
    struct staged_copy *copy = stager->copy;
    if (!disk_write(stager->to, "its copy", stager->chunk, size, copy->size, err))
        return false;
    copy->size += size;
    copy->progress(copy->arg, (uint64_t)lseek(stager->from, 0, SEEK_CUR));
    if (copy->size - stager->synced < SYNC_EVERY)
        return true;
    stager->synced = copy->size;
    return disk_sync(stager->to, "its copy", err) && check_room(stager->staging, err);
}

/* zlib passes a file that is not compressed through as it is. */
static bool copy_plain_or_gzip(struct stager *stager, struct error *err)
{
    gzFile source = gzdopen(dup(stager->from), "rb");
    if (!source)
        return fail_errno(err, "cannot read it");
    gzbuffer(source, CHUNK_SIZE);
    bool ok = true;
    for (int got; ok && (got = gzread(source, stager->chunk, CHUNK_SIZE)) > 0;)
        ok = write_chunk(stager, (size_t)got, err);
    int code;
    gzerror(source, &code);
    if (ok && code == Z_ERRNO)
        ok = fail_errno(err, "cannot read it");
    else if (ok && code != Z_OK)
        ok = fail(err, "its gzip data is %s", code == Z_BUF_ERROR ? "cut short" : "damaged");
    gzclose(source);
    return ok;
}

/* `*lacking` is 0 between two frames. */
static bool decompress_input(struct stager *stager, ZSTD_DCtx *zstd, ZSTD_inBuffer in,
                             size_t *lacking, struct error *err)
{
    /* zstd keeps the last byte of a frame back until it has handed out all of that frame. */
    while (in.pos < in.size) {
        ZSTD_outBuffer out = {stager->chunk, CHUNK_SIZE, 0};
        *lacking = ZSTD_decompressStream(zstd, &out, &in);
        if (ZSTD_isError(*lacking))
            return fail(err, "zstd cannot read it: %s", ZSTD_getErrorName(*lacking));
        if (!write_chunk(stager, out.pos, err))
            return false;
    }
    return true;
}

static bool copy_zstd(struct stager *stager, struct error *err)
{
    ZSTD_DCtx *zstd = must_exist(ZSTD_createDCtx());
    uint8_t *input = xmalloc(CHUNK_SIZE);
    size_t lacking = 0;
    ssize_t got;
    bool ok = true;
    while (ok && (got = read(stager->from, input, CHUNK_SIZE)) > 0)
        ok = decompress_input(stager, zstd, (ZSTD_inBuffer){input, (size_t)got, 0}, &lacking, err);
    ok = ok && (got == 0 || fail_errno(err, "cannot read it")) &&
         (!lacking || fail(err, "its zstd data is cut short"));
    free(input);
    ZSTD_freeDCtx(zstd);
    return ok;
}

static bool copy_from(const struct staging *staging, struct staged_copy *copy, int from,
                      struct error *err)
{
    unlinkat(staging->lock, copy->name, 0); /* what a killed import has left */
    int to = openat(staging->lock, copy->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return fail_errno(err, "cannot create %s/%s", staging->folder, copy->name);
    struct stager *stager = xmalloc(sizeof *stager);
    *stager = (struct stager){staging, copy, from, .to = to};
    bool ok = hand_to_relay(staging, to, "its copy", err) && check_room(staging, err) &&
              (ends_with(copy->source, ".zst") ? copy_zstd : copy_plain_or_gzip)(stager, err);
    free(stager);
    close(to);
    return ok;
}

bool staging_put(const struct staging *staging, struct staged_copy *copy, struct error *err)
{
    int from = open(copy->source, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return fail_errno(err, "cannot open it");
    bool ok = copy_from(staging, copy, from, err);
    close(from);
    return ok;
}
