/* Works out an archive's files and their segments. */
#include "store/archive/contents.h"

#include "common/mem.h"
#include "store/timeline_record.h"

#include <inttypes.h>
#include <stdio.h>

/* A gap may only be the writer's deletion of pieces, seen halfway. */
#define LOAD_ATTEMPTS 3

struct log_position manifest_position(const struct manifest_record *record)
{
    char *rest = strchr(record->key, '/');
    struct log_position position = {0};
    if (rest)
        position.timeline = (uint32_t)strtoul(rest + 1, &rest, 10);
    if (rest && *rest == '/')
        position.file = (uint32_t)strtoul(rest + 1, NULL, 10);
    return position;
}

struct file_key open_record_key(struct log_position file)
{
    return file_key_under(OPEN_PREFIX, file);
}

static bool refuse_record(const struct manifest_record *record, struct error *err)
{
    return fail_wrap(err, "cannot use the record '%s' in the archive's manifest", record->key);
}

bool manifest_read_file(const struct manifest_record *record, struct file_record *file,
                        struct error *err)
{
    *file = (struct file_record){.number = manifest_position(record).file};
    return (file_record_decode(manifest_value(record), file, err) &&
            (file->archived || fail(err, "it is malformed"))) ||
           refuse_record(record, err);
}

struct timeline *manifest_read_timeline(const struct manifest *manifest, uint32_t number)
{
    char *key = xasprintf(TIMELINE_PREFIX "%" PRIu32, number);
    const struct manifest_record *record = manifest_find(manifest, key);
    free(key);
    struct timeline *timeline = timeline_new("", number);
    if (record && record_decode_timeline(manifest_value(record), timeline))
        return timeline;
    timeline_free(timeline);
    return NULL;
}

/* The files that the manifest names */

struct contents_loader {
    struct archive_contents *contents;
    struct timeline *timeline; /* of the last record, since the next is most often of the same */
};

static struct segment_file place_of(const struct archived_file *file)
{
    return (struct segment_file){file->end.timeline, file->nonce, file->name};
}

static void add_segment(struct archived_file *file, struct segment segment)
{
    file->segments = array_grow(file->segments, &file->segment_capacity, file->segment_count + 1,
                                sizeof segment);
    file->segments[file->segment_count++] = segment;
    file->end.offset = segment.end;
}

static struct archived_file *add_file(struct contents_loader *loader,
                                      const struct manifest_record *record, const char *name,
                                      struct error *err)
{
    struct archive_contents *contents = loader->contents;
    struct log_position position = manifest_position(record);
    if (!loader->timeline || loader->timeline->number != position.timeline) {
        timeline_free(loader->timeline);
        loader->timeline = manifest_read_timeline(&contents->manifest, position.timeline);
    }
    uint32_t number;
    if (!position.timeline || !loader->timeline || !binlog_name_parse(name, &number) ||
        number != position.file) {
        error_set(err, 0, "it is malformed, or its timeline's record is");
        return NULL;
    }
    contents->files = array_grow(contents->files, &contents->capacity, contents->count + 1,
                                 sizeof *contents->files);
    struct archived_file *file = &contents->files[contents->count++];
    *file = (struct archived_file){position, xstrdup(name), .nonce = loader->timeline->nonce};
    return file;
}

static bool add_whole(struct contents_loader *loader, const struct manifest_record *record,
                      struct error *err)
{
    struct file_record whole;
    struct archived_file *file = NULL;
    if (manifest_read_file(record, &whole, err) &&
        !(file = add_file(loader, record, whole.name, err)))
        refuse_record(record, err);
    if (file)
        add_segment(file, segment_of_whole(place_of(file), whole.size, whole.archived));
    file_record_clear(&whole);
    return file;
}

/* A file that has grown since it was archived whole is open too. */
static bool add_open(struct contents_loader *loader, const struct manifest_record *record,
                     struct error *err)
{
    struct archive_contents *contents = loader->contents;
    struct log_position position = manifest_position(record);
    struct reader value = manifest_value(record);
    const char *name = read_cstring(&value);
    struct archived_file *file = NULL;
    if (manifest_find(&contents->manifest, file_record_key(position).text)) {
        for (size_t i = 0; i < contents->count; i++) {
            struct log_position end = contents->files[i].end;
            if (end.timeline == position.timeline && end.file == position.file)
                file = &contents->files[i];
        }
    }
    if (!file && !(file = add_file(loader, record, name, err)))
        return refuse_record(record, err);
    file->is_open = true;
    file->previous_size = read_u64(&value);
    return true;
}

