/* libFuzzer target: no page overruns the room that it is given, or keeps an object in its rest. */
#include <assert.h>
#include <stdlib.h>

#include "s3/listing.h"

/* Each part has an allocation of its own, so that a byte too many is caught. */
static struct listing_page page_for(size_t size) {
    size_t most = size / LISTING_SMALLEST_OBJECT_BYTES;
    return (struct listing_page){.rest = malloc(size),
                                 .texts = malloc(size),
                                 .objects = malloc(most * sizeof(struct listed_object))};
}

static void release(struct listing_page *page) {
    free(page->rest);
    free(page->texts);
    free(page->objects);
}

static bool is_within(struct listing_text text, const char *texts, size_t size) {
    return text.start ? text.start >= texts && text.start + text.length <= texts + size
                      : !text.length;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct listing_page page = page_for(size), again = page_for(size);
    if (listing_read(&page, (const char *)data, size)) {
        assert(page.rest_length + page.count * LISTING_SMALLEST_OBJECT_BYTES <= size);
        for (const struct listed_object *at = page.objects; at < page.objects + page.count; at++)
            assert(at->key.start && is_within(at->key, page.texts, size) &&
                   is_within(at->modified, page.texts, size) &&
                   is_within(at->etag, page.texts, size) && at->size <= INT64_MAX);
        assert(listing_read(&again, page.rest, page.rest_length) && !again.count);
    }
    release(&page);
    release(&again);
    return 0;
}
