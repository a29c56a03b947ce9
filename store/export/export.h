/*
 * Writes a range of the stored history as binlog files, for point-in-time recovery with stock
 * tools. Timelines overlap, so it keeps the first copy of each transaction, and it leaves out what
 * a forced switch has lost. A range that is not all there is an error, never a shorter export.
 * It changes nothing in the data folder, works beside a running relay, and blocks.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>

struct storage;

struct export_request {
    const char *data_dir, *folder;
    const struct storage *archive; /* NULL, or how to read the files that are only there */
    const char *from;              /* the GTID position of the backup: what is left out */
    const char *to;   /* NULL, or it ends with the transaction that completes this position */
    const char *skip; /* NULL, or transactions to leave out, which must all be in the range */
    int64_t until;    /* it ends before the first transaction of this time or later */
    void (*progress)(void *arg, uint64_t done, uint64_t total);
    void *arg;
};
#define EXPORT_FOREVER INT64_MAX

struct export_result {
    uint32_t files;
    uint64_t transactions, skipped;
    uint32_t last_time; /* of the last of them */
    bool met_until;
    char *position; /* of a server that has applied them; the caller frees it */
};

MUST_CHECK bool export_range(const struct export_request *request, struct export_result *result,
                             struct error *err);
