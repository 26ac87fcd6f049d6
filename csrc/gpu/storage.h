/* cuFile, the library of GPUDirect Storage. The caller has loaded it and opened its driver. */
#pragma once
#include <stddef.h>
#include <sys/types.h>

#ifndef CUFILE_TYPES
#define CUFILE_TYPES
typedef struct {
    int err, cu_err;
} cufile_status;
typedef struct {
    int type;
    union {
        int fd;
        void *handle;
    } handle;
    const void *fs_ops;
} cufile_description;
#endif

enum { CUFILE_OPAQUE_FD = 1 };

#define CUFILE_FUNCTIONS(X)                                                                        \
    X(cufile_status, cuFileHandleRegister, void **, cufile_description *)                          \
    X(void, cuFileHandleDeregister, void *)                                                        \
    X(cufile_status, cuFileBufRegister, const void *, size_t, int)                                 \
    X(cufile_status, cuFileBufDeregister, const void *)                                            \
    X(ssize_t, cuFileRead, void *, void *, size_t, off_t, off_t)                                   \
    X(ssize_t, cuFileWrite, void *, const void *, size_t, off_t, off_t)

struct cufile {
#define X(result, name, ...) result (*name)(__VA_ARGS__);
    CUFILE_FUNCTIONS(X)
#undef X
};

/* NULL if it is not loaded, or lacks one of its functions. */
const struct cufile *cufile_library(void);
