/*
 * Writes what reverses chosen transactions, newest first, for the stock client. Before the first
 * statement it says all that may keep the result from being exact. It changes nothing, works beside
 * a running relay, and blocks.
 */
#pragma once

#include "common/client/sql_client.h"
#include "common/scratch.h"
#include "config/config.h"

#include <stdio.h>

struct storage;

enum undo_format { UNDO_AS_SQL, UNDO_AS_BINLOG };

struct undo_request {
    const char *data_dir;
    const struct storage *archive; /* NULL, or how to read the files that are only there */
    struct scratch_disk disk;
    const struct sql_login *login; /* for the primary's catalogue, or NULL */
    const char *gtids;
    struct texts tables; /* patterns; without any, all tables */
    enum undo_format format;
    FILE *out;
    void (*warn)(void *arg, const char *message);
    void *arg;
};

struct undo_result {
    uint64_t transactions, rows; /* that the script reverses */
    bool is_complete;
};

/* After a failure the output, if there is any, lacks its COMMIT. */
MUST_CHECK bool undo_write(const struct undo_request *request, struct undo_result *result,
                           struct error *err);
