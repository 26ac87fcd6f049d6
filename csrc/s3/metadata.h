/* Metadata on S3: HEAD, ListObjectsV2, DELETE and DeleteObjects. */
#pragma once
#include "s3/exchange.h"
#include "s3/summary.h"

/* What a request needs for a listing or for a batch of deletions. */
struct bulk {
    struct summary summary;
    char token[SUMMARY_TOKEN_BYTES]; /* with which the page in hand is asked for */
    char md5[32];                    /* of the document, in base64 */
    char document[];
};

/* Gives the exchange its `bulk`, if the plan needs one. Returns 0 or minus an errno. */
int s3_metadata_init(struct exchange *exchange);
/* Carries out the request's step. The exchange has its client. */
void s3_metadata_start(struct exchange *exchange);
