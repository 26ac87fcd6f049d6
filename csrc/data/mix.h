#pragma once
#include <stdint.h>

/* A bijection in which every bit of the result depends on every bit of x (SplitMix64's). */
static inline uint64_t mix64(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}
