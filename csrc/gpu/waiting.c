/* One event follows several pieces, and the loop polls it between its other work. A callback for
 * each piece would stop the stream until the driver's thread had run it. */
#include "gpu/waiting.h"

#include <sys/param.h>

#include "stats/clock.h"

/* Small pieces share an event. A large one has its own, so that its slot is soon free again. */
#define BYTES_PER_EVENT (1024 * 1024)
/* Between polls, the loop sleeps for a fraction of the time that it has waited so far. That bounds
 * both the delay that is added to a request and the CPU time that polling takes. */
#define POLL_INTERVAL_DIVISOR 4
#define SHORTEST_POLL_INTERVAL_NS UINT64_C(10000)
#define LONGEST_POLL_INTERVAL_NS NS_PER_MS

static struct gpu_call *call_of(struct io_op *op) {
    return CONTAINER_OF(op, struct gpu_call, op);
}

static void record_event(struct gpu *gpu) {
    struct gpu_call *last = call_of(gpu->waiting.last);
    last->recorded = true;
    last->record_result = gpu->cuda->cuEventRecord(last->event, gpu->stream);
    gpu->bytes_since_event = 0;
}

void gpu_await_stream(struct request *request, cuda_result so_far, void (*done)(struct io_op *)) {
    struct gpu *gpu = request->worker->device_state;
    struct gpu_call *call = &gpu->calls[request->number];
    ASSERT_REQUEST_IS(request, REQUEST_AWAITING_DEVICE);
    call->op = (struct io_op){.result = cuda_error(so_far), .done = done};
    FOR_ASSERTIONS(call->op.owner_has_io = &request->has_io);
    io_set_in_flight(&call->op, true);
    call->recorded = false;
    call->queued_ns = request->worker->now_ns;
    if (!gpu->waiting.first)
        gpu->next_poll_ns = call->queued_ns + SHORTEST_POLL_INTERVAL_NS;
    io_list_append(&gpu->waiting, &call->op);
    if ((gpu->bytes_since_event += request->piece_bytes) >= BYTES_PER_EVENT)
        record_event(gpu);
}

/* Moves the calls up to the oldest event to `ended`, unless the stream has yet to reach that. */
static bool take_ended(struct gpu *gpu, struct io_list *ended) {
    struct gpu_call *last = call_of(gpu->waiting.first);
    while (!last->recorded)
        last = call_of(last->op.next);
    cuda_result result = last->record_result ?: gpu->cuda->cuEventQuery(last->event);
    if (result == CUDA_NOT_READY)
        return false;
    if (result) /* what was queued may still be using the slots */
        gpu->cuda->cuStreamSynchronize(gpu->stream);
    for (struct io_op *op = NULL; op != &last->op;) {
        op = io_list_take(&gpu->waiting);
        op->result = op->result ?: cuda_error(result);
        io_list_append(ended, op);
    }
    return true;
}

uint64_t gpu_poll(struct worker *worker) {
    struct gpu *gpu = worker->device_state;
    if (!gpu->waiting.first)
        return UINT64_MAX;
    if (!call_of(gpu->waiting.last)->recorded)
        record_event(gpu);
    if (worker->now_ns < gpu->next_poll_ns)
        return gpu->next_poll_ns;
    struct io_list ended = {0};
    while (gpu->waiting.first && take_ended(gpu, &ended))
        continue;
    uint64_t now_ns = worker->now_ns = monotonic_ns();
    if (gpu->waiting.first) {
        uint64_t interval_ns =
            (now_ns - call_of(gpu->waiting.first)->queued_ns) / POLL_INTERVAL_DIVISOR;
        gpu->next_poll_ns =
            now_ns + MIN(MAX(interval_ns, SHORTEST_POLL_INTERVAL_NS), LONGEST_POLL_INTERVAL_NS);
    }
    if (!ended.first)
        return gpu->next_poll_ns;
    worker->reaped_ns = now_ns;
    for (struct io_op *op; (op = io_list_take(&ended));)
        io_finish(op);
    return now_ns;
}
