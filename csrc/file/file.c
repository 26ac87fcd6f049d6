#include "file/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>

#include "file/call.h"

static void files_destroy(struct worker *worker) {
    struct files *files = worker->protocol_states[PROTOCOL_FILE];
    free(files->calls);
    free(files->open);
    free(files);
}

static int files_create(struct worker *worker) {
    struct files *files = worker->protocol_states[PROTOCOL_FILE] = calloc(1, sizeof *files);
    if (!files || !(files->calls = calloc(worker_all_requests(worker), sizeof *files->calls)) ||
        !(files->open = calloc(worker_all_objects(worker), sizeof *files->open)))
        return -ENOMEM;
    if (plan_copies(worker->plan) && getentropy(&files->partial_token, sizeof files->partial_token))
        return -errno;
    files->keep_atime = O_NOATIME;
    for (unsigned i = 0; i < worker_all_requests(worker); i++)
        files->calls[i].request = &worker->requests[i];
    for (unsigned i = 0; i < worker_all_objects(worker); i++)
        files->open[i].file = (struct io_file){.fd = -1, .table_index = i};
    return 0;
}

const struct protocol file_protocol = {
    .kind = PROTOCOL_FILE,
    .create = files_create,
    .open = file_open,
    .transfer = file_transfer,
    .close = file_close,
    .destroy = files_destroy,
};
