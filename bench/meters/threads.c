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

struct threads_state {
	struct snapshot before, after;
	/* Its times are sums over all turns, and its CPU is the first. */
	struct snapshot spent;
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

static void sample(struct meter *m, struct snapshot *s)
{
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;

	if (!tasks) {
		meter_unavailable(m, "/proc/self/task cannot be read");
		return;
	}
	s->count = 0;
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
	struct threads_state *s = m->state;

	sample(m, &s->before);
	if (!s->spent.count)
		s->spent.cpu = s->before.cpu;
}

/* Adds a thread that is new, with no time. Gives NULL if there is no room. */
static struct thread_times *times_of(struct snapshot *s, long id)
{
	for (unsigned i = 0; i < s->count; i++)
		if (s->threads[i].id == id)
			return &s->threads[i];
	if (s->count == MAX_THREADS)
		return NULL;
	s->threads[s->count] = (struct thread_times){.id = id};
	return &s->threads[s->count++];
}

static void threads_stop(struct meter *m)
{
	struct threads_state *s = m->state;

	sample(m, &s->after);
	s->spent.at_ns += s->after.at_ns - s->before.at_ns;
	for (unsigned i = 0; i < s->after.count; i++) {
		const struct thread_times *now = &s->after.threads[i];
		const struct thread_times *then = times_of(&s->before, now->id);
		struct thread_times *sum = times_of(&s->spent, now->id);

		if (!then || !sum)
			continue;
		sum->running_ns += excess(now->running_ns, then->running_ns);
		sum->queued_ns += excess(now->queued_ns, then->queued_ns);
	}
}

/* A busy thread wanted a core for more than a third of the window. */
static void write_demand(const struct snapshot *spent, struct json *j)
{
	uint64_t busy = 0, queued_ns = 0;

	for (unsigned i = 0; i < spent->count; i++) {
		const struct thread_times *used = &spent->threads[i];

		busy += 3 * (used->running_ns + used->queued_ns) > spent->at_ns;
		queued_ns += used->queued_ns;
	}
	json_u64(j, "busy_threads", busy);
	json_u64(j, "queued_ns", queued_ns);
}

static void threads_write(const struct meter *m, struct json *j)
{
	const struct threads_state *s = m->state;
	cpu_set_t allowed;

	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof(allowed), &allowed);
	json_open_object(j, "counts");
	json_u64(j, "threads", s->after.count);
	json_u64(j, "cores", (uint64_t)CPU_COUNT(&allowed));
	json_u64(j, "first_cpu", (uint64_t)s->spent.cpu);
	json_u64(j, "last_cpu", (uint64_t)s->after.cpu);
	if (s->after.has_times) {
		write_demand(&s->spent, j);
	} else {
		json_null(j, "busy_threads");
		json_null(j, "queued_ns");
	}
	json_close_object(j);
	if (!s->after.has_times)
		json_string(j, "reason", "this kernel keeps no schedstat");
}

const struct meter_ops meter_threads = {
	.name = "threads",
	.state_size = sizeof(struct threads_state),
	.layer = METER_OUTER,
	.adds_up = true,
	.start = threads_start,
	.stop = threads_stop,
	.write = threads_write,
};
