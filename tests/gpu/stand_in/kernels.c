/* iobench's real kernels, with every thread of the grid run in turn on the CPU. */
#include <stdint.h>

static _Thread_local struct { unsigned x; } blockIdx, threadIdx, blockDim, gridDim;
#define KERNEL static
#define __device__
#include "kernels.cu"

#define LAUNCHER(name)                                                                             \
    unsigned long long name##_bytes;                                                               \
    void launch_##name(unsigned blocks, unsigned threads, uint64_t *v) {                           \
        gridDim.x = blocks, blockDim.x = threads;                                                  \
        __atomic_fetch_add(&name##_bytes, v[1], __ATOMIC_RELAXED);                                 \
        for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)                                    \
            for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++)                            \
                name((u8 *)v[0], v[1], v[2], (u64 *)v[3], *(struct contents *)&v[4]);               \
    }
LAUNCHER(make)
LAUNCHER(check)
LAUNCHER(check_ends)
LAUNCHER(consume)
LAUNCHER(find_data)
