#include "s3/s3.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "core/batch.h"
#include "core/copy.h"
#include "core/worker.h"
#include "s3/refusal.h"
#include "s3/stat.h"
#include "s3/upload.h"

#define MOST_PARTS 10000

struct s3 {
    struct exchange *exchanges;   /* by request */
    struct upload *uploads;       /* by object; NULL unless objects are written in parts */
    struct connections *pools;    /* by target */
    struct client *clients;       /* by target */
    struct open_upload *given_up; /* of objects that failed in a run that went on */
    unsigned given_up_count;
};

static struct s3 *s3_of(const struct request *request) {
    return request->worker->protocol_states[PROTOCOL_S3];
}

struct exchange *exchange_of(const struct request *request) {
    return &s3_of(request)->exchanges[request->number];
}

/* NULL for an object that is moved without one. */
static struct upload *upload_of(const struct request *request) {
    struct upload *uploads = s3_of(request)->uploads;
    return request_writes(request) && request->object->parts > 1 ? &uploads[request->object->number]
                                                                 : NULL;
}

static void on_reply(struct exchange *exchange);
static void on_reply_for_item(struct exchange *exchange);

static inline void start_with(struct request *request, enum operation operation,
                              void (*replied)(struct exchange *)) {
    struct exchange *exchange = exchange_of(request);
    struct upload *upload = upload_of(request);
    exchange->operation = operation;
    exchange->client = &s3_of(request)->clients[request->object->target];
    exchange->upload_id = upload ? upload->id : NULL;
    exchange->document = operation == COMPLETE_UPLOAD
                             ? upload_document(upload, request->object->parts)
                             : (struct span){0};
    exchange->replied = replied;
    exchange_start(exchange);
}

static void start(struct request *request, enum operation operation) {
    start_with(request, operation, request->worker->plan->batch ? on_reply_for_item : on_reply);
}

/* Whether the object has the metadata with which we create ours, and there is some. */
static bool bears_our_mark(const struct exchange *exchange) {
    const struct bucket *bucket = exchange->client->connections->bucket;
    struct span head = exchange_reply_head(exchange);
    char mark[S3_MARK_BYTES];
    if (bucket->marks)
        return http_has_field(head, bucket->headers[bucket->headers_creating - 1].name,
                              bucket_mark(bucket, exchange->request->object->index, mark));
    bool marked = false;
    for (unsigned i = bucket->headers_always; i < bucket->headers_creating; i++) {
        const struct header *ours = &bucket->headers[i];
        if (strncmp(ours->name, "x-amz-meta-", strlen("x-amz-meta-")))
            continue;
        if (!(marked = http_has_field(head, ours->name, ours->value)))
            break;
    }
    return marked;
}

/* Takes from a reply with status 200 what the upload needs, and returns whether that was there. */
static bool accept_reply(struct exchange *exchange) {
    const struct request *request = exchange->request;
    struct upload *upload = upload_of(request);
    struct span text = exchange->text;
    bool is_error = xml_element(text, "Code").start;
    switch (exchange->operation) {
    case PUT_OBJECT:
        return !is_error;
    case CREATE_UPLOAD:
        return upload_begin(upload, xml_element(text, "UploadId"));
    case UPLOAD_PART:
        return !is_error &&
               upload_note_part(upload, request->offset / request->object->set->request_bytes,
                                exchange->head.etag, exchange_checksum_kind(exchange),
                                exchange->checksum);
    case COMPLETE_UPLOAD:
        return !is_error && memmem(text.start, text.length, "</CompleteMultipartUploadResult>",
                                   strlen("</CompleteMultipartUploadResult>"));
    case HEAD_OBJECT:
        return exchange->head.content_length == request->object->size_bytes &&
               (!request->reader || bears_our_mark(exchange));
    case GET_OBJECT:
        break;
    }
    return false;
}

/* A server that has checked a checksum sends it back. One that does not know it ignores it. */
static void note_checksum(const struct exchange *exchange) {
    enum crc_kind kind = exchange_checksum_kind(exchange);
    if (kind && exchange_sends_payload(exchange))
        counters_of(exchange->request)->unconfirmed_checksums += !http_has_field(
            exchange_reply_head(exchange), checksum_names(kind)->header, exchange->checksum);
}

static void fail_as_conflict(struct exchange *exchange) {
    exchange_fail(exchange, (struct failure){.cause = FAILED_CONFLICT, .status = 412}, NEVER_RETRY);
}

