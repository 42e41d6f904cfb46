/*
 * CPU time and context switches of all threads. The total is exact. Most
 * kernels split it into user and system time by sampling at each tick.
 */
#include <sys/resource.h>

#include "meters/meter.h"

static const char *const names[] = {
	"total_ns",
	"user_ns",
	"system_ns",
	"voluntary_switches",
	"involuntary_switches",
	"page_faults",
};

struct cpu_state {
	uint64_t counts[ARRAY_SIZE(names)];
};

static uint64_t ns_of(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_S +
	       (uint64_t)time.tv_usec * NS_PER_US;
}

/*
 * Sets each count to the process's total minus itself. So starts and stops, in
 * turn, leave the sum of what was used between them.
 */
static void subtract_from_totals(struct meter *m)
{
	uint64_t total_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	struct cpu_state *s = m->state;
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	const uint64_t totals[] = {
		total_ns,
		ns_of(usage.ru_utime),
		ns_of(usage.ru_stime),
		(uint64_t)usage.ru_nvcsw,
		(uint64_t)usage.ru_nivcsw,
		(uint64_t)usage.ru_minflt,
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		s->counts[i] = totals[i] - s->counts[i];
}

static void cpu_write(const struct meter *m, struct json *j)
{
	const struct cpu_state *s = m->state;

	json_open_object(j, "counts");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		json_u64(j, names[i], s->counts[i]);
	json_close_object(j);
}

const struct meter_ops meter_cpu = {
	.name = "cpu",
	.state_size = sizeof(struct cpu_state),
	.layer = METER_INNER,
	.adds_up = true,
	.start = subtract_from_totals,
	.stop = subtract_from_totals,
	.write = cpu_write,
};
