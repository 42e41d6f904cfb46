#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "meters/meter.h"
#include "support/outcome.h"
#include "workloads/resources.h"

int resources_read(struct resources *used)
{
	char statm[128], *resident;
	DIR *descriptors;

	/* Give freed memory back first, so that it is not counted. */
	heap_trim();
	if (!meter_read_file("/proc/self/statm", statm, sizeof(statm)) ||
	    !(resident = strchr(statm, ' ')) ||
	    !(descriptors = opendir("/proc/self/fd")))
		return fail(-errno, "cannot read /proc/self");
	used->resident_bytes =
		strtoll(resident, NULL, 10) * sysconf(_SC_PAGESIZE) -
		heap_kept_bytes();
	for (used->descriptors = 0; readdir(descriptors);)
		used->descriptors++;
	closedir(descriptors);
	return 0;
}

int resources_allow_descriptors(uint64_t count)
{
	struct rlimit limit = {0};

	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_max < count)
		return unsupported(0,
				   "this needs %" PRIu64
				   " descriptors; raise `ulimit -Hn`",
				   count);
	limit.rlim_cur = max_u64(limit.rlim_cur, count);
	return setrlimit(RLIMIT_NOFILE, &limit) ? fail(-errno, "setrlimit") : 0;
}

int resources_check_memory(uint64_t bytes)
{
	uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) *
			     (uint64_t)sysconf(_SC_PAGESIZE);

	if (bytes <= installed / 4)
		return 0;
	return unsupported(0,
			   "this needs about %" PRIu64
			   " MiB, over a quarter of the node's memory",
			   bytes >> 20);
}
