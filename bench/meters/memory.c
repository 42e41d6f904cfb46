/*
 * Resident memory, and its growth in the window. Growth leaves out files and
 * shared regions, whose pages a provider's rings touch one by one as they turn.
 */
#include <stdlib.h>
#include <unistd.h>

#include "meters/meter.h"
#include "support/heap.h"

struct memory_state {
	uint64_t resident_bytes[2];
	int64_t private_bytes[2];
};

/* statm has the size, and then the resident and shared pages; see proc(5). */
static void sample(struct meter *m, int edge)
{
	const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	struct memory_state *s = m->state;
	uint64_t pages[3];
	char line[128], *field = line;

	if (!meter_read_file("/proc/self/statm", line, sizeof(line))) {
		meter_unavailable(m, "/proc/self/statm cannot be read");
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
		pages[i] = strtoull(field, &field, 10);
	s->resident_bytes[edge] = pages[1] * page;
	s->private_bytes[edge] = (int64_t)(excess(pages[1], pages[2]) * page) -
				 heap_kept_bytes();
}

static void memory_start(struct meter *m)
{
	sample(m, 0);
}

static void memory_stop(struct meter *m)
{
	sample(m, 1);
}

static void memory_write(const struct meter *m, struct json *j)
{
	const struct memory_state *s = m->state;

	json_open_object(j, "counts");
	json_u64(j, "resident_bytes",
		 max_u64(s->resident_bytes[0], s->resident_bytes[1]));
	json_u64(j, "grown_bytes",
		 growth(s->private_bytes[0], s->private_bytes[1]));
	json_close_object(j);
}

const struct meter_ops meter_memory = {
	.name = "memory",
	.state_size = sizeof(struct memory_state),
	.layer = METER_OUTER,
	.start = memory_start,
	.stop = memory_stop,
	.write = memory_write,
};
