/* What this process holds, for workloads that look for leaks and growth. */
#ifndef BENCH_RESOURCES_H
#define BENCH_RESOURCES_H

#include <stdint.h>

#include "support/heap.h"

struct resources {
	uint64_t descriptors;
	int64_t resident_bytes; /* only its changes have a meaning */
};

int resources_read(struct resources *used);
/* Raises the limit on descriptors to at least this many. */
int resources_allow_descriptors(uint64_t count);
/* Refuses to take more than a quarter of the node's memory. */
int resources_check_memory(uint64_t bytes);

#endif
