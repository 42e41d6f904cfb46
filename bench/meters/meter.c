#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "meters/meter.h"

/* Outermost first: each sees the cost of reading those that follow it. */
static const struct meter_ops *const meter_table[] = {
	&meter_sysfs,	&meter_machine_events, &meter_host,
	&meter_threads, &meter_perf_control,   &meter_process_events,
	&meter_cpu,	&meter_verbs,	       &meter_syscalls,
};

_Static_assert(ARRAY_SIZE(meter_table) <= MAX_METERS, "raise MAX_METERS");

void meter_unavailable(struct meter *m, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(m->reason, sizeof(m->reason), fmt, args);
	va_end(args);
}

bool meter_wanted_when_counting(const struct options *o)
{
	return o->counting;
}

bool meter_read_file(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got;

	if (fd < 0)
		return false;
	got = read(fd, text, size - 1);
	close(fd);
	text[got > 0 ? got : 0] = '\0';
	return got > 0;
}

static bool is_available(const struct meter *m)
{
	return !m->reason[0];
}

void meters_open(struct meters *all, const struct options *o)
{
	for (size_t i = 0; i < ARRAY_SIZE(meter_table); i++) {
		const struct meter_ops *ops = meter_table[i];
		struct meter *m = &all->list[all->count];

		if (o->no_meters || (ops->wanted && !ops->wanted(o)))
			continue;
		all->count++;
		m->ops = ops;
		m->state = calloc(1, ops->state_size);
		if (!m->state)
			meter_unavailable(m, "out of memory");
		else if (ops->open)
			ops->open(m, o);
	}
}

void meters_start(struct meters *all, enum meter_layer layer)
{
	for (struct meter *m = all->list; m < all->list + all->count; m++)
		if (m->ops->layer == layer && is_available(m))
			m->ops->start(m);
}

void meters_stop(struct meters *all)
{
	for (unsigned i = all->count; i--;)
		if (is_available(&all->list[i]))
			all->list[i].ops->stop(&all->list[i]);
}

void meters_write(const struct meters *all, struct json *j)
{
	json_open_object(j, "meters");
	for (const struct meter *m = all->list; m < all->list + all->count;
	     m++) {
		json_open_object(j, m->ops->name);
		if (is_available(m)) {
			m->ops->write(m, j);
		} else {
			json_null(j, "counts");
			json_string(j, "reason", m->reason);
		}
		json_close_object(j);
	}
	json_close_object(j);
}

void meters_close(struct meters *all)
{
	for (struct meter *m = all->list; m < all->list + all->count; m++) {
		if (m->state && m->ops->close)
			m->ops->close(m);
		free(m->state);
	}
}
