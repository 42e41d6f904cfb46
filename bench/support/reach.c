#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/outcome.h"
#include "support/reach.h"
#include "support/util.h"

#define MAX_POINTS (1 << 16)
/* A hit must not be printed into the middle of a half-written record. */
#define STDOUT_BYTES (1 << 18)

/* x86 reports the address after a breakpoint, and Arm the breakpoint's own. */
#if defined(__x86_64__)
static const uint8_t breakpoint[] = {0xcc};
#define NEXT_INSTRUCTION(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define BYTES_PASSED 1
#elif defined(__aarch64__)
static const uint8_t breakpoint[] = {0x00, 0x00, 0x20, 0xd4};
#define NEXT_INSTRUCTION(context) ((context)->uc_mcontext.pc)
#define BYTES_PASSED 0
#endif

#ifdef BYTES_PASSED

struct point {
	char *address;
	unsigned number;
	uint8_t original[sizeof(breakpoint)];
};

static struct point *points;
static unsigned point_count;
static const char *volatile part = "other";

static int by_address(const void *a, const void *b)
{
	const struct point *left = a, *right = b;

	return (left->address > right->address) -
	       (left->address < right->address);
}

static void write_code(char *address, const uint8_t *code)
{
	memcpy(address, code, sizeof(breakpoint));
	__builtin___clear_cache(address, address + sizeof(breakpoint));
}

static void on_trap(int number, siginfo_t *info, void *interrupted)
{
	ucontext_t *context = interrupted;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct point key = {.address = (char *)NEXT_INSTRUCTION(context)};
	const struct point *point;
	const int saved_errno = errno;
	char line[64];
	int length;

	(void)info;
	key.address -= BYTES_PASSED;
	point = bsearch(&key, points, point_count, sizeof(key), by_address);
	if (!point) {
		signal(number, SIG_DFL);
		raise(number);
		return;
	}
	write_code(point->address, point->original);
	NEXT_INSTRUCTION(context) -= BYTES_PASSED;
	length = snprintf(line, sizeof(line), "\nreached %s %u\n", part,
			  point->number);
	if (write(STDOUT_FILENO, line, (size_t)length) < 0)
		_exit(OUTCOME_FAILED);
	errno = saved_errno;
}

static int add_point(char *address)
{
	const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
	char *page = address - (uintptr_t)address % page_size;
	static const char *last_page;
	struct point *point = &points[point_count];

	if (point_count == MAX_POINTS)
		return bad_usage("--reach takes %d points", MAX_POINTS);
	if (page != last_page &&
	    mprotect(page, page_size, PROT_READ | PROT_WRITE | PROT_EXEC))
		return fail(-errno, "cannot set a breakpoint in the library");
	last_page = page;
	point->address = address;
	point->number = point_count++;
	memcpy(point->original, address, sizeof(breakpoint));
	return 0;
}

/* A provider's plug-in is loaded here, before libfabric would load it. */
static int add_library(const char *item)
{
	const char *path = strchr(item, '@');
	void *library = path ? dlopen(path + 1, RTLD_LAZY) : NULL;
	struct link_map *map;

	if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map))
		return bad_usage("--reach takes OFFSET,...@LIBRARY");
	for (char *end; item < path; item = end + 1) {
		uintptr_t address = map->l_addr + strtoul(item, &end, 16);

		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		if (add_point((char *)address))
			return -1;
	}
	return 0;
}

int reach_watch(const struct text_list *libraries)
{
	const struct sigaction action = {.sa_sigaction = on_trap,
					 .sa_flags = SA_SIGINFO};
	static char output[STDOUT_BYTES];

	if (!libraries->count)
		return 0;
	points = calloc(MAX_POINTS, sizeof(*points));
	if (!points)
		return fail(-ENOMEM, "the breakpoints");
	for (unsigned i = 0; i < libraries->count; i++)
		if (add_library(libraries->items[i]))
			return -1;
	qsort(points, point_count, sizeof(*points), by_address);
	setvbuf(stdout, output, _IOFBF, sizeof(output));
	sigaction(SIGTRAP, &action, NULL);
	reach_begin_part(false);
	return 0;
}

void reach_begin_part(bool is_traffic)
{
	part = is_traffic ? "traffic" : "other";
	for (unsigned i = 0; i < point_count; i++)
		write_code(points[i].address, breakpoint);
}

#else

int reach_watch(const struct text_list *libraries)
{
	return libraries->count ? bad_usage("--reach needs x86-64 or Arm") : 0;
}

void reach_begin_part(bool is_traffic)
{
	(void)is_traffic;
}

#endif
