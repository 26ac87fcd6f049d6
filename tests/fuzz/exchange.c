/* libFuzzer target: the S3 protocol, in the real loop, against a server that may say anything.
 *
 * The first byte chooses the work. The rest is what the server sends, in which 0xff ends a receive.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "core/batch.h"
#include "core/worker.h"
#include "s3/bucket.h"
#include "s3/s3.h"
#include "stats/clock.h"

#define SLOT_BYTES 16384
#define END_OF_RECEIVE 0xff

static const struct work {
    enum direction direction;
    bool copies;
    uint64_t size_bytes, request_bytes;
    struct item item; /* if it has a name, the work is a batch of this one */
} works[] = {
    {PLAN_READ, false, 10, 10},
    {PLAN_READ, false, 20, 10},
    {PLAN_READ, false, SLOT_BYTES + 10, SLOT_BYTES + 10},
    {PLAN_WRITE, false, 10, 10},
    {PLAN_WRITE, false, 20, 10},
    {PLAN_WRITE, true, 10, 10},
    {PLAN_WRITE, true, 20, 10},
    {.request_bytes = 4096, .item = {"x", NULL, 10, 0, TO_THE_END}},
    {.request_bytes = 4096, .item = {"x", NULL, 10, 10, 10}},
    {.request_bytes = 4096, .item = {"x", NULL, 5000, 0, TO_THE_END}},
    {.request_bytes = 2 * SLOT_BYTES, .item = {"x", NULL, SLOT_BYTES + 10, 0, TO_THE_END}},
};

static const uint8_t *unread, *input_end;
static struct io_list submitted;

/* In place of slots.c: one slot, from malloc, so that a byte too many is caught. */
int slots_init(struct slots *slots, unsigned count, size_t slot_bytes, bool huge_pages) {
    *slots = (struct slots){.count = 1, .free = malloc(sizeof *slots->free)};
    slots->free[0] = slots->memory = malloc(slot_bytes);
    return 0;
}

void slots_destroy(struct slots *slots) {
    free(slots->memory);
    free(slots->free);
}

static int64_t give_input(const struct io_op *op) {
    memset(op->buffer, 0, op->length); /* the kernel might use all the room that it is offered */
    size_t bytes = MIN(op->length, (size_t)(input_end - unread));
    const uint8_t *end = memchr(unread, END_OF_RECEIVE, bytes);
    bytes = end ? (size_t)(end - unread) : bytes;
    memcpy(op->buffer, unread, bytes);
    unread += bytes + (end != NULL);
    return (int64_t)bytes;
}

/* Nothing that the server said may break the head of a later request. */
static int64_t take_request(const struct iovec *pieces, size_t count) {
    const char *text = pieces->iov_base;
    size_t length = pieces->iov_len;
    assert(memmem(text, length, "\r\n\r\n", 4) == text + length - 4);
    const char *second_space = memchr(strchr(text, ' ') + 1, ' ', length / 2);
    assert(!second_space || !memcmp(second_space, " HTTP/1.1\r\n", 11));
    return (int64_t)(length + (count > 1 ? pieces[1].iov_len : 0));
}

static int64_t perform(const struct io_op *op) {
    const struct msghdr *message = (struct msghdr *)op->buffer;
    if (op->kind == IO_SEND)
        return take_request(&(struct iovec){op->buffer, op->length}, 1);
    if (op->kind == IO_SEND_MESSAGE)
        return take_request(message->msg_iov, message->msg_iovlen);
    return op->kind == IO_CONNECT ? 0 : give_input(op);
}

static int create(struct io **io, unsigned depth, unsigned files) {
    static struct io plain;
    *io = &plain;
    return 0;
}

static void destroy(struct io *io) {
}

static void submit(struct io *io, struct io_op *op) {
    io_list_append(&submitted, op);
}

static int complete(struct io *io, uint64_t now_ns, uint64_t until_ns, struct io_list *completed) {
    for (struct io_op *op; (op = io_list_take(&submitted)); io_list_append(completed, op))
        op->result = perform(op);
    return 0;
}

