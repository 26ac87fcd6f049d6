/* A strict stand-in for libcuda and libcufile, for tests alone. Its numbers mean nothing.
 *
 * Device memory faults when the host touches it. Streams run late, on threads of their own, and a
 * copy reads its source when it completes. Misuse that hardware would forgive is written to the
 * file $STAND_IN_VIOLATIONS. $STAND_IN holds switches: see `option`. */
#define CONTENTS_WORDS 7 /* of a kernel's last argument */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef uint64_t address;
enum kind { FREE, DEVICE, PINNED, MAPPED, CUFILE };
struct range {
    enum kind kind;
    address start;
    size_t size;
    char *backing;
    int gpu, busy;
};
struct work {
    struct work *next;
    void (*call)(void *), (*kernel)(unsigned, unsigned, uint64_t *);
    void *argument;
    char *to, *from;
    size_t size;
    uint64_t source_sum, values[4 + CONTENTS_WORDS];
    unsigned blocks, threads;
    struct range *held[2];
};
struct stream {
    pthread_t thread;
    struct work *first, *last;
    int gpu, pending;
    bool ending;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct range ranges[4096];
struct event {
    int unreached;
    bool asked;
};
static int started_in, sticky, retained[16], streams, events, handles;
static long copies, records;
static _Thread_local int current; /* the GPU's number plus one */

/* "name=number" in $STAND_IN. A function's name makes it fail with that code, from call `after`. */
static long option(const char *name, long otherwise) {
    const char *all = getenv("STAND_IN") ?: "";
    for (const char *at = all; (at = strstr(at, name)); at++)
        if ((at == all || at[-1] == ' ') && at[strlen(name)] == '=')
            return atol(at + strlen(name) + 1);
    return otherwise;
}

static int violation(const char *what) {
    FILE *log = fopen(getenv("STAND_IN_VIOLATIONS"), "a");
    fprintf(log, "%s\n", what);
    fclose(log);
    return 1;
}

static int injected(const char *function) {
    static _Atomic long calls;
    return option(function, 0) && calls++ >= option("after", 0) ? (int)option(function, 0) : 0;
}

static void unlock(int *unused) {
    pthread_mutex_unlock(&lock);
}

#define LOCKED __attribute__((cleanup(unlock))) int guard = pthread_mutex_lock(&lock)
#define REFUSE(code)                                                                               \
    do {                                                                                           \
        int refusal = (code);                                                                      \
        if (refusal)                                                                               \
            return refusal;                                                                        \
    } while (0)
#define STARTED                                                                                    \
    LOCKED;                                                                                        \
    REFUSE(started_in != getpid() ? 3 : injected(__func__))
#define IN_CONTEXT                                                                                 \
    STARTED;                                                                                       \
    REFUSE(current ? sticky : 201)

static struct range *find(enum kind kind, address start, size_t size) {
    for (struct range *range = ranges; range < ranges + 4096 && range->size; range++)
        if ((range->kind == kind || (kind == PINNED && range->kind == MAPPED)) &&
            start >= range->start && start + size <= range->start + range->size)
            return range;
    return NULL;
}

static struct range *add(enum kind kind, address start, size_t size, char *backing) {
    struct range *range = ranges;
    while (range->kind != FREE)
        range++;
    *range = (struct range){kind, start, size, backing, current - 1};
    return range;
}

static int release(enum kind kind, address start, int unknown) {
    struct range *range = find(kind, start, 1);
    if (!range || range->start != start)
        return unknown;
    if (range->busy || (kind == DEVICE && find(CUFILE, (start + 65535) & ~65535ul, 1)))
        violation("memory released while in use");
    range->kind = FREE;
    return 0;
}

static char *on_device(address start, size_t size, int gpu, struct range **held) {
    struct range *range = *held = find(DEVICE, start, size);
    if (!range || range->gpu != gpu)
        return violation("not memory of this GPU"), NULL;
    return range->backing + (start - range->start);
}

int cuInit(unsigned flags) {
    started_in = getpid();
    return injected(__func__);
}
int cuDeviceGetCount(int *count) {
    STARTED;
    *count = option("gpus", 1);
    return 0;
}
int cuDeviceGet(int *device, int n) {
    STARTED;
    *device = n;
    return n < option("gpus", 1) ? 0 : 101;
}
int cuDeviceGetName(char *name, int size, int n) {
    STARTED;
    snprintf(name, size, "Stand-in, not a GPU");
    return 0;
}
int cuDeviceGetPCIBusId(char *id, int size, int n) {
    STARTED;
    snprintf(id, size, "0000:F%X:00.0", n);
    return 0;
}
int cuDevicePrimaryCtxRetain(intptr_t *context, int n) {
    STARTED;
    REFUSE(n == option("refusing_gpu", -1) ? 46 : 0);
    if (n == option("foreign_gpu", -1))
        violation("a context on a GPU that was not named");
    *context = n + 1;
    retained[n]++;
    return 0;
}
int cuDevicePrimaryCtxRelease_v2(int n) {
    STARTED;
    return retained[n]-- < 1 && violation("a context released too often");
}
int cuCtxSetCurrent(intptr_t context) {
    STARTED;
    current = context;
    return 0;
}
int cuCtxGetCurrent(intptr_t *context) {
    STARTED;
    *context = current;
    return 0;
}
int cuGetErrorName(int code, const char **name) {
    *name = code == 700 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : NULL;
    return !*name;
}

int cuDeviceGetAttribute(int *value, int attribute, int n) {
    STARTED;
    *value = attribute == 18 ? option("integrated", 0) : attribute == 100 && option("coherent", 0);
    return 0;
}

int cuMemAlloc_v2(address *start, size_t size) {
    IN_CONTEXT;
    REFUSE(!size);
    char *forbidden = mmap(NULL, size + 256, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *backing = aligned_alloc(4096, (size + 8191) & ~4095ul);
    add(DEVICE, *start = (address)forbidden + 256, size, memset(backing + 256, 0xa5, size));
    return 0;
}

int cuMemFree_v2(address start) {
    STARTED;
    return release(DEVICE, start, 1) && violation("bad free");
}

int cuPointerGetAttribute(int *ordinal, int attribute, address start) {
    STARTED;
    REFUSE(attribute != 9 || !find(DEVICE, start, 1));
    *ordinal = find(DEVICE, start, 1)->gpu;
    return 0;
}

int cuMemHostRegister_v2(char *start, size_t size, unsigned flags) {
    IN_CONTEXT;
    REFUSE(find(PINNED, (address)start, 1) || find(PINNED, (address)start + size - 1, 1) ? 712 : 0);
    add(flags & 2 ? MAPPED : PINNED, (address)start, size, start);
    return 0;
}

int cuMemHostAlloc(char **start, size_t size, unsigned flags) {
    IN_CONTEXT;
    *start = memset(malloc(size), 0xa5, size);
    add(flags & 2 ? MAPPED : PINNED, (address)*start, size, *start);
    return 0;
}

int cuMemHostUnregister(char *start) {
    STARTED;
    return release(PINNED, (address)start, 713);
}
int cuMemFreeHost(char *start) {
    STARTED;
    return release(PINNED, (address)start, 1);
}

/* A GPU may see host memory at another address. */
#define ALIAS (1ul << 56)
int cuMemHostGetDevicePointer_v2(address *alias, char *start, unsigned flags) {
    IN_CONTEXT;
    *alias = (address)start + ALIAS;
    return !find(MAPPED, (address)start, 1);
}

int cuMemcpyHtoD_v2(address to, const char *from, size_t size) {
    IN_CONTEXT;
    char *backing = on_device(to, size, current - 1, &(struct range *){0});
    return !backing || !memcpy(backing, from, size);
}

int cuMemcpyDtoH_v2(char *to, address from, size_t size) {
    IN_CONTEXT;
    char *backing = on_device(from, size, current - 1, &(struct range *){0});
    return !backing || !memcpy(to, backing, size);
}

static uint64_t sample(const char *bytes, size_t size) {
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i += 61)
        sum = sum * 31 + bytes[i];
    return sum;
}

static void perform(struct work *work) {
    if (work->call)
        return work->call(work->argument);
    usleep(option("delay_us", 200) + random() % 200);
    if (work->kernel)
        return work->kernel(work->blocks, work->threads, work->values);
    if (work->source_sum && work->source_sum != sample(work->from, work->size))
        violation("a source changed in flight");
    memcpy(work->to, work->from, work->size);
}

static void *run_stream(void *argument) {
    struct stream *stream = argument;
    static long performed;
    LOCKED;
    while (!stream->ending) {
        struct work *work = stream->first;
        if (!work) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        stream->first = work->next;
        if (++performed == option("fault_at", 0))
            sticky = 700;
        bool dead = sticky;
        pthread_mutex_unlock(&lock);
        if (!dead)
            perform(work);
        pthread_mutex_lock(&lock);
        for (int i = 0; i < 2; i++)
            if (work->held[i])
                work->held[i]->busy--;
        free(work);
        stream->pending--;
        pthread_cond_broadcast(&changed);
    }
    return NULL;
}

static int enqueue(struct stream *stream, struct work work) {
    struct work *copy = memcpy(malloc(sizeof work), &work, sizeof work);
    for (int i = 0; i < 2; i++)
        if (work.held[i])
            work.held[i]->busy++;
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->pending++;
    return pthread_cond_broadcast(&changed);
}

int cuStreamCreate(struct stream **stream, unsigned flags) {
    IN_CONTEXT;
    (*stream = calloc(1, sizeof **stream))->gpu = current - 1;
    streams++;
    return pthread_create(&(*stream)->thread, NULL, run_stream, *stream);
}

int cuStreamSynchronize(struct stream *stream) {
    STARTED;
    REFUSE(current ? 0 : 201);
    while ((uintptr_t)stream > 2 && stream->pending)
        pthread_cond_wait(&changed, &lock);
    return sticky;
}

int cuStreamDestroy_v2(struct stream *stream) {
    STARTED;
    if (stream->pending)
        violation("a stream destroyed with work in flight");
    stream->ending = true;
    streams--;
    return pthread_cond_broadcast(&changed);
}

static int copy_async(struct stream *stream, address device, char *host, size_t size, bool inward) {
    struct work work = {.size = size, .held[1] = find(PINNED, (address)host, size)};
    char *backing = on_device(device, size, stream->gpu, &work.held[0]);
    REFUSE(!backing);
    if (!work.held[1])
        violation("an asynchronous copy with memory that is not pinned");
    work.to = inward ? backing : host;
    work.from = inward ? host : backing;
    copies++;
    work.source_sum = inward ? sample(host, size) : 0;
    return enqueue(stream, work);
}

int cuMemcpyHtoDAsync_v2(address to, char *from, size_t size, struct stream *stream) {
    IN_CONTEXT;
    return copy_async(stream, to, from, size, true);
}

int cuMemcpyDtoHAsync_v2(char *to, address from, size_t size, struct stream *stream) {
    IN_CONTEXT;
    return copy_async(stream, from, to, size, false);
}

int cuEventCreate(struct event **event, unsigned flags) {
    IN_CONTEXT;
    *event = calloc(1, sizeof **event);
    events++;
    return 0;
}

static void reach(void *event) {
    LOCKED;
    ((struct event *)event)->unreached--;
}

int cuEventRecord(struct event *event, struct stream *stream) {
    IN_CONTEXT;
    if (option("hasty", 0)) /* to the caller, this is the same as not waiting for the stream */
        return 0;
    records++;
    *event = (struct event){event->unreached + 1};
    return enqueue(stream, (struct work){.call = reach, .argument = event});
}

int cuEventQuery(struct event *event) {
    IN_CONTEXT;
    bool first = !event->asked;
    event->asked = true;
    return event->unreached || first ? 600 : 0;
}

int cuEventDestroy_v2(struct event *event) {
    STARTED;
    events--;
    return 0;
}

long stand_in_copies_per_event(void) {
    return copies / records;
}

static char *for_kernel(address start, size_t size, int gpu, struct range **held) {
    if (start < ALIAS)
        return on_device(start, size, gpu, held);
    return (*held = find(MAPPED, start - ALIAS, size)) ? (char *)(start - ALIAS) : NULL;
}

int cuLaunchKernel(void *kernel, unsigned blocks, unsigned y, unsigned z, unsigned threads,
                   unsigned ty, unsigned tz, unsigned shared, struct stream *stream,
                   uint64_t **arguments, void **extra) {
    IN_CONTEXT;
    struct work work = {.kernel = kernel, .blocks = blocks, .threads = threads};
    for (int i = 0; i < 4; i++)
        work.values[i] = *arguments[i];
    memcpy(&work.values[4], arguments[4], CONTENTS_WORDS * sizeof(uint64_t));
    work.values[0] =
        (address)for_kernel(work.values[0], work.values[1], stream->gpu, &work.held[0]);
    work.values[3] = (address)for_kernel(work.values[3], 16, stream->gpu, &work.held[1]);
    REFUSE(!kernel || !blocks || !work.values[0] || !work.values[3]);
    return enqueue(stream, work);
}

/* cuFile */

typedef struct {
    int err, cu_err;
} status;
struct description {
    int type;
    long fd;
    void *ops;
};
static bool opened, counting, switches[16] = {[1] = true};
static uint64_t record[31];

static char log_path[4096];

/* As in the real library, the cause of an error is only in the log. */
static status logged(int code) {
    FILE *log = code ? fopen(log_path, "a") : NULL;
    if (log) {
        fprintf(log, " 01-01-2026 00:00:00:000 [pid=1 tid=1] ERROR  cufio:12 cause of %d\n", code);
        fclose(log);
    }
    return (status){code};
}

int cuFileGetVersion(int *version) {
    *version = option("version", 1200);
    return 0;
}
status cuFileSetParameterBool(int name, bool value) {
    switches[name] = opened ? switches[name] : value;
    return (status){opened ? 5026 : 0};
}
status cuFileGetParameterBool(int name, bool *value) {
    *value = option("stubborn", 0) ? name < 12 : switches[name];
    return (status){0};
}
status cuFileSetStatsLevel(int level) {
    return (status){opened ? 0 : 5001};
}
status cuFileStatsStart(void) {
    counting = opened;
    return (status){0};
}

status cuFileDriverOpen(void) {
    sleep(option("hang", 0));
    snprintf(log_path, sizeof log_path, "%s", getenv("CUFILE_LOGFILE_PATH") ?: "cufile.log");
    int code = injected(__func__) ?: option("no_gds", 0) && !switches[1] ? 5001 : 0;
    opened = !code;
    return logged(code);
}

status cuFileDriverClose_v2(void) {
    opened = counting = false;
    return (status){0};
}

status cuFileGetStatsL3(char *out) {
    LOCKED;
    memcpy(out + (option("version", 1200) < 1190 ? 1032 : 1144), record, sizeof record);
    return (status){counting ? 0 : 5022};
}

status cuFileHandleRegister(long *handle, struct description *description) {
    LOCKED;
    int flags = fcntl((int)description->fd, F_GETFL);
    int code = !opened || !current ? 5001 : injected(__func__);
    if (flags < 0 || description->type != 1 ||
        flags & (O_NOATIME | O_NONBLOCK | O_NOFOLLOW | O_APPEND))
        code = 5019;
    *handle = code ? 0 : (int)description->fd + 1;
    handles += !code;
    return logged(code);
}

void cuFileHandleDeregister(long handle) {
    LOCKED;
    handles--;
    if (fcntl(handle - 1, F_GETFD) < 0)
        violation("a file closed before its handle");
}

status cuFileBufRegister(address start, size_t size, int flags) {
    LOCKED;
    int code = !find(DEVICE, start, size) ? 5014
               : find(CUFILE, start, 1)   ? 5023
                                          : injected(__func__);
    if (!code)
        add(CUFILE, start, size, NULL);
    return (status){code};
}

status cuFileBufDeregister(address start) {
    LOCKED;
    return (status){release(CUFILE, start, 5024)};
}

static ssize_t move(long handle, address base, size_t size, off_t at, off_t within, bool write) {
    pthread_mutex_lock(&lock);
    char *backing = on_device(base + within, size, current - 1, &(struct range *){0});
    struct range *registered = find(CUFILE, base + within, size);
    pthread_mutex_unlock(&lock);
    if (!backing)
        return -5014;
    address into_page = (base + within) % 65536;
    if (into_page && into_page + size > 65536)
        violation("an I/O that starts inside a GPU page and crosses it");
    size = size > (size_t)option("most", size) ? (size_t)option("most", 0) : size;
    ssize_t done =
        write ? pwrite(handle - 1, backing, size, at) : pread(handle - 1, backing, size, at);
    LOCKED;
    uint64_t *counts = record + (write ? 15 : 2);
    counts[0] += done > 0 ? done : 0;
    bool posix = option("posix", switches[2] || (switches[1] && option("no_gds", 0)));
    counts[posix ? 7 : option("p2p", 0) ? 5 : 6]++;
    counts[8] += !registered || registered->start != base || (base | size | at | within) % 4096;
    return done;
}

ssize_t cuFileRead(long handle, address base, size_t size, off_t at, off_t within) {
    int code = injected(__func__);
    if (option("crash", 0) && switches[2])
        _exit(9);
    errno = code;
    return code ? (code < 5000 ? -1 : -code) : move(handle, base, size, at, within, false);
}

ssize_t cuFileWrite(long handle, address base, size_t size, off_t at, off_t within) {
    return move(handle, base, size, at, within, true);
}

__attribute__((destructor)) static void look_for_leaks(void) {
    for (struct range *range = ranges; range < ranges + 4096; range++)
        if (range->kind > DEVICE)
            violation("memory left registered");
    for (int n = 0; n < 16; n++) /* one is kept until the end, as CuPy does too */
        if (retained[n] > 1)
            violation("a context left retained");
    if (streams || events || handles || counting)
        violation("a stream, event, handle or statistics left open");
}
