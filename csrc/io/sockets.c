#include "io/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>

static int64_t attempt_connect(int epoll_fd, struct io_op *op) {
    struct io_file *socket = op->file;
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET, .data.ptr = socket};
    bool first = !socket->parked;
    if (first && fcntl(socket->fd, F_SETFL, O_NONBLOCK))
        return -1;
    /* Called again, connect tells how the first call has ended. */
    int result = connect(socket->fd, (struct sockaddr *)op->buffer, (socklen_t)op->length);
    int cause = errno == EINPROGRESS || errno == EALREADY ? EAGAIN : errno;
    if (first && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, socket->fd, &event))
        return -1;
    errno = cause;
    return result;
}

static int64_t attempt(int epoll_fd, struct io_op *op) {
    int fd = op->file->fd;
    if (op->kind == IO_CONNECT)
        return attempt_connect(epoll_fd, op);
    if (op->kind == IO_SEND)
        return send(fd, op->buffer, op->length, MSG_NOSIGNAL);
    if (op->kind == IO_SEND_MESSAGE)
        return sendmsg(fd, (struct msghdr *)op->buffer, MSG_NOSIGNAL);
    return recv(fd, op->buffer, op->length, 0);
}

void socket_attempt(int epoll_fd, struct io_op *op, struct io_list *completed) {
    int64_t result = attempt(epoll_fd, op);
    op->result = result < 0 ? -errno : result;
    op->file->parked = op->result == -EAGAIN ? op : NULL;
    if (!op->file->parked)
        io_list_append(completed, op);
}
