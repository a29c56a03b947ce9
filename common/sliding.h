/* An array that grows at either end and loses items at its front, in constant time on average. */
#pragma once

#include "common/mem.h"

#include <string.h>

/* The owner keeps the pointer to the first item, and the count. A zeroed one is empty. */
struct sliding {
    char *memory;
    size_t capacity; /* in items */
};

/*
 * Returns where `items` are once there is room for one more behind them. To drop the first item,
 * advance the pointer.
 */
MUST_CHECK static inline void *sliding_grow(struct sliding *array, void *items, size_t count,
                                            size_t item_size)
{
    size_t dropped = items ? (size_t)((char *)items - array->memory) / item_size : 0;
    if (dropped > count) {
        memmove(array->memory, items, count * item_size);
        dropped = 0;
    }
    array->memory = array_grow(array->memory, &array->capacity, dropped + count + 1, item_size);
    return array->memory + dropped * item_size;
}

/* Returns where the first item is once there is one more in front. It may move all of them. */
MUST_CHECK static inline void *sliding_grow_front(struct sliding *array, void *items, size_t count,
                                                  size_t item_size)
{
    if (items && (char *)items > array->memory)
        return (char *)items - item_size;
    size_t room = count / 2 + 1;
    array->memory = array_grow(array->memory, &array->capacity, room + count, item_size);
    memmove(array->memory + room * item_size, array->memory, count * item_size);
    return array->memory + (room - 1) * item_size;
}

static inline void sliding_free(struct sliding *array)
{
    free(array->memory);
}
