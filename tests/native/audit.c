/* Holds what the engine has counted against what the world has seen. */
#include <math.h>

#include "s3/s3.h"
#include "world.h"

#define ALL_DIRECTIONS ((1 << DIRECTIONS) - 1)

/* Of one store. */
struct truth {
    uint64_t requests, bytes;
    uint64_t objects_read, objects_stored;
    uint64_t whole_reads;              /* in which no part stands in for another */
    uint64_t fewest_turns, most_turns; /* of any one request */
};

static struct truth truth_of(const struct store *store) {
    struct truth truth = {.fewest_turns = UINT64_MAX};
    for (const struct item *item = store->items; item < store->items + store->set->count; item++) {
        uint64_t requests = 0, whole_reads = UINT64_MAX;
        for (uint64_t part = 0; part < item_parts(item); part++) {
            requests += item->served[part];
            whole_reads = MIN(whole_reads, item->served[part]);
            truth.bytes += item->served[part] * item_part_bytes(item, part);
            truth.fewest_turns = MIN(truth.fewest_turns, item->served[part]);
            truth.most_turns = MAX(truth.most_turns, item->served[part]);
        }
        truth.requests += requests;
        truth.whole_reads += whole_reads;
        truth.objects_read += requests / item_parts(item);
        truth.objects_stored +=
            item_is_whole(item, &item->final) && (item->final.flushed || !world.plan.durable);
    }
    return truth;
}

static void audit_slots(const struct slots *slots) {
    EXPECT(slots->take_at == slots->return_at);
    for (unsigned i = 0; i < slots->count; i++)
        for (unsigned j = 0; j < i; j++)
            EXPECT(slots->free[i] != slots->free[j]);
}

static void audit_worker(const struct worker *worker) {
    unsigned idle = 0, unused = 0;
    audit_slots(&worker->slots);
    audit_slots(&worker->destination_slots);
    for (const struct request *request = worker->idle; request; request = request->next)
        EXPECT(!request->slot && idle++ < worker->depth);
    EXPECT(idle == worker->depth && !worker->in_flight && !worker->backing_off);
    for (unsigned i = 0; i < worker_all_requests(worker); i++)
        EXPECT(worker->requests[i].step == STEP_IDLE);
    for (unsigned i = 0; i < worker_all_objects(worker); i++)
        EXPECT(worker->objects[i].state == OBJECT_UNUSED && !worker->objects[i].users);
    for (const struct object *object = worker->unused_objects; object; object = object->next_unused)
        EXPECT(unused++ < worker->object_count);
    EXPECT(unused >= worker->depth + world.plan.set_count);
    for (unsigned i = 0; i < world.plan.set_count; i++)
        EXPECT(!worker->targets[i].in_flight);
}

/* Every way of counting gives the same sum. */
static void audit_sums(const struct run *run, const struct counters *counters) {
    struct io_totals all = {0}, on_s3 = {0}, by_server = {0}, progress = {0}, timeline = {0};
    for (unsigned i = 0; i < world.plan.set_count; i++) {
        struct io_totals totals = run_target_totals(run, i);
        io_totals_merge(&all, &totals);
        if (world.sets[i].protocol == &s3_protocol)
            io_totals_merge(&on_s3, &totals);
        if (world.workload != COPY || world.sets[i].source)
            io_totals_merge(&progress, &totals);
    }
    for (unsigned i = 0; i < world.plan.servers; i++) {
        struct io_totals totals = run_server_totals(run, ALL_DIRECTIONS, i);
        io_totals_merge(&by_server, &totals);
    }
    for (unsigned i = 0; i < counters->timeline.used; i++) {
        timeline.bytes += counters->timeline.points[i].bytes;
        timeline.requests += counters->timeline.points[i].requests;
    }
    EXPECT(counters->latency.count == all.requests && counters->latency.max < world.now_ns);
    EXPECT(timeline.bytes == all.bytes && timeline.requests == all.requests);
    EXPECT(by_server.bytes == on_s3.bytes && by_server.retries == on_s3.retries);
    EXPECT(run_progress(run).bytes == progress.bytes);
    EXPECT((double)progress.requests * world.plan.ns_per_request <= (double)progress.elapsed_ns);
}

