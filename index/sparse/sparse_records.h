/*
 * Where the index's nodes are kept: the newest in memory, the rest in LMDB, and one search over
 * both. Nodes move to LMDB in batches on the background lane, and only once the log that they
 * describe is durable, so no crash leaves a record of bytes that are gone.
 */
#pragma once

#include "index/sparse/sparse_saved.h"

struct records;

struct records_owner {
    void (*has_room)(void *arg);
    /* LMDB turned out to be damaged. The owner calls records_reset. */
    void (*is_damaged)(void *arg, const struct error *cause);
    void *arg;
};

/* Starts empty if what is in the folder is damaged, or was built with another span. It blocks. */
MUST_CHECK struct records *records_open(struct event_base *loop, const char *folder,
                                        const struct store *store, struct lane *lane,
                                        uint64_t span_size, struct records_owner owner);
/* Blocks until what is durable has been saved. */
void records_close(struct records *records);

void records_add(struct records *records, const struct binlog_file *file, const struct node *node);
/* The indexer adds nothing while this is true, which bounds the memory. */
bool records_are_full(const struct records *records);
/* Starts a batch if enough has gathered. With `all`, also for whatever little has. */
void records_save(struct records *records, bool all);

/* Forgets every record. */
void records_reset(struct records *records, uint64_t span_size);
void records_forget_file(struct records *records, const struct binlog_file *file);
/* Forgets what lies past the end of a file that was cut back. None of that was durable. */
void records_trim_file(struct records *records, const struct binlog_file *file);

struct records_usage {
    uint64_t count, bytes;
    const char *trouble; /* why nothing can be saved, or NULL */
};
struct records_usage records_usage(const struct records *records);

/* Searches in one file, within one turn of the loop. */
struct records_search {
    struct records *records;
    struct saved_search saved;
};
struct records_search records_search_in(struct records *records, const struct binlog_file *file);
void records_search_end(struct records_search *search);

/* As saved_find, but also in memory. */
MUST_CHECK enum find_status records_find(struct records_search *search, uint64_t start,
                                         unsigned level, struct node *node, struct error *err);
