#include "core/request.h"

#include <sys/param.h>

#include "core/copy.h"
#include "core/payload.h"
#include "core/worker.h"
#include "data/mix.h"
#include "stats/clock.h"

#define FIRST_BACK_OFF_NS (50 * NS_PER_MS)

static void add_to_totals(struct io_totals *totals, const struct request *request) {
    const struct worker *worker = request->worker;
    totals->bytes += request->length;
    totals->requests++;
    totals->in_flight_ns += worker->reaped_ns - request->issued_ns;
    totals->elapsed_ns = worker->reaped_ns - worker->start_ns;
}

static struct io_totals *server_totals(const struct request *request, unsigned server) {
    const struct object *object = request->object;
    bool has_servers = object->set->protocol->kind == PROTOCOL_S3;
    return has_servers ? &request->worker->servers[object->direction][server] : NULL;
}

inline void request_count(const struct request *request) {
    struct worker *worker = request->worker;
    const struct object *object = request->object;
    struct io_totals *totals = &worker->targets[object->target].totals;
    struct io_totals *server = server_totals(request, request->served_by);
    struct counters *counters = counters_of(request);
    add_to_totals(totals, request);
    if (server)
        add_to_totals(server, request);
    if (request->first_byte_ns)
        histogram_record(&counters->first_byte, request->first_byte_ns - request->due_ns);
    if (object->pass)
        counters->later_pass_bytes += request->length;
    histogram_record(&counters->latency, worker->reaped_ns - request->due_ns);
    timeline_record(&counters->timeline, totals->elapsed_ns, request->length);
    if (request->writer)
        return; /* progress is what has been written */
    __atomic_store_n(&worker->live.bytes, worker->live.bytes + request->length, __ATOMIC_RELAXED);
    __atomic_store_n(&worker->live.requests, worker->live.requests + 1, __ATOMIC_RELAXED);
}

static void finish(struct request *request) {
    struct worker *worker = request->worker;
    struct object *object = request->object;
    REQUEST_TRANSITION(request, REQUEST_BETWEEN_STEPS, REQUEST_IDLE);
    assert(!request->slot);
    assert(worker->in_flight && worker->targets[object->target].in_flight);
    if (request->succeeded)
        request_count(request);
    worker->targets[object->target].in_flight--;
    worker->in_flight--;
    request->step = STEP_IDLE;
    request->progress_ns = 0;
    request->next = worker->idle;
    worker->idle = request;
}

static void count_object(struct worker *worker, const struct object *object) {
    struct io_totals *totals = &worker->targets[object->target].totals;
    if (object->direction == PLAN_READ) {
        totals->objects += queue_credit(&worker->shared->queues[object->target], object->index,
                                        object->parts, object->parts_done);
    } else if (object->parts_done) {
        totals->elapsed_ns = worker->reaped_ns - worker->start_ns; /* the flush is work too */
        totals->objects += object->parts_done == object->parts;
        totals->first_pass_objects += object->parts_done == object->parts && !object->pass;
    }
}

static void finish_object(struct request *request) {
    count_object(request->worker, request->object);
    finish(request);
    worker_release_object(request->worker, request->object);
}

inline void request_begin_step(struct request *request, enum request_step step) {
    struct worker *worker = request->worker;
    const struct protocol *protocol = request->object->set->protocol;
    REQUEST_TRANSITION(request, REQUEST_BETWEEN_STEPS, REQUEST_ISSUED);
    assert(step != STEP_TRANSFER || (request->slot && request->object->state == OBJECT_OPEN));
    assert(step != STEP_CLOSE || !request->object->users);
    if (step != request->step)
        request->retries = 0;
    request->step = step;
    request->progress_ns = worker->now_ns;
    if (step == STEP_TRANSFER)
        protocol->transfer(request);
    else if (request->reader && copy_source_goes_first(request))
        return;
    else if (step == STEP_OPEN)
        protocol->open(request);
    else
        protocol->close(request);
}

static void leave_object(struct request *request) {
    struct object *object = request->object;
    assert(object->users);
    payload_release(request);
    if (--object->users || !object->sealed)
        finish(request);
    else if (object->state == OBJECT_NEW)
        finish_object(request);
    else
        request_begin_step(request, STEP_CLOSE);
}

static void transfer_unless_halted(struct request *request) {
    if (worker_halted(request->worker))
        leave_object(request);
    else
        request_begin_step(request, STEP_TRANSFER);
}

/* A failed open has halted the run, so those who waited for it leave. */
static void finish_opening(struct request *request) {
    struct object *object = request->object;
    assert(object->state == OBJECT_OPENING);
    request->next = object->first_waiting;
    object->first_waiting = NULL;
    object->state = OBJECT_OPEN;
    for (struct request *next; request; request = next) {
        next = request->next;
        transfer_unless_halted(request);
    }
}

