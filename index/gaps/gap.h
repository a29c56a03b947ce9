/*
 * The gap tracker: for each MariaDB domain, or MySQL uuid and tag, the highest number seen and the
 * ranges that are missing below it. It only watches, does no I/O, and is told the time.
 *
 *     young --> open --> expired
 *       |        |          |
 *     brief      +> filled <+
 *
 * Users see a young gap as open and a brief one as filled. Neither is reported to the listener or
 * saved, so a parallel replica that reorders its commits costs no log line and no write.
 *
 * Anyone may read these structs. Only the functions here change them.
 */
#pragma once

#include "binlog/gtid/gtid.h"

#include <sys/queue.h>

#define GAP_HISTORY 1000 /* filled gaps that are kept, and as many brief ones */
#define GAP_MAX_SEQUENCES 10000

/* The values of these three enums are saved, so add new ones only at the end. */
enum gap_state { GAP_YOUNG, GAP_OPEN, GAP_EXPIRED, GAP_FILLED, GAP_BRIEF, GAP_STATE_COUNT };

enum gap_note {
    GAP_NOTE_NONE,
    /* What the primary said */
    GAP_NOTE_OWNED,
    GAP_NOTE_ON_ITS_WAY,
    GAP_NOTE_PURGED,
    GAP_NOTE_NEVER_ISSUED,
    GAP_NOTE_LOST,
    GAP_NOTE_UNASKED,
    /* How else it was settled */
    GAP_NOTE_BY_OPERATOR,
    GAP_NOTE_LATE,
    GAP_NOTE_BY_NEW_PRIMARY,
    GAP_NOTE_GALERA, /* see gap_is_explained */
    GAP_NOTE_COUNT
};

enum finding_kind {
    FINDING_BACKWARDS,
    FINDING_REPEATED,
    FINDING_UNKNOWN_UUID,
    FINDING_GROUP_BLOCK,
    FINDING_UNTRACKED,
    FINDING_KIND_COUNT
};

struct gap {
    uint64_t id;
    struct sequence *sequence;
    uint64_t first, last;
    uint64_t whole_first, whole_last; /* before arrivals narrowed it: what it shows once filled */
    int64_t detected_ms, settled_ms;
    enum gap_state state;
    enum gap_note note;
    bool is_inherited; /* from before the last switch of primary */
    /* The numbers on both sides came from one run of the primary. False once loaded from a save. */
    bool is_within_one_run;
    bool is_dirty, is_saved;
    TAILQ_ENTRY(gap) link, dirty_link;
};
TAILQ_HEAD(gap_queue, gap);

/* Counts the irregularities of one kind, other than gaps, in one sequence. */
struct gap_finding {
    uint64_t count;
    uint64_t number; /* with server_id, the GTID of the latest */
    uint32_t server_id;
    int64_t first_ms, last_ms;
};

struct sequence {
    struct gtid source; /* its number and server id are zero */
    uint32_t serial;    /* in order of creation; names it in saved gaps */
    bool has_begun;
    bool is_group;        /* Group Replication hands out its numbers in blocks */
    bool is_retired;      /* the domain was deleted, so its numbers may start again */
    bool follows_restart; /* the primary may have restarted since the last transaction */
    uint64_t highest;
    uint64_t exact_above; /* above this, a number that lies in no gap has been seen */
    uint64_t out_of_order;
    struct gap_finding findings[FINDING_KIND_COUNT];

    struct gap **gaps; /* those that still miss something, in order */
    size_t gap_count, gap_capacity;
    size_t expired_count, explained_count; /* the second is a part of the first */
};

/* Either may be NULL. They must not change the tracker. */
struct gap_listener {
    /* It has become open, expired or filled, or it has a new note. */
    void (*gap_changed)(void *arg, const struct gap *gap);
    void (*found)(void *arg, const struct sequence *sequence, enum finding_kind kind);
    void *arg;
};

struct gap_tracker {
    enum flavour flavour;
    size_t max_open; /* and as many expired gaps, but at least GAP_HISTORY */
    struct gap_listener listener;

    struct sequence **sequences; /* in order of source */
    size_t sequence_count, sequence_capacity;
    struct sequence *recent;

    /* Young and open gaps in order of detection, the others in order of settling. */
    struct gap_queue queues[GAP_STATE_COUNT];
    size_t counts[GAP_STATE_COUNT];
    size_t expired_notes[GAP_NOTE_COUNT];
    uint64_t last_id;
    bool has_too_many_sequences;

    struct {
        uint64_t detected, filled, late, findings[FINDING_KIND_COUNT];
    } totals; /* since the start of the process */

    /* What the next save has to write. */
    bool is_dirty;
    struct gap_queue dirty;
    struct buf dropped_ids;
};

MUST_CHECK struct gap_tracker *gap_tracker_new(size_t max_open, struct gap_listener listener);
void gap_tracker_free(struct gap_tracker *tracker);

/* Lookups. Each gives NULL if there is none. */

