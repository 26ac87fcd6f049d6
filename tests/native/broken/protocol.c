/* Usage: protocol MISTAKE. Runs the real loop on a protocol that makes that mistake, or "none". */
#include <stdlib.h>
#include <string.h>

#include "core/device.h"
#include "core/payload.h"
#include "core/worker.h"
#include "stats/clock.h"

static const char *mistake;
static struct io_list submitted;
static struct request *current;

static bool makes(const char *name) {
    return !strcmp(mistake, name);
}

static void on_delivered(struct request *request, bool ok) {
    request_step_done(request);
    if (makes("ends-twice"))
        request_step_done(request);
}

static void on_read(struct io_op *op) {
    if (makes("completes-twice"))
        io_finish(op);
    if (makes("ends-while-backing-off"))
        request_step_failed(current, (struct failure){0}, 0);
    if (makes("returns-a-slot-twice"))
        slots_return(&current->worker->slots, current->slot);
    payload_deliver(current, on_delivered);
}

static void transfer(struct request *request) {
    static struct io_op op;
    op = (struct io_op){.kind = IO_NOP, .done = on_read};
    request_submit(current = request, &op);
    if (makes("submits-twice"))
        worker_submit(request->worker, &op);
    if (makes("frees-a-slot-in-use"))
        payload_release(request);
}

static void deliver(struct request *request) {
    if (makes("ends-while-on-the-device"))
        request_step_done(request);
    payload_moved(request, NULL);
}

static int create_nothing(struct worker *worker) {
    return 0;
}

static uint64_t poll_nothing(struct worker *worker) {
    return UINT64_MAX;
}

static int create(struct io **io, unsigned depth, unsigned files) {
    return 0;
}

static void submit(struct io *io, struct io_op *op) {
    io_list_append(&submitted, op);
}

static int complete(struct io *io, uint64_t now_ns, uint64_t until_ns, struct io_list *completed) {
    for (struct io_op *op; (op = io_list_take(&submitted));)
        io_list_append(completed, op);
    return 0;
}

void io_complete_awaited(struct io_op *op, int64_t result) {
    abort();
}

int main(int count, char **arguments) {
    mistake = arguments[1];
    struct protocol protocol = {.kind = PROTOCOL_NULL,
                                .create = create_nothing,
                                .open = request_step_done,
                                .transfer = transfer,
                                .close = request_step_done};
    struct object_set set = {.protocol = &protocol,
                             .request_bytes = 4096,
                             .size_bytes = 4096,
                             .count = 1,
                             .transfers = 1};
    struct plan plan = {
        .engine = &(struct io_engine){.create = create, .submit = submit, .wait = complete},
        .device =
            &(struct device){.create = create_nothing, .deliver = deliver, .poll = poll_nothing},
        .placements = &(struct thread_placement){.serves = &(uint8_t){1}},
        .sets = &set,
        .set_count = 1,
        .threads = 1,
        .concurrency = 1,
        .slots = 1,
        .slot_bytes = 4096,
        .retries = 1,
        .timeout_ns = 60 * NS_PER_SECOND,
    };
    static struct queue queue;
    static struct worker worker;
    worker = (struct worker){.plan = &plan, .shared = &(struct shared){.queues = &queue}};
    return queue_init(&queue, &plan, &set) || worker_init(&worker, 0) ||
           worker_run(&worker, monotonic_ns()) || worker.live.requests != 1;
}
