/* Binary search in a sorted array. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef bool sorts_before_fn(const void *item, const void *key);

/*
 * The index of the first item that does not sort before the key, or `count`. It is always inlined,
 * so that the compiler inlines `sorts_before` too.
 */
__attribute__((always_inline)) static inline size_t lower_bound(const void *items, size_t count,
                                                                size_t item_size, const void *key,
                                                                sorts_before_fn *sorts_before)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sorts_before((const char *)items + middle * item_size, key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
