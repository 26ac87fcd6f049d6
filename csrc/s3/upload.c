#include "s3/upload.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECKSUM_ELEMENT_BYTES 64
#define PART_BYTES (256 + CHECKSUM_ELEMENT_BYTES)
#define OPENING "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"
#define CLOSING "</CompleteMultipartUpload>"

/* The first element is for the opening tag, and the last for the closing one. */
int upload_init(struct upload *upload, uint64_t parts) {
    *upload = (struct upload){.parts = malloc((parts + 2) * PART_BYTES)};
    return upload->parts ? 0 : -ENOMEM;
}

void upload_destroy(struct upload *upload) {
    free(upload->parts);
}

static bool is_plain(struct span value) {
    for (size_t i = 0; i < value.length; i++)
        if (value.start[i] < ' ' || value.start[i] > '~' || strchr("<&", value.start[i]))
            return false;
    return value.length;
}

bool upload_begin(struct upload *upload, struct span id) {
    if (!is_plain(id) || id.length >= sizeof upload->id)
        return false;
    memcpy(upload->id, id.start, id.length);
    upload->id[id.length] = '\0';
    upload->document_bytes = 0;
    return true;
}

bool upload_note_part(struct upload *upload, uint64_t part, struct span etag, enum crc_kind kind,
                      const char *checksum) {
    const char *name = checksum_names(kind)->element;
    char element[CHECKSUM_ELEMENT_BYTES] = "";
    if (kind)
        snprintf(element, sizeof element, "<%s>%s</%s>", name, checksum, name);
    return is_plain(etag) &&
           snprintf(upload->parts + (part + 1) * PART_BYTES, PART_BYTES,
                    "<Part><PartNumber>%u</PartNumber><ETag>%.*s</ETag>%s</Part>",
                    (unsigned)part + 1, (int)etag.length, etag.start, element) < PART_BYTES;
}

struct span upload_document(struct upload *upload, uint64_t parts) {
    if (!upload->document_bytes) {
        memcpy(upload->parts, OPENING, sizeof OPENING);
        memcpy(upload->parts + (parts + 1) * PART_BYTES, CLOSING, sizeof CLOSING);
        for (uint64_t index = 0; index < parts + 2; index++) {
            const char *element = upload->parts + index * PART_BYTES;
            size_t length = strlen(element);
            memmove(upload->parts + upload->document_bytes, element, length);
            upload->document_bytes += length;
        }
    }
    return (struct span){upload->parts, upload->document_bytes};
}
