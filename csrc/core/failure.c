#include "core/failure.h"

#include <errno.h>
#include <sys/param.h>

#include "core/worker.h"
#include "data/mix.h"
#include "stats/clock.h"

#define FIRST_BACK_OFF_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (100 * NS_PER_MS)
#define LARGEST_ERRNO 4095
/* With more failures in a row for one request in flight, the source as a whole is failing. */
#define MOST_SKIPS_IN_A_ROW 8

/* Wrong data, and the client's own failures, make every figure of the run meaningless. */
static bool is_storage_error(const struct request *request, const struct failure *failure) {
    int number = failure->error_number;
    if (request->after_device || number > LARGEST_ERRNO || number == EMFILE || number == ENFILE ||
        number == ENOMEM)
        return false;
    switch (failure->cause) {
    case FAILED_OPEN:
    case FAILED_ALLOCATE:
    case FAILED_READ:
    case FAILED_WRITE:
    case FAILED_TRUNCATE:
    case FAILED_SYNC:
    case FAILED_CLOSE:
    case FAILED_STAT:
    case FAILED_LIST:
    case FAILED_DELETE:
    case FAILED_TIMEOUT:
    case FAILED_CONNECTION:
    case FAILED_TLS:
    case FAILED_NOT_HTTP:
    case FAILED_REFUSED:
        return true;
    default:
        return false;
    }
}

/* Whether the failure says nothing about the source's other objects. */
static bool concerns_one_object(const struct failure *failure) {
    int number = failure->error_number;
    if (failure->cause == FAILED_OPEN || failure->cause == FAILED_READ)
        return number == ENOENT || number == EACCES || number == EPERM || number == ELOOP ||
               number == ENOTDIR;
    if (failure->cause == FAILED_REFUSED)
        return failure->status == 403 || failure->status == 404 || failure->status == 416;
    return failure->cause == FAILED_CHANGED || failure->cause == FAILED_TOO_SHORT ||
           failure->cause == FAILED_TOO_LONG;
}

static bool skips_object(const struct request *request, const struct failure *failure) {
    if (!request->writer || !request->worker->plan->skips_unreadable || request->step == STEP_CLOSE)
        return false;
    bool took_a_timeout = failure->cause == FAILED_TIMEOUT || failure->throttled;
    return concerns_one_object(failure) ||
           (is_storage_error(request, failure) && !took_a_timeout &&
            request->writer->failures_in_a_row < MOST_SKIPS_IN_A_ROW);
}

static void count_error(const struct request *request, const struct failure *failure) {
    const struct worker *worker = request->worker;
    counters_add_error(counters_of(request), error_kind_of(failure));
    timeline_add(&counters_of(request)->timeline, worker->now_ns - worker->start_ns,
                 (struct timeline_point){.errors = 1});
}

/* Charges an error to the plan's max_errors, and returns whether that still holds. */
static bool is_within_limit(struct worker *worker) {
    return atomic_fetch_add(&worker->shared->errors, 1) < worker->plan->max_errors;
}

static void keep_failure(struct request *request, struct failure failure) {
    failure.write = request_writes(request);
    failure.target = request->object->target;
    failure.server = request->server;
    failure.object = request->object->index;
    counters_keep_failure(counters_of(request), &failure);
    if (failure.halts)
        atomic_store(&request->worker->shared->halted, true);
}

/* A lone failure costs no time. Further ones pause, or storage that fails at once would make the
 * loop spin. A rate prevents that too, and a pause would put the requests behind it. */
static uint64_t next_pause_ns(struct request *request) {
    unsigned failures_before = request->failures_in_a_row++;
    if (request->worker->paced && !request->worker->plan->training)
        return 0;
    return failures_before ? MIN(NS_PER_MS << MIN(failures_before, 8u), LONGEST_PAUSE_NS) : 0;
}

/* An object that lacks a part must neither count nor feed a training step. */
static void note_failed_read(struct request *request) {
    struct worker *worker = request->worker;
    struct object *object = request->object;
    struct queue *queue = &worker->shared->queues[object->target];
    bool in_parts = object->parts > 1 && !object->is_replacement;
    if (request->step == STEP_CLOSE) {
        object->parts_failed += object->parts_done;
        if (in_parts)
            queue_note_failed_close(queue, object->index);
        return;
    }
    object->parts_failed++;
    bool is_first = !in_parts || queue_note_failed_part(queue, object->index, request->pass);
    if (!worker->plan->training)
        return;
    /* The sample's first failure holds its step back until another sample has arrived whole. */
    request->owes_sample = is_first || worker->plan->training->packed;
    if (!request->owes_sample)
        steps_note_arrival(&worker->shared->steps, request->training_step, request->sample_units,
                           worker->start_ns);
}

