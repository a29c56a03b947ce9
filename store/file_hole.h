/*
 * A hole inside a timeline: the primary has more of a file than it would send, and the mirror goes
 * on with the next file. No stream and no export goes from one side of a hole to the other. Its
 * record outlives the file, since the next file's opening set does not show that anything is
 * missing if the transactions had no GTIDs.
 */
#pragma once

#include "store/binlog_file.h"

/* The keys of the records in the state, which the archive copies. */
#define HOLE_PREFIX "hole/"
#define HOLES_RECORDED_PREFIX "holes-recorded/"

struct state;
struct store;

/* Saved by number, so add new ones only at the end. */
enum hole_cause {
    HOLE_ANONYMOUS,  /* MySQL sends no transaction without a GTID while gtid_mode is ON */
    HOLE_FORCED,     /* START REPLICA FORCE, at a file that the primary could not send */
    HOLE_UNRECORDED, /* release 0.1.0 took the file for a torn one */
    HOLE_CAUSE_COUNT
};
extern const char *const hole_cause_texts[HOLE_CAUSE_COUNT];

struct file_hole {
    char *name; /* of the file whose end is missing */
    uint32_t number;
    uint64_t offset; /* where the relay's copy ends */
    enum hole_cause cause;
    struct gtid_set *missing; /* the GTIDs in the hole; often none */
    struct gtid_set *after;   /* the next file's opening set */
};

/* A zeroed one is empty. */
struct file_holes {
    struct file_hole *items; /* by file number */
    size_t count, capacity;
    /* The primary has been asked about the files that release 0.1.0 may have left incomplete. */
    bool are_all_recorded;
};

/* The hole at the end of this file, or NULL. */
const struct file_hole *file_hole_after(const struct binlog_file *file);
/* The timeline's last hole before this file, or NULL. A NULL file stands for the timeline's end. */
const struct file_hole *file_hole_before(const struct timeline *timeline,
                                         const struct binlog_file *file);
/* False if the file has grown since: the primary has sent the rest after all. */
bool file_hole_is_open(const struct timeline *timeline, const struct file_hole *hole);
/* Adds the GTIDs in the timeline's holes to `gtids`. */
void file_holes_add_missing(const struct timeline *timeline, struct gtid_set *gtids);

/*
 * Whether a server at `position` is certain to have what the hole leaves out. On MySQL that takes a
 * GTID from after the hole. `history` is all that the relay knows, by which errant ones are
 * ignored.
 */
bool file_hole_is_passed(const struct timeline *timeline, const struct file_hole *hole,
                         const struct gtid_set *position, const struct gtid_set *history);

/* Sets an error that names the place and the cause. The caller adds the remedy. */
void file_hole_describe(const struct file_hole *hole, struct error *err);

/* For a stream, which these two refuse with error 1236 and the remedy. */
/* Fails if a hole follows this finished file. */
MUST_CHECK bool file_hole_check_end(const struct binlog_file *file, struct error *err);
/* Fails if a replica at this GTID position, starting in that file, may have skipped a hole. */
MUST_CHECK bool file_hole_check_start(const struct store *store, const struct binlog_file *start,
                                      const struct gtid_set *position, struct error *err);

/* Records a hole at the file's present end, at once in memory. `after` is copied. */
struct job *file_hole_record(struct state *state, struct binlog_file *file, enum hole_cause cause,
                             const struct gtid_set *after, done_fn *done, void *arg);
/* Sets are_all_recorded, and saves that with every hole. */
void file_holes_mark_all_recorded(struct state *state, struct timeline *timeline);

/* For the catalogue, once the timeline has its files. `state` may be NULL. */
MUST_CHECK bool file_holes_load(struct timeline *timeline, struct state *state, struct error *err);
void file_holes_free(struct file_holes *holes);
