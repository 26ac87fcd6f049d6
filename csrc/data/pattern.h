/* The bytes of generated objects. This is a stored format: see docs/datasets.md. */
#pragma once
#include <stddef.h>
#include <stdint.h>

#define PATTERN_BLOCK_BYTES 512
#define PATTERN_PAGE_BYTES 4096
#define PATTERN_PAGE_BLOCKS (PATTERN_PAGE_BYTES / PATTERN_BLOCK_BYTES)
#define PATTERN_END_BYTES 16

/* A dataset is one stream of numbered blocks, in which each object has a range of its own. */
static inline uint64_t pattern_origin(uint64_t seed, uint64_t object, uint64_t object_bytes) {
    return seed + object * ((object_bytes + PATTERN_BLOCK_BYTES - 1) / PATTERN_BLOCK_BYTES);
}

void pattern_make(uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset);
/* The same bytes, made faster where the memory is not in the CPU's caches and need not be. */
void pattern_make_uncached(uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset);

/* Makes whole pages, each with zeros from `zeros_start`, a multiple of 4, up to its last 16 bytes.
 */
void pattern_make_sparse_pages(uint8_t *bytes, size_t pages, uint64_t origin, size_t zeros_start);

/* For two stretches of bytes that are known to differ. */
size_t pattern_first_difference(const uint8_t *expected, const uint8_t *bytes, size_t length);

/* Returns the position in `bytes` of the first wrong byte, or `length` when all are right. */
size_t pattern_check(const uint8_t *bytes, size_t length, uint64_t origin, uint64_t offset);
