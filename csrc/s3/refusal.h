#pragma once
#include "s3/exchange.h"

bool refusal_code_is(const struct exchange *exchange, const char *code);

/* Fails the step for the reply in hand: for good, or until a retry if that may help. */
void refusal_report(struct exchange *exchange);
/* As that, for an error inside a reply of 200: of the whole request, or of one key of a batch. */
void refusal_report_within(struct exchange *exchange, const char *code, const char *message,
                           bool of_key);
