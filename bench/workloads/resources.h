/* What this process holds, for workloads that look for leaks and growth. */
#ifndef BENCH_RESOURCES_H
#define BENCH_RESOURCES_H

#include <stdint.h>

struct usage {
	uint64_t descriptors, resident_bytes;
};

int usage_read(struct usage *usage);
/* Raises the limit on descriptors to at least this many. */
int usage_allow_descriptors(uint64_t count);

#endif
