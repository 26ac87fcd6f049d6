#pragma once
#include "s3/exchange.h"

bool refusal_code_is(const struct exchange *exchange, const char *code);

/* Fails the step for the reply in hand: for good, or until a retry if that may help. */
void refusal_report(struct exchange *exchange);
