#include "core/schedule.h"

#include <sys/param.h>

#include "core/batch.h"
#include "core/stock.h"
#include "core/worker.h"

#define LONGEST_RESERVATION_NS 20000

static uint64_t paced_units(const struct plan *plan, uint64_t requests, uint64_t bytes) {
    return plan->ns_per_byte != 0 ? bytes : requests;
}

/* At high rates, a thread reserves for its idle requests too, so that the shared counter is not
 * written for each. It never reserves for busy ones, which could not go out when they were due.
 * Nor does it take more than its share of the rate, since it issues them one after another. */
static uint64_t units_to_reserve_ahead(const struct worker *worker, uint64_t units) {
    const struct plan *plan = worker->plan;
    if (!units || plan->training || plan->kv_cache)
        return 0;
    double apart_ns = (double)units * (plan->ns_per_byte + plan->ns_per_request);
    double idle = worker->depth - worker->in_flight;
    return units * (uint64_t)MIN(idle, LONGEST_RESERVATION_NS / (apart_ns * plan->threads));
}

/* Reserves this much of the offered rate, which all threads share. */
static void reserve_rate(struct worker *worker, uint64_t requests, uint64_t bytes) {
    if (!worker->paced)
        return;
    uint64_t units = paced_units(worker->plan, requests, bytes), spare = worker->spare_units;
    if (spare && units <= spare) {
        worker->spare_units -= units;
        return;
    }
    worker->spare_units = units_to_reserve_ahead(worker, units);
    uint64_t more = units - spare + worker->spare_units;
    worker->paid_units = atomic_fetch_add(&worker->shared->paced_units, more) - spare;
}

/* A request is due once the rate allows all of it, so a run never shows more than was offered. */
static uint64_t time_allowing(const struct worker *worker, uint64_t units) {
    double paid_ns = (double)units * (worker->plan->ns_per_byte + worker->plan->ns_per_request);
    return worker->start_ns + (uint64_t)MIN(paid_ns, 0x1p62);
}

static uint64_t due_time(struct worker *worker, uint64_t bytes) {
    if (!worker->paced)
        return worker->now_ns;
    return time_allowing(worker, worker->paid_units += paced_units(worker->plan, 1, bytes));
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

/* The queue only says whether there is another request to make, and the stock to which object. */
static struct request *next_of_stock(struct worker *worker, unsigned target) {
    const struct object_set *set = &worker->plan->sets[target];
    struct queue *queue = &worker->shared->queues[target];
    struct target_state *state = &worker->targets[target];
    struct stock_item item;
    struct extent extent;
    if ((state->exhausted |= queue->cursor >= queue->end))
        return NULL;
    bool was_in_use = stock_is_in_use(set->stock);
    if (!(set->direction == PLAN_WRITE ? stock_take_to_write : stock_take_to_delete)(set->stock,
                                                                                     &item)) {
        worker->awaits_stock |= was_in_use || stock_is_in_use(set->stock);
        return NULL;
    }
    if ((state->exhausted = !queue_next(queue, &state->claim, &extent))) {
        stock_return(set->stock, item.object, item.exists);
        return NULL;
    }
    queue_find_object(queue, item.object, &extent);
    extent.pass = item.pass;
    struct request *request = prepare(worker, target, &extent);
    if (!item.exists) /* its bytes are those of this pass, but it is created and not overwritten */
        request->object->pass = 0;
    reserve_rate(worker, 1, request->length);
    return request;
}

static struct request *next_of_direction(struct worker *worker, enum direction direction) {
    const struct plan *plan = worker->plan;
    const struct target_state *best = least_busy_target(worker, direction);
    if (!best)
        return NULL;
    unsigned first = (unsigned)(best - worker->targets);
    if (!plan->sets[first].stock) {
        worker->next_targets[direction] = first;
        return next_of_queues(worker, direction);
    }
    struct request *request = NULL;
    for (unsigned i = 0; !request && i < plan->set_count; i++) {
        unsigned target = (first + i) % plan->set_count;
        if (plan->sets[target].direction == direction && !worker->targets[target].exhausted)
            request = next_of_stock(worker, target);
    }
    worker->awaits_stock &= !request;
    return request;
}

/* The mix counts requests issued, so it holds whichever direction completes them faster. A
 * direction that has run out of work gives its turn to the next. */
static struct request *next_of_mix(struct worker *worker) {
    const double *shares = worker->plan->shares;
    unsigned turn = 0;
    for (unsigned i = 1; i < DIRECTIONS; i++)
        if (worker->owed[i] + shares[i] > worker->owed[turn] + shares[turn])
            turn = i;
    struct request *request = NULL;
    worker->awaits_stock = false;
    for (unsigned i = 0; !request && !worker->awaits_stock && i < DIRECTIONS; i++)
        request = next_of_direction(worker, (turn + i) % DIRECTIONS);
    for (unsigned i = 0; request && i < DIRECTIONS; i++)
        worker->owed[i] += shares[i] - (i == turn);
    return request;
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

/* A rate is a limit on the sessions, which ask for a chunk only when its turn has come. */
static struct request *next_of_sessions(struct worker *worker) {
    struct request *request = sessions_next(worker);
    if (request) {
        reserve_rate(worker, 1, request->length);
        request->due_ns = due_time(worker, request->length);
        request->due_ns = MAX(request->due_ns, worker->now_ns);
    }
    return request;
}

struct request *schedule_next(struct worker *worker) {
    const struct plan *plan = worker->plan;
    if (plan->kv_cache)
        return next_of_sessions(worker);
    struct request *request = plan->training  ? next_of_samples(worker)
                              : plan->batch   ? batch_next(worker)
                              : worker->mixes ? next_of_mix(worker)
                                              : next_of_queues(worker, plan->sets->direction);
    if (request)
        request->due_ns = due_time(worker, request->length);
    return request;
}

/* Leaves paid_units alone: the thread may be part way through a claim that it has reserved. */
uint64_t schedule_follow_up(struct worker *worker, uint64_t bytes) {
    if (!worker->paced)
        return worker->now_ns;
    uint64_t units = paced_units(worker->plan, 1, bytes);
    return time_allowing(worker, atomic_fetch_add(&worker->shared->paced_units, units) + units);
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
    uint64_t step = steps_awaited_by(steps, request->training_step, request->sample_units);
    uint64_t free_ns = 0;
    /* An empty object in a stream needs no buffer, and no step waits for it. */
    bool known = !request->sample_units || steps_buffer_free_time(steps, step, &free_ns);
    if (known)
        request->due_ns = MAX(request->due_ns, worker->start_ns + free_ns);
    if (over && (!known || MAX(request->due_ns, worker->now_ns) >=
                               worker->start_ns + worker->plan->duration_ns))
        request->due_ns = NEVER_DUE;
    else if (!known)
        await_buffer(worker, step);
    return known || over;
}
