#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "meters/meter.h"
#include "meters/tracepoints.h"

#define SYSCALL_NAME(name) #name,
const char *const syscall_names[SYSCALL_KINDS] = {
	NAMED_SYSCALLS(SYSCALL_NAME) "other"};

static long tracepoint_id(enum named_syscall index)
{
	static const char *const roots[] = {"/sys/kernel/tracing",
					    "/sys/kernel/debug/tracing"};
	char path[256], id[32];

	for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
		if (index == SYSCALL_OTHER)
			snprintf(path, sizeof(path),
				 "%s/events/raw_syscalls/sys_enter/id",
				 roots[i]);
		else
			snprintf(path, sizeof(path),
				 "%s/events/syscalls/sys_enter_%s/id", roots[i],
				 syscall_names[index]);
		if (meter_read_file(path, id, sizeof(id)))
			return strtol(id, NULL, 10);
	}
	return -1;
}

/*
 * Named tracepoints count with exclude_kernel, which needs the least privilege.
 * The tracepoint for all calls would stay at zero that way, so it asks for
 * more.
 */
static int open_counter(enum named_syscall index, int leader)
{
	long id = tracepoint_id(index);
	struct perf_event_attr attr = {
		.type = PERF_TYPE_TRACEPOINT,
		.size = sizeof(attr),
		.config = (uint64_t)id,
		.disabled = leader < 0,
		.inherit = 1,
		.exclude_kernel = index != SYSCALL_OTHER,
	};

	if (id < 0)
		return -1;
	return (int)syscall(SYS_perf_event_open, &attr, 0, -1, leader,
			    PERF_FLAG_FD_CLOEXEC);
}

static bool counts_a_known_call(struct tracepoints *t)
{
	uint64_t counts[SYSCALL_KINDS];

	tracepoints_start(t);
	syscall(SYS_getppid);
	tracepoints_stop(t, counts);
	return counts[SYSCALL_getppid] >= 1;
}

const char *tracepoints_open(struct tracepoints *t)
{
	if (tracepoint_id(SYSCALL_getppid) < 0)
		return "tracefs is not mounted, or not readable by this user";
	t->leader = open_counter(SYSCALL_getppid, -1);
	if (t->leader < 0)
		return "kernel.perf_event_paranoid forbids perf events";
	for (int i = 0; i < SYSCALL_KINDS; i++)
		t->fds[i] = i == SYSCALL_getppid
				    ? t->leader
				    : open_counter((enum named_syscall)i,
						   t->leader);
	if (counts_a_known_call(t))
		return NULL;
	tracepoints_close(t);
	return "the tracepoints open but count nothing";
}

void tracepoints_start(struct tracepoints *t)
{
	ioctl(t->leader, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
	ioctl(t->leader, PERF_EVENT_IOC_ENABLE, 0);
}

void tracepoints_stop(struct tracepoints *t, uint64_t counts[SYSCALL_KINDS])
{
	uint64_t named = 0;

	ioctl(t->leader, PERF_EVENT_IOC_DISABLE, 0);
	for (int i = 0; i < SYSCALL_KINDS; i++) {
		if (t->fds[i] < 0 ||
		    read(t->fds[i], &counts[i], sizeof(counts[i])) < 0)
			counts[i] = 0;
		named += i == SYSCALL_OTHER ? 0 : counts[i];
	}
	counts[SYSCALL_OTHER] -= min_u64(named, counts[SYSCALL_OTHER]);
	/* The call that stopped the counters was ours. */
	counts[SYSCALL_ioctl] -= counts[SYSCALL_ioctl] > 0;
}

bool tracepoints_see_all(const struct tracepoints *t)
{
	return t->fds[SYSCALL_OTHER] >= 0;
}

void tracepoints_close(struct tracepoints *t)
{
	for (int i = 0; i < SYSCALL_KINDS; i++)
		if (t->fds[i] >= 0)
			close(t->fds[i]);
}
