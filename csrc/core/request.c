#include "core/request.h"

#include <sys/param.h>

#include "core/copy.h"
#include "core/metadata.h"
#include "core/payload.h"
#include "core/schedule.h"
#include "core/stock.h"
#include "core/worker.h"

/* Inlined, what follows a failure would cost every successful request its registers. */
#define RARE __attribute__((cold, noinline))

static void add_to_totals(struct io_totals *totals, const struct request *request) {
    const struct worker *worker = request->worker;
    totals->bytes += request->length;
    totals->requests++;
    totals->in_flight_ns += worker->reaped_ns - request->issued_ns;
    totals->elapsed_ns = worker->reaped_ns - worker->start_ns;
}

inline struct io_totals *request_server_totals(const struct request *request, unsigned server) {
    const struct object *object = request->object;
    bool has_servers = object->set->protocol->kind == PROTOCOL_S3;
    return has_servers ? &request->worker->servers[object->direction][server] : NULL;
}

inline void request_count(struct request *request) {
    struct worker *worker = request->worker;
    const struct object *object = request->object;
    struct io_totals *totals = &worker->targets[object->target].totals;
    struct io_totals *server = request_server_totals(request, request->served_by);
    struct counters *counters = counters_of(request);
    add_to_totals(totals, request);
    if (server)
        add_to_totals(server, request);
    if (request->first_byte_ns)
        histogram_record(&counters->first_byte, request->first_byte_ns - request->due_ns);
    if (object->pass)
        counters->later_pass_bytes += request->length;
    histogram_record(&counters->latency, worker->reaped_ns - request->due_ns);
    if (object->size_totals) {
        object->size_totals->bytes += request->length;
        histogram_record(&object->size_totals->latency, worker->reaped_ns - request->due_ns);
    }
    uint64_t late_bytes = request->length;
    if (__builtin_expect(request->early_bytes != 0, 0))
        late_bytes -= payload_count_early_pieces(request);
    timeline_record(&counters->timeline, totals->elapsed_ns, late_bytes);
    if (request->writer)
        return; /* progress is what has been written */
    request->failures_in_a_row = 0;
    worker_add_live_bytes(worker, late_bytes);
    __atomic_store_n(&worker->live.requests, worker->live.requests + 1, __ATOMIC_RELAXED);
}

static inline void become_idle(struct request *request, unsigned target) {
    struct worker *worker = request->worker;
    REQUEST_TRANSITION(request, REQUEST_BETWEEN_STEPS, REQUEST_IDLE);
    assert(!request->slot && !request->early_bytes);
    assert(worker->in_flight && worker->targets[target].in_flight);
    worker->targets[target].in_flight--;
    worker->in_flight--;
    request->step = STEP_IDLE;
    request->progress_ns = 0;
    request->next = worker->idle;
    worker->idle = request;
}

RARE static void finish_without_success(struct request *request) {
    struct worker *worker = request->worker;
    payload_forget_early_pieces(request);
    if (!request->failed || worker_halted(worker)) {
        become_idle(request, request->object->target);
        return;
    }
    /* It stays in flight as it pauses, so that a target that fails at once does not draw all the
     * load. */
    request->step = STEP_PAUSE;
    request->paused_target = request->object->target;
    worker_extend_run(worker, request->paused_target, worker->now_ns);
    request_back_off(request, worker->now_ns + request->pause_ns);
    request->pause_ns = 0;
}

static void finish(struct request *request) {
    if (!request->succeeded) {
        finish_without_success(request);
        return;
    }
    request_count(request);
    become_idle(request, request->object->target);
}

/* Whether no other thread, and no later open, reads any part of it. */
static bool is_read_at_one_go(const struct plan *plan, const struct object *object) {
    return object->parts == 1 || object->is_replacement || object->session ||
           (plan_draws(plan, object->set) && !plan->random);
}

