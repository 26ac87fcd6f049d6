/* What a multipart upload has to remember. */
#pragma once
#include "http/reply.h"
#include "s3/checksum.h"

struct upload {
    char id[1025]; /* empty unless the upload is open on the server */
    unsigned target;
    uint64_t object;
    char *parts; /* each part's element, at a fixed stride until they are joined */
    size_t document_bytes;
};

int upload_init(struct upload *upload, uint64_t parts);
void upload_destroy(struct upload *upload);

/* These return false for a value that is missing, too long, or not fit to be sent back. */
bool upload_begin(struct upload *upload, struct span id);
bool upload_note_part(struct upload *upload, uint64_t part, struct span etag, enum crc_kind kind,
                      const char *checksum);

/* The body of CompleteMultipartUpload, once every part has been noted. */
struct span upload_document(struct upload *upload, uint64_t parts);
