/* Rows in a temporary file, which are written in the log's order and read back in the other. */
#pragma once

#include "binlog/gtid/gtid.h"
#include "common/scratch.h"

/* What follows the rows of a transaction, as a record of this kind. */
#define SPOOLED_TXN UINT32_MAX
struct spooled_txn {
    struct gtid gtid;
    uint32_t time;
    uint64_t number; /* among all transactions since the first chosen one */
};

/* Start it as {disk, .fd = -1}. */
struct row_spool {
    struct scratch_disk disk;
    int fd;
    struct buf pending;
    uint64_t written, room_until;
    const uint8_t *mapped;
};

MUST_CHECK bool row_spool_put(struct row_spool *spool, uint32_t kind, const void *bytes,
                              size_t size, struct error *err);
static inline uint64_t row_spool_size(const struct row_spool *spool)
{
    return spool->written + spool->pending.len;
}
/* Forgets the records after an earlier size. */
void row_spool_cut(struct row_spool *spool, uint64_t size);

/* After the last record: gives all of them, until the spool is freed. */
MUST_CHECK bool row_spool_read(struct row_spool *spool, struct reader *records, struct error *err);
/* Takes the last record off, while there are any, and returns its kind. */
uint32_t row_spool_take_last(struct reader *records, struct reader *record);
void row_spool_free(struct row_spool *spool);
