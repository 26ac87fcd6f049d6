#include "s3/refusal.h"

#include <sys/param.h>

#include "core/worker.h"
#include "stats/clock.h"

bool refusal_code_is(const struct exchange *exchange, const char *code) {
    struct span found = xml_element(exchange->text, "Code");
    return found.length == strlen(code) && !memcmp(found.start, code, found.length);
}

static void keep(char *into, size_t capacity, struct span value) {
    if (value.length)
        memcpy(into, value.start, MIN(value.length, capacity - 1));
}

static struct failure describe(const struct exchange *exchange) {
    const struct http_head *head = &exchange->head;
    struct failure failure = {.cause = FAILED_REFUSED, .status = head->status};
    struct span detail =
        head->bucket_region.length ? head->bucket_region : xml_element(exchange->text, "Region");
    keep(failure.code, sizeof failure.code, xml_element(exchange->text, "Code"));
    keep(failure.message, sizeof failure.message, xml_element(exchange->text, "Message"));
    keep(failure.request_id, sizeof failure.request_id, head->request_id);
    keep(failure.detail, sizeof failure.detail,
         refusal_code_is(exchange, "RequestTimeTooSkewed") ? head->date : detail);
    return failure;
}

/* With these statuses, only the code tells whether there is a way on. */
static bool lacks_deciding_code(const struct exchange *exchange) {
    int status = exchange->head.status;
    return exchange->text_cut_off && (status == 400 || status == 404 || status == 409) &&
           !xml_element(exchange->text, "Code").start;
}

void refusal_report_within(struct exchange *exchange, const char *code, const char *message,
                           bool of_key) {
    struct failure failure = describe(exchange);
    keep(failure.code, sizeof failure.code, (struct span){code, strlen(code)});
    keep(failure.message, sizeof failure.message, (struct span){message, strlen(message)});
    failure.throttled =
        !strncmp(code, "SlowDown", strlen("SlowDown")) || !strcmp(code, "ServiceUnavailable");
    counters_of(exchange->request)->throttled += failure.throttled;
    bool may_pass = !of_key || failure.throttled || !strcmp(code, "InternalError");
    exchange_fail(exchange, failure, may_pass ? 0 : NEVER_RETRY);
}

void refusal_report(struct exchange *exchange) {
    int status = exchange->head.status;
    uint64_t retry_after_ns = NEVER_RETRY;
    struct failure failure = describe(exchange);
    failure.throttled = status == 429 || status == 503 || refusal_code_is(exchange, "SlowDown");
    counters_of(exchange->request)->throttled += failure.throttled;
    /* A 200 gets here when its body reports an error or is cut off, which is as good as a 500. */
    if (status == 200 || failure.throttled || status == 500 || (status >= 502 && status <= 504)) {
        retry_after_ns = MIN(exchange->head.retry_after_seconds, 60) * NS_PER_SECOND;
    } else if (status == 408 || refusal_code_is(exchange, "RequestTimeout") ||
               lacks_deciding_code(exchange)) {
        stream_close(&exchange->connection->stream);
        retry_after_ns = 0;
    } else if (refusal_code_is(exchange, "ConditionalRequestConflict")) {
        retry_after_ns = 0; /* another write to the name was under way: see what came of it */
    } else if (refusal_code_is(exchange, "ExpiredToken") && !exchange->renewed_credentials) {
        exchange->renewed_credentials = true;
        atomic_store(&exchange->client->connections->bucket->credentials_expired, true);
        retry_after_ns = LONGEST_BACK_OFF_NS;
    }
    exchange_fail(exchange, failure, retry_after_ns);
}
