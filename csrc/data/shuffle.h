/* Random order without a table: every number below `count` comes up exactly once. */
#pragma once
#include <stdint.h>

#include "data/mix.h"

static inline uint64_t shuffle(uint64_t position, uint64_t count, uint64_t seed) {
    if (count < 2)
        return position;
    int bits = 64 - __builtin_clzll(count - 1), half = (bits + 1) / 2;
    uint64_t mask = UINT64_MAX >> (64 - bits), key = mix64(seed + 1);
    /* Each step permutes the numbers of this width; repeating until the result is in range
     * narrows that to a permutation of the range. */
    do {
        for (int round = 0; round < 4; round++) {
            position = (position * 0x9e3779b97f4a7c15 + (key >> (8 * round))) & mask;
            position ^= position >> half;
        }
    } while (position >= count);
    return position;
}
