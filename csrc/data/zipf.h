/* Draws ranks from 0 to count - 1, so that rank k comes up in proportion to 1 / (k + 1)^exponent.
 * It uses Hoermann and Derflinger's rejection-inversion, which needs no table. */
#pragma once
#include <stdint.h>

struct zipf {
    double exponent, count;
    double lowest, highest; /* of the area under the curve from which draws are made */
    double squeeze;         /* a draw that is rounded up by less is always accepted */
};

struct zipf zipf_of(uint64_t count, double exponent);
/* The same `draw` always gives the same rank. */
uint64_t zipf_rank(const struct zipf *zipf, uint64_t draw);
