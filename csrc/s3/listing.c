#include "s3/listing.h"

#include <string.h>

#define MOST_DEPTH 32
#define LAST_CHARACTER 0x10ffff

struct span {
    const char *start, *end;
};

/* What is known of the object whose element is open. */
struct open_object {
    const char *start;
    struct listing_text key, modified, etag, size, storage_class, restoring;
};

struct reader {
    struct listing_page *page;
    const char *at, *end;
    const char *not_in_rest;    /* the first byte that is neither copied nor cut out yet */
    char *out;                  /* where the next text goes */
    struct listing_text *field; /* the one whose text is being read */
    struct listing_text encoding;
    struct open_object object;
    struct span open[MOST_DEPTH];
    unsigned depth;
};

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static size_t length_of(struct span span) {
    return (size_t)(span.end - span.start);
}

static inline bool is(struct span span, const char *word) {
    return length_of(span) == strlen(word) && !memcmp(span.start, word, strlen(word));
}

static inline bool says(struct listing_text text, const char *word) {
    return text.length == strlen(word) && !memcmp(text.start, word, strlen(word));
}

static struct span without_namespace(struct span name) {
    const char *colon = memchr(name.start, ':', length_of(name));
    return (struct span){colon ? colon + 1 : name.start, name.end};
}

/* Returns 16 for what is no hexadecimal digit. */
static unsigned digit_of(char c) {
    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (unsigned)((c | 0x20) - 'a' + 10) : 16;
}

static bool read_number(struct span digits, unsigned base, uint64_t most, uint64_t *number) {
    *number = 0;
    for (const char *at = digits.start; at < digits.end; at++) {
        unsigned digit = digit_of(*at);
        if (digit >= base || *number > (most - digit) / base)
            return false;
        *number = *number * base + digit;
    }
    return digits.start < digits.end;
}

/* Returns the character that &name; stands for, or 0. */
static uint32_t character_named(struct span name) {
    if (name.start == name.end || *name.start != '#')
        return is(name, "quot")   ? '"'
               : is(name, "amp")  ? '&'
               : is(name, "lt")   ? '<'
               : is(name, "gt")   ? '>'
               : is(name, "apos") ? '\''
                                  : 0;
    bool is_hex = length_of(name) > 1 && name.start[1] == 'x';
    uint64_t code;
    name.start += 1 + is_hex;
    if (!read_number(name, is_hex ? 16 : 10, LAST_CHARACTER, &code))
        return 0;
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return is_surrogate || (code < ' ' && !is_space((char)code)) ? 0 : (uint32_t)code;
}

