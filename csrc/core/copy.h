/* Storage to storage. A request that writes a copy has a second one, its reader, which fetches each
 * piece from the source into the writer's slot when the writer asks for it. Each side thus has its
 * own protocol, retries and counts, and a part that is sent again is read again. */
#pragma once
#include "core/request.h"

/* Before the writer opens or closes its object, the reader does so with the source. Returns whether
 * that has begun; the writer's step then begins again after it. */
bool copy_source_goes_first(struct request *writer);
void copy_fetch_piece(struct request *writer, payload_callback then);
/* Ends the reader's open, read or close, and lets its writer go on. */
void copy_reader_done(struct request *reader, bool ok);

/* Whether the request writes a copy that is being skipped, and has just failed to read for it. */
static inline bool copy_lacks_source(const struct request *request) {
    return request->reader && request->failed;
}

/* For protocols that read. Takes a digest of what tells the source's versions apart, and returns
 * whether the object is still the one that was first seen. */
bool copy_source_is_unchanged(struct request *reader, uint64_t version);
/* For protocols that write. Records that the object now has its final name. */
void copy_note_complete(const struct request *writer);
