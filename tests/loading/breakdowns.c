/* Preloaded, this makes io_uring_enter or the start of pool threads fail when a test says so. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/syscall.h>

/* After this many calls that submit something, the next `failing_enters` fail. */
_Atomic int good_submissions, failing_enters;
/* Only the pool gives its threads attributes. After this many, no more can start. */
_Atomic int pool_threads_left = 1 << 30;

long syscall(long number, ...) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long with[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        with[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_io_uring_enter && failing_enters) {
        if (!good_submissions) {
            failing_enters--;
            errno = EIO;
            return -1;
        }
        good_submissions -= (unsigned)with[1] != 0;
    }
    return real(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}

int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument) {
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return attributes && pool_threads_left-- <= 0 ? EAGAIN : real(id, attributes, run, argument);
}
