/* One thread and all that it owns. */
#pragma once
#include <stdalign.h>
#include <stdatomic.h>

#include "core/failure.h"
#include "core/request.h"
#include "core/samples.h"
#include "core/sessions.h"
#include "core/slots.h"
#include "core/steps.h"
#include "core/streams.h"

/* All that the threads of a run share. */
struct shared {
    struct queue *queues;
    atomic_bool halted; /* by a signal or a failure: nothing more is asked of the storage */
    alignas(64) _Atomic uint64_t errors;      /* those that count against the plan's max_errors */
    alignas(64) _Atomic uint64_t paced_units; /* bytes or requests given a due time so far */
    struct sessions sessions;
    alignas(64) struct samples samples; /* the rest is for training */
    struct steps steps;
    struct stream_order stream_order;
};

/* What a thread keeps for one target. */
struct target_state {
    struct queue_claim claim;
    struct object *current_object; /* that the next request of the claim joins; or NULL */
    struct object *kept_open;      /* one for each of the target's objects, under plan->keep_open */
    unsigned in_flight;
    bool exhausted;
    uint64_t pieces_read; /* while zeros are sampled */
    struct io_totals totals;
};

struct progress {
    uint64_t bytes, requests;
    uint64_t errors;     /* only in a run's total */
    uint64_t latency_ns; /* of those requests together; only in training */
};

struct worker {
    const struct plan *plan;
    struct shared *shared;
    struct io *io;
    const struct thread_placement *placement;
    const struct protocol *protocols[PROTOCOL_KINDS]; /* those in use */
    void *protocol_states[PROTOCOL_KINDS], *device_state;
    int device_pin_error;
    struct slots slots, destination_slots;

    struct request *requests, *idle, *backing_off;
    struct request *not_yet_due;
    struct timeline *early_pieces; /* one for each request, or NULL */
    unsigned depth, in_flight;
    unsigned first_request; /* the depths of the threads before this one, summed */

    struct object *objects, *unused_objects;
    unsigned object_count, objects_sealed;

    struct io_totals *servers[DIRECTIONS]; /* NULL for files */
    struct target_state *targets;
    unsigned next_targets[DIRECTIONS];
    bool issuing, paced;
    bool mixes;              /* the plan has sets of several directions */
    bool awaits_stock;       /* the request whose turn it is needs an object that another one has */
    double owed[DIRECTIONS]; /* how far the requests so far lag behind the plan's shares */
    uint64_t paid_units;     /* where the last request stood among the shared paced_units */
    uint64_t spare_units;    /* that follow it there, and are reserved for the next requests */

    struct session_thread *session_thread; /* NULL without a KV cache */

    unsigned gpu_group; /* these are for training */
    struct sample_claim claim;
    struct step_waiter waiter;
    bool awaits_buffer;
    struct object_stream *streams;
    unsigned stream_count, next_stream;

    uint64_t start_ns, deadline_ns, now_ns;
    uint64_t reaped_ns;   /* when the completions in hand were collected */
    struct progress live; /* read by other threads, with relaxed atomics */
    uint64_t ticked_ns;   /* the same; UINT64_MAX once the loop has ended */
    struct counters counters[DIRECTIONS];
};

/* Functions that return int give 0 or minus an errno. Destroy is safe after a failed init. */
int worker_init(struct worker *worker, unsigned thread);
/* The loop. It fails only when the engine does, and I/O may then still be in flight. */
int worker_run(struct worker *worker, uint64_t start_ns);
void worker_destroy(struct worker *worker);

/* Returns the thread's object for an extent: the one that it is already using, or a new one. */
struct object *worker_object_for(struct worker *worker, unsigned target,
                                 const struct extent *extent);
/* Returns an object that no other request will join. */
struct object *worker_object_alone(struct worker *worker, unsigned target,
                                   const struct extent *extent);
void worker_release_object(struct worker *worker, struct object *object);
/* Makes the run and its timeline last until then, although no request has succeeded. */
void worker_extend_run(struct worker *worker, unsigned target, uint64_t until_ns);

/* In a copy, the requests are followed by their readers, and the objects by their sources. */
static inline unsigned worker_all_requests(const struct worker *worker) {
    return worker->depth << plan_copies(worker->plan);
}

static inline unsigned worker_all_objects(const struct worker *worker) {
    return worker->object_count << plan_copies(worker->plan);
}

static inline struct request *worker_take_idle(struct worker *worker) {
    struct request *request = worker->idle;
    assert(request && request->state == REQUEST_IDLE);
    worker->idle = request->next;
    return request;
}

static inline struct counters *counters_of(const struct request *request) {
    return &request->worker->counters[request->object->direction];
}

static inline bool worker_halted(const struct worker *worker) {
    return atomic_load_explicit(&worker->shared->halted, memory_order_relaxed);
}

/* The sum wraps, so this can also take bytes back. */
static inline void worker_add_live_bytes(struct worker *worker, uint64_t bytes) {
    __atomic_store_n(&worker->live.bytes, worker->live.bytes + bytes, __ATOMIC_RELAXED);
}

static inline void worker_submit(struct worker *worker, struct io_op *op) {
    io_set_in_flight(op, true);
    worker->plan->engine->submit(worker->io, op);
}

/* Submits an operation on a request's behalf. The request keeps its slot until that completes. */
static inline void request_submit(struct request *request, struct io_op *op) {
    ASSERT_REQUEST_IS(request, REQUEST_ISSUED | REQUEST_AWAITING_DEVICE);
    FOR_ASSERTIONS(op->owner_has_io = &request->has_io);
    worker_submit(request->worker, op);
}
