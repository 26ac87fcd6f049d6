/* The floor for S3 PUT: a server that discards bodies, and the least that a client can do.
 *   bare_put serve                          prints its port on loopback, and serves until killed
 *   bare_put send PORT BYTES DEPTH SECONDS  prints the bytes, seconds and CPU seconds
 * The sender neither signs nor makes data. Each connection sends its own buffer again and again. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define HEAD_BYTES 4096
#define MOST_EVENTS 64

static const char reply[] = "HTTP/1.1 200 OK\r\nETag: \"0\"\r\nContent-Length: 0\r\n\r\n";

struct connection {
    int fd;
    size_t head_bytes, left; /* of the request, to be received or sent */
    char head[HEAD_BYTES], *request;
};

static long checked(long result, const char *what) {
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static struct connection *watch(int epoll, int fd, unsigned events) {
    struct connection *connection = calloc(1, sizeof *connection);
    connection->fd = fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    checked(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {connection}}),
            "epoll_ctl");
    return connection;
}

/* Returns whether the connection is still open. MSG_TRUNC drops bytes without copying them. */
static int receive_some(struct connection *c) {
    ssize_t got = c->left ? recv(c->fd, NULL, c->left, MSG_TRUNC)
                          : recv(c->fd, c->head + c->head_bytes, HEAD_BYTES - 1 - c->head_bytes, 0);
    if (got <= 0)
        return 0;
    if (c->left) {
        c->left -= (size_t)got;
    } else {
        c->head[c->head_bytes += (size_t)got] = '\0';
        char *end = strstr(c->head, "\r\n\r\n"), *length = strcasestr(c->head, "content-length:");
        if (!end || !length)
            return !end;
        c->left = (size_t)(end + 4 - c->head) + strtoul(length + 15, NULL, 10) - c->head_bytes;
        c->head_bytes = 0;
    }
    return c->left || send(c->fd, reply, sizeof reply - 1, MSG_NOSIGNAL) > 0;
}

static void serve(int epoll, struct sockaddr_in address) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    checked(bind(fd, (void *)&address, sizeof address), "bind");
    checked(listen(fd, 1024), "listen");
    getsockname(fd, (void *)&address, &(socklen_t){sizeof address});
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    struct connection *listener = watch(epoll, fd, EPOLLIN);
    for (struct epoll_event events[MOST_EVENTS];;)
        for (int i = epoll_wait(epoll, events, MOST_EVENTS, -1); i-- > 0;) {
            struct connection *connection = events[i].data.ptr;
            if (connection == listener) {
                watch(epoll, accept(fd, NULL, NULL), EPOLLIN);
            } else if (!receive_some(connection)) {
                close(connection->fd);
                free(connection);
            }
        }
}

static void send_some(struct connection *c, size_t request_bytes) {
    ssize_t sent = send(c->fd, c->request + request_bytes - c->left, c->left, MSG_DONTWAIT);
    if (sent >= 0 || errno != EAGAIN)
        c->left -= (size_t)checked(sent, "send");
}

static void upload(int epoll, struct sockaddr_in address, size_t bytes, int depth, double seconds) {
    char head[128];
    size_t head_bytes = (size_t)sprintf(head, "PUT /b/k HTTP/1.1\r\nContent-Length: %zu\r\n\r\n", bytes);
    size_t request_bytes = head_bytes + bytes, uploads = 0;
    char *memory = mmap(NULL, request_bytes * (size_t)depth, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    checked(madvise(memory, request_bytes * (size_t)depth, MADV_HUGEPAGE), "madvise");
    for (int i = 0; i < depth; i++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        checked(connect(fd, (void *)&address, sizeof address), "connect");
        struct connection *c = watch(epoll, fd, EPOLLIN | EPOLLOUT | EPOLLET);
        c->request = memset(memory + (size_t)i * request_bytes, 1, request_bytes);
        memcpy(c->request, head, head_bytes);
        c->left = request_bytes;
    }
    double start = seconds_on(CLOCK_MONOTONIC), cpu_before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    for (struct epoll_event events[MOST_EVENTS]; depth;)
        for (int i = epoll_wait(epoll, events, MOST_EVENTS, -1); i-- > 0;) {
            struct connection *c = events[i].data.ptr;
            if (events[i].events & EPOLLIN) {
                checked(recv(c->fd, c->head, HEAD_BYTES, 0) == sizeof reply - 1 ? 0 : -1, "reply");
                uploads++;
                c->left = seconds_on(CLOCK_MONOTONIC) < start + seconds ? request_bytes : 0;
                depth -= !c->left;
            }
            if (c->left)
                send_some(c, request_bytes);
        }
    printf("%zu %f %f\n", uploads * bytes, seconds_on(CLOCK_MONOTONIC) - start,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
}

int main(int count, char **arguments) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int epoll = epoll_create1(0);
    if (count == 2)
        serve(epoll, address);
    if (count != 6)
        return 2;
    address.sin_port = htons((uint16_t)atoi(arguments[2]));
    upload(epoll, address, strtoul(arguments[3], NULL, 10), atoi(arguments[4]), atof(arguments[5]));
    return 0;
}
