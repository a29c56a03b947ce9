/*
 * The catalogue of what is stored: timelines, and the files of each. Everyone on the loop may read
 * these structs. Only the store changes them. A timeline lives as long as the store, also once its
 * files are purged.
 */
#pragma once

#include "common/address.h"
#include "common/sliding.h"
#include "store/binlog_file.h"
#include "store/file_hole.h"

/* Ordered by log_position_compare. `file` is the number at the end of the file's name. */
struct log_position {
    uint32_t timeline, file;
    uint64_t offset;
};
int log_position_compare(struct log_position a, struct log_position b);

/* The server that a timeline mirrors, as it last described itself. */
struct origin {
    enum flavour flavour;
    struct address address;
    char version[64]; /* as SELECT VERSION() */
    uint32_t server_id;
    uint32_t domain_id;      /* MariaDB */
    uint8_t uuid[UUID_SIZE]; /* MySQL */
    bool is_relay;           /* another binrelay */
    uint32_t relay_timeline; /* which of that relay's timelines this one mirrors */
};

struct timeline {
    uint32_t number; /* from 1; the name of its folder */
    uint64_t nonce;  /* random, so that an index of some other data folder never fits */
    char *folder;
    struct origin origin;

    struct gtid_set *state; /* the newest file's opening set and all that follows it */
    /*
     * History that the origin has and that its files do not name. MySQL: the part of gtid_purged
     * that is in no opening set. MariaDB: what gtid_slave_pos holds of a restore.
     */
    struct gtid_set *base;
    /*
     * NULL, or after a forced switch all that the next primary had. Whatever else this timeline
     * holds is lost: still on disk, but no longer served.
     */
    struct gtid_set *kept;
    /* NULL, or what its origin had purged and the relay never got, after a forced start. */
    struct gtid_set *hole;
    struct file_holes file_holes; /* the holes between its files */

    struct binlog_file **files; /* oldest first */
    size_t file_count;
    struct sliding file_memory;
    struct open_files *open_files; /* the catalogue's */
};

/* NULL if there is none. A name is only ever compared, never opened. */
struct binlog_file *timeline_find_name(const struct timeline *timeline, const char *name);
struct binlog_file *timeline_find_number(const struct timeline *timeline, uint32_t number);
struct binlog_file *timeline_first_file(const struct timeline *timeline);
struct binlog_file *timeline_last_file(const struct timeline *timeline);
/* The oldest file whose number is at least this, and the oldest whose number is higher. */
struct binlog_file *timeline_file_from(const struct timeline *timeline, uint64_t number);
struct binlog_file *timeline_file_after(const struct timeline *timeline, uint32_t number);

/*
 * Searches by opening set, in logarithmic time. The test asks whether some position has passed a
 * file's opening set, so where the sets grow, a file that passes implies that earlier ones do.
 */
typedef bool file_test_fn(const void *arg, const struct binlog_file *file);
/* The newest file that passes, or NULL. */
struct binlog_file *timeline_last_passing(const struct timeline *timeline, file_test_fn *passes,
                                          const void *arg);
/* The oldest file whose successor fails, or NULL. */
struct binlog_file *timeline_last_before_failing(const struct timeline *timeline,
                                                 file_test_fn *passes, const void *arg);

/* What a server that has applied the timeline to its end, or to its loss, has. To be freed. */
MUST_CHECK struct gtid_set *timeline_reach(const struct timeline *timeline);
/* Whether a replica at `position` needs nothing of the timeline. */
bool timeline_is_passed(const struct timeline *timeline, const struct gtid_set *position);

/* Whether a replica at `position` needs nothing of the log that led to `state`. */
bool history_is_passed(const struct gtid_set *position, const struct gtid_set *state);
/* Adds to `history` only what it lacks, so that a MariaDB state keeps its order otherwise. */
void history_add_missing(struct gtid_set *history, const struct gtid_set *other);
/* The same for timeline_reach. */
void history_add_reach(struct gtid_set *history, const struct timeline *timeline);
/* What is left of `history` after a forced switch to a primary that had `kept`. To be freed. */
MUST_CHECK struct gtid_set *history_narrowed(const struct gtid_set *history,
                                             const struct gtid_set *kept);

static inline struct log_position binlog_file_position(const struct binlog_file *file,
                                                       uint64_t offset)
{
    return (struct log_position){file->timeline->number, file->number, offset};
}

/* For the store and the catalogue */

/* It has a new nonce, and no sets yet. */
MUST_CHECK struct timeline *timeline_new(const char *binlog_folder, uint32_t number);
void timeline_free(struct timeline *timeline);
/* The file then owns the header's opening set. */
struct binlog_file *timeline_add_file(struct timeline *timeline, const char *name, uint32_t number,
                                      struct binlog_header header);
struct binlog_file *timeline_add_first_file(struct timeline *timeline, const char *name,
                                            uint32_t number, struct binlog_header header);
void timeline_remove_first_file(struct timeline *timeline);
/* Prepares the searches, once the headers of the files from that index on are known. */
void timeline_assign_runs(struct timeline *timeline, size_t from);
/* The same after timeline_add_first_file. */
void timeline_assign_first_run(struct timeline *timeline);