static int by_position(const void *a, const void *b)
{
    return log_position_compare(((const struct archived_file *)a)->end,
                                ((const struct archived_file *)b)->end);
}

static bool add_files(struct archive_contents *contents, struct error *err)
{
    const struct manifest *manifest = &contents->manifest;
    struct contents_loader loader = {.contents = contents};
    const struct manifest_record *record = NULL;
    bool ok = true;
    while (ok && (record = manifest_next(manifest, FILE_RECORD_PREFIX, record)))
        ok = add_whole(&loader, record, err);
    while (ok && (record = manifest_next(manifest, OPEN_PREFIX, record)))
        ok = add_open(&loader, record, err);
    timeline_free(loader.timeline);
    if (contents->count)
        qsort(contents->files, contents->count, sizeof *contents->files, by_position);
    return ok;
}

/* Pieces */

static void drop_last_segment(struct archived_file *file)
{
    free(file->segments[--file->segment_count].key);
}

static void note_gap(struct archive_contents *contents, const struct remote *remote,
                     const struct archived_file *file)
{
    char *folder = segment_pieces_folder(place_of(file));
    error_set(&contents->gap, 0,
              "the archive lacks the piece that starts at offset %" PRIu64 " in %s/%s",
              file->end.offset, remote_url(remote), folder);
    free(folder);
}

/* The listing is by start and then by end. A piece that a longer one includes is left out. */
static bool add_pieces(struct archive_contents *contents, struct remote *remote,
                       struct archived_file *file, struct error *err)
{
    struct object_listing listing;
    char *folder = segment_pieces_folder(place_of(file));
    bool ok = remote_list_now(remote, folder, &listing, err);
    free(folder);
    for (size_t i = 0; i < listing.count && !contents->gap.message[0]; i++) {
        struct segment piece;
        if (!segment_parse_piece(place_of(file), listing.items[i].key, listing.items[i].size,
                                 &piece))
            continue;
        if (piece.start > file->end.offset)
            note_gap(contents, remote, file);
        if (piece.start > file->end.offset || piece.end <= file->end.offset) {
            free(piece.key);
            continue;
        }
        if (file->segment_count && file->segments[file->segment_count - 1].start == piece.start &&
            !file->segments[file->segment_count - 1].is_whole)
            drop_last_segment(file);
        add_segment(file, piece);
    }
    object_listing_free(&listing);
    return ok;
}

static void keep_files(struct archive_contents *contents, size_t count)
{
    while (contents->count > count) {
        struct archived_file *file = &contents->files[--contents->count];
        while (file->segment_count)
            drop_last_segment(file);
        free(file->segments);
        free(file->name);
    }
}

/* Pieces of a file are written only once all before it is archived, so any lack before is a gap. */
static bool add_all_pieces(struct archive_contents *contents, struct remote *remote,
                           struct error *err)
{
    size_t usable = 0;
    for (size_t i = 0; i < contents->count && !contents->gap.message[0]; i++) {
        struct archived_file *file = &contents->files[i];
        if (file->is_open && !add_pieces(contents, remote, file, err))
            return false;
        if (!file->segment_count)
            continue;
        if (usable < i)
            note_gap(contents, remote, &contents->files[usable]);
        else if (i && file[-1].is_open && file[-1].end.offset < file->previous_size)
            note_gap(contents, remote, &file[-1]);
        else
            usable++;
    }
    keep_files(contents, usable);
    return true;
}

bool contents_load(struct archive_contents *contents, struct remote *remote, struct error *err)
{
    for (int attempt = 1;; attempt++) {
        keep_files(contents, 0);
        contents->gap.message[0] = '\0';
        if (!manifest_refresh(&contents->manifest, remote, err) || !add_files(contents, err) ||
            !add_all_pieces(contents, remote, err)) {
            keep_files(contents, 0);
            return false;
        }
        if (!contents->gap.message[0] || attempt == LOAD_ATTEMPTS)
            return true;
    }
}

void contents_free(struct archive_contents *contents)
{
    keep_files(contents, 0);
    free(contents->files);
    manifest_free(&contents->manifest);
    *contents = (struct archive_contents){0};
}

struct log_position contents_end(const struct archive_contents *contents)
{
    return contents->count ? contents->files[contents->count - 1].end : (struct log_position){0};
}
