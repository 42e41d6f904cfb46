/*
 * CPU time and context switches of all threads. The total is exact. Most
 * kernels split it into user and system time by sampling at each tick.
 */
#include <sys/resource.h>

#include "meters/meter.h"

struct cpu_state {
	struct rusage usage[2];
	uint64_t total_ns[2];
};

static void sample(struct cpu_state *s, int edge)
{
	struct timespec total;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &total);
	s->total_ns[edge] =
		(uint64_t)total.tv_sec * NS_PER_S + (uint64_t)total.tv_nsec;
	getrusage(RUSAGE_SELF, &s->usage[edge]);
}

static void cpu_start(struct meter *m)
{
	sample(m->state, 0);
}

static void cpu_stop(struct meter *m)
{
	sample(m->state, 1);
}

static uint64_t ns_of(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_S +
	       (uint64_t)time.tv_usec * NS_PER_US;
}

static void cpu_write(const struct meter *m, struct json *j)
{
	const struct cpu_state *s = m->state;
	const struct rusage *before = &s->usage[0], *after = &s->usage[1];

	json_open_object(j, "counts");
	json_u64(j, "total_ns", s->total_ns[1] - s->total_ns[0]);
	json_u64(j, "user_ns",
		 ns_of(after->ru_utime) - ns_of(before->ru_utime));
	json_u64(j, "system_ns",
		 ns_of(after->ru_stime) - ns_of(before->ru_stime));
	json_u64(j, "voluntary_switches",
		 (uint64_t)(after->ru_nvcsw - before->ru_nvcsw));
	json_u64(j, "involuntary_switches",
		 (uint64_t)(after->ru_nivcsw - before->ru_nivcsw));
	json_u64(j, "page_faults",
		 (uint64_t)(after->ru_minflt - before->ru_minflt));
	json_close_object(j);
}

const struct meter_ops meter_cpu = {
	.name = "cpu",
	.state_size = sizeof(struct cpu_state),
	.layer = METER_INNER,
	.start = cpu_start,
	.stop = cpu_stop,
	.write = cpu_write,
};
