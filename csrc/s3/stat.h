/* A HEAD that is a request in its own right: see object_set.stat_only. */
#pragma once
#include "s3/exchange.h"

void stat_on_reply(struct exchange *exchange);
