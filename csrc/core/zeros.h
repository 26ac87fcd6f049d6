/* Estimates how much existing data is blank, from a few blocks of some of the pieces. */
#pragma once
#include "core/request.h"

#define ZEROS_PARTS 8

/* For each part of a piece, whether the block that stands for it has anything but zeros. */
struct zeros_findings {
    uint8_t has_data[ZEROS_PARTS];
};

/* Returns how many pieces this one stands for, or 0 if it is not to be looked at. */
unsigned zeros_weight(struct request *request);
/* Looks at a piece in host memory. find_data in kernels.cu does the same on a GPU. */
struct zeros_findings zeros_examine(const struct request *request);
void zeros_count(struct request *request, unsigned weight, struct zeros_findings found);

static inline void zeros_sample(struct request *request) {
    unsigned weight = zeros_weight(request);
    if (weight)
        zeros_count(request, weight, zeros_examine(request));
}
