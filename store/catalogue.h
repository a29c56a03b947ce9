/*
 * Loads the timelines and files of a binlog folder. It opens only the newest file and those that
 * have no record. It changes nothing, so tools may use it beside a running relay. It blocks.
 */
#pragma once

#include "store/log_reader.h"
#include "store/storage.h"
#include "store/timeline_record.h"

enum record_correction { RECORD_ADD, RECORD_ADD_GUESSED, RECORD_DELETE };

struct file_correction {
    struct log_position file;
    enum record_correction kind;
};

struct catalogue {
    struct timeline **timelines; /* timeline N is at N - 1 */
    uint32_t count;
    size_t capacity;
    struct open_files open_files;
    uint64_t archived_bytes; /* of the files that have no local copy */

    /* The newest file's whole transactions, and why reading stopped there. */
    struct tail tail;
    enum log_status tail_status;
    struct error tail_trouble;

    /* What a start has to put right or report. */
    bool has_unrecorded;         /* some timeline was known only by its folder */
    struct buf corrections;      /* of `struct file_correction` */
    struct buf leftover_paths;   /* of purged files that are still on disk; each ends in a NUL */
    size_t unexplained_absences; /* oldest files that release 0.1.0 may have purged */
    struct error lost_end;       /* its message is empty unless a timeline's last files are gone */
};

/* With a NULL `state` no timeline has a base, kept or hole, and each last file is read whole. */
MUST_CHECK bool catalogue_load(struct catalogue *catalogue, const char *binlog_folder,
                               struct state *state, struct error *err);
void catalogue_free(struct catalogue *catalogue);
void catalogue_add(struct catalogue *catalogue, struct timeline *timeline);

/* For catalogue.c */
MUST_CHECK bool catalogue_load_files(struct catalogue *catalogue, struct timeline *timeline,
                                     struct state *state, bool is_current, struct error *err);
