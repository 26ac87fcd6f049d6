/* Estimates how much existing data is blank, from a few blocks of some of the pieces. */
#pragma once
#include "core/request.h"

/* Returns how many pieces this one stands for, or 0 if it is not to be looked at. */
unsigned zeros_weight(struct request *request);
/* Looks at a piece in host memory. find_data in kernels.cu does the same on a GPU. */
bool zeros_fill_piece(const struct request *request);
void zeros_count(struct request *request, unsigned weight, bool blank);

static inline void zeros_sample(struct request *request) {
    unsigned weight = zeros_weight(request);
    if (weight)
        zeros_count(request, weight, zeros_fill_piece(request));
}
