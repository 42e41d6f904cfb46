/* Where this rank ran, and whether its threads had to queue for a core. */
#include <dirent.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "meters/meter.h"

/* There is room for contend's 256 threads, and for a provider's own. */
#define MAX_THREADS 512

struct thread_times {
	long id;
	uint64_t running_ns, queued_ns;
};

struct snapshot {
	uint64_t at_ns;
	int cpu;
	unsigned count;
	bool has_times;
	struct thread_times threads[MAX_THREADS];
};

static bool read_times(struct thread_times *thread)
{
	char path[64], line[128], *rest;

	snprintf(path, sizeof(path), "/proc/self/task/%ld/schedstat",
		 thread->id);
	if (!meter_read_file(path, line, sizeof(line)))
		return false;
	thread->running_ns = strtoull(line, &rest, 10);
	thread->queued_ns = strtoull(rest, NULL, 10);
	return true;
}

static void sample(struct meter *m, int edge)
{
	struct snapshot *s = (struct snapshot *)m->state + edge;
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;

	if (!tasks) {
		meter_unavailable(m, "/proc/self/task cannot be read");
		return;
	}
	while (s->count < MAX_THREADS && (task = readdir(tasks))) {
		struct thread_times *thread = &s->threads[s->count];

		thread->id = strtol(task->d_name, NULL, 10);
		if (!thread->id)
			continue;
		s->has_times |= read_times(thread);
		s->count++;
	}
	closedir(tasks);
	s->cpu = sched_getcpu();
	s->at_ns = now_ns();
}

static void threads_start(struct meter *m)
{
	sample(m, 0);
}

static void threads_stop(struct meter *m)
{
	sample(m, 1);
}

static struct thread_times since(const struct snapshot *before,
				 struct thread_times now)
{
	for (unsigned i = 0; i < before->count; i++) {
		if (before->threads[i].id != now.id)
			continue;
		now.running_ns -=
			min_u64(now.running_ns, before->threads[i].running_ns);
		now.queued_ns -=
			min_u64(now.queued_ns, before->threads[i].queued_ns);
	}
	return now;
}

/* A busy thread wanted a core for more than a third of the window. */
static void write_demand(const struct snapshot *before,
			 const struct snapshot *after, struct json *j)
{
	uint64_t busy = 0, queued_ns = 0;

	if (!after->has_times) {
		json_null(j, "busy_threads");
		json_null(j, "queued_ns");
		return;
	}
	for (unsigned i = 0; i < after->count; i++) {
		struct thread_times used = since(before, after->threads[i]);

		busy += 3 * (used.running_ns + used.queued_ns) >
			after->at_ns - before->at_ns;
		queued_ns += used.queued_ns;
	}
	json_u64(j, "busy_threads", busy);
	json_u64(j, "queued_ns", queued_ns);
}

static void threads_write(const struct meter *m, struct json *j)
{
	const struct snapshot *before = m->state, *after = before + 1;
	cpu_set_t allowed;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	json_open_object(j, "counts");
	json_u64(j, "threads", after->count);
	json_u64(j, "cores", (uint64_t)CPU_COUNT(&allowed));
	json_u64(j, "first_cpu", (uint64_t)before->cpu);
	json_u64(j, "last_cpu", (uint64_t)after->cpu);
	write_demand(before, after, j);
	json_close_object(j);
	if (!after->has_times)
		json_string(j, "reason", "this kernel keeps no schedstat");
}

const struct meter_ops meter_threads = {
	.name = "threads",
	.state_size = 2 * sizeof(struct snapshot),
	.layer = METER_OUTER,
	.start = threads_start,
	.stop = threads_stop,
	.write = threads_write,
};
