#include "stats/popularity.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define EXACT POPULARITY_EXACT_RANKS

int popularity_init(struct popularity *popularity, uint64_t ranks) {
    uint64_t others = ranks - MIN(ranks, EXACT), spacing = MAX(1, howmany(others, EXACT));
    uint64_t counters = ranks - others + howmany(others, spacing);
    *popularity =
        (struct popularity){calloc(counters, sizeof *popularity->draws), ranks, counters, spacing};
    return popularity->draws ? 0 : -ENOMEM;
}

void popularity_destroy(struct popularity *popularity) {
    free(popularity->draws);
}

void popularity_count(struct popularity *popularity, uint64_t rank) {
    if (rank > EXACT && (rank - EXACT) % popularity->spacing)
        return;
    uint64_t counter = rank > EXACT ? EXACT + (rank - EXACT) / popularity->spacing : rank;
    atomic_fetch_add_explicit(&popularity->draws[counter], 1, memory_order_relaxed);
}

struct rank_draws popularity_read(const struct popularity *popularity, uint64_t counter) {
    uint64_t draws = atomic_load_explicit(&popularity->draws[counter], memory_order_relaxed);
    if (counter < EXACT)
        return (struct rank_draws){counter, draws, 1};
    uint64_t rank = EXACT + (counter - EXACT) * popularity->spacing;
    return (struct rank_draws){rank, draws, MIN(popularity->spacing, popularity->ranks - rank)};
}
