/* Preloaded, this prints how often a process allocated and read the clock. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");

static unsigned long allocations, clock_reads;

void *malloc(size_t size)
{
	allocations++;
	return glibc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
	allocations++;
	return glibc_calloc(count, size);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	static __typeof__(clock_gettime) *real;

	if (!real)
		real = dlsym(RTLD_NEXT, "clock_gettime");
	clock_reads++;
	return real(clock, now);
}

__attribute__((destructor)) static void report(void)
{
	fprintf(stderr, "census %lu %lu\n", allocations, clock_reads);
}
