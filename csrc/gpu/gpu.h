/* The paths to a GPU. Each thread has a stream of its own, on its placement's GPU. */
#pragma once
#include "core/device.h"

/* The first is the bounce path, or with plan->buffered the pageable one. */
extern const struct device gpu_copied, gpu_mapped, gpu_direct;
