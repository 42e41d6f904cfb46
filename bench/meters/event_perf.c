#include <errno.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "meters/event.h"

static int open_counter(const struct event *e)
{
	struct perf_event_attr attr = {
		.type = (uint32_t)e->type,
		.size = sizeof(attr),
		.config = e->config[0],
		.config1 = e->config[1],
		.config2 = e->config[2],
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
			       PERF_FORMAT_TOTAL_TIME_RUNNING,
		.disabled = 1,
		.inherit = e->cpu < 0,
		.exclude_kernel = e->user_only,
	};

	return (int)syscall(SYS_perf_event_open, &attr, e->cpu < 0 ? 0 : -1,
			    e->cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool was_denied(void)
{
	return errno == EACCES || errno == EPERM;
}

/* Software events and tracepoints can stay at zero in user mode alone. */
static bool means_something_in_user_mode(const struct event *e)
{
	return e->cpu < 0 && e->type != PERF_TYPE_SOFTWARE &&
	       e->type != PERF_TYPE_TRACEPOINT;
}

void perf_event_try(struct event *e)
{
	e->fd = open_counter(e);
	if (e->fd < 0 && was_denied() && means_something_in_user_mode(e)) {
		e->user_only = true;
		e->fd = open_counter(e);
	}
	if (e->fd >= 0)
		e->method = "perf";
	else if (was_denied())
		snprintf(e->reason, sizeof(e->reason),
			 "no permission to count it; set "
			 "kernel.perf_event_paranoid to %d, or grant "
			 "CAP_PERFMON",
			 e->cpu < 0);
	else
		snprintf(e->reason, sizeof(e->reason),
			 "the kernel cannot count it (%s); use a machine with "
			 "that PMU, which most VMs lack",
			 strerror(errno));
}

void perf_event_set_enabled(const struct event *e, bool is_enabled)
{
	ioctl(e->fd,
	      is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

bool perf_event_read(const struct event *e, struct event_count *total)
{
	return read(e->fd, total, sizeof(*total)) == sizeof(*total);
}
