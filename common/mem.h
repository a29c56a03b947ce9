/*
 * Allocation that cannot fail. Every size from outside is bounded before it gets here, so running
 * out of memory is no input error: the process ends, and recovery is the same as after a kill.
 */
#pragma once

#include "common/compiler.h"

#include <stdlib.h>

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xcalloc(size_t count, size_t size);
ALLOCATES void *xrealloc(void *old, size_t size);
ALLOCATES void *xmemdup(const void *bytes, size_t size);
ALLOCATES char *xstrdup(const char *text);
ALLOCATES char *xstrndup(const char *text, size_t length);
ALLOCATES char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
/* For what a library allocated: ends the process if it is NULL. */
ALLOCATES void *must_exist(void *allocated);

/* Returns the array with room for at least `needed` items, doubling *capacity as required. */
ALLOCATES void *array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Copies as much as fits, and always ends the copy with a NUL. */
void text_copy(char *to, size_t size, const char *from);
