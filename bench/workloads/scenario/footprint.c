#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "meters/meter.h"
#include "support/heap.h"
#include "support/outcome.h"
#include "workloads/scenario/footprint.h"

#define RUNS_TO_SHOW_A_LEAK 4

enum holding {
	HELD_DESCRIPTORS,
	HELD_THREADS,
	HELD_HEAP,
	HELD_MAPPINGS,
	HOLDINGS,
};

static int64_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	int64_t count = 0;

	if (!directory)
		return 0;
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static void measure(int64_t held[HOLDINGS])
{
	held[HELD_DESCRIPTORS] = count_entries("/proc/self/fd");
	held[HELD_THREADS] = count_entries("/proc/self/task");
	held[HELD_HEAP] = heap_used_bytes();
	held[HELD_MAPPINGS] = meter_mapped_bytes() - heap_mapped_bytes();
}

/* Keeps each holding's least growth, and says whether any always grew. */
static bool keeps_growing(int64_t *least, const int64_t *before,
			  int64_t least_bytes)
{
	int64_t after[HOLDINGS];
	bool does = false;

	measure(after);
	for (int i = 0; i < HOLDINGS; i++) {
		if (after[i] - before[i] < least[i])
			least[i] = after[i] - before[i];
		if (least[i] < (i < HELD_HEAP ? 1 : least_bytes))
			least[i] = 0;
		does |= least[i] > 0;
	}
	return does;
}

/* valgrind's memory would count as ours, and memcheck finds leaks itself. */
static bool is_under_valgrind(void)
{
	const char *preloads = getenv("LD_PRELOAD");

	return preloads && strstr(preloads, "/vgpreload_");
}

int footprint_check(struct control *control, int (*work)(void *context),
		    void *context, const char *what, int64_t least_bytes)
{
	static const char *const units[] = {"descriptors", "threads",
					    "bytes of heap", "mapped bytes"};
	int64_t least[] = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
	int64_t before[HOLDINGS];
	uint8_t grows[MAX_RANKS];

	if (is_under_valgrind())
		return work(context);
	for (int run = 0; run < RUNS_TO_SHOW_A_LEAK; run++) {
		measure(before);
		if (work(context))
			return -1;
		grows[control->rank] =
			keeps_growing(least, before, least_bytes);
		if (control_all_gather(control, CONTROL_WORKLOAD, grows, 1,
				       NULL))
			return -1;
		if (!memchr(grows, true, control->ranks))
			return 0;
	}
	for (int i = 0; i < HOLDINGS; i++)
		if (least[i])
			return fail_as(FAILURE_LEAK, 0,
				       "%" PRId64 " %s are not given back %s",
				       least[i], units[i], what);
	return 0;
}
