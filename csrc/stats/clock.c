#include "stats/clock.h"

#include <inttypes.h>
#include <stdio.h>

uint64_t thread_busy_ns(void) {
    uint64_t queued_ns = 0;
    FILE *file = fopen("/proc/thread-self/schedstat", "re");
    if (file) {
        if (fscanf(file, "%*s %" SCNu64, &queued_ns) != 1)
            queued_ns = 0;
        fclose(file);
    }
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) + queued_ns;
}
