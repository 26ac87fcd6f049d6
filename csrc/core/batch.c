#include "core/batch.h"

#include <sys/param.h>

static struct item *claim_part(struct batch *batch, uint64_t *offset, uint64_t *length) {
    struct item *item = batch->first_divided;
    uint64_t item_end = item->offset + item->size_bytes;
    uint64_t end = (item->unclaimed_offset + item->part_bytes) & ~(PART_ALIGNMENT_BYTES - 1);
    *offset = item->unclaimed_offset;
    item->unclaimed_offset = MIN(end, item_end);
    *length = item->unclaimed_offset - *offset;
    assert(*length && *length <= item->part_bytes && item_covers(item, *offset, *length));
    if (item->unclaimed_offset == item_end)
        batch->first_divided = item->next_divided;
    return item;
}

/* Parts go first, so that no more sources are open than there are requests. */
static struct item *claim_next(struct batch *batch, uint64_t *offset, uint64_t *length) {
    struct item *item = NULL;
    pthread_mutex_lock(&batch->lock);
    if (batch->first_divided) {
        item = claim_part(batch, offset, length);
    } else if (batch->begun < batch->count) {
        item = &batch->items[batch->begun++];
        *offset = item->offset;
        *length = MIN(item->size_bytes, item->capacity_bytes);
    }
    pthread_mutex_unlock(&batch->lock);
    return item;
}

struct request *batch_next(struct worker *worker) {
    struct batch *batch = worker->plan->batch;
    uint64_t offset, length;
    struct item *item = claim_next(batch, &offset, &length);
    if (!item)
        return NULL;
    struct extent extent = {.object = (uint64_t)(item - batch->items),
                            .object_bytes = offset + length,
                            .parts = 1,
                            .offset = offset,
                            .closes_object = true};
    struct request *request = worker_take_idle(worker);
    request_prepare(request, worker_object_for(worker, 0, &extent), offset);
    /* A source that has to fit into one request is asked for whole, and any other by range. */
    if (item->size_known)
        request->object->size_bytes = item->source_bytes;
    else if (offset || item->size_bytes != TO_THE_END || request->length < length)
        request->object->size_bytes = UINT64_MAX;
    return request;
}

bool item_note_source(struct item *item, uint64_t source_bytes, uint64_t version,
                      enum failure_cause *cause) {
    if (item->size_known) {
        *cause = FAILED_CHANGED;
        return source_bytes == item->source_bytes &&
               (version == item->version || !version || !item->version);
    }
    *cause = FAILED_TO_FIT;
    item->source_bytes = source_bytes;
    if (item->offset > source_bytes)
        return false;
    uint64_t rest_bytes = source_bytes - item->offset;
    uint64_t size_bytes = item->size_bytes == TO_THE_END ? rest_bytes : item->size_bytes;
    if (size_bytes > MIN(rest_bytes, item->capacity_bytes))
        return false;
    item->size_bytes = size_bytes;
    item->version = version;
    item->size_known = true;
    return true;
}

void batch_divide(struct batch *batch, struct item *item, uint64_t covered_bytes,
                  uint64_t part_bytes) {
    assert(item_covers(item, item->offset, covered_bytes));
    if (covered_bytes == item->size_bytes)
        return;
    item->unclaimed_offset = item->offset + covered_bytes;
    item->part_bytes = part_bytes;
    item->next_divided = NULL;
    pthread_mutex_lock(&batch->lock);
    *(batch->first_divided ? &batch->last_divided->next_divided : &batch->first_divided) = item;
    batch->last_divided = item;
    pthread_mutex_unlock(&batch->lock);
    batch->on_work_ready(batch, howmany(item->size_bytes - covered_bytes, part_bytes));
}

bool batch_note_answer(struct request *request, uint64_t source_bytes, uint64_t version,
                       enum failure_cause *cause) {
    struct item *item = item_of(request);
    bool first = !item->size_known;
    if (!item_note_source(item, source_bytes, version, cause))
        return false;
    if (first) {
        request->object->size_bytes = source_bytes;
        request->length = MIN(request->length, item->size_bytes);
        request->piece_bytes = MIN(request->piece_bytes, request->length);
        batch_divide(request->worker->plan->batch, item, request->length,
                     request->object->set->request_bytes);
    }
    return true;
}
