/* Loads the timelines of a binlog folder, and finds where each one ends. */
#include "store/catalogue.h"

#include "common/mem.h"

#include <dirent.h>
#include <inttypes.h>

/* Far more switches than any installation sees. It bounds what a stray folder's name can cost. */
#define TIMELINES_MAX 100000

void catalogue_add(struct catalogue *catalogue, struct timeline *timeline)
{
    catalogue->timelines = array_grow(catalogue->timelines, &catalogue->capacity,
                                      catalogue->count + 1, sizeof(struct timeline *));
    catalogue->timelines[catalogue->count++] = timeline;
    timeline->open_files = &catalogue->open_files;
}

void catalogue_free(struct catalogue *catalogue)
{
    open_files_detach(&catalogue->open_files);
    for (uint32_t i = 0; i < catalogue->count; i++)
        timeline_free(catalogue->timelines[i]);
    free(catalogue->timelines);
    buf_free(&catalogue->corrections);
    buf_free(&catalogue->leftover_paths);
    *catalogue = (struct catalogue){0};
}

static bool find_last_folder(const char *binlog_folder, uint32_t *last, struct error *err)
{
    DIR *folder = opendir(binlog_folder);
    if (!folder)
        return fail_errno(err, "cannot read the folder %s", binlog_folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        char *end;
        unsigned long number = strtoul(entry->d_name, &end, 10);
        if (!*end && number <= TIMELINES_MAX)
            *last = MAX(*last, (uint32_t)number);
    }
    closedir(folder);
    return true;
}

/* For a folder without a record: all that its files can tell of their origin. */
static void adopt(struct timeline *timeline)
{
    const struct binlog_file *last = timeline_last_file(timeline);
    if (last) {
        timeline->origin.flavour = last->header.flavour;
        timeline->origin.server_id = last->header.server_id;
        text_copy(timeline->origin.version, sizeof timeline->origin.version, last->header.version);
    }
    timeline->base = gtid_set_new(timeline->origin.flavour);
}

static bool checkpoint_fits(const struct checkpoint *checkpoint, const struct binlog_handle *handle)
{
    const struct binlog_file *file = binlog_handle_file(handle);
    const struct tail *tail = &checkpoint->tail;
    if (checkpoint->file != file->number || tail->end > file->size || !tail->last_size)
        return false;
    uint8_t header[EVENT_HEADER_SIZE];
    struct error ignored;
    return binlog_read(handle, tail->end - tail->last_size, header, sizeof header, &ignored) ==
               READ_OK &&
           event_stamp(header) == tail->last_stamp;
}

/* Reads the timeline's last file on from the checkpoint, if that fits, or else from its start. */
static bool read_tail(struct catalogue *catalogue, struct binlog_file *file,
                      const struct checkpoint *checkpoint, struct error *err)
{
    struct binlog_handle *handle = binlog_open(file);
    struct timeline *timeline = file->timeline;
    bool fits = checkpoint->state && checkpoint_fits(checkpoint, handle);
    catalogue->tail = fits ? checkpoint->tail : tail_of_header(&file->header);
    timeline->state = gtid_set_copy(fits ? checkpoint->state : file->header.opening);

    struct log_reader reader = log_reader_over(handle, catalogue->tail.end, file->size);
    struct txn txn;
    while ((catalogue->tail_status = log_read_txn(&reader, &txn, err)) == LOG_OK) {
        tail_advance(&catalogue->tail, &txn);
        if (txn.has_gtid)
            gtid_set_add(timeline->state, &txn.gtid);
    }
    if (catalogue->tail_status != LOG_END)
        catalogue->tail_trouble = *err;
    log_reader_free(&reader);
    binlog_close(handle);
    return catalogue->tail_status != LOG_UNAVAILABLE;
}