static void on_reply(struct exchange *exchange) {
    struct request *request = exchange->request;
    if (exchange->head.status == 200 && accept_reply(exchange)) {
        note_checksum(exchange);
        if (request->step == STEP_CLOSE)
            upload_of(request)->id[0] = '\0';
        if (request->reader && (request->step == STEP_CLOSE || !upload_of(request)))
            copy_note_complete(request);
        exchange_succeed(exchange);
    } else if (exchange_creates_copy(exchange) &&
               (exchange->head.status == 412 || refusal_code_is(exchange, "PreconditionFailed"))) {
        /* What is in the way may be the work of an attempt whose answer was lost. */
        if (request->retries || exchange->resent)
            start(request, HEAD_OBJECT);
        else
            fail_as_conflict(exchange);
    } else if (exchange->operation == COMPLETE_UPLOAD && !request->object->pass &&
               refusal_code_is(exchange, "NoSuchUpload")) {
        /* An attempt whose answer was lost may have completed it. On a later pass the object would
         * be there either way. */
        start(request, HEAD_OBJECT);
    } else if (exchange->operation == HEAD_OBJECT && request->reader &&
               (exchange->head.status == 200 ||
                (!upload_of(request) && exchange->head.status < 429))) {
        fail_as_conflict(exchange);
    } else if (exchange->operation == HEAD_OBJECT && exchange->head.status < 429) {
        exchange_fail(
            exchange,
            (struct failure){.cause = FAILED_REFUSED, .status = 404, .code = "NoSuchUpload"},
            NEVER_RETRY);
    } else {
        refusal_report(exchange);
    }
}

static void on_reply_before_copy(struct exchange *exchange) {
    struct request *request = exchange->request;
    int status = exchange->head.status;
    if (status == 404)
        start(request, request->step == STEP_CLOSE ? COMPLETE_UPLOAD : PUT_OBJECT);
    else if (status == 200 && (request->retries || exchange->resent))
        on_reply(exchange); /* it may be the work of an attempt whose answer was lost */
    else if (status == 200 || status == 400) /* the latter has another customer's key */
        fail_as_conflict(exchange);
    else
        refusal_report(exchange);
}

/* Starts the write that gives an object its name. Each retry of a copy looks at the name anew. */
static void start_creating(struct request *request, enum operation operation) {
    if (request->reader && guard_of(request->object->set->location, operation) != GUARD_BY_HEADER)
        start_with(request, HEAD_OBJECT, on_reply_before_copy);
    else
        start(request, operation);
}

/* A HEAD is sent only where a GET cannot tell the size: no range lies within an empty object. */
static void on_reply_for_item(struct exchange *exchange) {
    struct request *request = exchange->request;
    const struct http_head *head = &exchange->head;
    if (head->status == 416 && item_of(request)->size_known) {
        exchange_fail(exchange, (struct failure){.cause = FAILED_CHANGED}, NEVER_RETRY);
    } else if (head->status == 416 && exchange->operation == GET_OBJECT) {
        start(request, HEAD_OBJECT);
    } else if (head->status != 200 || head->framing != FRAMED_BY_LENGTH) {
        refusal_report(exchange);
    } else if (exchange_note_object(exchange, head->content_length)) {
        if (request->length)
            start(request, GET_OBJECT);
        else
            exchange_succeed(exchange);
    }
}

/* Sets an upload that was left open aside for the caller to abort, so that it can be used anew. */
static bool give_up(struct s3 *s3, struct upload *upload) {
    struct open_upload *all = realloc(s3->given_up, (s3->given_up_count + 1) * sizeof *all);
    if (!all)
        return false;
    s3->given_up = all;
    char *id = strdup(upload->id);
    if (!id)
        return false;
    all[s3->given_up_count++] = (struct open_upload){upload->target, upload->object, id};
    upload->id[0] = '\0';
    return true;
}

static void s3_open(struct request *request) {
    struct upload *upload = upload_of(request);
    if (!upload) {
        request_step_done(request);
    } else if (upload->id[0] && !give_up(s3_of(request), upload)) {
        request_step_failed(request, (struct failure){.cause = FAILED_OPEN, .error_number = ENOMEM},
                            NEVER_RETRY);
    } else {
        upload->target = request->object->target;
        upload->object = request->object->index;
        start(request, CREATE_UPLOAD);
    }
}

