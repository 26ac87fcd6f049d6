/* Appends to a fixed buffer. What does not fit is left out, and `overflowed` says so. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct text {
    char *start;
    size_t length, capacity;
    bool overflowed;
};

#define TEXT_IN(array) ((struct text){.start = (array), .capacity = sizeof(array)})

static inline void text_add_bytes(struct text *text, const void *bytes, size_t length) {
    if (length > text->capacity - text->length) {
        text->overflowed = true;
        return;
    }
    memcpy(text->start + text->length, bytes, length);
    text->length += length;
}

static inline void text_add(struct text *text, const char *string) {
    text_add_bytes(text, string, strlen(string));
}

static inline void text_add_number(struct text *text, uint64_t number) {
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + number % 10);
    while (number /= 10);
    text_add_bytes(text, digits + first, sizeof digits - first);
}

/* Percent-encodes as SigV4 demands, so that the same bytes are sent and signed. */
static inline void text_add_encoded(struct text *text, const char *string, bool keep_slashes) {
    for (uint8_t c; (c = (uint8_t)*string++);) {
        if (((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c >= '0' && c <= '9') || c == '-' ||
            c == '.' || c == '_' || c == '~' || (c == '/' && keep_slashes))
            text_add_bytes(text, &c, 1);
        else
            text_add_bytes(
                text, (char[]){'%', "0123456789ABCDEF"[c >> 4], "0123456789ABCDEF"[c & 15]}, 3);
    }
}
