/* The memory side of a request: its bytes are made, moved and checked a slot at a time. */
#pragma once
#include "core/request.h"

static inline struct contents payload_contents(const struct request *request) {
    const struct object *object = request->object;
    return object_contents(object->set, object_number(object->set, object->index),
                           object->pattern_origin);
}

/* Moves the request to the piece that starts at `offset`. */
void payload_seek(struct request *request, uint64_t offset);
void payload_release(struct request *request);

/* payload_load gets a piece ready to be written. payload_deliver takes one that was read to its
 * destination, and checks it. Both call `then`, at once or later. If `ok` is false, the run has
 * halted or the request has failed. */
void payload_load(struct request *request, payload_callback then);
void payload_deliver(struct request *request, payload_callback then);

/* A device calls this to end a load or a delivery. `failure` is NULL if it went well. */
void payload_moved(struct request *request, const struct failure *failure);

static inline bool payload_is_last(const struct request *request) {
    return request->piece_offset + request->piece_bytes == request->offset + request->length;
}

static inline void payload_advance(struct request *request) {
    payload_seek(request, request->piece_offset + request->piece_bytes);
}

/* As payload_advance, after a piece that the storage has given or taken. */
void payload_advance_after_transfer(struct request *request);
/* One of these settles the pieces that have been counted as progress. The first returns their
 * bytes. */
uint64_t payload_count_early_pieces(struct request *request);
void payload_forget_early_pieces(struct request *request);

/* Returns to the first piece, for a retry. A request that is closing its object has no piece. */
static inline void payload_rewind(struct request *request) {
    if (request->slot)
        payload_forget_early_pieces(request);
    if (request->slot && request->piece_offset != request->offset)
        payload_seek(request, request->offset);
}
