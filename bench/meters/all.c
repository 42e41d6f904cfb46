#include <stdlib.h>

#include "meters/all.h"

/* The outermost meter is first. Each sees the cost of reading later ones. */
/* clang-format off */
#define METERS(X) \
	X(memory) \
	X(sysfs) \
	X(machine_events) \
	X(host) \
	X(threads) \
	X(perf_control) \
	X(process_events) \
	X(cpu) \
	X(verbs) \
	X(syscalls) \
	/* A new meter gets a line above this one. */
/* clang-format on */

#define DECLARE(name) extern const struct meter_ops meter_##name;
#define LIST(name) &meter_##name,

METERS(DECLARE)

static const struct meter_ops *const meter_table[] = {METERS(LIST)};

_Static_assert(ARRAY_SIZE(meter_table) <= MAX_METERS, "raise MAX_METERS");

static bool is_available(const struct meter *m)
{
	return !m->reason[0];
}

static void open_meter(struct meter *m, const struct meter_ops *ops,
		       const struct options *o)
{
	*m = (struct meter){.ops = ops, .state = calloc(1, ops->state_size)};
	if (!m->state)
		meter_unavailable(m, "out of memory");
	else if (ops->open)
		ops->open(m, o);
}

static void close_meter(struct meter *m)
{
	if (m->state && m->ops->close)
		m->ops->close(m);
	free(m->state);
}

void meters_open(struct meters *all, const struct options *o)
{
	for (size_t i = 0; i < ARRAY_SIZE(meter_table); i++) {
		const struct meter_ops *ops = meter_table[i];

		if (!o->no_meters && (!ops->wanted || ops->wanted(o)))
			open_meter(&all->list[all->count++], ops, o);
	}
}

void meters_restart(struct meters *all, const struct options *o)
{
	for (struct meter *m = all->list; m < all->list + all->count; m++) {
		if (m->ops->restart && m->state) {
			m->ops->restart(m);
			continue;
		}
		close_meter(m);
		open_meter(m, m->ops, o);
	}
}

void meters_prepare(struct meters *all)
{
	for (struct meter *m = all->list; m < all->list + all->count; m++)
		if (m->ops->prepare && is_available(m))
			m->ops->prepare(m);
}

bool meters_have(const struct meters *all, enum meter_layer layer)
{
	for (unsigned i = 0; i < all->count; i++)
		if (all->list[i].ops->layer == layer)
			return true;
	return false;
}

void meters_start(struct meters *all, enum meter_layer layer)
{
	for (struct meter *m = all->list; m < all->list + all->count; m++) {
		if (m->ops->layer != layer || m->is_running || !is_available(m))
			continue;
		m->is_running = true;
		m->ops->start(m);
	}
}

static void stop(struct meter *m)
{
	if (m->is_running && is_available(m))
		m->ops->stop(m);
	m->is_running = false;
}

void meters_pause(struct meters *all, enum meter_layer layer)
{
	for (unsigned i = all->count; i--;)
		if (all->list[i].ops->layer == layer &&
		    all->list[i].ops->adds_up)
			stop(&all->list[i]);
}

void meters_stop(struct meters *all)
{
	for (unsigned i = all->count; i--;)
		stop(&all->list[i]);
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
	for (struct meter *m = all->list; m < all->list + all->count; m++)
		close_meter(m);
}
