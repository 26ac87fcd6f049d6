/* How often each rank of a Zipf order was drawn, in bounded memory. The hottest million are all
 * counted. Of any others a million are, evenly spaced, and each stands for those up to the next. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#define POPULARITY_EXACT_RANKS (UINT64_C(1) << 20)
#define POPULARITY_OWN_RANKS 1024

struct popularity {
    _Atomic uint64_t *draws;
    /* Each thread counts the very hottest ranks apart, or all would write to a few cache lines. */
    _Atomic uint64_t (*own_draws)[POPULARITY_OWN_RANKS];
    uint64_t ranks, counters, spacing;
    unsigned threads;
};

struct rank_draws {
    uint64_t rank, draws;
    uint64_t stands_for; /* so many ranks, itself included */
};

int popularity_init(struct popularity *popularity, uint64_t ranks, unsigned threads);
void popularity_destroy(struct popularity *popularity);

void popularity_count(struct popularity *popularity, unsigned thread, uint64_t rank);
struct rank_draws popularity_read(const struct popularity *popularity, uint64_t counter);
