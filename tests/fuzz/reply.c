/* libFuzzer target: a reply must parse alike however it is split, and never out of bounds. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "http/reply.h"

/* Each piece has an allocation of its own, so that a byte too many is caught. */
static long decode(struct http_body *body, const uint8_t *wire, size_t length, size_t step,
                   uint8_t *out) {
    long total = 0;
    for (size_t at = 0; at < length; at += step) {
        size_t size = length - at < step ? length - at : step;
        uint8_t *piece = memcpy(malloc(size), wire + at, size);
        long kept = http_decode_body(body, piece, size);
        assert(kept <= (long)size);
        if (kept > 0)
            memcpy(out + total, piece, (size_t)kept);
        free(piece);
        if (kept == HTTP_MALFORMED)
            return kept;
        total += kept;
    }
    return total;
}

static void check_within(struct span span, const char *start, size_t length) {
    assert(!span.start || (span.start >= start && span.start + span.length <= start + length));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *text = (const char *)data;
    struct http_head head, partial;
    check_within(xml_element((struct span){text, size}, "Code"), text, size);
    check_within(xml_element((struct span){text, size}, "Message"), text, size);
    long head_bytes = http_parse_head(text, size, &head);
    if (head_bytes <= 0)
        return 0;
    assert((size_t)head_bytes <= size && head.status >= 100 && head.status <= 999);
    const struct span fields[] = {head.etag, head.date, head.request_id, head.bucket_region};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        check_within(fields[i], text, (size_t)head_bytes);
    assert(!http_has_field((struct span){text, (size_t)head_bytes}, "etag", "\"x\"") ||
           head.etag.start);
    assert(http_parse_head(text, data[size - 1] % (size_t)head_bytes, &partial) == HTTP_INCOMPLETE);

    struct http_body whole = http_begin_body(&head, false), split = whole;
    size_t rest = size - (size_t)head_bytes;
    uint8_t *first = malloc(size), *second = malloc(size);
    long length = decode(&whole, data + head_bytes, rest, size, first);
    assert(length == decode(&split, data + head_bytes, rest, 1 + data[size - 1] % 7, second));
    if (length >= 0)
        assert(!memcmp(first, second, (size_t)length) && whole.complete == split.complete &&
               whole.surplus == split.surplus);
    free(first);
    free(second);
    return 0;
}
