/*
 * Keeping freed memory for the next trial of a sweep. Most of the time that rxm
 * takes to open an endpoint goes to the faults of fresh pages.
 */
#ifndef BENCH_HEAP_H
#define BENCH_HEAP_H

#include <stdint.h>

/* Has malloc keep what is freed, up to a share of the node's memory. */
void heap_keep_freed_memory(void);
/* Gives freed memory back to the kernel, unless it is being kept. */
void heap_trim(void);
/* Says how much malloc has from the kernel, and has not handed out. */
int64_t heap_free_bytes(void);
/* Says how much is being kept. A leak would fill that, and take no new page. */
int64_t heap_kept_bytes(void);

static inline uint64_t growth(int64_t before, int64_t after)
{
	return after > before ? (uint64_t)(after - before) : 0;
}
/* These give what is allocated now, and what malloc has from the kernel. */
int64_t heap_used_bytes(void);
int64_t heap_mapped_bytes(void);

#endif
