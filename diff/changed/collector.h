/*
 * Finds out which rows a stretch of the stored log has changed, once both sides of a link show
 * those changes. It keeps what it has learnt of the source's tables from stretch to stretch.
 */
#pragma once

#include "diff/changed/changed_set.h"
#include "diff/servers/pace.h"

/* Where one stretch ends and the next begins. */
struct log_border {
    struct log_position end;
    struct log_position resume; /* is earlier if an XA transaction was prepared but had not ended */
    struct gtid_set *gtids;     /* at `end`; may be NULL for a start */
};

/* Unless `is_complete`, the set is full. `failure` says that the log could not be read. */
typedef void collected_fn(void *arg, bool is_complete, const struct error *failure);

struct collector_plan {
    size_t key_bytes_max;
    bool pauses_when_full; /* or else it widens tables to make room */
    collected_fn *collected;
    void *arg;
};

struct change_collector;

MUST_CHECK struct change_collector *collector_new(struct link *link, struct pace *pace,
                                                  struct collector_plan plan);
/* While it reads, only together with the link and the pace. NULL is fine. */
void collector_free(struct change_collector *collector);

/* Reads up to the end of what is stored now. It takes `had`: a position to leave out, or NULL. */
void collector_read(struct change_collector *collector, const struct log_border *start,
                    struct gtid_set *had);
/* After a full set: drops its keys, and reads on. */
void collector_continue(struct change_collector *collector);

/* These two are for the time after `collected`. */
struct changed_set *collector_changes(struct change_collector *collector);
const struct log_border *collector_border(const struct change_collector *collector);

/*
 * A place in the log after which lies all that `position` lacks, also what a forced switch has
 * lost. It fails if some of that has been purged.
 */
MUST_CHECK bool log_find_after(const struct store *store, const struct gtid_set *position,
                               struct log_position *place, struct error *err);
