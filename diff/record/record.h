/*
 * What is known of each diff, and its durable form.
 *
 * A table's counts, its last key and its details change together, once for each chunk, and are
 * saved in one commit. So whatever a restart finds is the outcome of a whole number of chunks.
 */
#pragma once

#include "diff/record/omissions.h"
#include "diff/record/options.h"
#include "store/state/state.h"

#include <sys/queue.h>

enum diff_state { DIFF_PENDING, DIFF_STARTED, DIFF_STOPPED, DIFF_COMPLETED, DIFF_ERROR };
#define DIFF_STATE_COUNT 5
const char *diff_state_name(enum diff_state state);

enum verdict {
    VERDICT_MATCHING,
    VERDICT_MISMATCHED,
    VERDICT_EXTRA_SOURCE,
    VERDICT_EXTRA_TARGET,
    VERDICT_UNVERIFIED,
    VERDICT_COUNT,
};
const char *verdict_name(enum verdict verdict);

/*
 * What is saved about single rows. Details are numbered from 0 for each table and kind, and kept
 * only on disk. The kinds' numbers are saved too, so a new kind goes at the end.
 */
enum detail {
    DETAIL_SAMPLE, /* JSON */
    /* One statement each, from version 0.1.0, whose scripts did not check the rows. */
    DETAIL_UNGUARDED_DELETE,
    DETAIL_UNGUARDED_WRITE,
    /* Blocks of findings, as report/finding.h encodes them. */
    DETAIL_KEYS,         /* of every row that differs or is unverified */
    DETAIL_ROWS,         /* with their values, until the script has been made from them */
    DETAIL_PUT_OFF_KEYS, /* of rows that REPAIR DIFF has put off to a later pass */
    /* Blocks of statements, each with a NUL: the sections of a table's script, in their order. */
    DETAIL_OPENING,
    DETAIL_DELETES,
    DETAIL_MOVES, /* of rows that change a unique value */
    DETAIL_WRITES,
    DETAIL_COUNT,
};

/* Why a row that differs is left as it is. The numbers are saved. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_NOT_KEPT,
    OBSTACLE_TRIGGER,
    OBSTACLE_GENERATED,
    OBSTACLE_TYPED_JSON,
    OBSTACLE_DOES_NOT_FIT,
    OBSTACLE_TOO_LONG,
    OBSTACLE_CHANGED,
    OBSTACLE_PAIRED,
    OBSTACLE_SEQUENCE,
    OBSTACLE_UNSEEN_COLUMNS,
    OBSTACLE_UNSEEN_TRIGGERS,
    OBSTACLE_CONFLICT,
    OBSTACLE_UNDECIDED,
    OBSTACLE_FAULT,
    OBSTACLE_LOST,
    OBSTACLE_COUNT,
};
/* Such as "2 rows: a trigger would fire ...; 1 row: ...", or "". The caller frees it. */
MUST_CHECK char *obstacles_describe(const uint64_t rows[OBSTACLE_COUNT]);
uint64_t obstacles_sum(const uint64_t rows[OBSTACLE_COUNT]);

struct diff_counts {
    uint64_t rows[VERDICT_COUNT];
    uint64_t samples[VERDICT_COUNT];
    uint64_t details[DETAIL_COUNT];
    uint64_t sample_bytes, script_bytes;
    uint64_t unkept_rows;    /* that differ, and whose values were not kept for the script */
    uint64_t unguarded_rows; /* that version 0.1.0 found different, and kept no keys of */
};
uint64_t diff_rows_compared(const struct diff_counts *counts);
uint64_t diff_rows_differing(const struct diff_counts *counts);
/* Those that differ or are unverified. */
uint64_t diff_rows_listed(const struct diff_counts *counts);

/* A table's part of the repair script, which is made once the table has been compared. */
struct table_script {
    bool is_made;
    bool may_be_refused;           /* by a constraint that only the target has */
    bool has_unseen_triggers;      /* the diff's account could not look for them */
    uint64_t left[OBSTACLE_COUNT]; /* rows without a statement, besides `unkept_rows` */
};

/* A place among the findings in a table's details. */
struct finding_place {
    uint64_t block, offset;
};

/* How far REPAIR DIFF has come in a table. It is saved after each batch. */
struct table_repair {
    uint64_t pass; /* 0 reads DETAIL_KEYS, and the later ones DETAIL_PUT_OFF_KEYS */
    struct finding_place next;
    uint64_t end_block;    /* of a later pass */
    uint64_t settled_rows; /* repaired, left, or found equal by now */
    uint64_t repaired_rows;
    uint64_t left[OBSTACLE_COUNT];
    bool has_advanced, is_last_pass; /* this pass */
    bool has_left_missing_row, is_finished;
};

struct diff_table {
    uint32_t number; /* under which it and its details are saved */
    char *database, *name;
    uint64_t estimate; /* of its rows */
    enum diff_state state;
    char *error;           /* or NULL */
    bool differs_in_shape; /* it is missing on one side, or has other columns there */
    bool is_cut_short;     /* by the row limit, or by the watch's limit on findings */
    int64_t updated_at;    /* seconds since 1970, as are a job's times; 0 for never */

    uint64_t fingerprint; /* of the definition that the rest belongs to */
    struct buf last_key;  /* as chunk.h encodes it; empty before the first chunk */
    bool finds_by_bytes;  /* as in its shape, so that a repair finds rows as the diff did */
    struct diff_counts counts;
    struct buf borders; /* the keys that ended its recent chunks, for diff/compare/audit.c */
    struct omissions omissions;
    struct table_script script;
    struct table_repair repair;
};

