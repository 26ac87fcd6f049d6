/* Compiles only if our tables of functions agree with NVIDIA's headers. */
#ifdef OF_CUFILE
#include <cufile.h>
#define CUFILE_TYPES
#define cufile_status CUfileError_t
#define cufile_description CUfileDescr_t
#include "gpu/storage.h"
#define X(result, name, ...) result (*const ours_##name)(__VA_ARGS__) = name;
CUFILE_FUNCTIONS(X)
_Static_assert(sizeof(CUfileError_t) == 8 && sizeof(CUfileDescr_t) == 24, "");
_Static_assert(offsetof(CUfileDescr_t, handle) == 8, "");
_Static_assert((int)CUFILE_OPAQUE_FD == CU_FILE_HANDLE_TYPE_OPAQUE_FD, "");
#else
#include <cuda.h>
#define CUDA_TYPES
typedef CUresult cuda_result;
typedef CUcontext cuda_context;
typedef CUstream cuda_stream;
typedef CUevent cuda_event;
typedef CUfunction cuda_function;
#include "gpu/driver.h"
#define X(name, ...) cuda_result (*const ours_##name)(__VA_ARGS__) = name;
CUDA_FUNCTIONS(X)
_Static_assert((int)CUDA_NOT_READY == CUDA_ERROR_NOT_READY, "");
_Static_assert((int)CUDA_STREAM_NON_BLOCKING == CU_STREAM_NON_BLOCKING, "");
_Static_assert((int)CUDA_EVENT_DISABLE_TIMING == CU_EVENT_DISABLE_TIMING, "");
_Static_assert(CUDA_HOST_DEVICE_MAP == CU_MEMHOSTREGISTER_DEVICEMAP, "");
_Static_assert(CUDA_HOST_DEVICE_MAP == CU_MEMHOSTALLOC_DEVICEMAP, "");
#endif