static bool has_holes(void) {
    return world.plan.max_errors && (!world.plan.repeats_failures || world.lasting.unreadable);
}

static void audit_store_with_holes(const struct store *store, struct io_totals totals,
                                   bool finished) {
    const struct object_set *set = store->set;
    struct truth truth = truth_of(store);
    bool is_exact = finished && !world.lasting.closes && world.workload != COPY;
    bool is_once = !plan_cycles(&world.plan, set);
    EXPECT(!is_exact || (totals.requests == truth.requests && totals.bytes == truth.bytes));
    if (set->direction == PLAN_WRITE) {
        EXPECT(!is_once || totals.objects <= truth.objects_stored);
        EXPECT(!is_once || !is_exact || totals.objects == truth.whole_reads);
    } else if (finished && !world.plan.duration_ns && !world.plan.training) {
        EXPECT(totals.objects <= truth.whole_reads);
        EXPECT(!is_once || !is_exact || totals.objects == truth.whole_reads);
    }
}

/* `finished`: nothing has halted the run. */
static void audit_store(const struct store *store, struct io_totals totals, bool finished) {
    const struct object_set *set = store->set;
    struct truth truth = truth_of(store);
    bool on_s3 = set->protocol == &s3_protocol, cycles = plan_cycles(&world.plan, set);
    EXPECT(on_s3 || !finished || totals.retries == store->failed_calls);
    if (world.workload == COPY && !set->source) {
        EXPECT(totals.bytes <= store->bytes_read &&
               (!finished || has_holes() || totals.objects == set->count));
        return;
    }
    EXPECT(totals.requests <= truth.requests && totals.bytes <= truth.bytes);
    if (has_holes()) {
        audit_store_with_holes(store, totals, finished);
        return;
    }
    EXPECT(truth.requests - totals.requests <= (finished ? 0 : world.plan.concurrency));
    EXPECT(totals.objects <= truth.objects_read && (!finished || totals.bytes == truth.bytes));
    if (set->direction == PLAN_READ)
        EXPECT(!finished || totals.objects == truth.objects_read);
    else if (finished || !cycles) /* a later pass that is halted leaves its padding */
        EXPECT(totals.first_pass_objects <= truth.objects_stored);
    if (!finished)
        return;
    for (unsigned i = 0; on_s3 && i < set->count; i++)
        EXPECT(store->items[i].version_served != 3 || item_parts(&store->items[i]) == 1);
    if (world.plan.duration_ns || world.plan.training)
        return;
    EXPECT(totals.objects == set->transfers);
    EXPECT(truth.fewest_turns == set->transfers / set->count);
    EXPECT(truth.most_turns == howmany(set->transfers, set->count));
    EXPECT(set->direction == PLAN_READ || totals.first_pass_objects == set->count);
}

static void audit_copies(const struct store *sink, struct io_totals totals, bool finished) {
    uint64_t completed = 0;
    for (const struct item *item = sink->items; item < sink->items + sink->set->count; item++) {
        bool flagged = sink->completed[item->index], ours = item->final.exists && !item->foreign;
        EXPECT(!flagged || ours);
        /* Only a server can store an object without the engine hearing of it. */
        EXPECT(flagged == ours || (sink->set->protocol == &s3_protocol && !finished));
        bool unreadable =
            world.stores[sink->set->source - world.sets].items[item->index].unreadable;
        EXPECT(!(flagged && unreadable) && (flagged || unreadable || !finished));
        completed += flagged;
    }
    EXPECT(totals.objects == completed);
}

