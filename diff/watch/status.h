/* What the watch on one replica has to say. */
#pragma once

#include "binlog/gtid/gtid.h"
#include "common/address.h"

/* The pointers are borrowed for the call. */
struct watch_status {
    const struct address *target;
    /* The changes of all these transactions have been checked. NULL before the first round. */
    const struct gtid_set *verified;
    uint64_t lag_ms; /* for how long the oldest change that is not checked yet has waited */
    bool has_drift;  /* also true for a table that differs in shape, with no rows to count */
    uint64_t drifted_rows;
    uint64_t diff_id;  /* of the diff that shows them, or 0 */
    const char *error; /* a sentence on what holds it up or is left out, or NULL */
};

typedef void watch_status_fn(void *arg, const struct watch_status *status);
