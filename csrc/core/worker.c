/* A worker's memory: all of it is allocated here, before the clock starts. */
#include "core/worker.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/device.h"

static int allocate_requests(struct worker *worker) {
    unsigned count = worker_all_requests(worker), depth = worker->depth;
    struct request *requests = worker->requests = calloc(count, sizeof *requests);
    if (!requests)
        return -ENOMEM;
    for (unsigned i = 0; i < count; i++)
        requests[i] = (struct request){.worker = worker, .state = REQUEST_IDLE, .number = i};
    for (unsigned i = depth; i--;) {
        requests[i].next = worker->idle;
        worker->idle = &requests[i];
    }
    for (unsigned i = depth; i < count; i++) {
        requests[i].writer = &requests[i - depth];
        requests[i - depth].reader = &requests[i];
    }
    return 0;
}

static int allocate_early_pieces(struct worker *worker) {
    const struct plan *plan = worker->plan;
    bool has_pieces = false;
    for (unsigned i = 0; i < plan->set_count; i++)
        has_pieces |= plan->sets[i].request_bytes > plan->slot_bytes;
    if (!has_pieces || plan->batch)
        return 0;
    if (!(worker->early_pieces = calloc(worker->depth, sizeof *worker->early_pieces)))
        return -ENOMEM;
    for (unsigned i = 0; i < worker->depth; i++)
        worker->requests[i].early_pieces = &worker->early_pieces[i];
    return 0;
}

static unsigned kept_open(const struct plan *plan, unsigned target) {
    const struct object_set *set = &plan->sets[target];
    return plan->keep_open && set->direction == PLAN_READ ? (unsigned)set->count : 0;
}

static int allocate_objects(struct worker *worker) {
    const struct plan *plan = worker->plan;
    /* Each request may hold one, and each target or stream one that no request is using now. */
    unsigned passing = worker->depth + plan->set_count + worker->stream_count;
    worker->object_count = passing;
    for (unsigned i = 0; i < plan->set_count; i++)
        worker->object_count += kept_open(plan, i);
    if (!(worker->objects = calloc(worker_all_objects(worker), sizeof *worker->objects)))
        return -ENOMEM;
    for (unsigned i = 0; i < worker_all_objects(worker); i++)
        worker->objects[i].number = i;
    for (unsigned i = 0; i < passing; i++)
        worker_release_object(worker, &worker->objects[i]);
    struct object *kept = worker->objects + passing;
    for (unsigned i = 0; i < plan->set_count; kept += kept_open(plan, i++))
        worker->targets[i].kept_open = kept_open(plan, i) ? kept : NULL;
    return 0;
}

/* The sets of a plan all have the same cycle of sizes, or none. */
static int allocate_size_totals(struct worker *worker) {
    for (unsigned i = 0; i < worker->plan->set_count; i++) {
        const struct object_set *set = &worker->plan->sets[i];
        struct size_totals **totals = &worker->counters[set->direction].by_size;
        if (set->cycle.length && !*totals &&
            !(*totals = calloc(set->cycle.class_count, sizeof **totals)))
            return -ENOMEM;
    }
    return 0;
}

/* Before any memory is touched, so that it is allocated on the same NUMA node. */
static void set_affinity(const struct thread_placement *placement) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    for (unsigned i = 0; i < placement->cpu_count; i++)
        CPU_SET(placement->cpus[i], &cpus);
    if (placement->cpu_count)
        sched_setaffinity(0, sizeof cpus, &cpus);
}

static int allocate_buffers(struct worker *worker, unsigned thread) {
    const struct plan *plan = worker->plan;
    const struct thread_placement *placement = worker->placement;
    int error = slots_init(&worker->slots, plan_portion(plan->slots, thread, plan->threads),
                           plan->slot_bytes + plan->slot_headroom_bytes, !plan->buffered);
    /* A batch is on no clock, and may never need most of its slots. */
    if (!error && (!plan->batch || plan->device))
        slots_touch(worker->slots.memory, worker->slots.memory_bytes);
    if (error || !placement->destination_slots)
        return error;
    if (!plan->device)
        slots_touch(placement->destination,
                    placement->destination_slots * placement->destination_slot_bytes);
    return slots_init_within(&worker->destination_slots, placement->destination,
                             placement->destination_slots, placement->destination_slot_bytes);
}

