/* The order of a training run's reads where objects hold many samples. Each thread keeps a few of
 * them open, and reads each from start to end, taking turns. The objects are shuffled anew in each
 * epoch. The requests of a GPU group are laid end to end, and each step takes the next bytes. */
#pragma once
#include "core/queue.h"

struct worker;

/* One object that a thread is reading. */
struct object_stream {
    struct object *object; /* NULL between two objects */
    struct extent extent;  /* of its next request */
    unsigned target;
    bool has_begun;
};

/* What the threads share. */
struct stream_order {
    uint64_t count;      /* the objects of all sets */
    uint64_t first, end; /* positions in the endless sequence of epochs */
    alignas(64) _Atomic uint64_t cursor;
};

void stream_order_init(struct stream_order *order, const struct plan *plan);
double stream_order_epochs_claimed(const struct stream_order *order);

/* Prepares one of the thread's idle requests. Returns NULL once no step needs another. */
struct request *streams_next(struct worker *worker);