static void skip_object(struct request *reader, struct failure failure) {
    struct request *writer = reader->writer;
    writer->failed = true;
    if (writer->object->state == OBJECT_FAILED)
        return;
    if (writer->object->state == OBJECT_OPEN)
        writer->object->state = OBJECT_FAILED;
    writer->pause_ns = concerns_one_object(&failure) ? 0 : next_pause_ns(writer);
    counters_of(reader)->skipped++;
    count_error(reader, &failure);
    keep_failure(reader, failure);
}

void request_record_failure(struct request *request, struct failure failure) {
    struct worker *worker = request->worker;
    if (skips_object(request, &failure)) {
        skip_object(request, failure);
        return;
    }
    failure.halts |= !is_storage_error(request, &failure) || worker->plan->repeats_failures ||
                     plan_copies(worker->plan);
    if (request->failed) { /* a request is one error, however many of its steps fail */
        if (failure.halts && !worker_halted(worker))
            keep_failure(request, failure);
        return;
    }
    request->failed = true;
    count_error(request, &failure);
    failure.halts |= !is_within_limit(worker);
    keep_failure(request, failure);
    if (failure.halts)
        return;
    request->pause_ns = next_pause_ns(request);
    if (request->step == STEP_OPEN)
        request->object->open_error = error_kind_of(&failure);
    if (!request_writes(request))
        note_failed_read(request);
}

void request_fail_with_object(struct request *request) {
    const struct error_kind *kind = &request->object->open_error;
    struct failure failure = {
        .cause = kind->cause, .error_number = kind->error_number, .status = kind->status};
    request->failed = true;
    if (request->reader) /* a copy's error is the object's, and has been counted */
        return;
    count_error(request, &failure);
    if ((failure.halts = !is_within_limit(request->worker)))
        keep_failure(request, failure);
}

/* Doubles with each retry, and is drawn from its upper half so that requests do not return as one.
 */
static uint64_t back_off_ns(const struct request *request) {
    uint64_t longest = MIN(FIRST_BACK_OFF_NS << MIN(request->retries, 8u), LONGEST_BACK_OFF_NS);
    return longest - mix64(request->worker->now_ns + request->number) % (longest / 2);
}

static void count_retry(const struct request *request) {
    struct io_totals *server = request_server_totals(request, request->server);
    request->worker->targets[request->object->target].totals.retries++;
    if (server)
        server->retries++;
}

/* A file that could not be given its space is open already, so that step cannot begin again. */
static bool can_repeat(const struct request *request, const struct failure *failure) {
    const struct worker *worker = request->worker;
    return worker->plan->repeats_failures && is_storage_error(request, failure) &&
           failure->cause != FAILED_ALLOCATE &&
           !(request->writer && concerns_one_object(failure)) && !request->timed_out &&
           !worker_halted(worker);
}

void request_step_failed(struct request *request, struct failure failure, uint64_t retry_after_ns) {
    struct worker *worker = request->worker;
    const struct plan *plan = worker->plan;
    ASSERT_REQUEST_IS(request, REQUEST_ISSUED);
    if (!request->retries) {
        request->retries_spent = 0;
        request->failing_since_ns = worker->now_ns;
    }
    uint64_t patience_ends_ns = request->failing_since_ns + plan->timeout_ns;
    bool is_patient = worker->now_ns < patience_ends_ns;
    bool outwaits = failure.throttled && plan->outwaits_throttling;
    bool has_retries = outwaits ? is_patient || request->retries < plan->retries
                                : request->retries_spent < plan->retries;
    uint64_t asked_ns = retry_after_ns == NEVER_RETRY ? 0 : retry_after_ns;
    uint64_t resume_ns =
        worker->now_ns + MAX(back_off_ns(request), MIN(asked_ns, LONGEST_BACK_OFF_NS));
    if (retry_after_ns != NEVER_RETRY && has_retries && !request->timed_out) {
        request->retries_spent += !outwaits;
        if (outwaits && request->retries >= plan->retries)
            resume_ns = MIN(resume_ns, patience_ends_ns);
        count_retry(request);
    } else if (plan->max_errors && is_patient && can_repeat(request, &failure)) {
        count_error(request, &failure);
        failure.halts = !is_within_limit(worker);
        keep_failure(request, failure);
        request->retries_spent = 0;
        request->due_ns = request->issued_ns = resume_ns; /* it is made anew */
    } else {
        request_record_failure(request, failure);
        request_drop(request);
        return;
    }
    request->retries++;
    request_back_off(request, resume_ns);
}
