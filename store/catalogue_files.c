/*
 * Loads one timeline's files by laying its records beside the listing of its folder.
 *
 *   record and file    The record is used, and the file is not opened. A wrong size is a defect.
 *   only the file      Its header is read, and a start records it.
 *   only the record    Under the purge mark the file was purged. Otherwise it is missing, and stays
 *                      in the catalogue with that defect, so that no reader passes over it.
 *
 * A record that names the archive as the file's place needs no file. If the file is there all the
 * same, a start deletes it.
 */
#include "store/catalogue.h"

#include "common/mem.h"
#include "store/file_record.h"
#include "store/local_file.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

struct file_loader {
    struct catalogue *catalogue;
    struct timeline *timeline;
    struct state *state; /* or NULL */
    bool is_current;
    struct error *err;
};

static uint32_t number_of(const struct dirent *entry)
{
    uint32_t number;
    return binlog_name_parse(entry->d_name, &number) ? number : 0;
}

static int is_binlog(const struct dirent *entry)
{
    uint32_t number;
    return binlog_name_parse(entry->d_name, &number);
}

static int by_number(const struct dirent **a, const struct dirent **b)
{
    return (number_of(*a) > number_of(*b)) - (number_of(*a) < number_of(*b));
}

static struct log_position position_of(const struct file_loader *loader, uint32_t number)
{
    return (struct log_position){loader->timeline->number, number, 0};
}

static void correct_record(const struct file_loader *loader, uint32_t number,
                           enum record_correction kind)
{
    struct catalogue *catalogue = loader->catalogue;
    struct file_correction correction = {position_of(loader, number), kind};
    buf_put(&catalogue->corrections, &correction, sizeof correction);
}

static void note_defect(struct binlog_file *file, uint64_t offset, const struct error *cause)
{
    if (file->defect)
        return;
    file->defect = xstrdup(cause->message);
    file->defect_offset = offset;
}

static void note_leftover(const struct file_loader *loader, const struct binlog_file *file)
{
    const char *path = local_file_path(file);
    buf_put(&loader->catalogue->leftover_paths, path, strlen(path) + 1);
}

/* Files that are there */

/* A cut file keeps its true size, so that its readers get an error instead of skipping ahead. */
static void use_recorded_size(struct binlog_file *file, uint64_t size, uint64_t size_on_disk)
{
    file->size = size;
    if (size_on_disk == size)
        return;
    struct error cause;
    error_set(&cause, 0, "%s is damaged: it has %" PRIu64 " bytes and should have %" PRIu64,
              file->label, size_on_disk, size);
    note_defect(file, MIN(size, size_on_disk), &cause);
}

/*
 * With the opening set of the file before it, every replica that needs something from the damaged
 * file is sent to it and gets an error, and none is sent past it.
 */
static void stand_in_for_header(struct binlog_file *file, const struct binlog_file *previous)
{
    enum flavour flavour = previous ? previous->header.flavour : file->timeline->origin.flavour;
    file->has_bad_header = true;
    file->header = (struct binlog_header){
        .flavour = flavour,
        .end = BINLOG_MAGIC_SIZE,
        .opening = previous ? gtid_set_copy(previous->header.opening) : gtid_set_new(flavour),
    };
}

static bool read_header(struct binlog_file *file, const struct binlog_file *previous,
                        struct error *err)
{
    struct binlog_handle *handle = binlog_open(file);
    enum log_status status = log_read_header(handle, &file->header, err);
    binlog_close(handle);
    if (status == LOG_OK)
        return true;
    if (status == LOG_UNAVAILABLE || err->sys_errno == ENOENT)
        return false;
    note_defect(file, 0, err);
    stand_in_for_header(file, previous);
    return true;
}

static struct binlog_file *add_recorded(const struct file_loader *loader,
                                        struct file_record *record)
{
    struct binlog_file *file =
        timeline_add_file(loader->timeline, record->name, record->number, record->header);
    file->archived = record->archived;
    record->header.opening = NULL;
    record->archived = NULL;
    file->size = record->size;
    file->closed_at = record->closed_at;
    return file;
}

static bool add_unrecorded(const struct file_loader *loader, const struct dirent *entry,
                           const struct file_record *size_record, const struct stat *status)
{
    const struct binlog_file *previous = timeline_last_file(loader->timeline);
    struct binlog_file *file = timeline_add_file(loader->timeline, entry->d_name, number_of(entry),
                                                 (struct binlog_header){0});
    if (!read_header(file, previous, loader->err))
        return false;
    file->size = MAX((uint64_t)status->st_size, file->header.end);
    file->closed_at = status->st_mtime;
    if (size_record)
        use_recorded_size(file, MAX(size_record->size, file->header.end), status->st_size);
    correct_record(loader, file->number, size_record ? RECORD_ADD : RECORD_ADD_GUESSED);
    return true;
}

/* `record` may be NULL. */
static bool add_present(const struct file_loader *loader, const struct dirent *entry,
                        struct file_record *record, const struct stat *status)
{
    const struct binlog_file *previous = timeline_last_file(loader->timeline);
    if (previous && previous->number == number_of(entry))
        return fail(loader->err,
                    "%s and %s have the same number; move away the one that is no binlog",
                    previous->label, entry->d_name);
    /* The file may have been cut already when its size was guessed, and been restored since. */
    if (record && record->is_size_guessed && record->size < (uint64_t)status->st_size)
        record = NULL;
    if (!record || !record->name || strcmp(record->name, entry->d_name) != 0)
        return add_unrecorded(loader, entry, record, status);
    struct binlog_file *file = add_recorded(loader, record);
    if (file->archived) {
        note_leftover(loader, file);
        return true;
    }
    use_recorded_size(file, record->size, status->st_size);
    if (!file->defect)
        file->closed_at = status->st_mtime;
    return true;
}

