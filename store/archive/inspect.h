/* What tools check of an archive, also beside its running writer. Both functions block. */
#pragma once

#include "config/config.h"

struct inspection_totals {
    uint64_t files, objects, log_bytes, stored_bytes;
    uint64_t damages;
};

/*
 * Tries the credentials and the keys, and unless `read_only` is set, conditional writes. It reads
 * the manifest and the ends of two objects, and changes no object but one of its own.
 */
MUST_CHECK bool archive_try(const struct archive_config *config, struct inspection_totals *totals,
                            struct error *err);

struct inspection_listener {
    void (*damage)(void *arg, const char *message);
    void (*progress)(void *arg, uint64_t done, uint64_t total);
    void *arg;
};
/* Reads every object back. False if the store fails, which says nothing about damage. */
MUST_CHECK bool archive_verify(const struct archive_config *config,
                               struct inspection_listener listener,
                               struct inspection_totals *totals, struct error *err);
