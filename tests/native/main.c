/* Usage: schedules FIRST COUNT. Prints how they ended, or the first that breaks a rule. */
#include <inttypes.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>

#include "world.h"

static void name_schedule(void) {
    fprintf(stderr, "in schedule %" PRIu64 "\n", world.seed);
}

int main(int count, char **arguments) {
    EXPECT(count == 3);
    uint64_t first = strtoull(arguments[1], NULL, 10),
             end = first + strtoull(arguments[2], NULL, 10);
    uint64_t finished = 0, went_on = 0, failed = 0, halted = 0, operations = 0;
    __sanitizer_set_death_callback(name_schedule);
    for (uint64_t seed = first; seed < end; seed++) {
        struct run *run;
        scenario_create(seed);
        EXPECT(!run_create(&run, &world.plan));
        run_start(world.run = run);
        EXPECT(run_wait(run, 60 * NS_PER_SECOND));
        bool has_errors = audit_run(run);
        if (run_halted(run))
            ++*(has_errors ? &failed : &halted);
        else
            ++*(has_errors ? &went_on : &finished);
        world.run = NULL;
        EXPECT(run_destroy(run));
        audit_remains();
        operations += world.operations;
        scenario_destroy();
    }
    printf("{\"finished\": %" PRIu64 ", \"went_on\": %" PRIu64 ", \"failed\": %" PRIu64
           ", \"halted\": %" PRIu64 ", \"operations\": %" PRIu64 "}\n",
           finished, went_on, failed, halted, operations);
    return 0;
}
