/* A stand-in for an application's own computation. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <stdint.h>

/* Runs the same instructions each time: about a microsecond's worth. */
static inline void work_unit(void)
{
	uint64_t x = 1;

	for (int i = 0; i < 1000; i++) {
		x = x * 3 + 1;
		__asm__ volatile("" : "+r"(x));
	}
}

#endif