static void count_object(struct worker *worker, const struct object *object) {
    struct io_totals *totals = &worker->targets[object->target].totals;
    if (object->direction == PLAN_READ && is_read_at_one_go(worker->plan, object)) {
        totals->objects += object->parts_done == object->parts;
    } else if (object->direction == PLAN_READ) {
        totals->objects += queue_credit(&worker->shared->queues[object->target], object->index,
                                        object->parts, object->parts_done + object->parts_failed);
    } else if (object->direction != PLAN_WRITE) {
        totals->objects += object->parts_done ? metadata_objects_of(object) : 0;
    } else if (object->parts_done) {
        totals->elapsed_ns = worker->reaped_ns - worker->start_ns; /* the flush is work too */
        totals->objects += object->parts_done == object->parts;
        totals->first_pass_objects += object->parts_done == object->parts && !object->pass;
    }
}

static void finish_object(struct request *request) {
    const struct object *object = request->object;
    if (object->set->stock)
        stock_return(object->set->stock, object->index,
                     request_writes(request) && object->parts_done);
    const uint64_t *counted = &request->worker->targets[object->target].totals.objects;
    uint64_t before = *counted;
    count_object(request->worker, object);
    if (object->size_totals)
        object->size_totals->objects += *counted - before;
    if (object->session)
        sessions_note_chunk(request->worker, object);
    finish(request);
    worker_release_object(request->worker, request->object);
}

inline void request_begin_step(struct request *request, enum request_step step) {
    struct worker *worker = request->worker;
    const struct protocol *protocol = request->object->set->protocol;
    REQUEST_TRANSITION(request, REQUEST_BETWEEN_STEPS, REQUEST_ISSUED);
    assert(step != STEP_TRANSFER || (request->slot && request->object->state >= OBJECT_OPEN));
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

static inline void begin_closing(struct request *request) {
    request->timed_out = false; /* the close has a timeout of its own */
    request_begin_step(request, STEP_CLOSE);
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
        begin_closing(request);
}

RARE static void leave_failed_object(struct request *request) {
    assert(request->object->state == OBJECT_FAILED);
    request_fail_with_object(request);
    leave_object(request);
}

/* Takes the request's first step, which depends on how far its object is. */
static inline void meet_object(struct request *request) {
    struct object *object = request->object;
    if (object->state == OBJECT_OPEN) {
        request_begin_step(request, STEP_TRANSFER);
    } else if (object->state == OBJECT_NEW) {
        object->state = OBJECT_OPENING;
        request_begin_step(request, STEP_OPEN);
    } else if (object->state == OBJECT_OPENING) {
        REQUEST_TRANSITION(request, REQUEST_SCHEDULED | REQUEST_AWAITING_OPEN,
                           REQUEST_AWAITING_OPEN);
        request->next = NULL;
        *(object->first_waiting ? &object->last_waiting->next : &object->first_waiting) = request;
        object->last_waiting = request;
    } else {
        leave_failed_object(request);
    }
}

/* After a failed open, the next read tries it again. An object to be written is given up, since it
 * can no longer become whole. */
static inline void finish_opening(struct request *request, bool opened) {
    struct object *object = request->object;
    assert(object->state == OBJECT_OPENING);
    request->next = object->first_waiting;
    object->first_waiting = NULL;
    if (opened || worker_halted(request->worker))
        object->state = OBJECT_OPEN;
    else
        object->state = request_writes(request) ? OBJECT_FAILED : OBJECT_NEW;
    for (struct request *next; request; request = next) {
        next = request->next;
        if (request->failed || worker_halted(request->worker))
            leave_object(request);
        else if (opened)
            request_begin_step(request, STEP_TRANSFER);
        else
            meet_object(request);
    }
}

static void join_object(struct request *request, struct object *object) {
    struct worker *worker = request->worker;
    REQUEST_TRANSITION(request, REQUEST_IDLE, REQUEST_SCHEDULED);
    assert(object->state != OBJECT_UNUSED && worker->in_flight < worker->depth);
    request->object = object;
    request->step = STEP_SCHEDULED;
    request->first_byte_ns = 0;
    request->succeeded = request->failed = request->timed_out = false;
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
    ASSERT_REQUEST_IS(request, REQUEST_SCHEDULED);
    request->issued_ns = request->worker->now_ns;
    meet_object(request);
}

void request_close_object(struct request *request, struct object *object) {
    join_object(request, object);
    leave_object(request);
}

void request_follow_up(struct request *request, uint64_t due_ns) {
    request->retries = 0;
    request->due_ns = due_ns;
    request->issued_ns = MAX(due_ns, request->worker->now_ns);
    if (due_ns > request->worker->now_ns)
        request_back_off(request, due_ns);
    else
        request_begin_step(request, STEP_TRANSFER);
}

static bool has_more_of_replacement(const struct request *request) {
    const struct object *object = request->object;
    return object->is_replacement && !request->worker->plan->training->packed &&
           object->parts_done < object->parts;
}

RARE static void read_next_part(struct request *request) {
    const struct object *object = request->object;
    request_count(request);
    request->succeeded = false;
    if (worker_halted(request->worker)) {
        leave_object(request);
        return;
    }
    request->offset += request->length;
    request->length = MIN(object->set->request_bytes, object->size_bytes - request->offset);
    payload_seek(request, request->offset);
    uint64_t due_ns = schedule_follow_up(request->worker, request->length);
    request_follow_up(request, MAX(due_ns, request->worker->now_ns));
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
        if (worker->plan->training && request->succeeded) {
            uint64_t latency_ns = worker->live.latency_ns + worker->reaped_ns - request->due_ns;
            __atomic_store_n(&worker->live.latency_ns, latency_ns, __ATOMIC_RELAXED);
            if (has_more_of_replacement(request)) {
                read_next_part(request);
                return;
            }
            steps_note_arrival(&worker->shared->steps, request->training_step,
                               request->sample_units, worker->start_ns);
        }
        leave_object(request);
    } else if (request->step == STEP_OPEN) {
        finish_opening(request, true);
    } else {
        finish_object(request);
    }
}

