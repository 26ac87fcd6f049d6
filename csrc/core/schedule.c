#include "core/schedule.h"

#include <sys/param.h>

#include "core/batch.h"
#include "core/worker.h"

static uint64_t paced_units(const struct plan *plan, uint64_t requests, uint64_t bytes) {
    return plan->ns_per_byte != 0 ? bytes : requests;
}

/* Reserves this much of the offered rate, which all threads share. */
static void reserve_rate(struct worker *worker, uint64_t requests, uint64_t bytes) {
    if (worker->paced)
        worker->paid_units = atomic_fetch_add(&worker->shared->paced_units,
                                              paced_units(worker->plan, requests, bytes));
}

/* A request is due once the rate allows all of it, so a run never shows more than was offered. */
static uint64_t due_time(struct worker *worker, uint64_t bytes) {
    const struct plan *plan = worker->plan;
    if (!worker->paced)
        return worker->now_ns;
    worker->paid_units += paced_units(plan, 1, bytes);
    double paid_ns = (double)worker->paid_units * (plan->ns_per_byte + plan->ns_per_request);
    return worker->start_ns + (uint64_t)MIN(paid_ns, 0x1p62);
}

static struct request *prepare(struct worker *worker, unsigned target,
                               const struct extent *extent) {
    struct request *request = worker_take_idle(worker);
    request_prepare(request, worker_object_for(worker, target, extent), extent->offset);
    request->pass = extent->pass;
    return request;
}

/* The target with the fewest requests in flight, so that a slow one cannot collect them all. */
static struct target_state *least_busy_target(struct worker *worker, enum direction direction) {
    unsigned count = worker->plan->set_count;
    struct target_state *best = NULL;
    for (unsigned i = 0, at = worker->next_targets[direction]; i < count;
         i++, at = at + 1 < count ? at + 1 : 0) {
        struct target_state *state = &worker->targets[at];
        if (!state->exhausted && worker->plan->sets[at].direction == direction &&
            (!best || state->in_flight < best->in_flight)) {
            best = state;
            worker->next_targets[direction] = at + 1 < count ? at + 1 : 0;
        }
    }
    return best;
}

static inline struct request *next_of_queues(struct worker *worker, enum direction direction) {
    for (struct target_state *state; (state = least_busy_target(worker, direction));
         state->exhausted = true) {
        unsigned target = (unsigned)(state - worker->targets);
        struct extent extent;
        if (queue_next(&worker->shared->queues[target], &state->claim, &extent)) {
            struct request *request = prepare(worker, target, &extent);
            reserve_rate(worker, 1, request->length);
            return request;
        }
    }
    return NULL;
}

/* The mix counts requests issued, so it holds whichever direction completes them faster. */
static struct request *next_of_mix(struct worker *worker) {
    worker->reads_owed += worker->plan->read_share;
    bool reads = worker->reads_owed >= 1;
    worker->reads_owed -= reads;
    return next_of_queues(worker, reads ? PLAN_READ : PLAN_WRITE)
               ?: next_of_queues(worker, reads ? PLAN_WRITE : PLAN_READ);
}

static struct request *next_of_streams(struct worker *worker) {
    struct request *request = streams_next(worker);
    if (request)
        reserve_rate(worker, 1, request->length);
    return request;
}

static struct request *next_of_samples(struct worker *worker) {
    if (worker->streams)
        return next_of_streams(worker);
    struct sample_claim *claim = &worker->claim;
    if (!claim->requests) {
        if (!samples_claim(&worker->shared->samples, worker->gpu_group, claim))
            return NULL;
        /* Reserve the whole claim at once, or reads for later steps would get in between. */
        reserve_rate(worker, claim->requests, claim->bytes);
    }
    claim->extent.closes_object = !--claim->requests;
    struct request *request = prepare(worker, claim->target, &claim->extent);
    request->training_step = claim->step;
    request->sample_units = claim->requests ? 1 : claim->sample_units;
    claim->sample_units -= request->sample_units;
    claim->extent.offset += request->length;
    return request;
}

void schedule_replacement(struct worker *worker, uint64_t step, uint64_t sample_units) {
    struct shared *shared = worker->shared;
    if (steps_end_after_failure(&shared->steps, worker->now_ns - worker->start_ns))
        return;
    struct sample_claim sample;
    samples_pick_any(&shared->samples, worker->now_ns + step, &sample);
    struct object *object = worker_object_alone(worker, sample.target, &sample.extent);
    struct request *request = worker_take_idle(worker);
    object->is_replacement = true;
    request_prepare(request, object, sample.extent.offset);
    request->training_step = step;
    request->sample_units = sample_units;
    request->due_ns = worker->now_ns;
    request_issue(request);
}

struct request *schedule_next(struct worker *worker) {
    const struct plan *plan = worker->plan;
    struct request *request = plan->training  ? next_of_samples(worker)
                              : plan->batch   ? batch_next(worker)
                              : worker->mixes ? next_of_mix(worker)
                                              : next_of_queues(worker, plan->sets->direction);
    if (request)
        request->due_ns = due_time(worker, request->length);
    return request;
}

static void on_buffer_known(struct io_op *op) {
    CONTAINER_OF(op, struct worker, waiter.op)->awaits_buffer = false;
}

static void await_buffer(struct worker *worker, uint64_t step) {
    if (worker->awaits_buffer)
        return;
    worker->awaits_buffer = true;
    worker->waiter =
        (struct step_waiter){.op = {.kind = IO_AWAIT, .done = on_buffer_known}, .step = step};
    worker_submit(worker, &worker->waiter.op);
    steps_await_buffer(&worker->shared->steps, &worker->waiter);
}

/* A timed run goes on until the step that is under way at its deadline has all its bytes, or a
 * stall at the end would hide. Reading ahead of that step stops at the deadline. */
bool schedule_after_buffer_is_free(struct request *request) {
    struct worker *worker = request->worker;
    struct steps *steps = &worker->shared->steps;
    bool over = steps->over;
    uint64_t free_ns, step = steps_awaited_by(steps, request->training_step, request->sample_units);
    bool known = steps_buffer_free_time(steps, step, &free_ns);
    if (known)
        request->due_ns = MAX(request->due_ns, worker->start_ns + free_ns);
    if (over && (!known || MAX(request->due_ns, worker->now_ns) >=
                               worker->start_ns + worker->plan->duration_ns))
        request->due_ns = NEVER_DUE;
    else if (!known)
        await_buffer(worker, step);
    return known || over;
}
