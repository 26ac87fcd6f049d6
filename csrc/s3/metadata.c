#include "s3/metadata.h"

#include <errno.h>
#include <openssl/evp.h>
#include <openssl/md5.h>
#include <stdlib.h>

#include "core/metadata.h"
#include "core/worker.h"
#include "s3/refusal.h"

#define OPENING "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><Quiet>true</Quiet>"
#define BEFORE_KEY "<Object><Key>"
#define AFTER_KEY "</Key></Object>"
#define CLOSING "</Delete>"

static void keep_answer(const struct exchange *exchange, struct object_stat *stat) {
    const char *name = exchange->request->object->set->stat_field;
    struct span value = name ? http_field(exchange_reply_head(exchange), name) : (struct span){0};
    *stat = (struct object_stat){.size_bytes = exchange->head.content_length, .found = true};
    if (value.length && value.length < sizeof stat->field)
        memcpy(stat->field, value.start, value.length);
}

static void on_head(struct exchange *exchange) {
    struct request *request = exchange->request;
    const struct http_head *head = &exchange->head;
    struct object_stat *stats = request->object->set->stats;
    struct failure failure;
    /* A 400 is what an object gives that needs a customer's key, or that has none. */
    if (head->status != 200 && !(stats && (head->status == 404 || head->status == 400))) {
        refusal_report(exchange);
    } else if (!stats && head->framing == FRAMED_BY_LENGTH &&
               !metadata_size_is_right(request, head->content_length, &failure)) {
        request_step_failed(request, failure, NEVER_RETRY);
    } else {
        if (stats && head->status == 200)
            keep_answer(exchange, &stats[request->object->index]);
        exchange_succeed(exchange);
    }
}

/* Returns false, having failed the request, unless the reply is a whole document of success. */
static bool accept_summary(struct exchange *exchange) {
    const struct summary *summary = &exchange->bulk->summary;
    if (exchange->head.status != 200)
        refusal_report(exchange);
    else if (!summary->complete || summary->malformed || summary->is_error ||
             summary->is_delete_result != (exchange->operation == DELETE_OBJECTS))
        refusal_report_within(exchange, summary->code, summary->message, false);
    else
        return true;
    return false;
}

static void on_page(struct exchange *exchange) {
    struct bulk *bulk = exchange->bulk;
    const struct summary *summary = &bulk->summary;
    if (!accept_summary(exchange))
        return;
    bool has_more = summary_has_more(summary);
    if (has_more && (!summary->token[0] || !strcmp(summary->token, bulk->token))) {
        exchange_fail(exchange, (struct failure){.cause = FAILED_ENDLESS}, NEVER_RETRY);
        return;
    }
    memcpy(bulk->token, summary->token, strlen(summary->token) + 1);
    exchange_release(exchange);
    metadata_page_done(exchange->request, summary->keys, has_more);
}

/* An attempt whose answer was lost may have deleted it. */
static bool may_be_gone(const struct exchange *exchange) {
    return exchange->request->retries || exchange->resent;
}

static void on_deleted(struct exchange *exchange) {
    int status = exchange->head.status;
    if (status == 204 || (status == 200 && !xml_element(exchange->text, "Code").start) ||
        (may_be_gone(exchange) && refusal_code_is(exchange, "NoSuchKey")))
        exchange_succeed(exchange);
    else
        refusal_report(exchange);
}

static void on_batch_deleted(struct exchange *exchange) {
    const struct summary *summary = &exchange->bulk->summary;
    if (!accept_summary(exchange))
        return;
    if (summary->refused)
        refusal_report_within(exchange, summary->code, summary->message, true);
    else if (summary->missing && !may_be_gone(exchange))
        refusal_report_within(exchange, "NoSuchKey", "", true);
    else
        exchange_succeed(exchange);
}

static size_t document_bytes(const struct object_set *set) {
    const struct bucket *bucket = set->location;
    size_t each = sizeof(BEFORE_KEY AFTER_KEY) + strlen(bucket->xml_prefix) + GENERATED_NAME_BYTES;
    return sizeof(OPENING CLOSING) + set->batch * each;
}

static struct span write_document(struct bulk *bulk, const struct object *object) {
    const struct object_set *set = object->set;
    const struct bucket *bucket = set->location;
    struct text out = {.start = bulk->document, .capacity = document_bytes(set)};
    char name[GENERATED_NAME_BYTES];
    text_add(&out, OPENING);
    for (uint64_t i = 0; i < metadata_objects_of(object); i++) {
        text_add(&out, BEFORE_KEY);
        text_add(&out, bucket->xml_prefix);
        text_add(&out, object_name(set, metadata_first_deleted(object) + i, name));
        text_add(&out, AFTER_KEY);
    }
    text_add(&out, CLOSING);
    assert(!out.overflowed);
    /* DeleteObjects demands a checksum, and this is the one that every store takes. */
    uint8_t digest[MD5_DIGEST_LENGTH];
    MD5((const uint8_t *)out.start, out.length, digest);
    EVP_EncodeBlock((uint8_t *)bulk->md5, digest, sizeof digest);
    return (struct span){out.start, out.length};
}

void s3_metadata_start(struct exchange *exchange) {
    const struct object *object = exchange->request->object;
    exchange->document = (struct span){0};
    if (object->direction == PLAN_STAT) {
        exchange->operation = HEAD_OBJECT;
        exchange->replied = on_head;
    } else if (object->direction == PLAN_LIST) {
        exchange->operation = LIST_OBJECTS;
        exchange->replied = on_page;
        if (!object->listed && !object->empty_pages)
            exchange->bulk->token[0] = '\0';
    } else if (object->set->batch == 1) {
        exchange->operation = DELETE_OBJECT;
        exchange->replied = on_deleted;
    } else {
        exchange->operation = DELETE_OBJECTS;
        exchange->replied = on_batch_deleted;
        exchange->document = write_document(exchange->bulk, object);
    }
    exchange_start(exchange);
}

int s3_metadata_init(struct exchange *exchange) {
    const struct plan *plan = exchange->request->worker->plan;
    size_t most_bytes = 0;
    for (const struct object_set *set = plan->sets; set < plan->sets + plan->set_count; set++)
        if (set->protocol->kind == PROTOCOL_S3 && set->batch > 1)
            most_bytes = MAX(most_bytes, document_bytes(set));
    if (!most_bytes && !plan_has(plan, PLAN_LIST))
        return 0;
    return (exchange->bulk = malloc(sizeof *exchange->bulk + most_bytes)) ? 0 : -ENOMEM;
}
