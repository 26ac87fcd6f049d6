#include "stats/popularity.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#define EXACT POPULARITY_EXACT_RANKS

int popularity_init(struct popularity *popularity, uint64_t ranks, unsigned threads) {
    uint64_t others = ranks - MIN(ranks, EXACT), spacing = MAX(1, howmany(others, EXACT));
    uint64_t counters = ranks - others + howmany(others, spacing);
    *popularity = (struct popularity){
        .draws = calloc(counters, sizeof *popularity->draws),
        .own_draws = calloc(threads, sizeof *popularity->own_draws),
        .ranks = ranks,
        .counters = counters,
        .spacing = spacing,
        .threads = threads,
    };
    return popularity->draws && popularity->own_draws ? 0 : -ENOMEM;
}

void popularity_destroy(struct popularity *popularity) {
    free(popularity->draws);
    free(popularity->own_draws);
}

void popularity_count(struct popularity *popularity, unsigned thread, uint64_t rank) {
    if (rank > EXACT && (rank - EXACT) % popularity->spacing)
        return;
    uint64_t counter = rank > EXACT ? EXACT + (rank - EXACT) / popularity->spacing : rank;
    _Atomic uint64_t *draws =
        rank < POPULARITY_OWN_RANKS ? popularity->own_draws[thread] : popularity->draws;
    atomic_fetch_add_explicit(&draws[counter], 1, memory_order_relaxed);
}

struct rank_draws popularity_read(const struct popularity *popularity, uint64_t counter) {
    uint64_t draws = atomic_load_explicit(&popularity->draws[counter], memory_order_relaxed);
    for (unsigned i = 0; counter < POPULARITY_OWN_RANKS && i < popularity->threads; i++)
        draws += atomic_load_explicit(&popularity->own_draws[i][counter], memory_order_relaxed);
    if (counter < EXACT)
        return (struct rank_draws){counter, draws, 1};
    uint64_t rank = EXACT + (counter - EXACT) * popularity->spacing;
    return (struct rank_draws){rank, draws, MIN(popularity->spacing, popularity->ranks - rank)};
}
