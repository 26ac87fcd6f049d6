#include "io/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_THREADS 1024
#define STACK_BYTES (256 * 1024)

static int sync_folder(const struct io_op *op) {
    int fd = openat(op->folder_fd, op->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    int result = fsync(fd), cause = errno;
    close(fd);
    errno = cause;
    return result;
}

static int64_t perform(const struct io_op *op) {
    switch (op->kind) {
    case IO_OPEN:
        return openat(op->folder_fd, op->path, op->open_flags | O_CLOEXEC, 0644);
    case IO_CLOSE:
        return close(op->file->fd);
    case IO_READ:
        return pread(op->file->fd, op->buffer, op->length, (off_t)op->offset);
    case IO_WRITE:
        return pwrite(op->file->fd, op->buffer, op->length, (off_t)op->offset);
    case IO_ALLOCATE:
        return fallocate(op->file->fd, 0, 0, (off_t)op->length);
    case IO_TRUNCATE:
        return ftruncate(op->file->fd, (off_t)op->length);
    case IO_SYNC:
        return fsync(op->file->fd);
    case IO_SYNC_FOLDER:
        return sync_folder(op);
    case IO_DROP_CACHE:
        errno =
            posix_fadvise(op->file->fd, (off_t)op->offset, (off_t)op->length, POSIX_FADV_DONTNEED);
        return errno ? -1 : 0;
    default:
        abort();
    }
}

static void complete(struct pool *pool, struct io_op *op) {
    if (!pool->completed.first)
        eventfd_write(pool->event_fd, 1);
    io_list_append(&pool->completed, op);
}

static void *serve(void *argument);

/* Wakes or starts one thread at a time, which wakes the next if work is left when it arrives. Quick
 * calls thus share a thread, and slow ones get one each. Returns an errno. */
static int wake_thread(struct pool *pool) {
    if (pool->thread_coming)
        return 0;
    if (pool->asleep) {
        pool->thread_coming = true;
        return pthread_cond_signal(&pool->work_queued);
    }
    if (pool->started == pool->limit)
        return 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&pool->threads[pool->started], &attributes, serve, pool);
    pthread_attr_destroy(&attributes);
    if (!error) {
        pool->started++;
        pool->thread_coming = true;
    }
    return error;
}

static void *serve(void *argument) {
    struct pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    pool->thread_coming = false;
    while (!pool->closing) {
        struct io_op *op = io_list_take(&pool->queued);
        if (!op) {
            pool->asleep++;
            pthread_cond_wait(&pool->work_queued, &pool->lock);
            pool->asleep--;
            pool->thread_coming = false;
            continue;
        }
        if (pool->queued.first)
            wake_thread(pool);
        pthread_mutex_unlock(&pool->lock);
        int64_t result = op->call ? op->call(op) : perform(op);
        op->result = result < 0 && !op->call ? -errno : result;
        pthread_mutex_lock(&pool->lock);
        complete(pool, op);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

int pool_init(struct pool *pool, unsigned depth) {
    *pool = (struct pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                          .work_queued = PTHREAD_COND_INITIALIZER,
                          .limit = depth < MAX_THREADS ? depth : MAX_THREADS};
    pool->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->event_fd < 0)
        return -errno;
    pool->threads = calloc(pool->limit, sizeof *pool->threads);
    return pool->threads ? 0 : -ENOMEM;
}

void io_complete_awaited(struct io_op *op, int64_t result) {
    struct pool *pool = op->pool;
    pthread_mutex_lock(&pool->lock);
    op->result = result;
    complete(pool, op);
    pthread_mutex_unlock(&pool->lock);
}

void pool_submit(struct pool *pool, struct io_op *op) {
    op->pool = pool;
    if (op->kind == IO_AWAIT)
        return;
    pthread_mutex_lock(&pool->lock);
    int error = wake_thread(pool);
    if (pool->started) {
        io_list_append(&pool->queued, op);
    } else {
        op->result = -error;
        complete(pool, op);
    }
    pthread_mutex_unlock(&pool->lock);
}

void pool_collect(struct pool *pool, struct io_list *completed) {
    eventfd_t ignored;
    eventfd_read(pool->event_fd, &ignored);
    pthread_mutex_lock(&pool->lock);
    for (struct io_op *op; (op = io_list_take(&pool->completed));)
        io_list_append(completed, op);
    pthread_mutex_unlock(&pool->lock);
}

void pool_destroy(struct pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work_queued);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->started; i++)
        pthread_join(pool->threads[i], NULL);
    free(pool->threads);
    if (pool->event_fd >= 0)
        close(pool->event_fd);
}
