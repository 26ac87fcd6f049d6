#include "core/payload.h"

#include <string.h>
#include <sys/param.h>

#include "core/batch.h"
#include "core/copy.h"
#include "core/device.h"
#include "core/worker.h"
#include "core/zeros.h"
#include "stats/clock.h"

#define END_BYTES PATTERN_END_BYTES
#define LARGE_PIECE_BYTES (256 * 1024)
#define CACHED_BUFFERS_BYTES (32 << 20)

/* Whether the buffers outgrow a CPU's caches, and it is a device that reads them next. */
static bool bypasses_caches(const struct request *request) {
    const struct plan *plan = request->worker->plan;
    return request->piece_bytes >= LARGE_PIECE_BYTES &&
           plan->slots * plan->slot_bytes > CACHED_BUFFERS_BYTES && !plan->buffered &&
           !request->destination && request->object->set->protocol->kind != PROTOCOL_S3;
}

static void make_piece(struct request *request) {
    struct worker *worker = request->worker;
    /* The CPU clock costs a system call, more than a small piece does. */
    clockid_t clock =
        request->piece_bytes >= LARGE_PIECE_BYTES ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
    uint64_t before_ns = clock_ns(clock);
    struct contents contents = payload_contents(request);
    uint8_t *into = request->destination ?: request->piece;
    if (bypasses_caches(request) && !contents.reduction.random_bytes)
        pattern_make_uncached(into, request->piece_bytes, contents.origin, request->piece_offset);
    else
        contents_make(&contents, into, request->piece_bytes, request->piece_offset);
    uint64_t after_ns = clock_ns(clock);
    counters_of(request)->making_ns += after_ns - before_ns;
    worker->now_ns = clock == CLOCK_MONOTONIC ? after_ns : monotonic_ns();
    if (request->destination) /* after the clock is read: the copy is part of the request */
        memcpy(request->piece, request->destination, request->piece_bytes);
}

void payload_seek(struct request *request, uint64_t offset) {
    struct worker *worker = request->worker;
    const struct thread_placement *placement = worker->placement;
    payload_release(request);
    request->piece = request->slot = slots_take(&worker->slots);
    if (placement->destination)
        request->destination = slots_take(&worker->destination_slots);
    else if (worker->plan->batch)
        request->destination = item_of(request)->destination + (offset - item_of(request)->offset);
    request->piece_offset = offset;
    request->piece_bytes =
        MIN(worker->plan->slot_bytes, request->offset + request->length - offset);
    if (request_writes(request) && !worker->plan->device && !request->reader)
        make_piece(request);
}

void payload_advance_after_transfer(struct request *request) {
    struct worker *worker = request->worker;
    if (request->early_pieces) {
        uint64_t elapsed_ns = worker->reaped_ns - worker->start_ns;
        if (!request->early_bytes)
            request->early_since_ns = elapsed_ns;
        request->early_bytes += request->piece_bytes;
        timeline_add(request->early_pieces, elapsed_ns,
                     (struct timeline_point){.bytes = request->piece_bytes});
        worker_add_live_bytes(worker, request->piece_bytes);
    }
    payload_advance(request);
}

static uint64_t clear_early_pieces(struct request *request) {
    uint64_t bytes = request->early_bytes;
    timeline_clear(request->early_pieces, request->early_since_ns);
    request->early_bytes = 0;
    return bytes;
}

uint64_t payload_count_early_pieces(struct request *request) {
    timeline_merge(&counters_of(request)->timeline, request->early_pieces, request->early_since_ns);
    return clear_early_pieces(request);
}

void payload_forget_early_pieces(struct request *request) {
    if (request->early_bytes)
        worker_add_live_bytes(request->worker, -clear_early_pieces(request));
}

void payload_release(struct request *request) {
    struct worker *worker = request->worker;
    ASSERT_REQUEST_IS(request, REQUEST_BETWEEN_STEPS);
    assert(!request->writer); /* a reader only borrows its writer's slot */
    if (request->slot && worker->plan->batch)
        slots_return_for_next(&worker->slots, request->slot);
    else if (request->slot)
        slots_return(&worker->slots, request->slot);
    if (request->slot && worker->placement->destination)
        slots_return(&worker->destination_slots, request->destination);
    request->slot = NULL;
}

void payload_moved(struct request *request, const struct failure *failure) {
    payload_callback then = request->after_device;
    REQUEST_TRANSITION(request, REQUEST_AWAITING_DEVICE, REQUEST_ISSUED);
    request->after_device = NULL;
    if (failure)
        request_record_failure(request, *failure);
    then(request, !failure && !request->timed_out);
}

static void hand_to_device(struct request *request, void (*work)(struct request *),
                           payload_callback then) {
    REQUEST_TRANSITION(request, REQUEST_ISSUED, REQUEST_AWAITING_DEVICE);
    request->after_device = then;
    request->progress_ns = request->worker->now_ns;
    work(request);
}

void payload_load(struct request *request, payload_callback then) {
    const struct device *device = request->worker->plan->device;
    ASSERT_REQUEST_IS(request, REQUEST_ISSUED);
    if (request->reader)
        copy_fetch_piece(request, then);
    else if (device && request->piece_bytes)
        hand_to_device(request, device->load, then);
    else
        then(request, true);
}

static bool range_is_right(struct request *request, const uint8_t *piece, uint64_t start,
                           uint64_t length) {
    uint64_t offset = request->piece_offset + start;
    struct contents contents = payload_contents(request);
    size_t right = contents_check(&contents, piece + start, length, offset);
    if (right < length)
        request_record_failure(
            request, (struct failure){.cause = FAILED_WRONG_BYTES, .offset = offset + right});
    return right == length;
}

static bool is_right(struct request *request, const uint8_t *piece, enum check check) {
    uint64_t bytes = request->piece_bytes;
    if (check == CHECK_LENGTH)
        return true;
    if (check == CHECK_EVERY_BYTE || bytes <= 2 * END_BYTES)
        return range_is_right(request, piece, 0, bytes);
    __builtin_prefetch(piece + bytes - END_BYTES); /* both ends miss the cache: overlap */
    return range_is_right(request, piece, 0, END_BYTES) &&
           range_is_right(request, piece, bytes - END_BYTES, END_BYTES);
}

void payload_deliver(struct request *request, payload_callback then) {
    struct worker *worker = request->worker;
    const struct plan *plan = worker->plan;
    ASSERT_REQUEST_IS(request, REQUEST_ISSUED);
    assert(!plan->batch ||
           item_covers(item_of(request), request->piece_offset, request->piece_bytes));
    if (plan->samples_zeros && request->piece_bytes && !(plan->device && plan->device->files))
        zeros_sample(request);
    if (!request->piece_bytes) {
        then(request, true);
    } else if (plan->batch && worker_halted(worker)) {
        then(request, false); /* the batch has failed, so leave the caller's array alone */
    } else if (!plan->device) {
        if (request->destination && request->destination != request->piece) {
            memcpy(request->destination, request->piece, request->piece_bytes);
            worker->now_ns = worker->reaped_ns = monotonic_ns(); /* only now has it arrived */
        }
        then(request, is_right(request, request->destination ?: request->piece, plan->check));
    } else if (plan->check == CHECK_ENDS && !device_checks_ends(plan) &&
               !is_right(request, request->piece, CHECK_ENDS)) {
        then(request, false);
    } else {
        hand_to_device(request, plan->device->deliver, then);
    }
}
