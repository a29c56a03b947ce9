/* Works each index record out again from the log, without the tree, and compares the two. */
#include "index/verify/verify_index.h"

#include "common/mem.h"
#include "index/sparse/sparse_saved.h"

#include <inttypes.h>

/* A record whose stretch is being read. */
struct open_record {
    struct buf value;
    uint64_t end;
    struct node expected;
    struct gtid_set *gtids; /* what expected.span.gtids points to */
};

struct index_check {
    const struct binlog_file *file;
    struct saved_search search;
    uint64_t next_start; /* of the records that have not begun; 0 at first, UINT64_MAX at last */

    struct open_record *records;
    size_t count, capacity;
    uint64_t confirmed;
};

struct index_check *index_check_new(struct lmdb *db, const struct binlog_file *file)
{
    struct index_check *check = xmalloc(sizeof *check);
    *check = (struct index_check){.file = file, .search = saved_search_in(db, file)};
    return check;
}

static void drop_record(struct index_check *check, size_t at)
{
    buf_free(&check->records[at].value);
    gtid_set_free(check->records[at].gtids);
    check->records[at] = check->records[--check->count];
}

void index_check_free(struct index_check *check)
{
    if (!check)
        return;
    while (check->count)
        drop_record(check, 0);
    saved_search_end(&check->search);
    free(check->records);
    free(check);
}

static bool fail_record(const struct index_check *check, uint64_t start, struct error *err)
{
    return fail(err, "its record for %s at offset %" PRIu64 " does not match the log",
                check->file->label, start);
}

static void begin_record(struct index_check *check, const struct node *saved)
{
    check->records =
        array_grow(check->records, &check->capacity, check->count + 1, sizeof *check->records);
    struct open_record *record = &check->records[check->count++];
    *record = (struct open_record){.end = saved->span.end,
                                   .gtids = gtid_set_new(check->file->header.flavour)};
    node_encode(saved, &record->value);
    record->expected = (struct node){.span = {.start = saved->span.start, .gtids = record->gtids},
                                     .is_partial = saved->is_partial};
}

static bool find(struct index_check *check, uint64_t start, unsigned level, struct node *node,
                 struct error *err)
{
    enum find_status status = saved_find(&check->search, start, level, node, err);
    if (status == FIND_NONE)
        node->span.start = UINT64_MAX;
    return status != FIND_FAILED || fail_wrap(err, "for %s", check->file->label);
}

/* Begins all records that start at `start`, and finds where the next does. */
static bool begin_records(struct index_check *check, uint64_t start, struct error *err)
{
    struct node node;
    for (unsigned above = NODE_LEVELS; above > 0; above = node.level) {
        if (!find(check, start, above - 1, &node, err))
            return false;
        if (node.span.start != start)
            break;
        begin_record(check, &node);
    }
    if (!find(check, start + 1, NODE_LEVELS - 1, &node, err))
        return false;
    check->next_start = node.span.start;
    return true;
}

static bool matches_log(const struct open_record *record)
{
    struct buf value = {0};
    node_encode(&record->expected, &value);
    bool is_same =
        value.len == record->value.len && memcmp(value.data, record->value.data, value.len) == 0;
    buf_free(&value);
    return is_same;
}

bool index_check_txn(struct index_check *check, const struct txn *txn, struct error *err)
{
    if (check->next_start == 0 && !begin_records(check, 0, err))
        return false;
    if (check->next_start == txn->start && !begin_records(check, txn->start, err))
        return false;
    if (check->next_start < txn->end)
        return fail_record(check, check->next_start, err);

    for (size_t i = check->count; i-- > 0;) {
        struct open_record *record = &check->records[i];
        node_add_txns(&record->expected, record->gtids, txn, 1);
        if (txn->end < record->end)
            continue;
        if (!matches_log(record))
            return fail_record(check, record->expected.span.start, err);
        check->confirmed++;
        drop_record(check, i);
    }
    return true;
}

bool index_check_end(struct index_check *check, struct error *err)
{
    if (check->next_start == 0 && !begin_records(check, 0, err))
        return false;
    uint64_t start = check->count ? check->records[0].expected.span.start : check->next_start;
    return start == UINT64_MAX || fail_record(check, start, err);
}

uint64_t index_check_count(const struct index_check *check)
{
    return check->confirmed;
}
