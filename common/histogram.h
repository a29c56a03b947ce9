/* Durations counted in fixed buckets. A zeroed histogram is empty. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BOUNDS 16

struct histogram {
    uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* each up to its bound; the last has the rest */
    uint64_t count, sum_us, max_us;
};

extern const uint64_t histogram_bounds_us[HISTOGRAM_BOUNDS];

void histogram_add(struct histogram *histogram, uint64_t us);
