#include "data/contents.h"

#include <string.h>
#include <sys/param.h>

/* Pages of an object that follow one another in the pattern too. */
struct stretch {
    uint64_t origin, pages;
    size_t zeros_start, zeros_end; /* within each page */
};

static struct stretch stretch_at(const struct contents *contents, uint64_t offset) {
    const struct reduction *reduction = &contents->reduction;
    uint64_t page = offset / PATTERN_PAGE_BYTES, index = contents->pages_before + page;
    uint64_t whole_pages = contents->size_bytes / PATTERN_PAGE_BYTES;
    struct stretch stretch = {0};
    size_t bytes = PATTERN_PAGE_BYTES;
    if (page >= whole_pages) { /* a last, short page is like no other */
        bytes = contents->size_bytes % PATTERN_PAGE_BYTES;
        index = ~contents->number;
    } else if (reduction->window_pages) {
        uint64_t in_window = index % reduction->window_pages;
        uint64_t in_repeat = in_window % reduction->distinct_pages;
        index = index / reduction->window_pages * reduction->distinct_pages + in_repeat;
        stretch.pages = MIN(reduction->window_pages - in_window,
                            MIN(reduction->distinct_pages - in_repeat, whole_pages - page));
    } else {
        stretch.pages = whole_pages - page;
    }
    stretch.origin = contents->origin + index * PATTERN_PAGE_BLOCKS;
    /* Both ends stay random, since they are all that a read checks unless it checks every byte. */
    size_t zeros = bytes - howmany(bytes * reduction->random_bytes, PATTERN_PAGE_BYTES);
    if (bytes > 2 * PATTERN_END_BYTES) {
        stretch.zeros_end = (bytes - PATTERN_END_BYTES) / 4 * 4;
        stretch.zeros_start =
            stretch.zeros_end - MIN(zeros / 4 * 4, stretch.zeros_end - PATTERN_END_BYTES);
    }
    return stretch;
}

/* Makes the bytes of one page from `start` to `end`. */
static void make_part_of_page(const struct stretch *stretch, uint8_t *bytes, size_t start,
                              size_t end) {
    size_t zeros_start = MAX(start, MIN(end, stretch->zeros_start));
    size_t zeros_end = MAX(start, MIN(end, stretch->zeros_end));
    pattern_make(bytes, zeros_start - start, stretch->origin, start);
    memset(bytes + zeros_start - start, 0, zeros_end - zeros_start);
    pattern_make(bytes + zeros_end - start, end - zeros_end, stretch->origin, zeros_end);
}

void contents_make(const struct contents *contents, uint8_t *bytes, size_t length,
                   uint64_t offset) {
    if (!contents->reduction.random_bytes) {
        pattern_make(bytes, length, contents->origin, offset);
        return;
    }
    for (size_t done = 0, made; done < length; done += made) {
        struct stretch stretch = stretch_at(contents, offset + done);
        size_t start = (offset + done) % PATTERN_PAGE_BYTES;
        size_t pages = start ? 0 : MIN(stretch.pages, (length - done) / PATTERN_PAGE_BYTES);
        made = pages ? pages * PATTERN_PAGE_BYTES : MIN(length - done, PATTERN_PAGE_BYTES - start);
        if (!pages)
            make_part_of_page(&stretch, bytes + done, start, start + made);
        else if (stretch.zeros_start == stretch.zeros_end)
            pattern_make(bytes + done, made, stretch.origin, 0);
        else
            pattern_make_sparse_pages(bytes + done, pages, stretch.origin, stretch.zeros_start);
    }
}

size_t contents_check(const struct contents *contents, const uint8_t *bytes, size_t length,
                      uint64_t offset) {
    if (!contents->reduction.random_bytes)
        return pattern_check(bytes, length, contents->origin, offset);
    _Alignas(64) uint8_t expected[4 * PATTERN_PAGE_BYTES];
    for (size_t done = 0, part; done < length; done += part) {
        part = MIN(length - done, sizeof expected - (offset + done) % PATTERN_PAGE_BYTES);
        contents_make(contents, expected, part, offset + done);
        if (memcmp(expected, bytes + done, part))
            return done + pattern_first_difference(expected, bytes + done, part);
    }
    return length;
}
