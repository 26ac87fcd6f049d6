/* The step clock of a training run. Nothing sleeps through a step: its end is computed as soon as
 * its bytes, and those of the steps before it, have arrived. */
#pragma once
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "core/plan.h"
#include "io/io.h"

/* Utilisation is compute_ns over compute_ns + stall_ns. Both leave out the first step. */
struct step_tally {
    uint64_t steps, compute_ns, stall_ns;
    uint64_t first_end_ns, last_end_ns; /* from the start of the run */
};

/* A place for one step's samples, on all GPUs. The steps use these in rotation. */
struct step_batch {
    alignas(64) _Atomic uint64_t arrived; /* the worth of its requests */
    uint64_t whole_ns;                    /* when the last of them did; 0 until then */
    uint64_t free_ns;                     /* the end of the step that had this place before */
};

/* A thread that needs to know when a step ends. */
struct step_waiter {
    struct io_op op; /* an IO_AWAIT */
    uint64_t step;
    struct step_waiter *next;
};

struct steps {
    const struct plan *plan;
    struct step_batch *batches;
    uint64_t places, batch_worth;
    _Atomic uint64_t timed; /* steps whose end is known */
    atomic_bool over;       /* the last step of a timed run is among those */

    pthread_mutex_t lock; /* taken once for each step, and to wait for one */
    struct step_tally tally;
    struct step_waiter *waiters;
};

int steps_init(struct steps *steps, const struct plan *plan, uint64_t batch_worth);
void steps_destroy(struct steps *steps);

/* Gives the time into the run at which `step` has a place, unless that is not known yet. */
bool steps_place_free(const struct steps *steps, uint64_t step, uint64_t *free_ns);
/* Completes the waiter's operation once that is known for its step, or never will be. */
void steps_await_place(struct steps *steps, struct step_waiter *waiter);
void steps_note_arrival(struct steps *steps, uint64_t step, uint64_t worth, uint64_t start_ns);

struct step_tally steps_tally(struct steps *steps);