static void s3_transfer(struct request *request) {
    if (upload_of(request))
        start(request, UPLOAD_PART);
    else if (request_writes(request))
        start_creating(request, PUT_OBJECT);
    else if (request->length)
        start(request, GET_OBJECT);
    else if (request->object->set->stat_only)
        start_with(request, HEAD_OBJECT, stat_on_reply);
    else
        start(request, request->worker->plan->batch ? HEAD_OBJECT : GET_OBJECT);
}

/* An upload that lacks parts stays open, for the caller to abort. */
static void s3_close(struct request *request) {
    if (!upload_of(request) || request->object->parts_done < request->object->parts)
        request_step_done(request);
    else if (worker_halted(request->worker))
        request_drop(request);
    else
        start_creating(request, COMPLETE_UPLOAD);
}

static void s3_cancel(struct request *request) {
    exchange_cancel(exchange_of(request));
}

static void s3_abandon(struct request *request) {
    exchange_release(exchange_of(request));
}

static void s3_check_stall(struct request *request) {
    exchange_check_stall(exchange_of(request));
}

bool s3_next_open_upload(const struct worker *worker, unsigned *position,
                         struct open_upload *found) {
    const struct s3 *s3 = worker->protocol_states[PROTOCOL_S3];
    while (s3 && s3->uploads && *position < worker->object_count) {
        const struct upload *upload = &s3->uploads[(*position)++];
        *found = (struct open_upload){upload->target, upload->object, upload->id};
        if (found->id[0])
            return true;
    }
    if (!s3 || !s3->uploads || *position - worker->object_count == s3->given_up_count)
        return false;
    *found = s3->given_up[(*position)++ - worker->object_count];
    return true;
}

static void s3_destroy(struct worker *worker) {
    struct s3 *s3 = worker->protocol_states[PROTOCOL_S3];
    for (unsigned i = 0; s3->exchanges && i < worker_all_requests(worker); i++)
        exchange_destroy(&s3->exchanges[i]);
    for (unsigned i = 0; s3->uploads && i < worker->object_count; i++)
        upload_destroy(&s3->uploads[i]);
    for (unsigned i = 0; s3->pools && i < worker->plan->set_count; i++)
        connections_destroy(&s3->pools[i]);
    for (unsigned i = 0; i < s3->given_up_count; i++)
        free((char *)s3->given_up[i].id);
    free(s3->given_up);
    free(s3->exchanges);
    free(s3->uploads);
    free(s3->pools);
    free(s3->clients);
    free(s3);
}

static int create_uploads(struct worker *worker, struct s3 *s3) {
    uint64_t parts = 0;
    for (unsigned i = 0; i < worker->plan->set_count; i++)
        if (worker->plan->sets[i].direction == PLAN_WRITE &&
            worker->plan->sets[i].protocol == &s3_protocol)
            parts = MAX(parts, worker->shared->queues[i].most_parts);
    if (parts > MOST_PARTS)
        return -EFBIG;
    if (parts < 2)
        return 0;
    int error = (s3->uploads = calloc(worker->object_count, sizeof *s3->uploads)) ? 0 : -ENOMEM;
    for (unsigned i = 0; !error && i < worker->object_count; i++)
        error = upload_init(&s3->uploads[i], parts);
    return error;
}

static int s3_create(struct worker *worker) {
    const struct plan *plan = worker->plan;
    struct s3 *s3 = worker->protocol_states[PROTOCOL_S3] = calloc(1, sizeof *s3);
    if (!s3 || !(s3->exchanges = calloc(worker_all_requests(worker), sizeof *s3->exchanges)) ||
        !(s3->pools = calloc(plan->set_count, sizeof *s3->pools)) ||
        !(s3->clients = calloc(plan->set_count, sizeof *s3->clients)))
        return -ENOMEM;
    int error = create_uploads(worker, s3);
    for (unsigned i = 0; !error && i < worker_all_requests(worker); i++)
        error = exchange_init(&s3->exchanges[i], &worker->requests[i]);
    for (unsigned i = 0; !error && i < plan->set_count; i++) {
        s3->clients[i].connections = &s3->pools[i];
        error = connections_init(&s3->pools[i], worker, i);
    }
    return error || plan->batch ? error : connections_open_ahead(s3->pools, plan->set_count);
}

const struct protocol s3_protocol = {
    .kind = PROTOCOL_S3,
    .create = s3_create,
    .open = s3_open,
    .transfer = s3_transfer,
    .close = s3_close,
    .cancel = s3_cancel,
    .check_stall = s3_check_stall,
    .abandon = s3_abandon,
    .destroy = s3_destroy,
};
