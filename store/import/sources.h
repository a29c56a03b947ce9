/* The binlogs that the paths given to `binrelay import` name. It blocks. */
#pragma once

#include "binlog/event.h"

struct import_source {
    char *path;
    char name[BINLOG_NAME_MAX + 1]; /* as the server had it */
    uint32_t number;
    uint64_t size;
};

/* A zeroed one is empty. */
struct import_sources {
    struct import_source *items;
    size_t count, capacity;
};

/* Takes a binlog, or a folder of them, in which other files are passed over. */
MUST_CHECK bool import_sources_add(struct import_sources *sources, const char *path,
                                   struct error *err);
/* Puts the newest first. Fails if there is none, or if two have one name. */
MUST_CHECK bool import_sources_sort(struct import_sources *sources, struct error *err);
void import_sources_free(struct import_sources *sources);
