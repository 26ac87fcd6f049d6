/* The bytes of generated objects. This is a stored format: see docs/datasets.md. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define PATTERN_BLOCK_BYTES 512

/* A dataset is one stream of numbered blocks, in which each object has a range of its own. */
static inline uint64_t pattern_origin(uint64_t seed, uint64_t object, uint64_t object_bytes) {
    return seed + object * ((object_bytes + PATTERN_BLOCK_BYTES - 1) / PATTERN_BLOCK_BYTES);
}

void pattern_make(uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset);

/* Returns the position in `bytes` of the first wrong byte, or `length` when all are right. */
size_t pattern_check(const uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset);