int worker_init(struct worker *worker, unsigned thread) {
    const struct plan *plan = worker->plan;
    worker->depth = plan_portion(plan->concurrency, thread, plan->threads);
    worker->placement = &plan->placements[thread];
    set_affinity(worker->placement);
    worker->gpu_group = plan->training ? samples_gpu_group_of(plan, thread) : 0;
    worker->first_request = plan_portions_before(plan->concurrency, thread, plan->threads);
    if (!(worker->targets = calloc(plan->set_count, sizeof *worker->targets)))
        return -ENOMEM;
    if (plan->kv_cache)
        worker->session_thread = &worker->shared->sessions.threads[thread];
    if (plan->training)
        worker->stream_count = plan_portion(plan->training->streams, thread, plan->threads);
    if (worker->stream_count &&
        !(worker->streams = calloc(worker->stream_count, sizeof *worker->streams)))
        return -ENOMEM;
    for (unsigned i = 0; plan->servers && i < DIRECTIONS; i++)
        if (!(worker->servers[i] = calloc(plan->servers, sizeof(struct io_totals))))
            return -ENOMEM;
    for (unsigned i = 0; i < DIRECTIONS; i++)
        worker->next_targets[i] = thread % plan->set_count;
    worker->paced = plan->ns_per_byte + plan->ns_per_request != 0;
    if (plan->shares[PLAN_READ] > 0 && plan->shares[PLAN_WRITE] > 0) {
        /* Staggered, so that the threads' roundings cancel out. */
        worker->owed[PLAN_READ] = (thread + 0.5) / plan->threads - 0.5;
        worker->owed[PLAN_WRITE] = -worker->owed[PLAN_READ];
    }
    for (unsigned i = 0; i < plan->set_count; i++) {
        worker->mixes |= !plan_copies(plan) && plan->sets[i].direction != plan->sets->direction;
        bool is_source = plan_copies(plan) && !plan->sets[i].source;
        worker->targets[i].exhausted = is_source || !worker->placement->serves[i];
        worker->targets[i].claim.thread = thread;
        worker->protocols[plan->sets[i].protocol->kind] = plan->sets[i].protocol;
    }
    /* A device's own library needs a descriptor that it can use, and so does fstat in a copy. */
    bool registers_files = plan_has(plan, PLAN_READ) && !plan_copies(plan) && !plan->batch &&
                           !(plan->device && plan->device->files);
    int error = allocate_requests(worker) ?: allocate_early_pieces(worker) ?: allocate_objects(worker);
    if (!error)
        error = allocate_size_totals(worker) ?: allocate_buffers(worker, thread);
    if (!error)
        error = plan->engine->create(&worker->io, worker_all_requests(worker),
                                     registers_files ? worker->object_count : 0);
    if (!error && plan->device)
        error = plan->device->create(worker);
    for (unsigned i = 0; !error && i < PROTOCOL_KINDS; i++)
        if (worker->protocols[i])
            error = worker->protocols[i]->create(worker);
    return error;
}

void worker_destroy(struct worker *worker) {
    for (unsigned i = 0; i < PROTOCOL_KINDS; i++)
        if (worker->protocol_states[i])
            worker->protocols[i]->destroy(worker);
    if (worker->device_state)
        worker->plan->device->destroy(worker);
    if (worker->io)
        worker->plan->engine->destroy(worker->io);
    slots_destroy(&worker->slots);
    slots_destroy(&worker->destination_slots);
    free(worker->streams);
    free(worker->objects);
    free(worker->targets);
    for (unsigned i = 0; i < DIRECTIONS; i++)
        free(worker->servers[i]);
    for (unsigned i = 0; i < DIRECTIONS; i++)
        free(worker->counters[i].by_size);
    free(worker->early_pieces);
    free(worker->requests);
}

static inline struct object *take_unused_object(struct worker *worker) {
    struct object *object = worker->unused_objects;
    assert(object && object->state == OBJECT_UNUSED);
    worker->unused_objects = object->next_unused;
    return object;
}

static inline void describe_object(const struct worker *worker, struct object *object,
                                   unsigned target, const struct extent *extent) {
    const struct object_set *set = &worker->plan->sets[target];
    bool fresh = worker->plan->fresh_passes && set->direction == PLAN_WRITE;
    uint64_t number = object_number(set, extent->object);
    *object = (struct object){
        .set = set,
        .direction = set->direction,
        .state = OBJECT_NEW,
        .number = object->number,
        .target = target,
        .index = extent->object,
        .pass = extent->pass,
        .size_bytes = extent->object_bytes,
        .parts = extent->parts,
        .first_offset = extent->offset,
        .pattern_origin = object_origin(set, number, fresh ? extent->pass : 0),
    };
    if (set->cycle.length) {
        uint64_t place = number % set->cycle.length;
        object->size_totals = &worker->counters[set->direction].by_size[set->cycle.classes[place]];
    }
}

struct object *worker_object_alone(struct worker *worker, unsigned target,
                                   const struct extent *extent) {
    struct object *object = take_unused_object(worker);
    describe_object(worker, object, target, extent);
    object->sealed = true;
    return object;
}

struct object *worker_object_for(struct worker *worker, unsigned target,
                                 const struct extent *extent) {
    struct target_state *state = &worker->targets[target];
    /* An object of one request is always opened for it: that is what fetching it costs. */
    bool kept = state->kept_open && extent->parts > 1;
    struct object *object = kept ? &state->kept_open[extent->object] : state->current_object;
    if (!object)
        object = take_unused_object(worker);
    if (object->state == OBJECT_UNUSED)
        describe_object(worker, object, target, extent);
    if (!kept) {
        object->sealed = extent->closes_object;
        state->current_object = extent->closes_object ? NULL : object;
    }
    return object;
}

void worker_release_object(struct worker *worker, struct object *object) {
    assert(!object->users && !object->first_waiting);
    object->state = OBJECT_UNUSED;
    object->next_unused = worker->unused_objects;
    worker->unused_objects = object;
}

void worker_extend_run(struct worker *worker, unsigned target, uint64_t until_ns) {
    struct io_totals *totals = &worker->targets[target].totals;
    struct counters *counters = &worker->counters[worker->plan->sets[target].direction];
    totals->elapsed_ns = MAX(totals->elapsed_ns, until_ns - worker->start_ns);
    timeline_add(&counters->timeline, totals->elapsed_ns, (struct timeline_point){0});
}
