#include "data/zipf.h"

#include <math.h>

#include "data/mix.h"

/* The integral of x^-exponent from 1, in a form that stays exact near an exponent of 1. */
static double area_below(double x, double exponent) {
    return exponent == 1 ? log(x) : expm1((1 - exponent) * log(x)) / (1 - exponent);
}

static double with_area(double area, double exponent) {
    return exp(exponent == 1 ? area : log1p((1 - exponent) * area) / (1 - exponent));
}

/* Each rank owns the area from here up to half a rank above it. */
static double start_of_area(double rank, double exponent) {
    return area_below(rank + 0.5, exponent) - pow(rank, -exponent);
}

struct zipf zipf_of(uint64_t count, double exponent) {
    return (struct zipf){
        .exponent = exponent,
        .count = (double)count,
        .lowest = start_of_area(1, exponent),
        .highest = area_below((double)count + 0.5, exponent),
        .squeeze = 2 - with_area(start_of_area(2, exponent), exponent),
    };
}

uint64_t zipf_rank(const struct zipf *zipf, uint64_t draw) {
    for (uint64_t bits = mix64(draw + 1);; bits = mix64(bits + 1)) {
        double chance = (double)(bits >> 11) * 0x1p-53;
        double area = zipf->lowest + chance * (zipf->highest - zipf->lowest);
        double x = with_area(area, zipf->exponent);
        double rank = x < 1 ? 1 : x < zipf->count ? (double)(uint64_t)(x + 0.5) : zipf->count;
        if (rank - x <= zipf->squeeze || area >= start_of_area(rank, zipf->exponent))
            return (uint64_t)rank - 1;
    }
}
