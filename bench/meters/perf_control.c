/*
 * Turns an outside `perf stat` or `perf record` on for the window alone. Start
 * perf with `--delay -1 --control fifo:CTL,ACK`.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "meters/meter.h"

struct fifos {
	int control, ack;
};

static bool perf_control_wanted(const struct options *o)
{
	return o->perf_control;
}

static void perf_control_open(struct meter *m, const struct options *o)
{
	size_t comma = strcspn(o->perf_control, ",");
	struct fifos *fifos = m->state;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%.*s", (int)comma, o->perf_control);
	/* O_RDWR, so that opening does not wait for the other end. */
	fifos->control = open(path, O_RDWR | O_CLOEXEC);
	fifos->ack = o->perf_control[comma] ? open(o->perf_control + comma + 1,
						   O_RDWR | O_CLOEXEC)
					    : -1;
	if (fifos->control < 0 || fifos->ack < 0)
		meter_unavailable(m, "cannot open the two FIFOs %s",
				  o->perf_control);
}

static void tell_perf(struct meter *m, const char *command)
{
	const struct fifos *fifos = m->state;
	char ack[16];

	if (write(fifos->control, command, strlen(command)) < 0 ||
	    read(fifos->ack, ack, sizeof(ack)) < 0)
		meter_unavailable(m, "perf did not answer: %s",
				  strerror(errno));
}

static void perf_control_start(struct meter *m)
{
	tell_perf(m, "enable\n");
}

static void perf_control_stop(struct meter *m)
{
	tell_perf(m, "disable\n");
}

static void perf_control_write(const struct meter *m, struct json *j)
{
	(void)m;
	json_null(j, "counts");
	json_string(j, "reason", "perf prints the counts itself");
}

static void perf_control_close(struct meter *m)
{
	const struct fifos *fifos = m->state;

	close(fifos->control);
	close(fifos->ack);
}

const struct meter_ops meter_perf_control = {
	.name = "perf_control",
	.state_size = sizeof(struct fifos),
	.layer = METER_OUTER,
	.wanted = perf_control_wanted,
	.open = perf_control_open,
	.start = perf_control_start,
	.stop = perf_control_stop,
	.write = perf_control_write,
	.close = perf_control_close,
};
