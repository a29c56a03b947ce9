/*
 * What the durable state remembers of each finished file, so that a start need not open it and
 * notices if it is cut or gone. docs/storage.md has the layout.
 */
#pragma once

#include "store/state/state.h"
#include "store/timeline.h"

struct file_record {
    uint32_t number;
    uint64_t size;
    /* The rest is set only if `name` is: release 0.1.0 recorded nothing but the size. */
    char *name;
    bool is_size_guessed; /* it was taken from a file that had no record */
    int64_t closed_at;
    struct binlog_header header;
    struct archived_copy *archived; /* NULL if the file is on the local disk */
};

/* The archive's manifest has these records too, under the same keys. */
#define FILE_RECORD_PREFIX "file/"
struct file_key {
    char text[32];
};
struct file_key file_key_under(const char *prefix, struct log_position file);
struct file_key file_record_key(struct log_position file);
/* As the file's record will be once `copy` is its only one. */
void file_record_encode_archived(const struct binlog_file *file, const struct archived_copy *copy,
                                 struct buf *value);
/* The record has its number already. It is to be cleared whatever the result. */
MUST_CHECK bool file_record_decode(struct reader value, struct file_record *record,
                                   struct error *err);
void file_record_clear(struct file_record *record);

struct file_records {
    struct file_record *items; /* by number */
    size_t count, capacity;
};

void file_record_put(struct state_batch *batch, const struct binlog_file *file, int64_t closed_at,
                     bool is_size_guessed);
void file_record_delete(struct state_batch *batch, struct log_position file);
/* Fills an empty list, which is to be freed whatever the result. */
MUST_CHECK bool file_records_load(struct file_records *records, struct state *state,
                                  uint32_t timeline, struct error *err);
void file_records_free(struct file_records *records);

/* The purge mark says that the files up to `last` are being deleted, and may be absent. */
void purge_mark_put(struct state_batch *batch, struct log_position last);
void purge_mark_delete(struct state_batch *batch);
bool purge_mark_exists(struct state *state);
/*
 * For a file that has just been found absent: whether the relay should still have it. The answer is
 * also right beside a relay that is purging.
 */
bool file_is_lost(struct state *state, struct log_position file);
/* For such a file too: whether a running relay has just freed its local copy. */
bool file_is_archived(struct state *state, struct log_position file);
