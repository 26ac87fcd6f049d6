#include "core/stock.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "debug/assertions.h"

enum { ABSENT, PRESENT, TAKEN };

struct stock {
    uint64_t count;
    _Atomic uint64_t next_written, next_deleted; /* both go round and round the names */
    _Atomic uint64_t present, taken;
    _Atomic uint8_t states[];
};

struct stock *stock_create(uint64_t count, uint64_t stocked) {
    struct stock *stock = calloc(1, sizeof *stock + count);
    if (!stock)
        return NULL;
    stock->count = count;
    stock->next_written = stock->present = stocked;
    for (uint64_t i = 0; i < stocked; i++)
        atomic_init(&stock->states[i], PRESENT);
    return stock;
}

void stock_destroy(struct stock *stock) {
    free(stock);
}

static bool take(struct stock *stock, uint64_t position, bool must_exist, struct stock_item *item) {
    uint64_t object = position % stock->count;
    uint8_t state = stock->states[object];
    if (state == TAKEN || (must_exist && state != PRESENT) ||
        !atomic_compare_exchange_strong(&stock->states[object], &state, TAKEN))
        return false;
    stock->taken++;
    stock->present -= state == PRESENT;
    *item = (struct stock_item){object, position / stock->count, state == PRESENT};
    return true;
}

bool stock_take_to_write(struct stock *stock, struct stock_item *item) {
    while (stock->taken < stock->count)
        if (take(stock, stock->next_written++, false, item))
            return true;
    return false;
}

bool stock_take_to_delete(struct stock *stock, struct stock_item *item) {
    while (stock->present)
        if (take(stock, stock->next_deleted++, true, item))
            return true;
    return false;
}

void stock_return(struct stock *stock, uint64_t object, bool exists) {
    assert(stock->states[object] == TAKEN);
    stock->present += exists;
    stock->states[object] = exists ? PRESENT : ABSENT;
    stock->taken--;
}

bool stock_is_in_use(const struct stock *stock) {
    return stock->taken;
}
