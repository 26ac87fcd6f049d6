/* The S3 protocol. An object_set's location is a struct bucket. */
#pragma once
#include "core/request.h"

extern const struct protocol s3_protocol;

struct open_upload {
    unsigned target;
    uint64_t object;
    const char *id;
};

/* After a run: steps through the uploads that it began and did not complete, from *position = 0. */
bool s3_next_open_upload(const struct worker *worker, unsigned *position,
                         struct open_upload *found);