static void audit_uploads(const struct run *run) {
    bool reported[MOST_UPLOADS] = {0};
    struct open_upload open;
    for (unsigned thread = 0; thread < world.plan.threads; thread++)
        for (unsigned position = 0;
             s3_next_open_upload(run_worker(run, thread), &position, &open);) {
            const struct upload *upload = &world.uploads[atoi(open.id)];
            EXPECT(upload->item == &world.stores[open.target].items[open.object]);
            EXPECT(!upload->completion_told);
            reported[atoi(open.id)] = true;
        }
    for (unsigned i = 0; i < world.upload_count; i++)
        EXPECT(reported[i] || !world.uploads[i].id_told || world.uploads[i].completed);
}

static void audit_streamed_steps(struct run *run, bool finished) {
    const struct training *training = &world.training;
    struct step_counters steps = run_steps(run);
    uint64_t bytes = 0;
    for (unsigned i = 0; i < world.plan.set_count; i++)
        bytes += truth_of(&world.stores[i]).bytes;
    uint64_t room = (training->prefetch + 1) * training->step_bytes + 2 * training->ahead_bytes;
    /* The request that replaces a failed one may have another length. */
    EXPECT(has_holes() || bytes >= steps.steps * training->step_bytes);
    EXPECT(has_holes() || bytes <= steps.steps * training->step_bytes + room);
    EXPECT(steps.compute_ns + steps.stall_ns == steps.last_end_ns - steps.first_end_ns);
    if (finished && training->steps)
        EXPECT(steps.steps == training->steps);
    else if (finished && !has_holes())
        EXPECT(steps.steps >= 2 && steps.last_end_ns >= world.plan.duration_ns);
}

static void audit_steps(struct run *run, bool finished) {
    const struct training *training = &world.training;
    struct step_counters steps = run_steps(run);
    uint64_t samples = 0, fewest = UINT64_MAX, most = 0;
    uint64_t per_step = (uint64_t)training->gpus * training->batch;
    uint64_t last_read_ns = 0;
    for (unsigned i = 0; i < world.plan.set_count; i++) {
        struct truth truth = truth_of(&world.stores[i]);
        samples += training->packed ? truth.requests
                   : has_holes()    ? truth.whole_reads
                                    : truth.objects_read;
        fewest = MIN(fewest, truth.fewest_turns);
        most = MAX(most, truth.most_turns);
        last_read_ns = MAX(last_read_ns, run_target_totals(run, i).elapsed_ns);
    }
    EXPECT(samples >= steps.steps * per_step);
    EXPECT(has_holes() || samples <= (steps.steps + training->prefetch + 1) * per_step);
    EXPECT(steps.compute_ns == (MAX(steps.steps, 1) - 1) * training->step_ns);
    EXPECT(steps.compute_ns + steps.stall_ns == steps.last_end_ns - steps.first_end_ns);
    if (!finished)
        return;
    EXPECT(last_read_ns + (training->prefetch + 1) * training->step_ns >=
           steps.steps * training->step_ns);
    if (has_holes())
        EXPECT(!training->steps || steps.steps == training->steps);
    else if (training->steps)
        EXPECT(steps.steps == training->steps && samples == steps.steps * per_step &&
               most - fewest <= 1);
    else
        EXPECT(steps.steps >= 2 && steps.last_end_ns >= world.plan.duration_ns);
}

static void audit_mix(const struct run *run) {
    for (unsigned thread = 0; thread < world.plan.threads; thread++) {
        double reads = (double)run_thread_totals(run, 1 << PLAN_READ, thread).requests;
        double all = (double)run_thread_totals(run, ALL_DIRECTIONS, thread).requests;
        EXPECT(fabs(reads - all * world.plan.shares[PLAN_READ]) <= 1);
    }
}

