/* --watch: the machine's meters alone, around a program that is not ours. */
#ifndef BENCH_WATCH_H
#define BENCH_WATCH_H

#include "core/options.h"

/* Says `measuring`, meters until its input ends, and then prints a record. */
void watch_run(const struct options *o);

#endif
