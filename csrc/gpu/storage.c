#include "gpu/storage.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static struct cufile table;
static bool complete;

static void load(void) {
    void *library = dlopen("libcufile.so.0", RTLD_NOW | RTLD_NOLOAD);
    complete = library;
#define X(result, name, ...)                                                                       \
    complete = complete && (table.name = (__typeof__(table.name))dlsym(library, #name));
    CUFILE_FUNCTIONS(X)
#undef X
}

const struct cufile *cufile_library(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return complete ? &table : NULL;
}
