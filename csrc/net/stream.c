#include "net/stream.h"

#include <errno.h>
#include <linux/tcp.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "net/tls.h"
#include "stats/clock.h"

/* The smallest send buffer takes this whole, so the kernel is done with it before any answer. */
#define LONGEST_SILENT_SEND_BYTES 4096
#define STATE_ESTABLISHED                                                                          \
    1 /* only libc names it, and its struct tcp_info may lack the byte counts */

void stream_submit(struct stream *stream, enum io_kind kind, void (*done)(struct io_op *)) {
    stream->op.kind = kind;
    stream->op.done = done;
    stream->op.file = &stream->socket;
    stream->active_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    io_set_in_flight(&stream->op, true);
    stream->engine->submit(stream->io, &stream->op);
}

void stream_finish(struct stream *stream, int64_t result) {
    assert(stream->task != STREAM_IDLE && !stream->op.in_flight);
    stream->task = STREAM_IDLE;
    stream->done(stream, result);
}

static void on_connected(struct io_op *op) {
    struct stream *stream = CONTAINER_OF(op, struct stream, op);
    if (op->result < 0 || !stream->ssl)
        stream_finish(stream, op->result);
    else
        tls_advance(stream);
}

void stream_connect(struct stream *stream, const union address *address, const char *interface,
                    const struct tls_options *tls) {
    assert(stream->task == STREAM_IDLE && !stream_is_open(stream));
    stream->task = STREAM_CONNECTING;
    stream->address = *address;
    stream->wire_bytes = stream->framing_bytes = stream->undecoded_bytes = 0;
    stream->socket =
        (struct io_file){.fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    int error = stream_is_open(stream) ? 0 : -errno;
    if (!error && *interface &&
        setsockopt(stream->socket.fd, SOL_SOCKET, SO_BINDTODEVICE, interface,
                   (socklen_t)strlen(interface)))
        error = -errno;
    if (!error && tls->context)
        error = tls_begin(stream, tls);
    if (error) {
        stream_finish(stream, error);
        return;
    }
    setsockopt(stream->socket.fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    stream->op.buffer = (uint8_t *)&stream->address;
    stream->op.length = address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
    stream_submit(stream, IO_CONNECT, on_connected);
}

void stream_drop_sent(struct stream *stream, size_t bytes) {
    struct iovec *unsent = stream->unsent;
    if (bytes >= unsent[0].iov_len) {
        bytes -= unsent[0].iov_len;
        unsent[0] = unsent[1];
        unsent[1] = (struct iovec){0};
    }
    if (bytes)
        unsent[0] = (struct iovec){(char *)unsent[0].iov_base + bytes, unsent[0].iov_len - bytes};
}

static void on_sent(struct io_op *op);

static void send_rest(struct stream *stream) {
    if (stream->unsent[1].iov_len) {
        stream->message = (struct msghdr){.msg_iov = stream->unsent, .msg_iovlen = 2};
        stream->op.buffer = (uint8_t *)&stream->message;
        stream_submit(stream, IO_SEND_MESSAGE, on_sent);
    } else {
        stream->op.buffer = stream->unsent[0].iov_base;
        stream->op.length = stream->unsent[0].iov_len;
        stream_submit(stream, IO_SEND, on_sent);
    }
}

static void on_sent(struct io_op *op) {
    struct stream *stream = CONTAINER_OF(op, struct stream, op);
    if (op->result > 0) {
        stream->wire_bytes += (uint64_t)op->result;
        stream_drop_sent(stream, (size_t)op->result);
    }
    if (op->result >= 0 && stream->unsent[0].iov_len)
        send_rest(stream);
    else
        stream_finish(stream, MIN(op->result, 0));
}

void stream_send(struct stream *stream, struct iovec first, struct iovec second) {
    assert(stream->task == STREAM_IDLE);
    stream->task = STREAM_SENDING;
    stream->unsent[0] = first;
    stream->unsent[1] = second;
    if (stream->ssl)
        tls_advance(stream);
    else
        send_rest(stream);
}

bool stream_send_silently(struct stream *stream, struct iovec silent_send) {
    if (stream->ssl || !stream->io->silent_sends || silent_send.iov_len > LONGEST_SILENT_SEND_BYTES)
        return false;
    struct io_op *op = &stream->silent_send;
    op->kind = IO_SEND_SILENTLY;
    op->file = &stream->socket;
    op->buffer = silent_send.iov_base;
    op->length = silent_send.iov_len;
    stream->engine->submit(stream->io, op);
    stream->wire_bytes += op->length;
    stream->sent_silently = true;
    return true;
}

static void on_received(struct io_op *op) {
    struct stream *stream = CONTAINER_OF(op, struct stream, op);
    stream->wire_bytes += (uint64_t)MAX(op->result, 0);
    stream_finish(stream, op->result);
}

void stream_receive(struct stream *stream, uint8_t *into, size_t length, bool wait_for_all) {
    assert(stream->task == STREAM_IDLE);
    stream->task = STREAM_RECEIVING;
    if (stream->ssl) {
        stream->into = into;
        stream->wanted = length;
        stream->received = 0;
        stream->wait_for_all = wait_for_all;
        tls_advance(stream);
    } else {
        stream->op.buffer = into;
        stream->op.length = length;
        enum io_kind kind = stream->sent_silently ? IO_RECEIVE_LATER : IO_RECEIVE;
        stream->sent_silently = false;
        stream_submit(stream, wait_for_all ? IO_RECEIVE_ALL : kind, on_received);
    }
}

void stream_abort(struct stream *stream) {
    if (stream_is_open(stream))
        shutdown(stream->socket.fd, SHUT_RDWR);
}

void stream_close(struct stream *stream) {
    tls_end(stream);
    if (stream_is_open(stream))
        close(stream->socket.fd);
    stream->socket.fd = -1;
}

struct stream_activity stream_activity(const struct stream *stream, uint64_t now_ns) {
    struct stream_activity activity = {stream_moved_bytes(stream), stream->active_ns};
    struct tcp_info info = {0};
    if (getsockopt(stream->socket.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) ||
        info.tcpi_state != STATE_ESTABLISHED)
        return activity;
    uint64_t quiet_ms = info.tcpi_last_data_recv;
    if (!info.tcpi_retransmits) /* sending the same bytes again is no progress */
        quiet_ms = MIN(quiet_ms, info.tcpi_last_data_sent);
    activity.last_ns = MAX(activity.last_ns, now_ns - MIN(now_ns, quiet_ms * NS_PER_MS));
    if (info.tcpi_bytes_acked) /* some sandboxes do not count them */
        activity.moved_bytes =
            info.tcpi_bytes_acked + info.tcpi_bytes_received - stream->framing_bytes;
    return activity;
}
