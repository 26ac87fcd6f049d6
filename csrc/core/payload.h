/* The memory side of a request: its bytes are made or checked piece by piece, a slot at a time. */
#pragma once
#include "core/request.h"

/* Moves the request to the piece that starts at `offset`, whose bytes are made for a write. */
void payload_seek(struct request *request, uint64_t offset);
void payload_release(struct request *request);

/* Takes the piece that was read to its destination, and checks it there. Returns false with the
 * offset of the first wrong byte. */
bool payload_deliver(const struct request *request, uint64_t *wrong_offset);

static inline bool payload_is_last(const struct request *request) {
    return request->piece_offset + request->piece_bytes == request->offset + request->length;
}

static inline void payload_advance(struct request *request) {
    payload_seek(request, request->piece_offset + request->piece_bytes);
}

/* For another attempt. A request that is closing its object has no piece any more. */
static inline void payload_rewind(struct request *request) {
    if (request->slot && request->piece_offset != request->offset)
        payload_seek(request, request->offset);
}
