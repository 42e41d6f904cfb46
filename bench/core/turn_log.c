#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/turn_log.h"

void turn_log_open(struct turn_log *log)
{
	log->schedstat_fd = open("/proc/self/schedstat", O_RDONLY | O_CLOEXEC);
}

void turn_log_close(struct turn_log *log)
{
	if (log->schedstat_fd >= 0)
		close(log->schedstat_fd);
}

/* With no schedstat, no time is set aside as other load. */
static uint64_t read_queued_ns(const struct turn_log *log)
{
	char line[96] = "";

	if (pread(log->schedstat_fd, line, sizeof(line) - 1, 0) <= 0)
		return 0;
	return strtoull(line + strcspn(line, " "), NULL, 10);
}

static struct turn_clocks clocks_with(const struct turn_log *log,
				      uint64_t cpu_ns, uint64_t own_ns)
{
	return (struct turn_clocks){now_ns(), cpu_ns, excess(cpu_ns, own_ns),
				    read_queued_ns(log)};
}

/*
 * The thread's clock is read first here, and last in since_begin(). A delay
 * between the two clocks then never counts as the work of other threads.
 */
void turn_log_begin(struct turn_log *log)
{
	uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	log->began = clocks_with(log, cpu_ns, own_ns);
}

static struct turn_clocks since_begin(const struct turn_log *log)
{
	uint64_t cpu_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct turn_clocks now = clocks_with(log, cpu_ns, own_ns);

	return (struct turn_clocks){
		now.wall_ns - log->began.wall_ns,
		now.cpu_ns - log->began.cpu_ns,
		excess(now.helpers_ns, log->began.helpers_ns),
		excess(now.queued_ns, log->began.queued_ns),
	};
}

void turn_log_end_turn(struct turn_log *log, const struct session *s)
{
	struct turn_clocks spent = since_begin(log);

	log->turns[log->count++] = (struct turn){
		.ns = s->window.end_ns - s->window.start_ns,
		.cpu_ns = spent.cpu_ns,
		.p50_ps =
			(uint64_t)(1e3 * histogram_quantile(&s->latency, 0.5)),
		/* Queueing behind the library's threads is its own doing. */
		.displaced_ns = excess(spent.queued_ns, spent.helpers_ns),
	};
	log->too_short += s->needs_longer_phase;
}

void turn_log_end_wait(struct turn_log *log)
{
	struct turn_clocks spent = since_begin(log);

	log->waited_ns += spent.wall_ns;
	log->helpers_waiting_ns += spent.helpers_ns;
}

static void write_each(const struct turn_log *log, struct json *j)
{
	json_open_array(j, "each");
	for (const struct turn *t = log->turns; t < log->turns + log->count;
	     t++) {
		json_open_array(j, NULL);
		json_u64(j, NULL, t->messages);
		json_u64(j, NULL, t->ns);
		json_u64(j, NULL, t->cpu_ns);
		json_u64(j, NULL, t->p50_ps);
		json_close_array(j);
	}
	json_close_array(j);
}

/* A rank that sleeps queues a little at each wake-up, which is not load. */
static uint64_t unusual_displacement_ns(const struct turn_log *log)
{
	uint64_t least = UINT64_MAX, sum = 0;

	for (unsigned i = 0; i < log->count; i++) {
		sum += log->turns[i].displaced_ns;
		least = min_u64(least, log->turns[i].displaced_ns);
	}
	return sum - least * log->count;
}

void turn_log_write(const struct turn_log *log, struct json *j)
{
	if (!log->count)
		return;
	json_open_object(j, "turns");
	json_u64(j, "count", log->count);
	json_u64(j, "too_short", log->too_short);
	write_each(log, j);
	json_u64(j, "displaced_ns", unusual_displacement_ns(log));
	json_u64(j, "waited_ns", log->waited_ns);
	json_u64(j, "helpers_waiting_ns", log->helpers_waiting_ns);
	json_close_object(j);
}
