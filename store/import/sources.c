/* Collects the binlogs among files and folders, and puts them in order. */
#include "store/import/sources.h"

#include "common/mem.h"
#include "store/import/staging.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

/* Servers number with at least six digits, which tells a binlog from "error.log.1". */
#define NUMBER_DIGITS_MIN 6

static bool read_name(const char *path, struct import_source *source)
{
    const char *name = basename(path);
    size_t length = staging_name_length(name);
    if (length > BINLOG_NAME_MAX)
        return false;
    snprintf(source->name, sizeof source->name, "%.*s", (int)length, name);
    return binlog_name_parse(source->name, &source->number) &&
           strlen(strrchr(source->name, '.') + 1) >= NUMBER_DIGITS_MIN;
}

/* A pattern such as bin.* also names the server's list of files, and MariaDB's GTID indexes. */
static bool is_companion(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && (strcmp(suffix, ".index") == 0 || strcmp(suffix, ".idx") == 0 ||
                      strcmp(suffix, ".state") == 0);
}

static bool add_file(struct import_sources *sources, const char *path, bool may_be_other,
                     struct error *err)
{
    struct import_source source;
    struct stat status;
    if (!read_name(path, &source))
        return may_be_other ||
               fail(err, "%s is not named as a binlog is, such as bin.000042 or bin.000042.gz",
                    path);
    if (stat(path, &status) != 0)
        return fail_errno(err, "cannot examine %s", path);
    if (!S_ISREG(status.st_mode))
        return fail(err, "%s is no regular file", path);
    source.path = xstrdup(path);
    source.size = (uint64_t)status.st_size;
    sources->items =
        array_grow(sources->items, &sources->capacity, sources->count + 1, sizeof source);
    sources->items[sources->count++] = source;
    return true;
}

static bool add_folder(struct import_sources *sources, const char *folder, struct error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, NULL);
    if (count < 0)
        return fail_errno(err, "cannot read the folder %s", folder);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        char *path = xasprintf("%s/%s", folder, entries[i]->d_name);
        ok = ok && (entries[i]->d_name[0] == '.' || add_file(sources, path, true, err));
        free(path);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

bool import_sources_add(struct import_sources *sources, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_errno(err, "cannot examine %s", path);
    return S_ISDIR(status.st_mode) ? add_folder(sources, path, err)
                                   : add_file(sources, path, is_companion(path), err);
}

static int newest_first(const void *a, const void *b)
{
    const struct import_source *one = a, *other = b;
    if (one->number != other->number)
        return one->number < other->number ? 1 : -1;
    return strcmp(one->name, other->name);
}

bool import_sources_sort(struct import_sources *sources, struct error *err)
{
    if (!sources->count)
        return fail(err, "there is no binlog among those paths");
    qsort(sources->items, sources->count, sizeof *sources->items, newest_first);
    for (const struct import_source *at = sources->items + 1; at < sources->items + sources->count;
         at++) {
        if (newest_first(at - 1, at) == 0)
            return fail(err, "%s and %s are both %s; give only one", at[-1].path, at->path,
                        at->name);
    }
    return true;
}

void import_sources_free(struct import_sources *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        free(sources->items[i].path);
    free(sources->items);
}
