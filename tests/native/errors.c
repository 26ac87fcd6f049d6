/* Faults that a run may go on through, and the audit of what the engine makes of them. */
#include "world.h"

void errors_draw(void) {
    struct plan *plan = &world.plan;
    struct lasting_faults *lasting = &world.lasting;
    plan->outwaits_throttling = one_in(2);
    if (!one_in(2))
        return;
    /* A passing fault could swallow the news of a lasting one, so counts would not be exact. */
    world.transient_faults_left = world.until_fatal_fault = 0;
    world.objects_change = world.may_fail = false;
    if (one_in(4)) {
        plan->outwaits_throttling = world.is_prompt = true;
        plan->retries = 0;
        world.storm.length_ns = one_in(3) ? UINT32_MAX : TIMEOUT_NS * 3 / 4;
        return;
    }
    lasting->left = 1 + (unsigned)below(ONE_OF(3, 40));
    lasting->odds = (unsigned)ONE_OF(2, 5, 20);
    lasting->of_closes = world.workload != COPY && one_in(3);
    plan->max_errors = one_in(4) ? 1 + below(6) : UINT64_MAX;
    plan->skips_unreadable = true;
    plan->repeats_failures =
        world.workload == COPY || plan->kv_cache || (world.workload != TRAINING && one_in(3));
    if (plan->repeats_failures) { /* so few that no request fails for a whole timeout */
        lasting->left = MIN(lasting->left, 3);
        lasting->of_closes = false;
        world.is_prompt = true;
    }
}

static bool strikes(void) {
    struct lasting_faults *lasting = &world.lasting;
    bool now = lasting->left && one_in(lasting->odds);
    lasting->left -= now;
    return now;
}

bool lasting_fault_strikes(struct item *item, enum failure_cause cause, bool opens) {
    struct lasting_faults *lasting = &world.lasting;
    const struct object_set *set = item->store->set;
    if (!strikes())
        return false;
    uint64_t fewest = 1, most = 1;
    if (world.workload == COPY && !set->source) {
        fewest = most = !item->unreadable;
        lasting->unreadable += most;
        item->unreadable = true;
    } else if (opens && set->direction == PLAN_WRITE && !world.plan.repeats_failures) {
        most = item_parts(item); /* all its requests fail, unless the time runs out first */
        fewest = world.plan.duration_ns ? 1 : most;
    }
    lasting->fewest[cause] += fewest;
    lasting->most[cause] += most;
    return true;
}

/* This and a late answer: a request that has failed already is no second error, and one that has
 * not loses bytes that did move. */
bool closing_fault_strikes(enum failure_cause cause) {
    if (!world.lasting.of_closes || !strikes())
        return false;
    world.lasting.most[cause]++;
    world.lasting.closes++;
    return true;
}

bool storm_strikes(void) {
    struct storm *storm = &world.storm;
    if (!storm->length_ns || (!storm->refusals && !one_in(4)))
        return false;
    if (!storm->refusals)
        storm->start_ns = world.now_ns;
    bool now = world.now_ns < storm->start_ns + storm->length_ns;
    storm->refusals += now;
    world.must_fail |= storm->length_ns > TIMEOUT_NS;
    return now;
}

static void audit_storm(const struct run *run, const struct counters *counters, bool finished) {
    uint64_t retries = 0, lasted_ns = world.now_ns - world.storm.start_ns;
    for (unsigned i = 0; i < world.plan.set_count; i++)
        retries += run_target_totals(run, i).retries;
    if (finished)
        EXPECT(counters->throttled == world.storm.refusals && retries == world.storm.refusals);
    else if (!world.halted && counters->failures->throttled)
        EXPECT(lasted_ns >= TIMEOUT_NS && lasted_ns < 2 * TIMEOUT_NS);
}

void errors_audit(const struct run *run, const struct counters *counters, bool finished) {
    const struct lasting_faults *lasting = &world.lasting;
    uint64_t by_cause[LENGTH(lasting->most)] = {0}, of_kinds = 0, on_timeline = 0;
    for (const struct error_count *each = counters->by_kind;
         each < counters->by_kind + counters->kind_count; each++) {
        by_cause[each->kind.cause] += each->count;
        of_kinds += each->count;
    }
    for (unsigned i = 0; i < counters->timeline.used; i++)
        on_timeline += counters->timeline.points[i].errors;
    EXPECT(of_kinds == counters->errors && on_timeline == counters->errors);
    uint64_t charged = counters->errors - counters->skipped;
    EXPECT(run_progress(run).errors == charged && (!finished || charged <= world.plan.max_errors));
    if (world.storm.length_ns)
        audit_storm(run, counters, finished);
    if (!finished || !world.plan.max_errors)
        return;
    for (size_t cause = 0; cause < LENGTH(by_cause); cause++)
        EXPECT(lasting->fewest[cause] <= by_cause[cause] &&
               by_cause[cause] <= lasting->most[cause]);
    EXPECT(counters->skipped == lasting->unreadable);
    if (world.plan.duration_ns || world.plan.training || world.workload == COPY ||
        world.sets->direction == PLAN_LIST || world.workload == DELETING_MIX)
        return;
    uint64_t planned = 0, ended = counters->latency.count;
    for (const struct store *store = world.stores; store < world.stores + world.plan.set_count;
         store++)
        for (uint64_t transfer = 0; transfer < store->set->transfers; transfer++)
            planned += item_parts(&store->items[transfer % store->set->count]);
    ended += world.plan.repeats_failures ? 0 : counters->errors;
    EXPECT(planned <= ended && ended <= planned + lasting->closes);
}
