/* The simulated S3 server. It stores only what is whole, and tells the audit what it has said. */
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdarg.h>
#include <stdio.h>

#include "s3/sigv4.h"
#include "world.h"

struct http_request {
    char method[8], target[160];
    const char *head;
    struct bytes body;
    struct item *item;
};

static void say(struct peer *peer, const char *format, ...) {
    char text[256];
    va_list values;
    va_start(values, format);
    size_t length = (size_t)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    bytes_put(&peer->reply, peer->reply.length, text, length);
}

static void say_status(struct peer *peer, int status) {
    say(peer, "%sHTTP/1.1 %d X\r\n", one_in(20) ? "HTTP/1.1 100 Continue\r\n\r\n" : "", status);
    if (one_in(10)) {
        say(peer, "Connection: close\r\n");
        peer->hung_up = true;
    }
}

static void say_body(struct peer *peer, const void *body, size_t length) {
    if (one_in(5)) {
        say(peer, "Transfer-Encoding: chunked\r\n\r\n");
        for (size_t at = 0, chunk; at < length; at += chunk) {
            chunk = 1 + below(length - at);
            say(peer, "%zx\r\n", chunk);
            bytes_put(&peer->reply, peer->reply.length, (const char *)body + at, chunk);
            say(peer, "\r\n");
        }
        say(peer, "0\r\n\r\n");
        return;
    }
    peer->ends_by_close = peer->hung_up && one_in(2);
    say(peer, peer->ends_by_close ? "\r\n" : "Content-Length: %zu\r\n\r\n", length);
    bytes_put(&peer->reply, peer->reply.length, body, length);
}

static void refuse(struct peer *peer, const struct http_request *request, int status,
                   const char *code) {
    char body[96];
    say_status(peer, status);
    if (!strcmp(request->method, "HEAD"))
        say(peer, "Content-Length: 99\r\n\r\n");
    else
        say_body(peer, body, (size_t)sprintf(body, "<Error><Code>%s</Code></Error>", code));
}

static uint64_t number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static void get(struct peer *peer, const struct http_request *request) {
    struct item *item = request->item;
    const char *range = strstr(request->head, "range: bytes=");
    uint64_t first = number_after(request->head, "range: bytes=");
    uint64_t end = range ? number_after(range, "-") + 1 : item->size_bytes;
    EXPECT(end <= item->size_bytes);
    uint8_t *body = malloc(end - first + 1);
    item_read(item, body, first, end - first);
    say_status(peer, range ? 206 : 200);
    say(peer, "ETag: \"%u-of-some-length\"\r\n", item->version);
    if (range)
        say(peer, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n", first, end - 1,
            item->size_bytes);
    say_body(peer, body, end - first);
    free(body);
    peer->news = (struct news){item, first, item->version};
}

static void head(struct peer *peer, const struct http_request *request) {
    struct item *item = request->item;
    say_status(peer, item->final.exists ? 200 : 404);
    say(peer, "%sContent-Length: %" PRIu64 "\r\n\r\n",
        item->final.marked ? "x-amz-meta-by: us\r\n" : "", item->size_bytes);
    peer->news.item = item->final.marked && item_parts(item) == 1 ? item : NULL;
}

static void stat_object(struct peer *peer, const struct http_request *request) {
    uint64_t size_bytes = metadata_size_of(request->item);
    say_status(peer, 200);
    say(peer, "Content-Length: %" PRIu64 "\r\n\r\n", size_bytes);
    peer->news.item = request->item;
}

static void add_text(struct bytes *body, const char *text) {
    bytes_put(body, body->length, text, strlen(text));
}

static void say_document(struct peer *peer, struct bytes body) {
    say_status(peer, 200);
    say_body(peer, body.start, body.length);
    free(body.start);
}

/* A token is the number of the page, an ampersand, and the entries before it. */
static void list(struct peer *peer, const struct http_request *request) {
    uint64_t page = number_after(request->target, "continuation-token=");
    uint64_t position = number_after(request->target, "%26");
    struct bytes body = {0};
    char text[128];
    bool ends;
    uint64_t entries = metadata_draw_page(request->item, position, 5, &ends);
    add_text(&body, "<?xml version=\"1.0\"?>\n<ListBucketResult xmlns=\"a>b\">");
    for (uint64_t i = 0; i < entries; i++)
        add_text(&body, "<Contents><Key>&lt;Contents&gt;</Key><Owner/></Contents>");
    sprintf(text, "<NextContinuationToken>%" PRIu64 "&amp;%" PRIu64 "</NextContinuationToken>",
            page + 1, position + entries);
    add_text(&body, ends ? "" : text);
    add_text(&body, ends ? "<IsTruncated>false</IsTruncated>" : "<IsTruncated>true</IsTruncated>");
    add_text(&body, "</ListBucketResult>");
    say_document(peer, body);
    peer->news = (struct news){request->item, .entries = entries};
}

