#include <limits.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/heap.h"
#include "support/util.h"

/* Two versions with eight ranks each then keep at most half of the memory. */
#define PARTS_OF_MEMORY 32
#define LARGEST_CACHED_CHUNK 1032

#if __GLIBC__ == 2 && __GLIBC_MINOR__ < 33
#define mallinfo2 mallinfo
#endif

static bool is_keeping;

void heap_keep_freed_memory(void)
{
	const int64_t installed =
		sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

	is_keeping = true;
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, INT_MAX);
	if (heap_kept_bytes() > installed / PARTS_OF_MEMORY)
		malloc_trim(0);
}

void heap_trim(void)
{
	if (!is_keeping)
		malloc_trim(0);
}

int64_t heap_free_bytes(void)
{
	return (int64_t)mallinfo2().fordblks;
}

int64_t heap_kept_bytes(void)
{
	return is_keeping ? heap_free_bytes() : 0;
}

/* malloc counts what its thread cache holds as used, so we keep that full. */
static void fill_thread_cache(void)
{
	void *volatile chunks[16];

	for (size_t size = 24; size <= LARGEST_CACHED_CHUNK; size += 16) {
		for (size_t i = 0; i < ARRAY_SIZE(chunks); i++)
			chunks[i] = malloc(size);
		for (size_t i = 0; i < ARRAY_SIZE(chunks); i++)
			free(chunks[i]);
	}
}

int64_t heap_used_bytes(void)
{
	struct mallinfo2 heap;

	fill_thread_cache();
	heap = mallinfo2();
	return (int64_t)(heap.uordblks + heap.hblkhd);
}

int64_t heap_mapped_bytes(void)
{
	const struct mallinfo2 heap = mallinfo2();

	return (int64_t)(heap.arena + heap.hblkhd);
}
