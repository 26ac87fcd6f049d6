/* An object's bytes, which are the pattern itself or a form of it that compresses or deduplicates.
 * This is a stored format: see docs/datasets.md. */
#pragma once

#include "data/pattern.h"

/* All of it is 0 for plain data. */
struct reduction {
    uint64_t random_bytes; /* of each page; the others are zeros */
    /* Each window of pages repeats its first few. These two are 0 if none is repeated. */
    uint64_t window_pages, distinct_pages;
};

struct contents {
    uint64_t origin; /* plain data: the object's, from pattern_origin; otherwise the set's seed */
    uint64_t number, size_bytes;
    uint64_t pages_before; /* the whole pages of the set's objects with lower numbers */
    struct reduction reduction;
};

void contents_make(const struct contents *contents, uint8_t *bytes, size_t length, uint64_t offset);

/* Returns the position in `bytes` of the first wrong byte, or `length` when all are right. */
size_t contents_check(const struct contents *contents, const uint8_t *bytes, size_t length,
                      uint64_t offset);
