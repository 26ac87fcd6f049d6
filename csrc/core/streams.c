#include "core/streams.h"

#include <sys/param.h>

#include "core/worker.h"
#include "data/shuffle.h"

void stream_order_init(struct stream_order *order, const struct plan *plan) {
    uint64_t count = 0, epochs = plan->training->epochs;
    for (unsigned i = 0; i < plan->set_count; i++)
        count += plan->sets[i].count;
    uint64_t first = (uint64_t)(plan->sets->start_passes * (double)count + 0.5);
    if (epochs && count)
        first = roundup(first, count);
    *order = (struct stream_order){.count = count,
                                   .first = first,
                                   .end = epochs || !count ? first + epochs * count : UINT64_MAX,
                                   .cursor = first};
}

double stream_order_epochs_claimed(const struct stream_order *order) {
    return order->count ? (double)MIN(order->cursor, order->end) / (double)order->count : 0;
}

static bool open_next_object(struct worker *worker, struct object_stream *stream) {
    struct stream_order *order = &worker->shared->stream_order;
    const struct plan *plan = worker->plan;
    struct extent *extent = &stream->extent;
    if (order->cursor >= order->end)
        return false;
    uint64_t position = atomic_fetch_add(&order->cursor, 1);
    if (position >= order->end)
        return false;
    extent->pass = position / order->count;
    uint64_t object = shuffle(position % order->count, order->count, extent->pass);
    for (stream->target = 0; object >= plan->sets[stream->target].count; stream->target++)
        object -= plan->sets[stream->target].count;
    queue_find_object(&worker->shared->queues[stream->target], object, extent);
    /* Brief runs would otherwise all read the same beginnings, which a cache could hold. */
    bool resumes = !stream->has_begun && extent->pass && !plan->training->epochs;
    uint64_t part = resumes ? mix64(position) % extent->parts : 0;
    extent->offset = part * plan->sets[stream->target].request_bytes;
    stream->has_begun = true;
    stream->object = worker_object_alone(worker, stream->target, extent);
    stream->object->sealed = false;
    return true;
}

static struct object_stream *next_in_turn(struct worker *worker) {
    for (unsigned tried = 0; tried < worker->stream_count; tried++) {
        struct object_stream *stream = &worker->streams[worker->next_stream];
        worker->next_stream = (worker->next_stream + 1) % worker->stream_count;
        if (stream->object || open_next_object(worker, stream))
            return stream;
    }
    return NULL;
}

struct request *streams_next(struct worker *worker) {
    const struct training *training = worker->plan->training;
    _Atomic uint64_t *claimed_bytes = &worker->shared->samples.gpu_groups[worker->gpu_group].cursor;
    uint64_t end = training->steps ? training->steps * training->step_bytes : UINT64_MAX;
    struct object_stream *stream = *claimed_bytes < end ? next_in_turn(worker) : NULL;
    if (!stream)
        return NULL;
    struct object *object = stream->object;
    uint64_t offset = stream->extent.offset;
    uint64_t length = MIN(object->set->request_bytes, object->size_bytes - offset);
    uint64_t position = atomic_fetch_add(claimed_bytes, length);
    if (position >= end)
        return NULL;
    struct request *request = worker_take_idle(worker);
    request_prepare(request, object, offset);
    request->pass = stream->extent.pass;
    request->training_step = position;
    request->sample_units = MIN(length, end - position);
    if ((stream->extent.offset += length) == object->size_bytes) {
        object->sealed = true;
        stream->object = NULL;
    }
    return request;
}
