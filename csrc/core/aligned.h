#pragma once
#include <stdlib.h>
#include <string.h>

/* Returns zeroed memory that starts on a cache line. `bytes` is a multiple of 64. */
static inline void *allocate_cache_aligned(size_t bytes) {
    void *memory = aligned_alloc(64, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}