static char *add_utf8(char *out, uint32_t code) {
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[more] | code >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* No text grows as it is decoded, so all of them fit in as many bytes as the XML has. */
static bool keep_text(struct reader *reader, struct span text, bool has_entities) {
    if (!reader->field)
        return true;
    char *out = reader->out;
    for (const char *at = text.start; at < text.end; at++) {
        if (*at == '&' && has_entities) {
            const char *end = memchr(at, ';', (size_t)(text.end - at));
            uint32_t code = end ? character_named((struct span){at + 1, end}) : 0;
            if (!code)
                return false;
            out = add_utf8(out, code);
            at = end;
        } else if ((uint8_t)*at >= ' ' || *at == '\t' || *at == '\n') {
            *out++ = *at;
        } else if (*at != '\r') {
            return false;
        } else if (at + 1 == text.end || at[1] != '\n') { /* XML reads each line's end as \n */
            *out++ = '\n';
        }
    }
    reader->field->length = (size_t)(out - reader->field->start);
    reader->out = out;
    return true;
}

static void decode_url(struct listing_text *text) {
    char *out = text->start;
    for (const char *at = out, *end = at + text->length; at < end; at++) {
        if (*at == '%' && end - at > 2 && digit_of(at[1]) < 16 && digit_of(at[2]) < 16) {
            *out++ = (char)(digit_of(at[1]) << 4 | digit_of(at[2]));
            at += 2;
        } else {
            *out++ = (char)(*at == '+' ? ' ' : *at);
        }
    }
    text->length = (size_t)(out - text->start);
}

static bool read_size(struct listing_text text, uint64_t *size) {
    if (!text.start)
        return true;
    struct span digits = {text.start, text.start + text.length};
    while (digits.start < digits.end && is_space(*digits.start))
        digits.start++;
    while (digits.start < digits.end && is_space(digits.end[-1]))
        digits.end--;
    return read_number(digits, 10, INT64_MAX, size);
}

static void copy_to_rest(struct reader *reader, const char *end) {
    struct listing_page *page = reader->page;
    size_t length = (size_t)(end - reader->not_in_rest);
    memcpy(page->rest + page->rest_length, reader->not_in_rest, length);
    page->rest_length += length;
}

static bool end_object(struct reader *reader) {
    const struct open_object *found = &reader->object;
    struct listed_object object = {
        .key = found->key, .modified = found->modified, .etag = found->etag};
    if (!found->key.start || !read_size(found->size, &object.size))
        return false;
    bool is_restored = found->restoring.start && !says(found->restoring, "true");
    object.archived = !is_restored && (says(found->storage_class, "GLACIER") ||
                                       says(found->storage_class, "DEEP_ARCHIVE"));
    reader->page->objects[reader->page->count++] = object;
    copy_to_rest(reader, found->start);
    reader->not_in_rest = reader->at;
    reader->object = (struct open_object){0};
    return true;
}

/* Returns where the text of the element that has just opened is kept, if it is. */
static struct listing_text *field_named(struct reader *reader, struct span name) {
    struct open_object *object = &reader->object;
    if (!object->start)
        return reader->depth == 2 && is(name, "EncodingType") ? &reader->encoding : NULL;
    if (reader->depth == 4 && is(name, "IsRestoreInProgress"))
        return is(without_namespace(reader->open[2]), "RestoreStatus") ? &object->restoring : NULL;
    return reader->depth != 3         ? NULL
           : is(name, "Key")          ? &object->key
           : is(name, "LastModified") ? &object->modified
           : is(name, "ETag")         ? &object->etag
           : is(name, "Size")         ? &object->size
           : is(name, "StorageClass") ? &object->storage_class
                                      : NULL;
}

static bool open_element(struct reader *reader, struct span name) {
    if (reader->depth == MOST_DEPTH || name.start == name.end)
        return false;
    reader->open[reader->depth++] = name;
    struct span local = without_namespace(name);
    if (reader->depth == 2 && is(local, "Contents"))
        reader->object.start = name.start - 1;
    if (!(reader->field = field_named(reader, local)))
        return true;
    bool is_first = !reader->field->start;
    reader->field->start = reader->out;
    return is_first;
}

static bool close_element(struct reader *reader, struct span name) {
    if (!reader->depth)
        return false;
    struct span opened = reader->open[--reader->depth];
    if (length_of(name) != length_of(opened) || memcmp(name.start, opened.start, length_of(name)))
        return false;
    reader->field = NULL;
    return reader->depth != 1 || !reader->object.start || end_object(reader);
}

static bool read_tag(struct reader *reader) {
    bool closes = *reader->at == '/';
    const char *start = reader->at + closes, *at = start, *end = reader->end;
    while (at < end && (uint8_t)*at > ' ' && *at != '>' && *at != '/')
        at++;
    struct span name = {start, at};
    for (char quote = 0; at < end && (quote || *at != '>'); at++)
        if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = (char)(quote ? 0 : *at);
    if (at == end)
        return false;
    reader->at = at + 1;
    if (closes)
        return close_element(reader, name);
    return open_element(reader, name) && (at[-1] != '/' || close_element(reader, name));
}

static bool skip(struct reader *reader, const char *word) {
    size_t length = strlen(word);
    bool is_next =
        (size_t)(reader->end - reader->at) >= length && !memcmp(reader->at, word, length);
    reader->at += is_next ? length : 0;
    return is_next;
}

/* A comment, a CDATA section, or a declaration. */
static bool read_remark(struct reader *reader) {
    bool is_text = skip(reader, "![CDATA[");
    const char *ending = is_text               ? "]]>"
                         : skip(reader, "!--") ? "-->"
                         : skip(reader, "?")   ? "?>"
                                               : ">";
    struct span inside = {
        reader->at, memmem(reader->at, (size_t)(reader->end - reader->at), ending, strlen(ending))};
    if (!inside.end)
        return false;
    reader->at = inside.end + strlen(ending);
    return !is_text || keep_text(reader, inside, false);
}

bool listing_read(struct listing_page *page, const char *xml, size_t length) {
    struct reader reader = {
        .page = page, .at = xml, .end = xml + length, .not_in_rest = xml, .out = page->texts};
    page->rest_length = page->count = 0;
    for (const char *tag; (tag = memchr(reader.at, '<', (size_t)(reader.end - reader.at)));) {
        if (!keep_text(&reader, (struct span){reader.at, tag}, true) || tag + 1 == reader.end)
            return false;
        reader.at = tag + 1;
        if (!(tag[1] == '!' || tag[1] == '?' ? read_remark(&reader) : read_tag(&reader)))
            return false;
    }
    copy_to_rest(&reader, reader.end);
    for (size_t i = 0; says(reader.encoding, "url") && i < page->count; i++)
        decode_url(&page->objects[i].key);
    return !reader.depth;
}
