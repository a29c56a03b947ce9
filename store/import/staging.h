/*
 * The folder in which `binrelay import` hands files to the relay, which may not be allowed to read
 * them where they are. It is for a tool, and blocks.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>
#include <sys/types.h>

/* The caller frees it. */
MUST_CHECK char *staging_folder_of(const char *data_dir);

struct staging {
    char *folder;
    int lock; /* keeps a second import out; -1 until it is held */
    uid_t owner;
    gid_t group;
    uint64_t reserve; /* the free space that no copy may take */
};

/* It is to be closed in any case. */
MUST_CHECK bool staging_open(struct staging *staging, const char *data_dir, uint64_t min_free,
                             struct error *err);
/* Removes the folder, with any file that the relay has not taken. */
void staging_close(struct staging *staging);

/* The length of a file's name without ".gz" or ".zst". */
size_t staging_name_length(const char *name);

struct staged_copy {
    const char *source, *name;
    /* Is told how many bytes of the source have been read. */
    void (*progress)(void *arg, uint64_t bytes);
    void *arg;
    uint64_t size; /* of the copy */
};
/* Copies the source into the folder, and decompresses it if its own name says so. */
MUST_CHECK bool staging_put(const struct staging *staging, struct staged_copy *copy,
                            struct error *err);