struct sequence *gap_find_sequence(const struct gap_tracker *tracker, const struct gtid *gtid);
/* The lowest gap that misses this number or a higher one. */
struct gap *gap_at_or_after(const struct sequence *sequence, uint64_t number);
/* Takes time in proportion to the number of gaps. */
struct gap *gap_find_id(const struct gap_tracker *tracker, uint64_t id);
struct gap *gap_oldest_open(const struct gap_tracker *tracker);
/* The index of the first sequence that does not sort before the GTID's. */
size_t gap_sequence_index(const struct gap_tracker *tracker, const struct gtid *gtid);

static inline size_t gap_open_count(const struct gap_tracker *tracker)
{
    return tracker->counts[GAP_YOUNG] + tracker->counts[GAP_OPEN];
}

static inline bool gap_is_filled(const struct gap *gap)
{
    return gap->state == GAP_FILLED || gap->state == GAP_BRIEF;
}

/* An expired gap whose numbers no transaction ever had. It needs no look and raises no alert. */
static inline bool gap_is_explained(const struct gap *gap)
{
    return gap->state == GAP_EXPIRED && gap->note == GAP_NOTE_GALERA;
}

static inline size_t gap_unexplained_expired_count(const struct gap_tracker *tracker)
{
    return tracker->counts[GAP_EXPIRED] - tracker->expired_notes[GAP_NOTE_GALERA];
}

/* Whether a limit has kept a gap from being recorded, since the findings were last reset. */
bool gap_tracking_is_incomplete(const struct gap_tracker *tracker);

/* Feeding */

/* Finds or creates the GTID's sequence. NULL if there are too many. */
struct sequence *gap_sequence(struct gap_tracker *tracker, const struct gtid *gtid);

/*
 * Takes a transaction. `may_be_known` says that an earlier timeline may have had it, so that it is
 * no finding if it comes again.
 */
void gap_arrive(struct gap_tracker *tracker, struct sequence *sequence, const struct gtid *gtid,
                bool may_be_known, int64_t now_ms);
/* MySQL: goes on to the set's highest numbers, with a gap for each range that it lacks. */
void gap_advance_to(struct gap_tracker *tracker, const struct gtid_set *set, int64_t now_ms);
/* MySQL: fills gaps with what the set holds. */
void gap_fill_from(struct gap_tracker *tracker, const struct gtid_set *set, int64_t now_ms);
/* MariaDB: goes on after this number, without a gap for what lies before it. */
void gap_skip_to(struct gap_tracker *tracker, struct sequence *sequence, uint64_t number);
/* Forgets the numbers and gaps of the sequence above this number. */
void gap_rewind(struct gap_tracker *tracker, struct sequence *sequence, uint64_t number);
/* MariaDB: the domain was deleted, so a lower number begins it anew. */
void gap_retire(struct sequence *sequence);
/* Turns the sequence's gaps, now and later, into findings. */
void gap_mark_group(struct gap_tracker *tracker, struct sequence *sequence, int64_t now_ms);
/* Marks the gaps that are there at a switch of primary, or takes the mark away. */
void gap_mark_inherited(struct gap_tracker *tracker, bool is_inherited);

void gap_add_finding(struct gap_tracker *tracker, struct sequence *sequence, enum finding_kind kind,
                     const struct gtid *gtid, int64_t now_ms);
void gap_reset_findings(struct gap_tracker *tracker);

/* Settling */

/* Young gaps that were detected at or before this time become open. */
void gap_mature(struct gap_tracker *tracker, int64_t detected_by_ms);

/* Gives a gap's note. OWNED and ON_ITS_WAY keep it open. */
typedef enum gap_note gap_judge_fn(void *arg, const struct gap *gap);
/* Expires the gaps that were detected at or before that time. */
void gap_expire_due(struct gap_tracker *tracker, int64_t detected_by_ms, gap_judge_fn *judge,
                    void *arg, int64_t now_ms);
/* Whether some expired gap has a note that a later answer of the primary may replace. */
bool gap_has_provisional_notes(const struct gap_tracker *tracker);
/* Has `judge` give each of those gaps its note again. */
void gap_judge_again(struct gap_tracker *tracker, gap_judge_fn *judge, void *arg);

/* For a young or open gap. Pointers to other gaps do not survive it. */
void gap_expire(struct gap_tracker *tracker, struct gap *gap, enum gap_note note, int64_t now_ms);
/* As gap_expire, for an open or expired gap that a Galera node has left. */
void gap_explain(struct gap_tracker *tracker, struct gap *gap, int64_t now_ms);
void gap_delete(struct gap_tracker *tracker, struct gap *gap);

/* For gap_record.c: adds a copy of a saved gap. Gaps come in the order of their queue. */
void gap_restore(struct gap_tracker *tracker, const struct gap *saved);
/* After the last gap_restore. False if gaps overlap, or lie above their sequence's `highest`. */
MUST_CHECK bool gap_finish_restore(struct gap_tracker *tracker);
