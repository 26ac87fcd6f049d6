#include "s3/stat.h"

#include "s3/refusal.h"

static void keep_answer(const struct exchange *exchange, struct object_stat *stat) {
    const char *name = exchange->request->object->set->stat_field;
    struct span value = name ? http_field(exchange_reply_head(exchange), name) : (struct span){0};
    *stat = (struct object_stat){.size_bytes = exchange->head.content_length, .found = true};
    if (value.length && value.length < sizeof stat->field)
        memcpy(stat->field, value.start, value.length);
}

void stat_on_reply(struct exchange *exchange) {
    struct request *request = exchange->request;
    struct object_stat *stats = request->object->set->stats;
    int status = exchange->head.status;
    /* A 400 is what an object gives that needs a customer's key, or that has none. */
    if (status != 200 && !(stats && (status == 404 || status == 400))) {
        refusal_report(exchange);
        return;
    }
    if (stats && status == 200)
        keep_answer(exchange, &stats[request->object->index]);
    exchange_succeed(exchange);
}
