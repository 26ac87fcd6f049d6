/* Usage: stat_loop FOLDER OBJECTS FOLDERS SECONDS. The floor for `iobench metadata --ops stat`:
 * statx on each of a dataset's files in turn. Prints the calls, seconds and CPU seconds. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    if (count != 5)
        return 2;
    int fd = open(arguments[1], O_RDONLY | O_DIRECTORY);
    int objects = atoi(arguments[2]), folders = atoi(arguments[3]);
    char(*names)[32] = calloc((size_t)objects, sizeof *names);
    for (int i = 0; i < objects; i++)
        sprintf(names[i], "%02x/%010d", i % folders, i);
    double start = seconds_on(CLOCK_MONOTONIC), cpu_before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    long calls = 0;
    for (; seconds_on(CLOCK_MONOTONIC) < start + atof(arguments[4]); calls += objects)
        for (int i = 0; i < objects; i++) {
            struct statx facts;
            if (statx(fd, names[i], AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &facts)) {
                perror(names[i]);
                return 1;
            }
        }
    printf("%ld %f %f\n", calls, seconds_on(CLOCK_MONOTONIC) - start,
           seconds_on(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
    return 0;
}
