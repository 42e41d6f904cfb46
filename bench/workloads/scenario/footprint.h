/* What a process holds, and whether repeated work adds to it. */
#ifndef BENCH_SCENARIO_FOOTPRINT_H
#define BENCH_SCENARIO_FOOTPRINT_H

#include "core/control.h"

/*
 * Runs `work` on all ranks, and again as long as any rank then holds more than
 * before. Caches fill once, so only what grows every time is a leak. `what`
 * completes "are not given back ...", and `least_bytes` is the smallest leak.
 */
int footprint_check(struct control *control, int (*work)(void *context),
		    void *context, const char *what, int64_t least_bytes);

#endif
