/* Takes the objects out of one whole page of ListObjectsV2, and leaves the rest of its XML for
 * another reader. A pure function. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LISTING_SMALLEST_OBJECT_BYTES (sizeof "<Contents><Key/></Contents>" - 1)

struct listing_text {
    char *start; /* NULL if the element is missing */
    size_t length;
};

struct listed_object {
    struct listing_text key, modified, etag;
    uint64_t size;
    bool archived; /* and not said to be restored */
};

struct listing_page {
    /* The caller gives each of these two as many bytes as the XML has. */
    char *rest, *texts;
    /* And this, one for every LISTING_SMALLEST_OBJECT_BYTES of it. */
    struct listed_object *objects;
    size_t rest_length, count;
};

/* Keys come back decoded. Returns false if the XML is malformed or cut short, or an object has no
 * key or an impossible size. */
bool listing_read(struct listing_page *page, const char *xml, size_t length);
