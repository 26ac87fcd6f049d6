#include "http/reply.h"

#include <string.h>
#include <sys/param.h>

#define MAX_DIGITS 18
#define MAX_CHUNK_LINE_BYTES 4096

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

static struct span trimmed(const char *start, const char *end) {
    while (start < end && is_blank(*start))
        start++;
    while (start < end && is_blank(end[-1]))
        end--;
    return (struct span){start, (size_t)(end - start)};
}

/* Not strncasecmp, which follows the locale. */
static inline bool is_word(struct span text, const char *lower_case) {
    if (text.length != strlen(lower_case))
        return false;
    for (size_t i = 0; i < text.length; i++) {
        char c = text.start[i];
        if ((c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c) != lower_case[i])
            return false;
    }
    return true;
}

static bool lists_word(struct span list, const char *lower_case) {
    for (const char *at = list.start, *end = at + list.length, *comma; at < end; at = comma + 1) {
        comma = memchr(at, ',', (size_t)(end - at));
        if (is_word(trimmed(at, comma ? comma : end), lower_case))
            return true;
        if (!comma)
            break;
    }
    return false;
}

static bool take_number(struct span *text, uint64_t *number) {
    size_t digits = 0;
    for (*number = 0; digits < MIN(text->length, MAX_DIGITS); digits++) {
        if (text->start[digits] < '0' || text->start[digits] > '9')
            break;
        *number = *number * 10 + (uint64_t)(text->start[digits] - '0');
    }
    *text = (struct span){text->start + digits, text->length - digits};
    return digits;
}

static bool take_word(struct span *text, const char *lower_case) {
    size_t length = strlen(lower_case);
    if (text->length < length || !is_word((struct span){text->start, length}, lower_case))
        return false;
    *text = (struct span){text->start + length, text->length - length};
    return true;
}

static bool parse_range(struct span value, struct http_head *head) {
    head->range_total = UINT64_MAX;
    return take_word(&value, "bytes ") && take_number(&value, &head->range_first) &&
           take_word(&value, "-") && take_number(&value, &head->range_last) &&
           take_word(&value, "/") &&
           (take_word(&value, "*") || take_number(&value, &head->range_total)) && !value.length;
}

static bool parse_length(struct span value, struct http_head *head) {
    uint64_t length;
    if (!take_number(&value, &length) || value.length ||
        (head->framing == FRAMED_BY_LENGTH && length != head->content_length))
        return false;
    head->content_length = length;
    if (head->framing == FRAMED_BY_CLOSE)
        head->framing = FRAMED_BY_LENGTH;
    return true;
}

static bool parse_field(const char *line, const char *end, struct http_head *head) {
    const char *colon = memchr(line, ':', (size_t)(end - line));
    if (!colon)
        return false;
    struct span name = {line, (size_t)(colon - line)}, value = trimmed(colon + 1, end);
    if (is_word(name, "content-length"))
        return parse_length(value, head);
    if (is_word(name, "transfer-encoding")) {
        head->framing = FRAMED_BY_CHUNKS;
        return is_word(value, "chunked");
    }
    if (is_word(name, "connection"))
        head->closes =
            lists_word(value, "close") || (head->closes && !lists_word(value, "keep-alive"));
    else if (is_word(name, "content-range"))
        head->has_range = parse_range(value, head);
    else if (is_word(name, "retry-after"))
        take_number(&value, &head->retry_after_seconds);
    else if (is_word(name, "etag"))
        head->etag = value;
    else if (is_word(name, "date"))
        head->date = value;
    else if (is_word(name, "x-amz-request-id"))
        head->request_id = value;
    else if (is_word(name, "x-amz-bucket-region"))
        head->bucket_region = value;
    else if (is_word(name, "content-encoding"))
        head->sent_as_gzip = lists_word(value, "gzip");
    else if (is_word(name, "x-goog-stored-content-encoding"))
        head->stored_as_gzip = lists_word(value, "gzip");
    return true;
}

static bool parse_status(struct span line, struct http_head *head) {
    uint64_t status;
    head->closes = take_word(&line, "http/1.0 ");
    if ((!head->closes && !take_word(&line, "http/1.1 ")) || !take_number(&line, &status) ||
        status < 100 || status > 999 || (line.length && *line.start != ' '))
        return false;
    head->status = (int)status;
    return true;
}

