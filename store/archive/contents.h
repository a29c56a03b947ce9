/* Which files an archive holds, and in which segments: by its manifest and a listing of pieces. */
#pragma once

#include "store/archive/manifest.h"
#include "store/archive/segment.h"
#include "store/file_record.h"

/*
 * The manifest's own records. "open/<timeline>/<number>" announces the pieces of a file, with its
 * name and the size of the file before it. "trash/<key or folder>" is still to be deleted.
 */
#define OPEN_PREFIX "open/"
#define TRASH_PREFIX "trash/"

struct archived_file {
    struct log_position end; /* the file, and how many of its bytes are archived */
    char *name;
    uint64_t nonce;
    /* In order, and with no gap. Pieces may overlap, and may follow a whole segment. */
    struct segment *segments;
    size_t segment_count, segment_capacity;
    bool is_open;           /* it is announced as having pieces */
    uint64_t previous_size; /* if it is open; 0 if that is not known */
};

/* A zeroed one is empty. */
struct archive_contents {
    struct manifest manifest;
    struct archived_file *files; /* in log order; each has a segment */
    size_t count, capacity;
    /* Its message is empty, unless a piece is missing. `files` then ends before that piece. */
    struct error gap;
};

/* Brings it up to date. It blocks. */
MUST_CHECK bool contents_load(struct archive_contents *contents, struct remote *remote,
                              struct error *err);
void contents_free(struct archive_contents *contents);
/* Zero if it has no file. */
struct log_position contents_end(const struct archive_contents *contents);

/* The file of a record with a key like "file/2/17". */
struct log_position manifest_position(const struct manifest_record *record);
struct file_key open_record_key(struct log_position file);
/* Decodes the record of a whole file, which is to be cleared whatever the result. */
MUST_CHECK bool manifest_read_file(const struct manifest_record *record, struct file_record *file,
                                   struct error *err);
/* For timeline_free. NULL if there is no usable record. */
MUST_CHECK struct timeline *manifest_read_timeline(const struct manifest *manifest,
                                                   uint32_t number);
