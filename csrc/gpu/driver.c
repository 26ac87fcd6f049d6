#include "gpu/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static struct cuda table;
static bool complete;

static void load(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    complete = library;
#define X(name, ...)                                                                               \
    complete = complete && (table.name = (__typeof__(table.name))dlsym(library, #name));
    CUDA_FUNCTIONS(X)
#undef X
}

const struct cuda *cuda_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return complete ? &table : NULL;
}
