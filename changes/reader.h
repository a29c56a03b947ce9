/*
 * Reads a stored binlog as transactions, statements and the rows of tables. It blocks, and takes
 * one event at a time, so that a caller can stop anywhere.
 */
#pragma once

#include "changes/filter.h"
#include "store/events/event_stream.h"

/* One form in which a table has been logged. */
struct mapped_table {
    struct reader map; /* the TABLE_MAP event's body after the table id */
    char *full_name;   /* db.table */
    struct row_table *logged;
    bool is_wanted; /* by the filter */

    /* For the caller that names its columns, as naming.c does. The reader frees them. */
    bool was_named;
    struct row_table *defined;         /* or NULL */
    struct log_position defined_after; /* the last DDL on it */
    char *why_undefined;

    void *note; /* the caller's */
};

enum change_item {
    ITEM_NOTHING,
    ITEM_BEGIN,      /* of a transaction that the filter wants */
    ITEM_QUERY,      /* `query` and `query_kind` */
    ITEM_ANNOTATION, /* `query.text` is the statement that has made the next rows */
    ITEM_ROWS,       /* `table`; event_stream_rows gives them */
    ITEM_XA_PREPARE, /* the transaction waits for an XA COMMIT */
    ITEM_UNKNOWN,    /* an event that may change data, and that this release cannot read */
};

struct read_txn {
    struct gtid gtid;
    struct log_position start;
    uint32_t time, server_id;
    uint32_t thread_id; /* 0 unless the log has said it by now */
};

struct table_slot {
    uint64_t id;
    struct mapped_table *table;
};

struct change_reader {
    enum change_item item;
    bool ends_txn; /* with this item */
    struct read_txn txn;
    struct logged_query query;
    enum query_kind query_kind;
    struct mapped_table *table; /* valid to the end of the transaction, or with keeps_tables */

    struct event_stream stream;
    const struct change_filter *filter;
    const struct binlog_file *file;
    enum flavour flavour;
    bool keeps_tables;
    void *tables; /* a tsearch tree */
    size_t table_bytes;
    struct mapped_table *last_mapped;
    struct table_slot *slots; /* of the present statement */
    size_t slot_count, slot_capacity;
};

struct change_reader change_reader_new(const struct change_filter *filter,
                                       struct scratch_disk disk);
void change_reader_free(struct change_reader *reader);
/* As event_stream_seek. */
void change_reader_seek(struct change_reader *reader, const struct binlog_handle *handle,
                        uint64_t from, uint64_t to);
MUST_CHECK enum log_status change_reader_next(struct change_reader *reader, struct error *err);

/* The part of an XA statement that is the same in each statement of one XA transaction. */
struct reader change_reader_xid(const struct change_reader *reader);

static inline struct gtid_text change_reader_gtid(const struct change_reader *reader)
{
    return gtid_format(reader->flavour, &reader->txn.gtid);
}