long http_parse_head(const char *bytes, size_t length, struct http_head *head) {
    *head = (struct http_head){.framing = FRAMED_BY_CLOSE};
    /* Another protocol's greeting shows at once, and may never end a line. */
    if (memcmp(bytes, "HTTP/1.", MIN(length, strlen("HTTP/1."))))
        return HTTP_MALFORMED;
    const char *limit = bytes + MIN(length, HTTP_MAX_HEAD_BYTES);
    for (const char *line = bytes, *end; (end = memchr(line, '\n', (size_t)(limit - line)));
         line = end + 1) {
        if (end == line || (end == line + 1 && *line == '\r'))
            return end + 1 - bytes;
        if (!(line == bytes ? parse_status(trimmed(line, end), head)
                            : parse_field(line, end, head)))
            return HTTP_MALFORMED;
    }
    return length >= HTTP_MAX_HEAD_BYTES ? HTTP_MALFORMED : HTTP_INCOMPLETE;
}

struct span http_field(struct span head, const char *lower_case_name) {
    const char *limit = head.start + head.length;
    for (const char *line = head.start, *end; (end = memchr(line, '\n', (size_t)(limit - line)));
         line = end + 1) {
        struct span rest = {line, (size_t)(end - line)};
        if (take_word(&rest, lower_case_name) && take_word(&rest, ":"))
            return trimmed(rest.start, end);
    }
    return (struct span){0};
}

bool http_has_field(struct span head, const char *lower_case_name, const char *value) {
    struct span found = http_field(head, lower_case_name);
    return found.start && found.length == strlen(value) &&
           !memcmp(found.start, value, found.length);
}

struct http_body http_begin_body(const struct http_head *head, bool answers_head_request) {
    if (answers_head_request || head->status == 204 || head->status == 304)
        return (struct http_body){.framing = FRAMED_BY_LENGTH, .complete = true};
    bool counted = head->framing == FRAMED_BY_LENGTH;
    return (struct http_body){.framing = head->framing,
                              .remaining = counted ? head->content_length : 0,
                              .complete = counted && !head->content_length};
}

static int hex_digit(uint8_t c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* Takes one byte of what lies between the chunks' data. */
static bool take_framing(struct http_body *body, uint8_t c) {
    if (c == '\r')
        return true;
    if (c == '\n') {
        bool empty = !body->line_bytes;
        body->line_bytes = 0;
        if (body->state == CHUNK_TRAILER)
            body->complete = empty;
        else if (body->state == CHUNK_DATA_END)
            body->state = CHUNK_SIZE;
        else if (empty)
            return false;
        else
            body->state = body->remaining ? CHUNK_DATA : CHUNK_TRAILER;
        return true;
    }
    if (++body->line_bytes > MAX_CHUNK_LINE_BYTES || body->state == CHUNK_DATA_END)
        return false;
    if (body->state != CHUNK_SIZE)
        return true;
    int digit = hex_digit(c);
    if (digit < 0) {
        body->state = CHUNK_EXTENSION;
        return body->line_bytes > 1 && (c == ';' || c == ' ' || c == '\t');
    }
    body->remaining = body->remaining << 4 | (unsigned)digit;
    return body->remaining >> 56 == 0;
}

static long decode_chunks(struct http_body *body, uint8_t *bytes, size_t length) {
    size_t taken = 0, kept = 0;
    while (taken < length && !body->complete) {
        if (body->state != CHUNK_DATA) {
            if (!take_framing(body, bytes[taken++]))
                return HTTP_MALFORMED;
            continue;
        }
        size_t data = MIN(length - taken, body->remaining);
        memmove(bytes + kept, bytes + taken, data);
        taken += data;
        kept += data;
        if (!(body->remaining -= data))
            body->state = CHUNK_DATA_END;
    }
    body->surplus |= taken < length;
    return (long)kept;
}

long http_decode_body(struct http_body *body, uint8_t *bytes, size_t length) {
    if (body->framing == FRAMED_BY_CHUNKS)
        return decode_chunks(body, bytes, length);
    if (body->framing == FRAMED_BY_CLOSE)
        return (long)length;
    size_t data = MIN(length, body->remaining);
    body->remaining -= data;
    body->complete = !body->remaining;
    body->surplus |= data < length;
    return (long)data;
}

struct span xml_element(struct span document, const char *name) {
    size_t name_length = strlen(name);
    const char *end = document.start + document.length;
    for (const char *at = document.start; (at = memchr(at, '<', (size_t)(end - at)));) {
        if ((size_t)(end - ++at) <= name_length || memcmp(at, name, name_length) ||
            (at[name_length] != '>' && at[name_length] != ' '))
            continue;
        const char *open = memchr(at, '>', (size_t)(end - at));
        const char *close = open ? memchr(open, '<', (size_t)(end - open)) : NULL;
        if (close)
            return (struct span){open + 1, (size_t)(close - open - 1)};
    }
    return (struct span){0};
}
