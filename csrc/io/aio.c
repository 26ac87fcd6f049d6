/* The engine for where io_uring is blocked: epoll, kernel AIO, and threads for the rest. */
#include <errno.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "io/io.h"
#include "io/pool.h"
#include "io/sockets.h"
#include "stats/clock.h"

#define MOST_PER_SYSCALL 128

/* Any other event is that of a socket, and carries the address of its io_file. */
enum source { FROM_DISK, FROM_POOL, FROM_TIMER };

struct aio {
    struct io io;
    aio_context_t context;
    struct pool pool;
    int epoll_fd, disk_fd, timer_fd;
    uint64_t timer_ns;
    struct io_list queued, queued_on_sockets, nops;
};

static struct aio *aio_of(struct io *io) {
    return CONTAINER_OF(io, struct aio, io);
}

static void aio_destroy(struct io *io) {
    struct aio *aio = aio_of(io);
    if (aio->context)
        syscall(SYS_io_destroy, aio->context);
    const int fds[] = {aio->epoll_fd, aio->disk_fd, aio->timer_fd};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    pool_destroy(&aio->pool);
    free(aio);
}

/* Edge-triggered, so that the disk's counter and the timer never need to be read. */
static int watch(struct aio *aio, int fd, enum source source) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = source};
    return epoll_ctl(aio->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static int aio_create(struct io **io, unsigned depth, unsigned files) {
    (void)files;
    struct aio *aio = calloc(1, sizeof *aio);
    if (!aio)
        return -ENOMEM;
    aio->epoll_fd = aio->disk_fd = aio->timer_fd = -1;
    int error = pool_init(&aio->pool, depth);
    if (!error &&
        (syscall(SYS_io_setup, depth, &aio->context) ||
         (aio->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
         (aio->disk_fd = eventfd(0, EFD_CLOEXEC)) < 0 ||
         (aio->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
         watch(aio, aio->disk_fd, FROM_DISK) || watch(aio, aio->pool.event_fd, FROM_POOL) ||
         watch(aio, aio->timer_fd, FROM_TIMER)))
        error = -errno;
    if (error)
        aio_destroy(&aio->io);
    else
        *io = &aio->io;
    return error;
}

static void aio_submit(struct io *io, struct io_op *op) {
    if (op->kind == IO_NOP)
        io_list_append(&aio_of(io)->nops, op);
    else if (op->kind >= IO_CONNECT)
        io_list_append(&aio_of(io)->queued_on_sockets, op);
    else if ((op->kind == IO_READ || op->kind == IO_WRITE) && !op->may_block && !op->call)
        io_list_append(&aio_of(io)->queued, op);
    else
        pool_submit(&aio_of(io)->pool, op);
}

static void issue_queued(struct aio *aio, struct io_list *completed) {
    while (aio->queued.first) {
        struct iocb blocks[MOST_PER_SYSCALL], *pointers[MOST_PER_SYSCALL];
        long count = 0;
        for (struct io_op *op = aio->queued.first; op && count < MOST_PER_SYSCALL;
             op = op->next, count++) {
            blocks[count] = (struct iocb){
                .aio_data = (uintptr_t)op,
                .aio_lio_opcode = op->kind == IO_READ ? IOCB_CMD_PREAD : IOCB_CMD_PWRITE,
                .aio_fildes = (uint32_t)op->file->fd,
                .aio_buf = (uintptr_t)op->buffer,
                .aio_nbytes = op->length,
                .aio_offset = (int64_t)op->offset,
                .aio_flags = IOCB_FLAG_RESFD,
                .aio_resfd = (uint32_t)aio->disk_fd,
            };
            pointers[count] = &blocks[count];
        }
        long taken = syscall(SYS_io_submit, aio->context, count, pointers);
        if (taken < 0) { /* the error is that of the first request alone */
            aio->queued.first->result = -errno;
            io_list_append(completed, io_list_take(&aio->queued));
        }
        while (taken-- > 0)
            io_list_take(&aio->queued);
    }
}

static int collect_disk(struct aio *aio, struct io_list *completed) {
    struct io_event events[MOST_PER_SYSCALL];
    long count;
    do {
        count = syscall(SYS_io_getevents, aio->context, 0, MOST_PER_SYSCALL, events,
                        &(struct timespec){0});
        for (long i = 0; i < count; i++) {
            struct io_op *op = (struct io_op *)(uintptr_t)events[i].data;
            op->result = events[i].res;
            io_list_append(completed, op);
        }
    } while (count == MOST_PER_SYSCALL || (count < 0 && errno == EINTR));
    return count < 0 ? -errno : 0;
}

static int aio_wait(struct io *io, uint64_t now_ns, uint64_t until_ns, struct io_list *completed) {
    struct aio *aio = aio_of(io);
    issue_queued(aio, completed);
    for (struct io_op *op; (op = io_list_take(&aio->nops));)
        io_list_append(completed, op);
    for (struct io_op *op; (op = io_list_take(&aio->queued_on_sockets));)
        socket_attempt(aio->epoll_fd, op, completed);
    bool may_sleep = !completed->first && until_ns > now_ns;
    if (may_sleep && until_ns != aio->timer_ns) {
        struct itimerspec timer = {.it_value = timespec_of(until_ns)};
        if (timerfd_settime(aio->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL))
            return -errno;
        aio->timer_ns = until_ns;
    }
    struct epoll_event events[MOST_PER_SYSCALL];
    int count = epoll_wait(aio->epoll_fd, events, MOST_PER_SYSCALL, may_sleep ? -1 : 0);
    int error = count < 0 && errno != EINTR ? -errno : 0;
    for (int i = 0; i < count; i++) {
        if (events[i].data.u64 == FROM_DISK)
            error = collect_disk(aio, completed);
        else if (events[i].data.u64 == FROM_POOL)
            pool_collect(&aio->pool, completed);
        else if (events[i].data.u64 == FROM_TIMER)
            aio->timer_ns = 0;
        else if (((struct io_file *)events[i].data.ptr)->parked)
            socket_attempt(aio->epoll_fd, ((struct io_file *)events[i].data.ptr)->parked,
                           completed);
    }
    return error;
}

const struct io_engine aio_engine = {aio_create, NULL, aio_submit, aio_wait, aio_destroy};