void request_drop(struct request *request) {
    const struct protocol *protocol = request->object->set->protocol;
    ASSERT_REQUEST_IS(request, REQUEST_SCHEDULED | REQUEST_ISSUED);
    if (protocol->abandon)
        protocol->abandon(request);
    if (request->writer) {
        copy_reader_done(request, false);
    } else if (request->step == STEP_OPEN) {
        finish_opening(request, false);
    } else if (request->step == STEP_CLOSE) {
        request->succeeded = false;
        request->object->parts_done = 0;
        finish_object(request);
    } else {
        leave_object(request);
    }
}

void request_back_off(struct request *request, uint64_t resume_ns) {
    REQUEST_TRANSITION(request, REQUEST_BETWEEN_STEPS, REQUEST_BACKING_OFF);
    request->resume_ns = resume_ns;
    request->progress_ns = 0;
    request->next = request->worker->backing_off;
    request->worker->backing_off = request;
}

static void end_pause(struct request *request) {
    struct worker *worker = request->worker;
    bool owes_sample = request->owes_sample && !worker_halted(worker);
    request->owes_sample = false;
    uint64_t end_ns = worker->start_ns + worker->plan->duration_ns;
    if (worker->now_ns >= end_ns) /* an outage that lasts to the end of a timed run is part of it */
        worker_extend_run(worker, request->paused_target, end_ns);
    become_idle(request, request->paused_target);
    if (owes_sample)
        schedule_replacement(worker, request->training_step, request->sample_units);
}

void request_resume(struct request *request) {
    REQUEST_TRANSITION(request, REQUEST_BACKING_OFF, REQUEST_ISSUED);
    if (request->step == STEP_PAUSE) {
        end_pause(request);
    } else if (worker_halted(request->worker)) {
        request_drop(request);
    } else {
        payload_rewind(request);
        request_begin_step(request, request->step);
    }
}