static struct bucket *make_bucket(void) {
    struct bucket *bucket = bucket_create();
    struct server server = {0};
    bucket->path = "/bucket/";
    bucket->region = bucket->service = "x";
    bucket->headers[bucket->headers_creating++] = (struct header){"x-amz-meta-by", "us"};
    server_set(&server, 0, "127.0.0.1", "9", "host", "host", "");
    bucket_update(bucket, &(struct credentials){0}, &server, 1);
    return bucket;
}

static void ignore_ready_work(struct batch *batch, uint64_t requests) {
}

static void check_outcome(const struct worker *worker, const struct work *work) {
    uint64_t errors = 0;
    for (unsigned i = 0; i < DIRECTIONS; i++) {
        const struct failure *first = worker->counters[i].failures;
        errors += worker->counters[i].errors;
        assert(memchr(first->code, 0, sizeof first->code) &&
               memchr(first->request_id, 0, sizeof first->request_id) &&
               memchr(first->message, 0, sizeof first->message) &&
               memchr(first->detail, 0, sizeof first->detail));
    }
    const struct io_totals *totals = &worker->targets->totals;
    const struct item *item = worker->plan->batch ? worker->plan->batch->items : NULL;
    if (item) {
        assert(errors || (item->size_known && totals->bytes == item->size_bytes));
        assert(totals->bytes <= item->capacity_bytes);
        return;
    }
    assert(errors ? totals->bytes < work->size_bytes && !totals->objects
                  : totals->bytes == work->size_bytes && totals->objects == 1);
    assert(*worker->plan->sets->completed == (work->copies && !errors));
    struct open_upload upload;
    for (unsigned position = 0; s3_next_open_upload(worker, &position, &upload);)
        for (const char *c = upload.id; *c; c++)
            assert(errors && *c >= ' ' && *c <= '~');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    const struct work *work = &works[data[0] % (sizeof works / sizeof *works)];
    unread = data + 1;
    input_end = data + size;

    struct object_set sets[2];
    sets[0] = sets[1] = (struct object_set){
        .protocol = &s3_protocol,
        .request_bytes = work->request_bytes,
        .count = 1,
        .total = 1,
        .names = "x",
        .name_starts = &(uint64_t){0},
        .sizes = &work->size_bytes,
        .location = make_bucket(),
        .completed = &(uint8_t){0},
    };
    sets->direction = work->direction;
    sets->source = work->copies ? &sets[1] : NULL;
    struct item item = work->item;
    item.destination = malloc(item.capacity_bytes); /* as for the slot */
    struct batch batch = {.lock = PTHREAD_MUTEX_INITIALIZER,
                          .items = &item,
                          .count = 1,
                          .on_work_ready = ignore_ready_work};
    struct plan plan = {
        .batch = item.name ? &batch : NULL,
        .engine =
            &(struct io_engine){
                .create = create, .submit = submit, .wait = complete, .destroy = destroy},
        .sets = sets,
        .set_count = work->copies ? 2 : 1,
        .threads = 1,
        .concurrency = 1,
        .slots = 1,
        .slot_bytes = SLOT_BYTES,
        .slot_headroom_bytes = SLOT_HEADROOM_BYTES,
        .servers = 1,
        .placements = &(struct thread_placement){.serves = &(uint8_t){1}},
        .timeout_ns = 3600 * NS_PER_SECOND,
    };
    struct queue queues[2];
    static struct worker worker;
    worker = (struct worker){.plan = &plan, .shared = &(struct shared){.queues = queues}};
    if (queue_init(&queues[0], &plan, &sets[0]) || queue_init(&queues[1], &plan, &sets[1]) ||
        worker_init(&worker, 0) || worker_run(&worker, monotonic_ns()))
        abort();
    check_outcome(&worker, work);
    worker_destroy(&worker);
    queue_destroy(&queues[0]);
    queue_destroy(&queues[1]);
    bucket_destroy(sets->location);
    free(item.destination);
    return 0;
}

void slots_touch(uint8_t *memory, size_t bytes) {
}

/* These plans have no destination, and no training. */
int slots_init_within(struct slots *slots, uint8_t *memory, unsigned count, size_t slot_bytes) {
    abort();
}

void io_complete_awaited(struct io_op *op, int64_t result) {
    abort();
}
