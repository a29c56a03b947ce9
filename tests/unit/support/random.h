/* Seeded random numbers for property tests. SEED in the environment picks another run. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct random {
    uint64_t state;
};

static inline struct random random_start(void)
{
    const char *given = getenv("SEED");
    unsigned long seed = given ? strtoul(given, NULL, 10) : 1;
    printf("SEED=%lu\n", seed);
    return (struct random){seed};
}

/* SplitMix64 */
static inline uint64_t random_below(struct random *random, uint64_t bound)
{
    uint64_t mixed = random->state += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebU;
    return (mixed ^ mixed >> 31) % bound;
}
