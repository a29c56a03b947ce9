/*
 * The watch on one target. Only this folder includes this.
 *
 * It works in rounds, on one link, one thing at a time:
 *
 *   1. It collects what the log has changed since the last round (watch.c).
 *   2. It checks those rows by their keys. A table without usable keys becomes owed.
 *   3. For up to half of the interval it sees to the backlog (backlog.c): it compares owed tables
 *      whole, looks whether earlier findings still hold, and lets the sweep go on (sweep.c).
 *
 * Each of these is a check of one table (check.c), which keeps nothing unless the findings differ
 * from those that are shown (findings.c).
 *
 * Only the verified point is saved. It stays before the oldest change that is owed, and findings
 * are saved before it moves. So after a kill the log is read again from there, and nothing is
 * skipped.
 */
#pragma once

#include "diff/changed/collector.h"
#include "diff/compare/plan.h"
#include "diff/compare/walk.h"
#include "diff/engine.h"
#include "diff/repair/script.h"
#include "diff/watch/progress.h"
#include "diff/watch/status.h"

struct table_watch {
    struct diff_table named; /* only its names and its estimate; first, for diff_compare_tables */
    struct definition definitions[SIDE_COUNT];

    /* Rounds in which the log changed it in ways that only a whole comparison checks; or 0. */
    uint64_t owed_since;  /* the first that no pass has taken on */
    uint64_t taken_since; /* the first of those that the pass under way answers for */
    struct pass_place pass;

    bool is_shown;        /* its findings were, when it was last looked at */
    uint64_t reviewed_in; /* the round in which its findings were last looked at */
    uint64_t digest;      /* of them, then */
    /* No finding has been dropped since the start of the last finished pass, and of this one. */
    bool lists_all, pass_lists_all;
    uint64_t overflowed_at; /* how many were listed when one last found no room */

    unsigned faults; /* in a row */
    uint64_t retry_at_ms;
    char *error; /* of the last fault */
};

/* The check under way. It is zeroed between checks. */
struct table_check {
    struct table_watch *table;
    struct pass_place *place; /* or NULL */
    step_fn *done;

    struct diff_table record; /* of the walk under way */
    struct table_walk *walk;
    struct script_maker *script;
    struct found_keys found;
    uint64_t digest;
    bool has_lost_keys, has_overflowed, has_new_keys;

    struct pass_place reached; /* becomes `place` once the findings are saved */
    struct diff_job *reserved; /* NULL, or a job that nobody sees yet */
    struct log_position recorded_from;
};

enum chore { CHORE_OWED, CHORE_REVIEW, CHORE_SWEEP, CHORE_COUNT };

struct backlog {
    int64_t credit_ms;
    uint64_t began_ms; /* of the chore under way */
    unsigned turn;
    bool is_done[CHORE_COUNT]; /* for this round */
    size_t next_owed, next_reviewed;
    step_fn *done;
};

struct watch {
    const struct diff_host *host;
    struct diff_engine *engine;
    struct diff_job *job; /* a scratch job: the target, the options, and why it waits or fails */
    struct event *timer;

    struct table_watch *tables; /* sorted by name */
    size_t table_count;
    char *caveat; /* NULL, or what the list of tables leaves to be desired */

    /* verified <= next_verified <= read. The second waits for what was owed in its round. */
    struct watch_progress progress;
    struct watch_point next_verified, read;
    bool is_unsaved, is_behind;
    uint64_t round, round_began_ms, backoff_ms;
    int64_t read_began_at_ms;
    struct backlog backlog;

    /* One connection: all of it ends together. */
    struct link *link;
    struct pace *pace;
    struct change_collector *collector;
    struct diff_plan *plan;
    uint64_t connected_ms;
    bool has_listed, is_log_read;
    const char *logged_why; /* the last reason to compare all tables that has been logged */
    size_t next_table;
    struct table_check check;
};

/* watch.c */
MUST_CHECK struct watch *watch_new(const struct diff_host *host, struct diff_engine *engine,
                                   const struct address *target,
                                   const struct diff_options *options);
void watch_free(struct watch *watch);
const struct watch_config *watch_config(const struct watch *watch);

/* status.c */
void watch_report(const struct watch *watch, watch_status_fn *visit, void *arg);
/* Logs that the watch has fallen behind, or has caught up. */
void watch_log_lag(struct watch *watch);

/* tables.c */
/* Takes the tables that a plan has given to the job, and keeps what is known of each. */
void tables_take_plan(struct watch *watch);
void tables_free(struct watch *watch);
/* NULL if it is not watched. */
struct table_watch *tables_find(const struct watch *watch, const struct diff_table *named);
void table_owe(struct watch *watch, struct table_watch *table);
/* It may have findings that are not listed, until a pass that begins after this has ended. */
void table_note_unlisted(struct table_watch *table);
/* The first round whose changes to it are not checked yet, or 0. */
uint64_t table_oldest_debt(const struct table_watch *table);
void table_note_fault(struct watch *watch, struct table_watch *table, const char *why);
/* One that is failing gets only whole passes, after a pause, so that it holds up no other. */
bool table_is_failing(const struct table_watch *table);

/* check.c. `done` is called from a later turn, with the watch. */
void check_changed_rows(struct watch *watch, struct table_watch *table,
                        const struct logged_keys *keys, step_fn *done);
/* Moves `place` on, and leaves it zeroed at the table's end. The limits are as in walk_plan. */
void check_slice(struct watch *watch, struct table_watch *table, struct pass_place *place,
                 uint64_t most_rows, uint64_t until_ms, step_fn *done);
/* Looks whether the findings that are shown for the table still hold. */
void check_findings(struct watch *watch, struct table_watch *table, step_fn *done);
/* Together with the link. */
void check_abandon(struct watch *watch);

/* findings.c */
/* These two give NULL if nothing is shown. Keep neither across turns of the loop. */
struct diff_job *findings_job(const struct watch *watch);
const struct diff_table *findings_of(const struct watch *watch, const struct table_watch *table);
/* Whether so many are listed that more would find no room. Such a table waits for a repair. */
bool findings_are_full(const struct watch *watch, const struct table_watch *table);
/* Readies the scratch job to save details, and gives the table number to save them under. */
uint32_t findings_begin(struct watch *watch);
/* Shows the record, which it takes, in place of the table's last one. It may fail the link. */
MUST_CHECK bool findings_show(struct watch *watch, struct diff_table *record);
/* Erases what has been saved for a record that is not shown. */
void findings_discard(struct watch *watch, const struct diff_table *record);
/* Clears the findings of tables no longer watched, and owes tables whose diff has been deleted. */
void findings_reconcile(struct watch *watch);

/* backlog.c. `done` may be called from inside. */
void backlog_run(struct watch *watch, step_fn *done);

/* For the end of a chore. Its argument is the watch. */
void backlog_go_on(void *arg);

/* sweep.c. False if no slice is due. */
bool sweep_start_slice(struct watch *watch, uint64_t until_ms);
