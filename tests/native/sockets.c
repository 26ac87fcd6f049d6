/* The simulated network, which splits, delays and resets. */
#include <errno.h>
#include <sys/socket.h>

#include "world.h"

static struct peer *peer_of(int fd) {
    EXPECT(descriptor_of(fd)->kind == OF_SOCKET);
    return &descriptor_of(fd)->peer;
}

bool sockets_ready(const struct io_op *op) {
    const struct peer *peer = peer_of(op->file->fd);
    if (peer->shut_down || peer->silent)
        return peer->shut_down;
    return op->kind < IO_RECEIVE || peer->reply_taken < peer->reply.length || peer->hung_up ||
           peer->reset;
}

bool sockets_trickle(const struct io_op *op) {
    return op->kind >= IO_RECEIVE && peer_of(op->file->fd)->trickles;
}

static size_t some_of(size_t bytes) {
    return one_in(4) ? 1 + below(one_in(2) ? bytes : MIN(bytes, 40)) : bytes;
}

static int64_t send_some(struct peer *peer, const struct iovec *pieces, size_t count) {
    size_t offered = 0;
    for (size_t i = 0; i < count; i++)
        offered += pieces[i].iov_len;
    EXPECT(offered);
    if (peer->hung_up)
        return one_in(2) ? -EPIPE : (int64_t)offered;
    EXPECT(peer->reply_taken == peer->reply.length); /* or the connection is out of step */
    size_t sent = some_of(offered);
    for (size_t left = sent; left; left -= MIN(left, pieces->iov_len), pieces++)
        bytes_put(&peer->request, peer->request.length, pieces->iov_base,
                  MIN(left, pieces->iov_len));
    server_consider(peer);
    return (int64_t)sent;
}

static void tell(struct news *news) {
    struct item *item = news->item;
    if (news->told)
        *news->told = true;
    if (item) {
        item->served[news->offset / (item->store->set->request_bytes ?: 1)]++;
        item->entries_served += news->entries;
        item->version_served |= 1 << news->version;
    }
    *news = (struct news){0};
}

static int64_t receive_some(struct peer *peer, const struct io_op *op) {
    EXPECT(op->length);
    size_t left = peer->reply.length - peer->reply_taken;
    size_t bytes = left ? some_of(MIN(left, peer->trickles ? 1 : op->length)) : 0;
    /* Five bytes take a timeout, and completing an upload may take eleven of those. */
    EXPECT(!peer->trickles || peer->reply_taken < (peer->completes_upload ? 70 : 15));
    if (bytes)
        memcpy(op->buffer, peer->reply.start + peer->reply_taken, bytes);
    peer->reply_taken += bytes;
    if (peer->ends_by_close ? !left : bytes == left)
        tell(&peer->news);
    return (int64_t)bytes;
}

int64_t sockets_perform(struct io_op *op) {
    struct peer *peer = peer_of(op->file->fd);
    const struct msghdr *message = (struct msghdr *)op->buffer;
    if (peer->shut_down || peer->reset)
        return op->kind >= IO_RECEIVE ? 0 : -EPIPE;
    if (!peer->ends_by_close && one_in(2) && transient_fault_strikes()) {
        peer->reset = true;
        return op->kind == IO_CONNECT ? -ECONNREFUSED : -ECONNRESET;
    }
    if (op->kind == IO_SEND)
        return send_some(peer, &(struct iovec){op->buffer, op->length}, 1);
    if (op->kind == IO_SEND_MESSAGE)
        return send_some(peer, message->msg_iov, message->msg_iovlen);
    return op->kind == IO_CONNECT ? 0 : receive_some(peer, op);
}

void sockets_send_silently(const struct io_op *op) {
    struct peer *peer = peer_of(op->file->fd);
    struct io_op rest = *op;
    for (rest.kind = IO_SEND; rest.length && !peer->silent && !peer->reset;) {
        int64_t sent = sockets_perform(&rest);
        peer->reset = sent < 0;
        rest.buffer += MAX(sent, 0);
        rest.length -= (uint64_t)MAX(sent, 0);
    }
}

int __wrap_socket(int family, int type, int protocol) {
    if (world.run && fatal_fault_strikes()) {
        errno = EMFILE;
        return -1;
    }
    return descriptor_open((struct descriptor){
        .kind = OF_SOCKET, .peer.silent = one_in(4) && transient_fault_strikes()});
}

int __wrap_shutdown(int fd, int how) {
    peer_of(fd)->shut_down = true;
    return 0;
}

int __wrap_setsockopt(int fd, int level, int name, const void *value, socklen_t length) {
    return peer_of(fd) ? 0 : -1;
}

int __wrap_getsockopt(int fd, int level, int name, void *value, socklen_t *length) {
    return peer_of(fd) ? 0 : -1;
}