/* Files that are gone */

/* After a power loss a purge may have left files in front of one that it has deleted. */
static void drop_earlier_files(const struct file_loader *loader)
{
    for (struct binlog_file *file; (file = timeline_first_file(loader->timeline));) {
        note_leftover(loader, file);
        correct_record(loader, file->number, RECORD_DELETE);
        timeline_remove_first_file(loader->timeline);
        binlog_file_retire(file);
    }
}

static void note_lost_end(const struct file_loader *loader)
{
    const struct binlog_file *last = timeline_last_file(loader->timeline);
    if (last)
        error_set(&loader->catalogue->lost_end, 0, "the files after %s are missing", last->label);
}

/* Release 0.1.0 had no purge mark, and a kill could leave it with records of purged files. */
static bool pass_absent_without_header(const struct file_loader *loader, uint32_t number,
                                       bool has_later_file)
{
    const struct binlog_file *previous = timeline_last_file(loader->timeline);
    if (previous && has_later_file && previous->number + 1 == number)
        return fail(loader->err,
                    "the file after %s is missing; put it back, or delete the files before it",
                    previous->label);
    if (!previous)
        loader->catalogue->unexplained_absences++;
    else if (!has_later_file)
        note_lost_end(loader);
    correct_record(loader, number, RECORD_DELETE);
    return true;
}

static bool add_absent(const struct file_loader *loader, struct file_record *record,
                       bool has_later_file)
{
    if (record->archived) {
        add_recorded(loader, record);
        return true;
    }
    if (file_is_archived(loader->state, position_of(loader, record->number))) {
        error_set(loader->err, 0, "the running relay is freeing files in %s; try again",
                  loader->timeline->folder);
        loader->err->sys_errno = ENOENT;
        return false;
    }
    if (!file_is_lost(loader->state, position_of(loader, record->number))) {
        drop_earlier_files(loader);
        correct_record(loader, record->number, RECORD_DELETE);
        return true;
    }
    /* The link fetches the end of the current timeline again. */
    if (loader->is_current && !has_later_file) {
        correct_record(loader, record->number, RECORD_DELETE);
        return true;
    }
    if (!record->name)
        return pass_absent_without_header(loader, record->number, has_later_file);
    struct binlog_file *file = add_recorded(loader, record);
    struct error cause;
    error_set(&cause, 0, "%s is missing, and the relay has not purged it", file->label);
    note_defect(file, 0, &cause);
    return true;
}

/* The merge */

static bool load_entry(const struct file_loader *loader, const struct dirent *entry,
                       struct file_record *record, bool is_last)
{
    char *path = xasprintf("%s/%s", loader->timeline->folder, entry->d_name);
    struct stat status;
    bool is_there = stat(path, &status) == 0 || fail_errno(loader->err, "cannot examine %s", path);
    free(path);
    if (!is_there) /* a running relay may have purged it since the listing */
        return record && loader->err->sys_errno == ENOENT && add_absent(loader, record, !is_last);
    if (!loader->is_current || !is_last)
        return add_present(loader, entry, record, &status);

    /* The newest file may grow. If it has a record, it was finished and others followed it. */
    if (!add_present(loader, entry, NULL, &status))
        return false;
    if (record) {
        note_lost_end(loader);
        correct_record(loader, record->number, RECORD_DELETE);
    }
    return true;
}

static bool merge(const struct file_loader *loader, struct file_records *records,
                  struct dirent **entries, size_t entry_count)
{
    bool ok = true;
    for (size_t r = 0, e = 0; ok && (r < records->count || e < entry_count);) {
        struct file_record *record = r < records->count ? &records->items[r] : NULL;
        if (record && (e == entry_count || record->number < number_of(entries[e]))) {
            ok = add_absent(loader, record, e < entry_count);
            r++;
            continue;
        }
        bool is_recorded = record && record->number == number_of(entries[e]);
        ok = load_entry(loader, entries[e], is_recorded ? record : NULL, e + 1 == entry_count);
        r += is_recorded;
        e++;
    }
    return ok;
}

static bool list_and_merge(const struct file_loader *loader, struct file_records *records)
{
    struct dirent **entries = NULL;
    int count = scandir(loader->timeline->folder, &entries, is_binlog, by_number);
    if (count < 0 && errno != ENOENT)
        return fail_errno(loader->err, "cannot read the folder %s", loader->timeline->folder);
    bool ok = merge(loader, records, entries, (size_t)MAX(count, 0));
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return ok;
}

/* The records come first: a running relay records a file only once the next one exists. */
bool catalogue_load_files(struct catalogue *catalogue, struct timeline *timeline,
                          struct state *state, bool is_current, struct error *err)
{
    struct file_loader loader = {catalogue, timeline, state, is_current, err};
    struct file_records records = {0};
    bool ok = (!state || file_records_load(&records, state, timeline->number, err)) &&
              list_and_merge(&loader, &records);
    file_records_free(&records);
    return ok;
}