static bool load_end(struct catalogue *catalogue, struct timeline *timeline, struct state *state,
                     bool is_current, struct error *err)
{
    struct binlog_file *last = timeline_last_file(timeline);
    if (is_current && (!last || last->archived))
        return fail(err,
                    "%s has no binlog, though it is the current timeline; put its files back, or "
                    "empty the data folder to mirror afresh",
                    timeline->folder);
    if (is_current && last->has_bad_header)
        return fail(err, "the header of %s is damaged; move it away, and it is fetched again",
                    last->label);

    struct checkpoint checkpoint = {0};
    bool recorded = state && record_get_checkpoint(state, timeline, &checkpoint);
    bool ok = true;
    if (!is_current && recorded &&
        (!last || (checkpoint.file == last->number && checkpoint.tail.end >= last->size))) {
        /* An ended timeline's checkpoint is its end, whatever has happened to its files. */
        timeline->state = gtid_set_copy(checkpoint.state);
        if (last)
            last->size = checkpoint.tail.end;
    } else if (last && last->archived) {
        timeline->state = gtid_set_copy(last->header.opening);
        gtid_set_merge(timeline->state, last->archived->gtids);
    } else if (last) {
        ok = read_tail(catalogue, last, &checkpoint, err);
    } else {
        timeline->state = gtid_set_new(timeline->origin.flavour);
    }
    gtid_set_free(checkpoint.state);
    if (ok && is_current) {
        last->size = catalogue->tail.end;
        last->closed_at = 0;
    }
    return ok;
}

static bool load_timeline(struct catalogue *catalogue, struct timeline *timeline,
                          struct state *state, bool is_current, struct error *err)
{
    bool recorded = state && record_get_timeline(state, timeline);
    if (!recorded && timeline->base)
        return fail(err, "the record of timeline %" PRIu32 " is malformed", timeline->number);
    if (!catalogue_load_files(catalogue, timeline, state, is_current, err))
        return false;
    if (!recorded) {
        adopt(timeline);
        catalogue->has_unrecorded = true;
    }
    return load_end(catalogue, timeline, state, is_current, err) &&
           file_holes_load(timeline, state, err);
}

static void replace_by_empty(struct gtid_set **set, enum flavour flavour)
{
    gtid_set_free(*set);
    *set = gtid_set_new(flavour);
}

/* Without a record only a header tells the flavour, and that may be damaged or purged. */
static void correct_flavour(struct timeline *timeline, enum flavour flavour)
{
    for (size_t i = 0; i < timeline->file_count; i++) {
        struct binlog_file *file = timeline->files[i];
        if (file->has_bad_header && file->header.flavour != flavour) {
            file->header.flavour = flavour;
            replace_by_empty(&file->header.opening, flavour);
        }
    }
    const struct binlog_file *last = timeline_last_file(timeline);
    if (timeline->origin.flavour == flavour || (last && !last->has_bad_header))
        return;
    timeline->origin.flavour = flavour;
    replace_by_empty(&timeline->state, flavour);
    replace_by_empty(&timeline->base, flavour);
}

static void prepare_searches(struct catalogue *catalogue)
{
    uint64_t bytes = 0;
    for (uint32_t t = 0; t < catalogue->count; t++) {
        struct timeline *timeline = catalogue->timelines[t];
        timeline_assign_runs(timeline, 0);
        for (size_t f = 0; f < timeline->file_count; f++) {
            timeline->files[f]->bytes_before = bytes;
            bytes += timeline->files[f]->size;
            if (timeline->files[f]->archived)
                catalogue->archived_bytes += timeline->files[f]->size;
        }
    }
}

bool catalogue_load(struct catalogue *catalogue, const char *binlog_folder, struct state *state,
                    struct error *err)
{
    *catalogue = (struct catalogue){.tail_status = LOG_END};
    uint32_t last = state ? record_last_timeline(state) : 0;
    bool ok = find_last_folder(binlog_folder, &last, err);
    for (uint32_t number = 1; ok && number <= last; number++) {
        struct timeline *timeline = timeline_new(binlog_folder, number);
        catalogue_add(catalogue, timeline);
        ok = load_timeline(catalogue, timeline, state, number == last, err);
    }
    if (!ok) {
        catalogue_free(catalogue);
        return false;
    }
    /* The current timeline is sure of its flavour: its newest file has a sound header. */
    for (uint32_t i = 0; i < last; i++)
        correct_flavour(catalogue->timelines[i], catalogue->timelines[last - 1]->origin.flavour);
    prepare_searches(catalogue);
    return true;
}
