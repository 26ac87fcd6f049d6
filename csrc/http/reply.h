/* HTTP/1.1 replies. Pure functions: bytes in, positions out. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HTTP_MAX_HEAD_BYTES (12 * 1024)

enum { HTTP_INCOMPLETE = 0, HTTP_MALFORMED = -1 };

struct span {
    const char *start;
    size_t length;
};

enum http_framing { FRAMED_BY_LENGTH, FRAMED_BY_CHUNKS, FRAMED_BY_CLOSE };

struct http_head {
    int status;
    bool closes;
    enum http_framing framing;
    uint64_t content_length; /* as stated, even where no body follows */
    bool has_range;
    bool stored_as_gzip, sent_as_gzip;             /* only GCS states the first */
    uint64_t range_first, range_last, range_total; /* the total is UINT64_MAX if not given */
    uint64_t retry_after_seconds;
    struct span etag, date, request_id, bucket_region;
};

/* Returns the length of the head, or one of the two values above. Spans point into `bytes`. */
long http_parse_head(const char *bytes, size_t length, struct http_head *head);

/* The value of a field in a head that has been parsed, or a span with a NULL start. */
struct span http_field(struct span head, const char *lower_case_name);

/* Whether a head that has been parsed has this field, with just this value. */
bool http_has_field(struct span head, const char *lower_case_name, const char *value);

struct http_body {
    enum http_framing framing;
    enum { CHUNK_SIZE, CHUNK_EXTENSION, CHUNK_DATA, CHUNK_DATA_END, CHUNK_TRAILER } state;
    uint64_t remaining;
    unsigned line_bytes;
    bool complete;
    bool surplus; /* bytes came after its end, so the connection is out of step */
};

struct http_body http_begin_body(const struct http_head *head, bool answers_head_request);

/* Takes the next bytes from the wire, and leaves the body's own at their start. Returns how many
 * those are, or HTTP_MALFORMED. Only a chunked body is moved. */
long http_decode_body(struct http_body *body, uint8_t *bytes, size_t length);

/* The text of the first <name> element, or a span with a NULL start. */
struct span xml_element(struct span document, const char *name);
