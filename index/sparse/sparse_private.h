/* What the parts of the sparse index share. */
#pragma once

#include "index/sparse/sparse_tree.h"
#include "store/scan.h"

/* How far one file is indexed. It is covered from its header on, with no hole. */
struct coverage {
    struct binlog_file *file;
    uint64_t end;            /* while there is no tree */
    struct tree *tree;       /* while the file is being indexed */
    struct summary *summary; /* of what is covered */
    uint64_t uncovered;      /* as last added to the index's total */
    bool is_complete;        /* the file is finished and covered, and its group has its summary */
    bool is_stuck;           /* the indexer cannot read on, and leaves the file alone for a while */
};

/* GROUP_FILES files that follow each other. Its summary may include files that have been purged. */
#define GROUP_FILES 64
struct file_group {
    struct summary *summary; /* NULL until a file is complete */
    size_t settled;          /* how many of its files are complete or purged */
};

struct sparse {
    struct event_base *loop;
    struct store *store;
    struct lanes lanes;
    struct store_observer observer;
    uint64_t span_size;
    struct records *records;

    struct coverage *files; /* in log order, one for each stored file */
    size_t file_count;
    struct file_group *groups;
    size_t group_count;
    size_t purged_in_group; /* files[i] is in group (purged_in_group + i) / GROUP_FILES */
    struct sliding file_memory, group_memory;
    uint64_t uncovered_bytes;
    size_t stuck_count;
    size_t work_below; /* the indexer has nothing to read in the files from this index on */

    struct scan *scan;                   /* while the indexer is reading a slice, or NULL */
    const struct binlog_file *scan_file; /* the file of that slice, or NULL */
    /* What has been appended since that slice began. With it the indexer catches up with a file
     * that never stops growing. */
    struct txn_list arrivals;
    struct event *wake, *retry;
    struct error trouble; /* of the file that got stuck last */

    uint64_t lookups, fallback_scans;
};

/* The coverage of all files, in sparse_coverage.c */

/* NULL for a purged file. */
struct coverage *coverage_of(const struct sparse *index, const struct binlog_file *file);
void coverage_add(struct sparse *index, struct binlog_file *file);
void coverage_add_oldest(struct sparse *index, struct binlog_file *file);
void coverage_remove_oldest(struct sparse *index);
/* Forgets what is covered of one file that is not complete, or of all files. */
void coverage_clear(struct coverage *coverage);
void coverage_clear_all(struct sparse *index);
/* Brings the totals up to date, after any change of a coverage or of its file's size. */
void coverage_recount(struct sparse *index, struct coverage *coverage);

static inline uint64_t coverage_end(const struct coverage *coverage)
{
    return coverage->tree ? tree_end(coverage->tree) : coverage->end;
}

/* Logs the cause and rebuilds. */
void sparse_rebuild_because(struct sparse *index, const struct binlog_file *file,
                            const struct error *cause);

/* The indexer: it follows the newest file, and reads whatever is not covered, newest file first. */

void indexer_start(struct sparse *index);
void indexer_stop(struct sparse *index);
/* Starts a slice in the next turn, if there is work and none is being read. */
void indexer_wake(struct sparse *index);
/* Discards the slice being read, if it is of this file. NULL stands for any. */
void indexer_forget(struct sparse *index, const struct binlog_file *file);
void indexer_take(struct sparse *index, struct coverage *coverage, const struct txn *txns,
                  size_t count);
/* Seals the file's tree, if that covers all that the file will ever hold. */
void indexer_finish_file(struct sparse *index, struct coverage *coverage);
/* Sets the coverage from the records: a finished file's end, or else a tree to go on with. */
MUST_CHECK bool indexer_resume(struct sparse *index, struct coverage *coverage, struct error *err);
