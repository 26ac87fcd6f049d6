/* How often each rank of a Zipf order was drawn, in bounded memory. The hottest million are all
 * counted. Of any others a million are, evenly spaced, and each stands for those up to the next. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>

#define POPULARITY_EXACT_RANKS (UINT64_C(1) << 20)

struct popularity {
    _Atomic uint64_t *draws;
    uint64_t ranks, counters, spacing;
};

struct rank_draws {
    uint64_t rank, draws;
    uint64_t stands_for; /* so many ranks, itself included */
};

int popularity_init(struct popularity *popularity, uint64_t ranks);
void popularity_destroy(struct popularity *popularity);

void popularity_count(struct popularity *popularity, uint64_t rank);
struct rank_draws popularity_read(const struct popularity *popularity, uint64_t counter);