static void delete_one(struct peer *peer, const struct http_request *request) {
    if (!metadata_delete(request->item) && request->item->store->refuses_missing) {
        refuse(peer, request, 404, "NoSuchKey");
    } else {
        say_status(peer, 204);
        say(peer, "\r\n");
    }
    peer->news.item = request->item;
}

static void delete_batch(struct peer *peer, const struct http_request *request) {
    struct store *store = request->item->store;
    struct bytes body = {0};
    bool is_whole = true;
    char name[GENERATED_NAME_BYTES];
    EXPECT(strstr(request->head, "content-md5: "));
    add_text(&body, "<DeleteResult>");
    for (const char *at = (char *)request->body.start; (at = strstr(at, "<Key>")); at++) {
        EXPECT(sscanf(at, "<Key>%31[^<]", name) == 1);
        if (is_whole && transient_fault_strikes()) {
            add_text(&body, "<Error><Key>k</Key><Code>InternalError</Code></Error>");
            is_whole = false;
        } else if (!metadata_delete(item_named(store, name)) && store->refuses_missing) {
            add_text(&body, "<Error><Key>k</Key><Code>NoSuchKey</Code></Error>");
        }
    }
    add_text(&body, "</DeleteResult>");
    say_document(peer, body);
    peer->news.item = is_whole ? request->item : NULL;
}

/* Returns whether the object was stored. */
static bool store(struct peer *peer, const struct http_request *request, struct content *content) {
    if (request->item->final.exists && strstr(request->head, "if-none-match: *")) {
        refuse(peer, request, 412, "PreconditionFailed");
        return false;
    }
    content->exists = content->flushed = content->marked = true;
    item_store(request->item, content);
    say_status(peer, 200);
    return true;
}

static void put(struct peer *peer, const struct http_request *request) {
    struct content content = {0};
    bytes_put(&content.bytes, 0, request->body.start, request->body.length);
    if (store(peer, request, &content)) {
        say_body(peer, "", 0);
        peer->news.item = request->item;
    }
    free(content.bytes.start);
}

static void begin_upload(struct peer *peer, const struct http_request *request) {
    char body[64];
    EXPECT(world.upload_count < MOST_UPLOADS);
    struct upload *upload = &world.uploads[world.upload_count];
    upload->item = request->item;
    say_status(peer, 200);
    say_body(peer, body, (size_t)sprintf(body, "<UploadId>%u</UploadId>", world.upload_count++));
    peer->news.told = &upload->id_told;
}

static void put_part(struct peer *peer, const struct http_request *request, struct upload *upload) {
    uint64_t part = number_after(request->target, "partNumber=") - 1;
    uint64_t offset = part * request->item->store->set->request_bytes;
    EXPECT(!upload->completed && request->body.length == item_part_bytes(request->item, part));
    bytes_put(&upload->content.bytes, offset, request->body.start, request->body.length);
    say_status(peer, 200);
    say(peer, "ETag: %td.%" PRIu64 "\r\n", upload - world.uploads, part);
    say_body(peer, "", 0);
    peer->news = (struct news){request->item, offset};
}

static void complete(struct peer *peer, const struct http_request *request, struct upload *upload) {
    static const char result[] =
        " \n <CompleteMultipartUploadResult></CompleteMultipartUploadResult>";
    const char *listed = (char *)request->body.start;
    for (uint64_t part = 0; part < item_parts(request->item); part++) {
        char element[96];
        sprintf(element, "<PartNumber>%" PRIu64 "</PartNumber><ETag>%td.%" PRIu64 "</ETag>",
                part + 1, upload - world.uploads, part);
        EXPECT((listed = strstr(listed, element)));
    }
    if (upload->completed) {
        /* Where an earlier pass may have stored the object, nothing tells whether this one did. */
        world.may_fail |= plan_cycles(&world.plan, request->item->store->set);
        refuse(peer, request, 404, "NoSuchUpload");
    } else if (transient_fault_strikes()) {
        refuse(peer, request, 200, "InternalError");
    } else if ((upload->completed = store(peer, request, &upload->content))) {
        say_body(peer, result, strlen(result));
        peer->news.told = &upload->completion_told;
    }
}

static void check_signed_hash(const struct http_request *request) {
    char hex[SIGV4_HEX_BYTES];
    SHA256_CTX hash;
    if (strstr(request->head, "UNSIGNED-PAYLOAD"))
        return;
    SHA256_Init(&hash);
    SHA256_Update(&hash, request->body.start, request->body.length);
    sha256_finish_hex(&hash, hex);
    EXPECT(strstr(request->head, hex));
}