#define DIFF_LOG_MAX 100

struct diff_event {
    int64_t time;
    char *text;
};

struct diff_job {
    uint64_t id;
    struct address target;
    struct diff_options options;
    bool is_scheduled;
    /* It never runs. The watch has completed it, and replaces its tables as their rows change. */
    bool is_from_watch;

    enum diff_state state;
    char *error; /* or NULL; while it is started, the fault that is being retried */
    int64_t created_at, started_at, ended_at;
    int64_t first_created_at; /* of the target's first diff, which may be gone by now */
    /* REPAIR DIFF leaves `state` and `error` alone, since verdicts and metrics rest on them. */
    struct {
        bool is_asked;
        enum diff_state state;
        char *error;
    } repair;
    struct diff_table *tables; /* none until they have been listed */
    size_t table_count;
    struct omissions omissions; /* whole tables; each table has its own for columns and rows */
    struct diff_event log[DIFF_LOG_MAX]; /* the newest, oldest first */
    size_t log_count;

    /* Not saved. */
    bool is_scratch;            /* the watch's own, for its work; no record of it is saved */
    uint64_t revision;          /* counts the tables that the watch has replaced */
    struct diff_runner *runner; /* while it is started */
    char waits_for[400];        /* why it pauses, or "" */
    bool has_connected;         /* to both sides, ever */
    uint64_t run_began_ms, rows_before_run;
    uint64_t repaired_since_start; /* of the relay */
    /* While it runs: where findings go that outgrow memory, and the commits that carry them. */
    struct state *spill_to;
    struct jobs spills;
    TAILQ_ENTRY(diff_job) link;
};
TAILQ_HEAD(diff_jobs, diff_job);

/* Whether its repair has been asked for and has not completed. */
bool diff_job_is_repairing(const struct diff_job *job);
/* Those of the repair while it is repairing, and otherwise those of the comparison. */
enum diff_state diff_job_state(const struct diff_job *job);
const char *diff_job_error(const struct diff_job *job);
void diff_job_set_state(struct diff_job *job, enum diff_state state);
void diff_job_set_error(struct diff_job *job, const char *text);
/* Pending or started, by diff_job_state. */
bool diff_job_is_unfinished(const struct diff_job *job);
/* Completed or in error, so that no run of its job reads it again. */
bool diff_table_is_finished(const struct diff_table *table);
bool diff_table_differs(const struct diff_table *table);
/* Whether it differs, or has rows that may. */
bool diff_table_has_findings(const struct diff_table *table);
/* Compared to its end, with a verdict on every row. */
bool diff_table_is_verified(const struct diff_table *table);

/* Whether it compares only the rows that the log has changed. */
bool diff_job_is_partial(const struct diff_job *job);
/* NULL if the job has no such table. */
struct diff_table *diff_job_find_table(const struct diff_job *job, const struct diff_table *named);

void diff_job_free(struct diff_job *job);
void diff_table_free(struct diff_table *table);
/* The order of a job's tables, for qsort and bsearch. */
int diff_compare_tables(const void *left, const void *right);
/* Replaces an error's text with a copy, or with NULL. */
void diff_set_error(char **error, const char *text);
/* Adds to the job's log and to the relay's. */
void diff_log_at(enum log_level level, struct diff_job *job, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define diff_log(...) diff_log_at(LOG_LEVEL_INFO, __VA_ARGS__)
#define diff_warn(...) diff_log_at(LOG_LEVEL_WARNING, __VA_ARGS__)

struct diff_summary {
    struct diff_counts counts;
    size_t misshapen_tables; /* those that differ in shape */
    size_t failed_tables;    /* those in error that do not differ in shape */
    uint64_t omitted[OMITTED_KIND_COUNT];
    uint64_t repaired_rows, unrepaired_rows; /* by REPAIR DIFF */
    bool has_mismatch;
    bool is_verified; /* completed, with a verdict on every row, and nothing unseen */
    double percentage;
    int64_t eta; /* seconds since 1970, or 0 */
};
struct diff_summary diff_summarise(const struct diff_job *job);

/* The durable form, in saved.c. These add to a batch. */
void diff_put_job(struct state_batch *batch, const struct diff_job *job);
void diff_put_table(struct state_batch *batch, const struct diff_job *job,
                    const struct diff_table *table);
void diff_put_next_id(struct state_batch *batch, uint64_t id);
void diff_erase_job(struct state_batch *batch, const struct diff_job *job);
void diff_erase_table(struct state_batch *batch, const struct diff_job *job,
                      const struct diff_table *table);
void diff_erase_details(struct state_batch *batch, const struct diff_job *job,
                        const struct diff_table *table);
void diff_erase_details_of_kind(struct state_batch *batch, const struct diff_job *job,
                                const struct diff_table *table, enum detail kind);

struct detail_id {
    uint64_t job;
    uint32_t table;
    enum detail kind;
    uint64_t number;
};
void diff_put_detail(struct state_batch *batch, struct detail_id id, const void *bytes,
                     size_t size);
/* Replaces the buffer's content. False if its commit has failed or is still under way. */
MUST_CHECK bool diff_get_detail(struct state *state, struct detail_id id, struct buf *value);

/* Oldest first. A job that cannot be read is logged and left out. Returns the next id. */
uint64_t diff_load_jobs(struct state *state, struct diff_jobs *jobs);
