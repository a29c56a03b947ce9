/* Locks the data folder, checks its format version, and keeps the relay's uuid in it. */
#include "store/data_folder.h"

#include "common/disk.h"
#include "common/log.h"
#include "common/mem.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/rand.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT_LINE "binrelay data format "
#define UUID_LINE "\nuuid "

bool folder_is_held_by(const char *path, int lock)
{
    struct stat named, held;
    return stat(path, &named) == 0 && fstat(lock, &held) == 0 && named.st_dev == held.st_dev &&
           named.st_ino == held.st_ino;
}

static bool lock_folder(const char *path, int *lock, struct error *err)
{
    if (*lock >= 0 && folder_is_held_by(path, *lock))
        return true;
    if (*lock >= 0)
        close(*lock);
    *lock = -1;
    if (access(path, R_OK | W_OK | X_OK) != 0) {
        error_set_errno(err, "the data folder %s is not writable", path);
        return fail(err, "%s; give it to the relay's user, or set another data_dir", err->message);
    }
    *lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0)
        return fail_errno(err, "cannot open the data folder %s", path);
    if (flock(*lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return fail_errno(err, "cannot lock the data folder %s", path);
    return fail(err,
                "the data folder %s is locked by another binrelay; stop that one, or set another "
                "data_dir",
                path);
}

static void make_private(int folder, const char *path)
{
    struct stat status;
    if (fstat(folder, &status) == 0 && (status.st_mode & 077) && fchmod(folder, 0700) != 0)
        log_warning("others may enter the data folder %s, and only its owner can change that",
                    path);
}

static bool write_identity(const char *path, uint8_t uuid[UUID_SIZE], struct error *err)
{
    if (RAND_bytes(uuid, UUID_SIZE) != 1)
        return fail(err, "cannot get random bytes for the relay's uuid");
    uuid[6] = (uuid[6] & 0x0f) | 0x40; /* version 4 */
    uuid[8] = (uuid[8] & 0x3f) | 0x80;
    char *text =
        xasprintf(FORMAT_LINE "%d" UUID_LINE "%s\n", FOLDER_FORMAT, uuid_format(uuid).text);
    bool ok = disk_replace(path, text, strlen(text), err);
    free(text);
    return ok;
}

static bool parse_identity(const char *path, const char *text, uint8_t uuid[UUID_SIZE],
                           struct error *err)
{
    char *rest = NULL;
    unsigned long format = 0;
    if (strncmp(text, FORMAT_LINE, strlen(FORMAT_LINE)) == 0)
        format = strtoul(text + strlen(FORMAT_LINE), &rest, 10);
    if (format > FOLDER_FORMAT)
        return fail(err,
                    "%s says that the data folder has format %lu, and this release knows only "
                    "format %d; run the newer release that wrote it, or set an empty data_dir",
                    path, format, FOLDER_FORMAT);

    struct uuid_text written = {""};
    if (format && strncmp(rest, UUID_LINE, strlen(UUID_LINE)) == 0)
        text_copy(written.text, sizeof written.text, rest + strlen(UUID_LINE));
    return uuid_parse(written.text, uuid) ||
           fail(err,
                "%s is damaged; restore it from a backup, or remove it if this release wrote the "
                "folder, and the relay takes a new uuid",
                path);
}

static bool load_identity(const char *folder, bool may_create, uint8_t uuid[UUID_SIZE],
                          struct error *err)
{
    char *path = xasprintf("%s/format", folder);
    struct buf text = {0};
    bool ok;
    if (disk_load(path, 64 * KIB, &text, err))
        ok = parse_identity(path, buf_text(&text), uuid, err);
    else
        ok = err->sys_errno == ENOENT && (!may_create || write_identity(path, uuid, err));
    buf_free(&text);
    free(path);
    return ok;
}

bool folder_claim(const char *path, int *lock, uint8_t uuid[UUID_SIZE], struct error *err)
{
    if (!disk_make_folder(path, err))
        return fail(err, "%s; create the data folder for the relay's user, or set another data_dir",
                    err->message);
    if (!lock_folder(path, lock, err) || !load_identity(path, true, uuid, err))
        return false;
    make_private(*lock, path);
    return true;
}

bool folder_check_format(const char *path, struct error *err)
{
    uint8_t uuid[UUID_SIZE];
    return load_identity(path, false, uuid, err);
}
