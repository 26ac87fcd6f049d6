/* The CUDA driver, loaded at run time so that one build serves machines with and without it. */
#pragma once
#include <stddef.h>

/* tests/gpu/declarations.c defines these as the real types, and holds the table against cuda.h. */
#ifndef CUDA_TYPES
#define CUDA_TYPES
typedef int cuda_result;
typedef void *cuda_context, *cuda_stream, *cuda_event, *cuda_function;
#endif
typedef unsigned long long cuda_address;

enum {
    CUDA_NOT_READY = 600,
    CUDA_LIBRARY_MISSING = 302,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_EVENT_DISABLE_TIMING = 2,
    CUDA_HOST_DEVICE_MAP = 2,
};

#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuInit, unsigned)                                                                            \
    X(cuDeviceGet, int *, int)                                                                     \
    X(cuDevicePrimaryCtxRetain, cuda_context *, int)                                               \
    X(cuDevicePrimaryCtxRelease_v2, int)                                                           \
    X(cuCtxSetCurrent, cuda_context)                                                               \
    X(cuMemHostRegister_v2, void *, size_t, unsigned)                                              \
    X(cuMemHostUnregister, void *)                                                                 \
    X(cuMemHostAlloc, void **, size_t, unsigned)                                                   \
    X(cuMemFreeHost, void *)                                                                       \
    X(cuMemHostGetDevicePointer_v2, cuda_address *, void *, unsigned)                              \
    X(cuMemcpyHtoD_v2, cuda_address, const void *, size_t)                                         \
    X(cuMemcpyDtoH_v2, void *, cuda_address, size_t)                                               \
    X(cuMemcpyHtoDAsync_v2, cuda_address, const void *, size_t, cuda_stream)                       \
    X(cuMemcpyDtoHAsync_v2, void *, cuda_address, size_t, cuda_stream)                             \
    X(cuStreamCreate, cuda_stream *, unsigned)                                                     \
    X(cuStreamSynchronize, cuda_stream)                                                            \
    X(cuStreamDestroy_v2, cuda_stream)                                                             \
    X(cuEventCreate, cuda_event *, unsigned)                                                       \
    X(cuEventRecord, cuda_event, cuda_stream)                                                      \
    X(cuEventQuery, cuda_event)                                                                    \
    X(cuEventDestroy_v2, cuda_event)                                                               \
    X(cuLaunchKernel, cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,   \
      unsigned, cuda_stream, void **, void **)

struct cuda {
#define X(name, ...) cuda_result (*name)(__VA_ARGS__);
    CUDA_FUNCTIONS(X)
#undef X
};

/* NULL if the driver, or one of its functions, is missing. */
const struct cuda *cuda_library(void);