/* A context counts only once all its chunks are done, and a finished run has no others. */
static void audit_sessions(const struct run *run, bool finished) {
    static struct context_latencies latencies;
    const struct kv_cache *cache = &world.kv_cache;
    sessions_latencies(run_sessions(run), &latencies);
    uint64_t hits = latencies.restore.count, misses = latencies.store.count;
    uint64_t contexts[DIRECTIONS] = {
        [PLAN_READ] = hits, [PLAN_WRITE] = misses, [PLAN_STAT] = latencies.lookup.count};
    uint64_t chunks[DIRECTIONS] = {0};
    for (unsigned i = 0; i < world.plan.set_count; i++)
        chunks[world.sets[i].direction] += run_target_totals(run, i).objects;
    for (unsigned i = 0; i < DIRECTIONS; i++)
        EXPECT(finished ? chunks[i] == contexts[i] * cache->chunks
                        : chunks[i] >= contexts[i] * cache->chunks);
    if (!finished)
        return;
    EXPECT(hits + misses >= cache->sessions &&
           hits == howmany((hits + misses) * cache->hits_per_million, 1000000));
    EXPECT(latencies.lookup.count == (plan_has(&world.plan, PLAN_STAT) ? hits : 0));
    /* Every session was in some context from the start until the deadline. */
    EXPECT(latencies.restore.sum + latencies.store.sum >=
           (double)(cache->sessions * world.plan.duration_ns));
}

static void audit_partitions(const struct run *run) {
    for (unsigned i = 0; i < world.plan.set_count; i++)
        for (unsigned thread = 0; thread < world.plan.threads; thread++) {
            uint64_t requests = run_worker(run, thread)->targets[i].totals.requests;
            uint64_t fewest = run_target_totals(run, i).requests / world.plan.threads;
            EXPECT(requests == fewest || requests == fewest + 1);
        }
}

uint64_t audit_run(struct run *run) {
    static struct counters counters;
    run_counters(run, ALL_DIRECTIONS, &counters);
    bool finished = !run_halted(run), in_the_way = false;
    for (unsigned i = 0; i < world.sets->count; i++)
        in_the_way |= world.stores->items[i].foreign &&
                      !world.stores[world.plan.set_count / 2].items[i].unreadable;
    bool failed = false, past_limit = counters.errors - counters.skipped > world.plan.max_errors;
    for (unsigned i = 0; i < counters.failure_count; i++)
        failed |= counters.failures[i].halts;
    EXPECT(finished == (!failed && !world.halted) && (failed || !past_limit));
    EXPECT(!failed || world.must_fail || world.may_fail || in_the_way ||
           (world.plan.max_errors && (past_limit || world.halted)));
    errors_audit(run, &counters, finished);
    EXPECT(!finished || !(world.must_fail || in_the_way));
    for (unsigned i = 0; i < world.plan.threads; i++)
        audit_worker(run_worker(run, i));
    audit_sums(run, &counters);
    for (unsigned i = 0; i < world.plan.set_count; i++) {
        void (*audit)(const struct store *, struct io_totals, bool) =
            world.sets[i].stock           ? metadata_audit_mix
            : world.sets[i].request_bytes ? audit_store
                                          : metadata_audit;
        audit(&world.stores[i], run_target_totals(run, i), finished);
        if (world.sets[i].source)
            audit_copies(&world.stores[i], run_target_totals(run, i), finished);
    }
    audit_uploads(run);
    if (world.training.streams)
        audit_streamed_steps(run, finished);
    else if (world.workload == TRAINING)
        audit_steps(run, finished);
    if (world.workload == MIXED && world.plan.duration_ns && finished && !has_holes())
        audit_mix(run);
    if (world.plan.kv_cache)
        audit_sessions(run, finished);
    if (world.plan.partitions && finished && !has_holes())
        audit_partitions(run);

    unsigned sockets = 0;
    for (size_t i = 0; i < LENGTH(world.descriptors); i++) {
        EXPECT(world.descriptors[i].kind == UNUSED || world.descriptors[i].kind == OF_SOCKET);
        sockets += world.descriptors[i].kind == OF_SOCKET;
    }
    EXPECT(sockets <= world.plan.concurrency * world.plan.set_count);
    return counters.errors;
}

void audit_remains(void) {
    for (size_t i = 0; i < LENGTH(world.descriptors); i++)
        EXPECT(world.descriptors[i].kind == UNUSED);
}
