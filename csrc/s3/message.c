/* The head of a request. */
#include "core/batch.h"
#include "core/payload.h"
#include "core/worker.h"
#include "s3/exchange.h"

#define EMPTY_HASH "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static const char *const methods[] = {
    [GET_OBJECT] = "GET",  [PUT_OBJECT] = "PUT",       [CREATE_UPLOAD] = "POST",
    [UPLOAD_PART] = "PUT", [COMPLETE_UPLOAD] = "POST", [HEAD_OBJECT] = "HEAD",
};

static const char *body_hash(const struct exchange *exchange, char hex[SIGV4_HEX_BYTES]) {
    bool payload = exchange_sends_payload(exchange);
    if (payload && !exchange->client->connections->bucket->sign_payload)
        return "UNSIGNED-PAYLOAD";
    if (!payload && !exchange->document.length)
        return EMPTY_HASH;
    SHA256_CTX hash;
    SHA256_Init(&hash);
    if (payload && !payload_is_last(exchange->request))
        hash = exchange->payload_hash;
    else if (payload)
        SHA256_Update(&hash, exchange->request->piece, exchange->request->piece_bytes);
    else
        SHA256_Update(&hash, exchange->document.start, exchange->document.length);
    sha256_finish_hex(&hash, hex);
    return hex;
}

/* Returns how many it has added, which is two at most. */
static unsigned add_checksum_headers(struct exchange *exchange, struct header *headers) {
    const struct request *request = exchange->request;
    enum crc_kind kind = exchange_checksum_kind(exchange);
    const struct checksum_names *names = checksum_names(kind);
    if (exchange->operation == CREATE_UPLOAD) {
        headers[0] = (struct header){"x-amz-checksum-algorithm", names->algorithm};
        headers[1] = (struct header){"x-amz-checksum-type", names->multipart_type};
        return 2;
    }
    if (!exchange_sends_payload(exchange))
        return 0;
    uint64_t crc = payload_is_last(request)
                       ? crc_extend(kind, 0, request->piece, request->piece_bytes)
                       : exchange->payload_crc;
    checksum_write_text(kind, crc, exchange->checksum);
    headers[0] = (struct header){names->header, exchange->checksum};
    headers[1] = (struct header){"x-amz-sdk-checksum-algorithm", names->algorithm};
    return 2;
}

static void write_query(const struct exchange *exchange, struct text *out) {
    const struct request *request = exchange->request;
    if (exchange->operation == CREATE_UPLOAD)
        text_add(out, "?uploads=");
    if (exchange->operation == UPLOAD_PART) {
        text_add(out, "?partNumber=");
        text_add_number(out, request->offset / request->object->set->request_bytes + 1);
    }
    if (exchange->operation == UPLOAD_PART || exchange->operation == COMPLETE_UPLOAD) {
        text_add(out, exchange->operation == UPLOAD_PART ? "&uploadId=" : "?uploadId=");
        text_add_encoded(out, exchange->upload_id, false);
    }
}

static void write_request_line(const struct exchange *exchange, struct signed_parts *parts,
                               struct text *out) {
    const struct object *object = exchange->request->object;
    char name[GENERATED_NAME_BYTES];
    text_add(out, parts->method);
    text_add(out, " ");
    size_t path_start = out->length;
    text_add(out, exchange->client->connections->bucket->path);
    text_add_encoded(out,
                     exchange->request->worker->plan->batch
                         ? item_of(exchange->request)->name
                         : object_name(object->set, object->index, name),
                     true);
    size_t path_end = out->length;
    write_query(exchange, out);
    size_t query_start = path_end + (out->length > path_end);
    parts->path = (struct span){out->start + path_start, path_end - path_start};
    parts->query = (struct span){out->start + query_start, out->length - query_start};
    text_add(out, " HTTP/1.1\r\n");
}

static void write_unsigned_headers(const struct exchange *exchange, struct text *out) {
    const struct request *request = exchange->request;
    if (exchange->asked_for_gzip)
        text_add(out, "accept-encoding: gzip\r\n");
    if (exchange_creates_copy(exchange) &&
        guard_of(exchange->client->connections->bucket, exchange->operation) != GUARD_BY_HEAD)
        text_add(out, "if-none-match: *\r\n");
    if (exchange->operation == GET_OBJECT && request->length < request->object->size_bytes) {
        text_add(out, "range: bytes=");
        text_add_number(out, request->offset);
        text_add(out, "-");
        text_add_number(out, request->offset + request->length - 1);
        text_add(out, "\r\n");
    } else if (exchange->operation != GET_OBJECT && exchange->operation != HEAD_OBJECT) {
        text_add(out, "content-length: ");
        text_add_number(out, exchange_sends_payload(exchange) ? request->length
                                                              : exchange->document.length);
        text_add(out, "\r\n");
    }
}

/* Returns an empty span if it does not fit. */
struct span exchange_write_head(struct exchange *exchange) {
    struct client *client = exchange->client;
    struct bucket *bucket = client->connections->bucket;
    const struct signer *signer = &client->signer;
    struct text out = {.start = exchange->request_head, .capacity = EXCHANGE_HEAD_BYTES};
    struct header headers[6 + S3_MAX_USER_HEADERS];
    char hex[SIGV4_HEX_BYTES], mark[S3_MARK_BYTES];
    struct signed_parts parts = {.method = methods[exchange->operation],
                                 .headers = headers,
                                 .payload_hash = body_hash(exchange, hex)};
    bucket_refresh_signer(bucket, &client->signer, &client->generation);
    bool signing = signer->credentials.access_key[0];

    headers[parts.header_count++] = (struct header){"host", exchange->connection->server.host};
    if (signing) {
        headers[parts.header_count++] = (struct header){"x-amz-content-sha256", parts.payload_hash};
        headers[parts.header_count++] = (struct header){"x-amz-date", signer->timestamp};
    }
    if (signer->credentials.token[0])
        headers[parts.header_count++] =
            (struct header){bucket->token_header, signer->credentials.token};
    if (bucket->checksum)
        parts.header_count += add_checksum_headers(exchange, headers + parts.header_count);
    bool creating = exchange->operation == PUT_OBJECT || exchange->operation == CREATE_UPLOAD;
    for (unsigned i = 0; i < (creating ? bucket->headers_creating : bucket->headers_always); i++)
        headers[parts.header_count++] = bucket->headers[i];
    if (creating && bucket->marks)
        headers[parts.header_count - 1].value =
            bucket_mark(bucket, exchange->request->object->index, mark);

    write_request_line(exchange, &parts, &out);
    for (unsigned i = 0; i < parts.header_count; i++) {
        text_add(&out, headers[i].name);
        text_add(&out, ": ");
        text_add(&out, headers[i].value);
        text_add(&out, "\r\n");
    }
    exchange->asked_for_gzip = client->asks_for_gzip && (exchange->operation == GET_OBJECT ||
                                                         exchange->operation == HEAD_OBJECT);
    write_unsigned_headers(exchange, &out);
    if (signing) {
        text_add(&out, "authorization: ");
        signer_authorise(signer, &parts, &out);
        text_add(&out, "\r\n");
    }
    text_add(&out, "\r\n");
    return (struct span){out.start, out.overflowed ? 0 : out.length};
}
