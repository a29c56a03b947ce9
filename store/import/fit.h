/* Whether an older binlog leads up to the oldest stored one. */
#pragma once

#include "store/binlog_file.h"

/* What must be known of the file that an import goes in front of. */
struct successor {
    char name[BINLOG_NAME_MAX + 1];
    uint32_t number;
    struct binlog_header header;
};

/* Fails for the name of another server's file, and for one that would leave a hole. */
MUST_CHECK bool fit_check_name(const char *name, const struct successor *next, struct error *err);

struct fitting_file {
    struct binlog_header header; /* its opening set is to be freed whatever the result */
    uint64_t size;               /* without a transaction that a crash has left unfinished */
};
/* Verifies every event. It blocks, until it is through or another thread sets `*is_stopped`. */
MUST_CHECK bool fit_check_content(const struct binlog_handle *handle, const struct successor *next,
                                  const _Atomic bool *is_stopped, struct fitting_file *file,
                                  struct error *err);
