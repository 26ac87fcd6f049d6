/* The file protocol: direct I/O on files and block devices. */
#pragma once
#include <errno.h>
#include <sys/stat.h>

#include "core/request.h"

/* An object_set's location. */
struct folder {
    int fd;
    uint64_t block_bytes; /* the last request of a file is padded to a multiple of this */
    uint64_t device_block_bytes;
    bool remote;        /* opening waits for a server, and direct I/O may be synchronous */
    bool synchronous;   /* direct I/O is known to be synchronous */
    bool sync_names;    /* flushing a new file does not make its name durable here */
    bool buffered;      /* through the page cache */
    bool follows_links; /* only ever for reading */

    /* For a sink: the folder, on the same mount, where copies are until they are whole. */
    int partial_fd;
    const int64_t *mtimes_ns; /* for each object, set before it gets its name; or NULL */
};

extern const struct protocol file_protocol, file_metadata_protocol;

/* The multiple that direct I/O needs on an open file: 0 if it has none, -1 if it does not say. */
int64_t file_direct_alignment(int fd);

/* A digest of what tells a file's versions apart. */
uint64_t file_version(const struct stat *facts);

/* Whether a retry may succeed after this errno. */
static inline bool file_error_is_transient(int64_t error) {
    return error == EAGAIN || error == EINTR || error == ETIMEDOUT || error == EBUSY;
}
