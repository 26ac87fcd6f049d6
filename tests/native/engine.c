/* The simulated io_engine and clock. An operation takes effect when it completes, at a time of the
 * world's choosing. Of the run's threads, only the one with the earliest business is awake. */
#include <semaphore.h>

#include "world.h"

#define NEVER UINT64_MAX
#define LONGEST_RUN_NS (120 * NS_PER_SECOND)

struct pending {
    struct io_op *op;
    uint64_t due_ns;
};

static struct runner {
    struct io io;
    struct worker *worker;
    struct pending pending[32];
    unsigned count;
    uint64_t until_ns;
    bool present;
    sem_t turn;
} runners[MOST_THREADS];

static _Thread_local struct runner *self;
static atomic_uint arrivals;

static uint64_t ready_ns(const struct pending *pending) {
    bool parked = pending->op->kind >= IO_CONNECT && !sockets_ready(pending->op);
    return parked ? NEVER : pending->due_ns;
}

static void pass_turn(void) {
    struct runner *next = NULL;
    uint64_t earliest_ns = NEVER;
    for (struct runner *runner = runners; runner < runners + world.plan.threads; runner++) {
        uint64_t wake_ns = runner->until_ns;
        for (unsigned i = 0; i < runner->count; i++)
            wake_ns = MIN(wake_ns, ready_ns(&runner->pending[i]));
        if (runner->present && wake_ns < earliest_ns) {
            earliest_ns = wake_ns;
            next = runner;
        }
    }
    if (!next)
        return;
    world.now_ns = MAX(world.now_ns, earliest_ns);
    EXPECT(world.now_ns < LONGEST_RUN_NS);
    sem_post(&next->turn);
}

static void join(struct worker *worker, struct runner *runner) {
    self = runner;
    self->worker = worker;
    self->present = true;
    self->until_ns = 0;
    sem_init(&self->turn, 0, 0);
    if (++arrivals == world.plan.threads) {
        arrivals = 0;
        pass_turn();
    }
    sem_wait(&self->turn);
}

static int leave(int result) {
    self->present = false;
    pass_turn();
    return result;
}

/* The linker's --wrap sends the engine's calls here. */
int __real_worker_init(struct worker *worker, unsigned thread);
int __real_worker_run(struct worker *worker, uint64_t start_ns);
void __real_worker_destroy(struct worker *worker);
int __real_clock_gettime(clockid_t clock, struct timespec *time);

int __wrap_worker_init(struct worker *worker, unsigned thread) {
    join(worker, &runners[thread]);
    return leave(__real_worker_init(worker, thread));
}

int __wrap_worker_run(struct worker *worker, uint64_t start_ns) {
    join(worker, self);
    int result = __real_worker_run(worker, start_ns);
    for (unsigned i = 0; i < self->count; i++)
        EXPECT(self->pending[i].op->kind == IO_AWAIT);
    return leave(result);
}

void __wrap_worker_destroy(struct worker *worker) {
    join(worker, self);
    __real_worker_destroy(worker);
    leave(0);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
    if (!self || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE))
        return __real_clock_gettime(clock, time);
    if (self->present) {
        world.now_ns += one_in(16) ? 60000 : below(2000); /* long enough to cut a batch short */
        perhaps_halt();
    }
    *time = timespec_of(world.now_ns);
    return 0;
}

bool engine_is_using(int fd) {
    for (struct runner *runner = runners; runner < runners + world.plan.threads; runner++)
        for (unsigned i = 0; i < runner->count; i++)
            if (runner->pending[i].op->file && runner->pending[i].op->file->fd == fd &&
                !runner->pending[i].op->call)
                return true;
    return false;
}

void io_complete_awaited(struct io_op *op, int64_t result) {
    unsigned found = 0;
    for (struct runner *runner = runners; runner < runners + world.plan.threads; runner++)
        for (unsigned i = 0; i < runner->count; i++)
            if (runner->pending[i].op == op && runner->pending[i].due_ns == NEVER) {
                runner->pending[i].due_ns = world.now_ns + below(100000);
                found++;
            }
    EXPECT(found == 1);
    op->result = result;
}

/* A buffer among the slots lies within one, and just one request holds that. */
static void check_buffer(const struct io_op *op) {
    const struct worker *worker = self->worker;
    const uint8_t *memory = worker->slots.memory;
    bool has_buffer = op->kind == IO_READ || op->kind == IO_WRITE || op->kind >= IO_SEND;
    if (!has_buffer || op->buffer < memory || op->buffer >= memory + worker->slots.memory_bytes)
        return;
    size_t slot_bytes = world.plan.slot_bytes + world.plan.slot_headroom_bytes;
    const uint8_t *slot = memory + (size_t)(op->buffer - memory) / slot_bytes * slot_bytes;
    unsigned holders = 0;
    for (unsigned i = 0; i < worker->depth; i++)
        holders += worker->requests[i].slot == slot;
    EXPECT(holders == 1 && op->buffer + op->length <= slot + slot_bytes);
}

static uint64_t due_time(const struct io_op *op) {
    if (op->kind == IO_AWAIT)
        return NEVER;
    if (op->kind < IO_CONNECT && one_in(8) && fatal_fault_strikes())
        return world.now_ns + 2 * TIMEOUT_NS;
    if ((op->kind == IO_READ || op->kind == IO_WRITE) && one_in(4) &&
        closing_fault_strikes(FAILED_TIMEOUT))
        return world.now_ns + TIMEOUT_NS * 3 / 2;
    if (sockets_trickle(op))
        return world.now_ns + TIMEOUT_NS / 5;
    return world.now_ns +
           below(!world.is_prompt && one_in(100) ? TIMEOUT_NS / 2 : ONE_OF(1000, 100000, 2000000));
}

static void submit(struct io *io, struct io_op *op) {
    EXPECT(io == &self->io && self->count < LENGTH(self->pending));
    for (unsigned i = 0; i < self->count; i++)
        EXPECT(self->pending[i].op != op);
    check_buffer(op);
    if (op->kind == IO_SEND_SILENTLY) {
        sockets_send_silently(op);
        return;
    }
    self->pending[self->count++] = (struct pending){op, due_time(op)};
    world.operations++;
    perhaps_halt();
}

static void perform(struct io_op *op) {
    check_buffer(op);
    if (op->call)
        op->result = op->call(op);
    else if (op->kind != IO_AWAIT)
        op->result = op->kind >= IO_CONNECT ? sockets_perform(op) : files_perform(op);
    perhaps_halt();
}

static int collect(struct io *io, uint64_t now_ns, uint64_t until_ns, struct io_list *completed) {
    EXPECT(io == &self->io && until_ns != NEVER);
    self->until_ns = MAX(until_ns, now_ns);
    pass_turn();
    sem_wait(&self->turn);
    for (unsigned i = 0; i < self->count;) {
        struct io_op *op = self->pending[i].op;
        if (ready_ns(&self->pending[i]) > world.now_ns) {
            i++;
            continue;
        }
        self->pending[i] = self->pending[--self->count];
        perform(op);
        io_list_append(completed, op);
    }
    return 0;
}

static int create(struct io **io, unsigned depth, unsigned files) {
    self->io.silent_sends = world.silent_sends;
    *io = &self->io;
    return 0;
}

static void destroy(struct io *io) {
    self->count = 0;
}

const struct io_engine simulated_engine = {create, NULL, submit, collect, destroy};
