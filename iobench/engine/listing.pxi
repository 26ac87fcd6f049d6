# Reads the objects in a page of an S3 listing, at a small part of what that costs boto3.

cdef extern from "s3/listing.h":
    const size_t LISTING_SMALLEST_OBJECT_BYTES

    struct listing_text:
        char *start
        size_t length

    struct listed_object:
        listing_text key, modified, etag
        uint64_t size
        bint archived

    struct listing_page:
        char *rest
        char *texts
        listed_object *objects
        size_t rest_length, count

    bint listing_read(listing_page *page, const char *xml, size_t length)


cdef str listed_text(listing_text text):
    return text.start[:text.length].decode("utf-8", "replace") if text.length else ""


def split_listing(bytes xml not None):
    cdef listing_page page
    cdef listed_object *found
    cdef size_t index, length = len(xml), most = length // LISTING_SMALLEST_OBJECT_BYTES
    cdef list keys = [], sizes = [], archived = [], modified = [], etags = []
    try:
        xml.decode()
    except UnicodeDecodeError:
        return None
    page.objects = <listed_object *>PyMem_Realloc(NULL, most * sizeof(listed_object) + 2 * length)
    if not page.objects:
        raise MemoryError
    page.rest = <char *>(page.objects + most)
    page.texts = page.rest + length
    try:
        if not listing_read(&page, xml, length):
            return None
        for index in range(page.count):
            found = page.objects + index
            keys.append(listed_text(found.key))
            sizes.append(found.size)
            archived.append(found.archived)
            modified.append(listed_text(found.modified))
            etags.append(listed_text(found.etag))
        return page.rest[:page.rest_length], (keys, sizes, archived, modified, etags)
    finally:
        PyMem_Free(page.objects)
