/* The whole host's interrupt and steal time, in ticks of 10 ms. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "meters/meter.h"

/* The columns of the first line of /proc/stat; see proc(5). */
static const char *const columns[] = {
	"user_ns",   "nice_ns", "system_ns",  "idle_ns",
	"iowait_ns", "irq_ns",	"softirq_ns", "steal_ns",
};

struct host_state {
	uint64_t ticks[2][ARRAY_SIZE(columns)];
	uint64_t spent[ARRAY_SIZE(columns)];
};

static void sample(struct meter *m, int edge)
{
	struct host_state *s = m->state;
	char line[512], *field = line + strlen("cpu");

	if (!meter_read_file("/proc/stat", line, sizeof(line))) {
		meter_unavailable(m, "/proc/stat cannot be read");
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		s->ticks[edge][i] = strtoull(field, &field, 10);
}

static void host_start(struct meter *m)
{
	sample(m, 0);
}

static void host_stop(struct meter *m)
{
	struct host_state *s = m->state;

	sample(m, 1);
	/* Some columns, such as iowait, can run backwards. */
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		s->spent[i] += excess(s->ticks[1][i], s->ticks[0][i]);
}

static void host_write(const struct meter *m, struct json *j)
{
	const struct host_state *s = m->state;
	uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);

	json_open_object(j, "counts");
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
		json_u64(j, columns[i], s->spent[i] * tick_ns);
	json_close_object(j);
}

const struct meter_ops meter_host = {
	.name = "host",
	.state_size = sizeof(struct host_state),
	.layer = METER_OUTER,
	.adds_up = true,
	.start = host_start,
	.stop = host_stop,
	.write = host_write,
};
