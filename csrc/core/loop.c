/* The event loop: issue what is due, wait, complete. Every workload and protocol runs on it. */
#include <sys/param.h>

#include "core/device.h"
#include "core/schedule.h"
#include "core/worker.h"
#include "stats/clock.h"

#define TICK_NS (100 * NS_PER_MS)
/* The storage idles while requests are being prepared, so each burst is kept small and brief. */
#define LARGEST_BURST 16
#define LONGEST_BURST_NS 50000
/* Another thread that returns an object to a stock wakes nobody. */
#define STOCK_POLL_NS 500000

/* Returns when it next has something to issue, unless a completion comes first. */
static uint64_t issue_due(struct worker *worker) {
    uint64_t until_ns = worker->now_ns + LONGEST_BURST_NS;
    for (unsigned issued = 0; issued < LARGEST_BURST && worker->now_ns < until_ns; issued++) {
        struct request *request = worker->not_yet_due;
        worker->not_yet_due = NULL;
        bool halted = worker_halted(worker);
        if (!request && !halted && worker->now_ns < worker->deadline_ns) {
            if (!worker->idle)
                return worker->deadline_ns;
            request = schedule_next(worker);
            if (!request && worker->awaits_stock)
                return worker->now_ns + STOCK_POLL_NS;
            if (!request && worker->session_thread && worker->session_thread->is_waiting)
                return UINT64_MAX;
            if (!request && worker->plan->batch && worker->in_flight)
                return UINT64_MAX; /* a request in flight may show that its source is larger */
        }
        if (worker->plan->training && request && !halted &&
            !schedule_after_buffer_is_free(request)) {
            worker->not_yet_due = request;
            return UINT64_MAX;
        }
        /* One that fell due before the deadline still goes out, or a stall at the end would hide.
         */
        if (!request || halted || request->due_ns > worker->deadline_ns) {
            worker->issuing = false;
            if (request)
                request_drop(request);
            return UINT64_MAX;
        }
        if (request->due_ns > worker->now_ns) {
            worker->not_yet_due = request;
            return request->due_ns;
        }
        request_issue(request);
    }
    return worker->now_ns;
}

/* Closes the objects that were cut short or kept open. An idle request closes one with no users. */
static void seal_objects(struct worker *worker) {
    for (; worker->objects_sealed < worker->object_count; worker->objects_sealed++) {
        struct object *object = &worker->objects[worker->objects_sealed];
        if (object->state == OBJECT_UNUSED || object->sealed)
            continue;
        if (!object->users && !worker->idle)
            return;
        object->sealed = true;
        if (!object->users)
            request_close_object(worker_take_idle(worker), object);
    }
}

static void resume_retries(struct worker *worker) {
    struct request *request = worker->backing_off, *next;
    worker->backing_off = NULL;
    for (; request; request = next) {
        next = request->next;
        if (request->resume_ns <= worker->now_ns || worker_halted(worker)) {
            request_resume(request);
        } else {
            request->next = worker->backing_off;
            worker->backing_off = request;
        }
    }
}

static uint64_t next_retry_ns(const struct worker *worker) {
    uint64_t earliest_ns = UINT64_MAX;
    for (const struct request *request = worker->backing_off; request; request = request->next)
        earliest_ns = MIN(earliest_ns, request->resume_ns);
    return earliest_ns;
}

/* A run cannot end while the kernel has a request, so it waits for one that has timed out only for
 * one more timeout, or until that long after its duration. */
static bool is_stuck(const struct request *request) {
    const struct worker *worker = request->worker;
    const struct plan *plan = worker->plan;
    uint64_t from_ns =
        MAX(request->progress_ns + plan->timeout_ns, worker->start_ns + plan->duration_ns);
    return from_ns + plan->timeout_ns < worker->reaped_ns;
}

/* A stalled request keeps its slot: only its own completion shows that the kernel is done. */
static void handle_stall(struct request *request) {
    const struct protocol *protocol = request->object->set->protocol;
    if (protocol->check_stall && !request->after_device) {
        protocol->check_stall(request);
    } else if (!request->timed_out || is_stuck(request)) {
        struct failure failure = {
            .cause = FAILED_TIMEOUT, .offset = request->offset, .halts = request->timed_out};
        request->timed_out = true;
        if (failure.halts && !worker_halted(request->worker))
            worker_extend_run(request->worker, request->object->target, request->worker->now_ns);
        request_record_failure(request, failure);
    }
}

/* `away_ns` is how late this tick is. Time that this process spent stopped is not a stall. */
static void check_timeouts(struct worker *worker, uint64_t away_ns) {
    const struct plan *plan = worker->plan;
    bool halted = worker_halted(worker);
    for (unsigned i = 0; i < worker_all_requests(worker); i++) {
        struct request *request = &worker->requests[i];
        if (request->progress_ns && away_ns > TICK_NS)
            request->progress_ns += away_ns;
        if (request->progress_ns && halted && !request->after_device &&
            request->object->set->protocol->cancel)
            request->object->set->protocol->cancel(request);
        if (request->progress_ns && request->progress_ns + plan->timeout_ns < worker->reaped_ns)
            handle_stall(request);
    }
}

int worker_run(struct worker *worker, uint64_t start_ns) {
    const struct plan *plan = worker->plan;
    uint64_t tick_ns = start_ns + TICK_NS;
    worker->start_ns = start_ns;
    /* The step clock decides when training ends, and each session decides for itself. */
    bool timed = plan->duration_ns && !plan->training && !plan->kv_cache;
    worker->deadline_ns = timed ? start_ns + plan->duration_ns : NEVER_DUE - 1;
    worker->issuing = true;
    struct io_list completed = {0};
    for (;;) {
        worker->now_ns = monotonic_ns();
        resume_retries(worker);
        uint64_t issue_ns = worker->issuing ? issue_due(worker) : UINT64_MAX;
        if (!worker->issuing) {
            seal_objects(worker);
            if (!worker->in_flight) {
                assert(!worker->backing_off && !worker->not_yet_due);
                return 0;
            }
        }

        uint64_t device_ns = plan->device ? plan->device->poll(worker) : UINT64_MAX;
        uint64_t retry_ns = next_retry_ns(worker);
        uint64_t until_ns =
            completed.first ? 0 : MIN(MIN(tick_ns, device_ns), MIN(retry_ns, issue_ns));
        int error = plan->engine->wait(worker->io, worker->now_ns, until_ns, &completed);
        if (error)
            return error;
        worker->now_ns = worker->reaped_ns = monotonic_ns();
        /* Completions that copy or make data take time, in which new requests should go out. */
        until_ns = worker->now_ns + LONGEST_BURST_NS;
        for (struct io_op *op; worker->now_ns < until_ns && (op = io_list_take(&completed));)
            io_finish(op);

        if (worker->reaped_ns >= tick_ns) {
            check_timeouts(worker, worker->reaped_ns - tick_ns);
            tick_ns = worker->reaped_ns + TICK_NS;
            __atomic_store_n(&worker->ticked_ns, worker->reaped_ns, __ATOMIC_RELAXED);
        }
    }
}
