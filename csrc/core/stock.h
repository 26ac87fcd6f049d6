/* The objects that a mix both writes and deletes. An object has one request at a time, and only
 * one that was written whole is deleted. Any thread may call these. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

struct stock;

struct stock_item {
    uint64_t object;
    uint64_t pass; /* of the writes over all the names */
    bool exists;
};

/* The first `stocked` of the `count` objects exist. Returns NULL if there is no memory. */
struct stock *stock_create(uint64_t count, uint64_t stocked);
void stock_destroy(struct stock *stock);

/* These return false if no object can be had just now. */
bool stock_take_to_write(struct stock *stock, struct stock_item *item);
bool stock_take_to_delete(struct stock *stock, struct stock_item *item);
/* After a failure, `exists` is false: the object may be written again, but is never deleted. */
void stock_return(struct stock *stock, uint64_t object, bool exists);

/* Whether some object has been taken, so that waiting may help. */
bool stock_is_in_use(const struct stock *stock);
