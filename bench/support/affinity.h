/* Pinning to a list of CPUs such as "2,4-5". */
#ifndef BENCH_AFFINITY_H
#define BENCH_AFFINITY_H

#include <sched.h>
#include <stdbool.h>

bool affinity_parse(const char *list, cpu_set_t *cpus);
/* Threads started afterwards, the provider's too, inherit the set. */
int affinity_pin(const char *list);

#endif