static void join_object(struct request *request, struct object *object) {
    struct worker *worker = request->worker;
    REQUEST_TRANSITION(request, REQUEST_IDLE, REQUEST_SCHEDULED);
    assert(object->state != OBJECT_UNUSED && worker->in_flight < worker->depth);
    request->object = object;
    request->step = STEP_SCHEDULED;
    request->first_byte_ns = 0;
    request->succeeded = request->timed_out = false;
    object->users++;
    worker->targets[object->target].in_flight++;
    worker->in_flight++;
}

void request_prepare(struct request *request, struct object *object, uint64_t offset) {
    join_object(request, object);
    assert(offset <= object->size_bytes);
    request->offset = offset;
    request->length = MIN(object->set->request_bytes, object->size_bytes - offset);
    payload_seek(request, offset);
}

void request_issue(struct request *request) {
    struct object *object = request->object;
    ASSERT_REQUEST_IS(request, REQUEST_SCHEDULED);
    request->issued_ns = request->worker->now_ns;
    if (object->state == OBJECT_OPEN) {
        request_begin_step(request, STEP_TRANSFER);
    } else if (object->state == OBJECT_OPENING) {
        REQUEST_TRANSITION(request, REQUEST_SCHEDULED, REQUEST_AWAITING_OPEN);
        request->next = NULL;
        *(object->first_waiting ? &object->last_waiting->next : &object->first_waiting) = request;
        object->last_waiting = request;
    } else {
        assert(object->state == OBJECT_NEW);
        object->state = OBJECT_OPENING;
        request_begin_step(request, STEP_OPEN);
    }
}

void request_close_object(struct request *request, struct object *object) {
    join_object(request, object);
    leave_object(request);
}

void request_step_done(struct request *request) {
    struct worker *worker = request->worker;
    ASSERT_REQUEST_IS(request, REQUEST_ISSUED);
    if (request->writer) {
        copy_reader_done(request, !request->timed_out);
    } else if (request->step == STEP_TRANSFER) {
        request->succeeded = !request->timed_out;
        request->served_by = request->server;
        request->object->parts_done += request->succeeded;
        if (worker->plan->training && request->succeeded)
            steps_note_arrival(&worker->shared->steps, request->training_step,
                               request->sample_units, worker->start_ns);
        leave_object(request);
    } else if (request->step == STEP_OPEN) {
        finish_opening(request);
    } else {
        finish_object(request);
    }
}

void request_drop(struct request *request) {
    ASSERT_REQUEST_IS(request, REQUEST_SCHEDULED | REQUEST_ISSUED);
    if (request->writer) {
        copy_reader_done(request, false);
    } else if (request->step == STEP_OPEN) {
        finish_opening(request);
    } else if (request->step == STEP_CLOSE) {
        request->succeeded = false;
        request->object->parts_done = 0;
        finish_object(request);
    } else {
        leave_object(request);
    }
}

void request_resume(struct request *request) {
    REQUEST_TRANSITION(request, REQUEST_BACKING_OFF, REQUEST_ISSUED);
    if (worker_halted(request->worker)) {
        request_drop(request);
        return;
    }
    payload_rewind(request);
    request_begin_step(request, request->step);
}

void request_record_failure(struct request *request, struct failure failure) {
    failure.write = request_writes(request);
    failure.target = request->object->target;
    failure.server = request->server;
    failure.object = request->object->index;
    counters_add_failure(counters_of(request), &failure);
    atomic_store(&request->worker->shared->halted, true);
}

/* Doubles with each retry, and is drawn from its upper half so that requests do not return as one.
 */
static uint64_t back_off_ns(const struct request *request) {
    uint64_t longest = MIN(FIRST_BACK_OFF_NS << MIN(request->retries, 8u), LONGEST_BACK_OFF_NS);
    return longest - mix64(request->worker->now_ns + request->number) % (longest / 2);
}

void request_step_failed(struct request *request, struct failure failure, uint64_t retry_after_ns) {
    struct worker *worker = request->worker;
    ASSERT_REQUEST_IS(request, REQUEST_ISSUED);
    if (retry_after_ns == NEVER_RETRY || request->retries >= worker->plan->retries) {
        request_record_failure(request, failure);
        request_drop(request);
        return;
    }
    REQUEST_TRANSITION(request, REQUEST_ISSUED, REQUEST_BACKING_OFF);
    request->resume_ns =
        worker->now_ns + MAX(back_off_ns(request), MIN(retry_after_ns, LONGEST_BACK_OFF_NS));
    request->progress_ns = 0;
    request->retries++;
    worker->targets[request->object->target].totals.retries++;
    struct io_totals *server = server_totals(request, request->server);
    if (server)
        server->retries++;
    request->next = worker->backing_off;
    worker->backing_off = request;
}
