/* What a file needs beyond reading and writing when it is the source or the sink of a copy. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/copy.h"
#include "data/mix.h"
#include "file/call.h"
#include "file/publish.h"
#include "stats/clock.h"

static void run_in_pool(struct call *call, int64_t (*work)(struct io_op *),
                        void (*done)(struct io_op *)) {
    call->op.kind = IO_CALL;
    call->op.call = work;
    call->op.done = done;
    call->request->progress_ns = call->request->worker->now_ns;
    request_submit(call->request, &call->op);
}

/* Sources */

static uint64_t digest_of(struct timespec time) {
    return mix64((uint64_t)time.tv_sec) + (uint64_t)time.tv_nsec;
}

uint64_t file_version(const struct stat *facts) {
    /* A writer can put the mtime back, but not the ctime. Some filesystems keep only the first. */
    return ~(mix64(digest_of(facts->st_mtim)) + digest_of(facts->st_ctim));
}

static int64_t look_at_source(struct io_op *op) {
    struct call *call = call_of(op);
    struct stat facts;
    if (fstat(file_of(call->request)->file.fd, &facts))
        return -errno;
    call->version = file_version(&facts);
    return facts.st_size;
}

static void on_source_seen(struct io_op *op) {
    struct call *call = call_of(op);
    struct request *request = call->request;
    if (op->result < 0)
        request_step_failed(request, failure_of(op, FAILED_READ), NEVER_RETRY);
    else if ((uint64_t)op->result != request->object->size_bytes ||
             !copy_source_is_unchanged(request, call->version))
        call_fail_at(call, FAILED_CHANGED, request->offset);
    else
        request_step_done(request);
}

void file_end_step_if_unchanged(struct call *call) {
    run_in_pool(call, look_at_source, on_source_seen);
}

/* Sinks */

const char *file_partial_name(struct call *call) {
    const struct object *object = call->request->object;
    snprintf(call->name, sizeof call->name, "%016" PRIx64 "-%" PRIu64,
             files_of(call->request)->partial_token + object->target, object->index);
    return call->name;
}

static int set_mtime(int fd, int64_t mtime_ns) {
    const int64_t second = NS_PER_SECOND;
    int64_t rest = (mtime_ns % second + second) % second;
    return futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT},
                                            {(time_t)((mtime_ns - rest) / second), (long)rest}});
}

/* Returns whether all went well. If not, errno and the call's `cause` say what did not. */
static bool finish_partial(struct call *call, int fd) {
    const struct request *request = call->request;
    const struct object *object = request->object;
    const int64_t *mtimes_ns = folder_of(request)->mtimes_ns;
    call->cause = FAILED_TRUNCATE;
    if (padded(request, object->size_bytes) != object->size_bytes &&
        ftruncate(fd, (off_t)object->size_bytes))
        return false;
    call->cause = FAILED_MARK;
    if (mtimes_ns && set_mtime(fd, mtimes_ns[object->index]))
        return false;
    call->cause = FAILED_SYNC;
    return !request->worker->plan->durable || !fsync(fd);
}

/* This is one call in the pool, since most of its steps have no asynchronous form. */
static int64_t finish_and_publish(struct io_op *op) {
    struct call *call = call_of(op);
    const struct request *request = call->request;
    const struct folder *folder = folder_of(request);
    int fd = file_of(request)->file.fd, error = finish_partial(call, fd) ? 0 : -errno;
    if (close(fd) && !error) {
        call->cause = FAILED_CLOSE;
        return -errno;
    }
    if (error)
        return error;
    /* The caller may have given up on this file, and would never learn of its new name. */
    if (worker_halted(request->worker))
        return 1;
    error = publish(folder->partial_fd, file_partial_name(call), folder->fd,
                    object_name(request->object->set, request->object->index, NULL));
    bool in_the_way = error == -EEXIST || error == -ENOTDIR || error == -ELOOP;
    call->cause = in_the_way ? FAILED_CONFLICT : FAILED_RENAME;
    if (!error)
        copy_note_complete(request);
    return error;
}

static void on_published(struct io_op *op) {
    struct call *call = call_of(op);
    file_of(call->request)->file.fd = -1;
    if (op->result < 0)
        request_record_failure(call->request, failure_of(op, call->cause));
    if (op->result)
        request_drop(call->request);
    else
        request_step_done(call->request);
}

void file_publish(struct call *call) {
    run_in_pool(call, finish_and_publish, on_published);
}