static void answer(struct peer *peer, const struct http_request *request) {
    check_signed_hash(request);
    enum direction direction = request->item->store->set->direction;
    if (direction == PLAN_DELETE) {
        (strcmp(request->method, "DELETE") ? delete_batch : delete_one)(peer, request);
    } else if (direction == PLAN_LIST || direction == PLAN_STAT) {
        (direction == PLAN_LIST ? list : stat_object)(peer, request);
    } else if (!strcmp(request->method, "GET")) {
        get(peer, request);
    } else if (!strcmp(request->method, "HEAD")) {
        head(peer, request);
    } else if (strstr(request->target, "uploadId=")) {
        struct upload *upload = &world.uploads[number_after(request->target, "uploadId=")];
        EXPECT(upload->item == request->item);
        (strcmp(request->method, "PUT") ? complete : put_part)(peer, request, upload);
    } else {
        (strcmp(request->method, "PUT") ? begin_upload : put)(peer, request);
    }
}

static void answer_badly(struct peer *peer, const struct http_request *request) {
    enum { THROTTLE, IMPATIENCE, NO_EFFECT, CLOSE_WHEN_IDLE, TRICKLE, LOST_ANSWER } how = below(8);
    if (how == THROTTLE || (how == IMPATIENCE && !strcmp(request->method, "HEAD"))) {
        refuse(peer, request, (int)ONE_OF(429, 500, 503), "SlowDown");
        return;
    }
    if (how == IMPATIENCE) {
        refuse(peer, request, 400, "RequestTimeout");
        return;
    }
    if (how != NO_EFFECT)
        answer(peer, request);
    if (how == CLOSE_WHEN_IDLE) {
        peer->hung_up = true;
    } else if (how == TRICKLE && !world.must_fail && peer->reply.length > 70) {
        peer->trickles = true;
        peer->completes_upload =
            !strcmp(request->method, "POST") && strstr(request->target, "uploadId=");
    } else if (!peer->ends_by_close && !world.must_fail) {
        peer->reply.length = peer->reply.length && one_in(2) ? below(peer->reply.length) : 0;
        peer->news = (struct news){0};
        *(one_in(3) ? &peer->silent : &peer->hung_up) = true;
    }
}

static void refuse_for_good(struct peer *peer, const struct http_request *request) {
    /* The last part's request completes the upload, and its bytes go if that fails. */
    world.lasting.closes +=
        !strcmp(request->method, "POST") && strstr(request->target, "uploadId=");
    refuse(peer, request, 403, "AccessDenied");
}

static void parse(struct http_request *request) {
    char name[128];
    unsigned store;
    EXPECT(sscanf(request->head, "%7s %159s", request->method, request->target) == 2);
    if (sscanf(request->target, "/%u/%127[^?]", &store, name) == 2)
        request->item = item_named(&world.stores[store], name);
    else /* a batch counts under the first item */
        request->item =
            &world.stores[store].items[number_after(request->target, "prefix=a%2Fb%2F")];
}

/* Answers once the request is whole, or sometimes refuses before that. */
void server_consider(struct peer *peer) {
    char *start = (char *)peer->request.start, *end = strstr(start, "\r\n\r\n");
    if (!end)
        return;
    size_t head_bytes = (size_t)(end + 4 - start);
    char *head = strndup(start, head_bytes);
    struct http_request request = {
        .head = head,
        .body = {peer->request.start + head_bytes, peer->request.length - head_bytes}};
    parse(&request);
    uint64_t stated_bytes = number_after(head, "content-length: ");
    EXPECT(request.body.length <= stated_bytes);
    peer->reply.length = peer->reply_taken = 0;
    if (request.body.length == stated_bytes) {
        if (storm_strikes())
            refuse(peer, &request, (int)ONE_OF(429, 503), "SlowDown");
        else if (lasting_fault_strikes(request.item, FAILED_REFUSED,
                                       strstr(request.target, "?uploads")))
            refuse_for_good(peer, &request);
        else if (!fatal_fault_strikes())
            (transient_fault_strikes() ? answer_badly : answer)(peer, &request);
        else if (one_in(4))
            say(peer, "SSH-2.0\r\n");
        else
            refuse(peer, &request, (int)ONE_OF(301, 403, 507), "No");
        peer->request.length = 0;
    } else if (one_in(4) && transient_fault_strikes()) {
        refuse(peer, &request, 503, "SlowDown");
        peer->hung_up = true;
    }
    free(head);
}
