/* Requests that move no bytes. A stat or a deletion is an object of one request, and a listing is
 * an object with a request for each page. */
#pragma once
#include <sys/param.h>

#include "core/request.h"

/* The objects of the set that a deletion removes are numbered from here on. */
static inline uint64_t metadata_first_deleted(const struct object *object) {
    return object->index * object->set->batch;
}

/* Returns the objects that count once this one has succeeded. A listing's count page by page. */
static inline uint64_t metadata_objects_of(const struct object *object) {
    const struct object_set *set = object->set;
    if (object->direction == PLAN_DELETE)
        return MIN(set->batch, set->batched_objects - metadata_first_deleted(object));
    return object->direction == PLAN_STAT;
}

/* For protocols. Returns false, with the failure, if a stat has found another size. */
static inline bool metadata_size_is_right(const struct request *request, uint64_t size_bytes,
                                          struct failure *failure) {
    uint64_t expected_bytes = request->object->size_bytes;
    if (size_bytes != expected_bytes)
        *failure = (struct failure){.cause = FAILED_WRONG_SIZE, .offset = size_bytes};
    return size_bytes == expected_bytes;
}

/* For protocols: ends the step that has read a page of a listing. */
void metadata_page_done(struct request *request, uint64_t entries, bool has_more);
