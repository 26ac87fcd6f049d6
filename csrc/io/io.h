/* How I/O is issued. An engine belongs to the thread that created it, and blocks only in wait. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "debug/assertions.h"

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* The kernel registers at most this much as one buffer, and no operation may cross two. */
#define IO_SLAB_BYTES ((size_t)1 << 30)

/* In the order of a file's life. */
enum io_kind {
    IO_NOP,   /* completes in the next wait */
    IO_CALL,  /* only runs `call` */
    IO_AWAIT, /* does nothing, and completes when io_complete_awaited is called */
    IO_OPEN,
    IO_READ,
    IO_WRITE,
    IO_ALLOCATE,
    IO_TRUNCATE,
    IO_SYNC,
    IO_SYNC_FOLDER,
    IO_DROP_CACHE,
    IO_CLOSE,
    /* On sockets. Any transfer may be short. */
    IO_CONNECT, /* the buffer is a struct sockaddr */
    IO_SEND,
    /* Never completes, and so costs no turn of the loop. The receive that must follow it at once
     * waits for the answer, and meets any error. Only where the engine has `silent_sends`. */
    IO_SEND_SILENTLY,
    IO_SEND_MESSAGE, /* the buffer is a struct msghdr */
    IO_RECEIVE,
    IO_RECEIVE_LATER, /* after a silent send: nothing can have arrived yet */
    IO_RECEIVE_ALL,   /* the bytes are known to be coming, so waiting for all of them is safe */
};

struct io_file {
    int fd;               /* negative while closed */
    unsigned table_index; /* the caller's choice, below the `files` given to create */
    bool registered;      /* fd is that index in the ring's file table, not a real descriptor */
    struct io_op *parked; /* epoll: what waits for this socket to be ready */
};

/* The caller owns an operation, and leaves it and its buffer alone until wait has returned it. */
struct io_op {
    enum io_kind kind;
    bool may_block;     /* the kernel might make the submitting thread wait for this */
    bool remote;        /* on a filesystem that may block even when it is asked not to */
    bool synchronous;   /* on a filesystem whose transfers block until they end */
    bool in_flight;     /* for assertions */
    bool *owner_has_io; /* for assertions: its request's `has_io`, or NULL */
    struct io_file *file;
    uint8_t *buffer;
    uint64_t offset, length;
    const char *path;
    int folder_fd, open_flags;
    int64_t result; /* a count, or minus an errno */
    /* If set, this does the work, on a thread that may block, and returns the result. */
    int64_t (*call)(struct io_op *op);
    struct pool *pool;
    void (*done)(struct io_op *op);
    struct io_op *next;
};

static inline void io_set_in_flight(struct io_op *op, bool in_flight) {
    assert(op->in_flight != in_flight);
    /* A request has one operation at a time. */
    assert(!op->owner_has_io || *op->owner_has_io != in_flight);
    FOR_ASSERTIONS(op->in_flight = in_flight);
    FOR_ASSERTIONS(op->owner_has_io && (*op->owner_has_io = in_flight));
}

/* Hands an operation that has completed back to its owner. */
static inline void io_finish(struct io_op *op) {
    io_set_in_flight(op, false);
    op->done(op);
}

/* Completes an IO_AWAIT. Any thread may call this. */
void io_complete_awaited(struct io_op *op, int64_t result);

struct io_list {
    struct io_op *first, *last;
};

static inline void io_list_append(struct io_list *list, struct io_op *op) {
    op->next = NULL;
    *(list->first ? &list->last->next : &list->first) = op;
    list->last = op;
}

static inline struct io_op *io_list_take(struct io_list *list) {
    struct io_op *op = list->first;
    if (op)
        list->first = op->next;
    return op;
}

struct io {
    unsigned ring_flags;
    bool registered_files, silent_sends;
};

/* Functions that return int give 0 or minus an errno. */
struct io_engine {
    int (*create)(struct io **io, unsigned depth, unsigned files);
    /* Optional. Registers the memory in which all buffers lie; without it they still work. */
    int (*pin)(struct io *io, uint8_t *memory, size_t bytes);
    void (*submit)(struct io *io, struct io_op *op);
    /* Issues what was submitted, and collects completions: sleeps for one until `until_ns`. */
    int (*wait)(struct io *io, uint64_t now_ns, uint64_t until_ns, struct io_list *completed);
    void (*destroy)(struct io *io);
};

extern const struct io_engine uring_engine, aio_engine;

/* Whether io_uring works here, tried with a real operation. */
int uring_probe(void);
