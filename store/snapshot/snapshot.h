/* The catalogue of a data folder as a tool sees it: read-only, also beside a running relay. */
#pragma once

#include "store/catalogue.h"

/* Fails if the folder has a state that cannot be read, unless `ignores_state`. It blocks. */
MUST_CHECK bool snapshot_load(struct catalogue *catalogue, const char *data_dir, bool ignores_state,
                              struct error *err);
/* The size of all its files. */
uint64_t snapshot_bytes(const struct catalogue *catalogue);
