/* The protocol of the target `null:`. It has no storage, so only the memory path takes time. */
#pragma once
#include "core/request.h"

extern const struct protocol null_protocol;
