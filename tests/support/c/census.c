/*
 * Preloaded, this prints how often a process allocated, and how often its own
 * code read the clock. A provider may read it in every poll, and the number of
 * polls depends on timing.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static bool is_in_program(const void *address)
{
	Dl_info found;

	return dladdr(address, &found) &&
	       !strcmp(found.dli_fname, program_invocation_name);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
	static __typeof__(clock_gettime) *real;

	if (!real)
		real = dlsym(RTLD_NEXT, "clock_gettime");
	clock_reads += is_in_program(__builtin_return_address(0));
	return real(clock, now);
}

__attribute__((destructor)) static void report(void)
{
	fprintf(stderr, "census %lu %lu\n", allocations, clock_reads);
}
